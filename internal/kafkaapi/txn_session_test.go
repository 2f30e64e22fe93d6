package kafkaapi_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

func TestGroupTransactSessionCopiesEachRecordOnce(t *testing.T) {
	broker := brokertest.Start(t)
	for name, versions := range map[string]*kversion.Versions{"classic": kversion.V3_7_0(), "version 2": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*brokertest.Timeout)
			defer cancel()
			in, out, group := broker.CreateTopic(1), broker.CreateTopic(1), brokertest.UniqueName("copy")
			var values []string
			for i := range 60 {
				values = append(values, strconv.Itoa(i))
			}
			broker.Dial().For(t).Append(in, values...)

			// Each instance stops with its last transaction aborted, and the next takes over.
			for copied := 0; copied < len(values); {
				session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(broker.KafkaAddr), kgo.MaxVersions(versions),
					kgo.TransactionalID(group), kgo.ConsumerGroup(group), kgo.ConsumeTopics(in.Name), kgo.DefaultProduceTopic(out.Name),
					kgo.FetchMaxWait(50*time.Millisecond), kgo.ProducerLinger(0))
				if err != nil {
					t.Fatal(err)
				}
				for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
					if copied < len(values) {
						copied += copyInTransaction(ctx, t, session, end)
					}
				}
				session.Close()
			}

			consumer := broker.Client(kgo.ConsumeTopics(out.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			var got []string
			for len(got) < len(values) && ctx.Err() == nil {
				consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
			}
			if !slices.Equal(got, values) {
				t.Errorf("the output is %v", got)
			}
		})
	}
}

// copyInTransaction returns how many records it committed.
func copyInTransaction(ctx context.Context, t *testing.T, session *kgo.GroupTransactSession, end kgo.TransactionEndTry) int {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			session.Close()
			t.Fatal(err)
		}
	}
	fetches := session.PollRecords(ctx, 15)
	must(fetches.Err())
	must(session.Begin())
	var copies []*kgo.Record
	fetches.EachRecord(func(r *kgo.Record) { copies = append(copies, kgo.SliceRecord(r.Value)) })
	must(session.ProduceSync(ctx, copies...).FirstErr())
	committed, err := session.End(ctx, end)
	if must(err); !committed {
		return 0
	}
	return len(copies)
}
