package replication_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

var quickRetries = []kgo.Opt{kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })}

func TestAnOpenTransactionOutlivesItsCoordinator(t *testing.T) {
	r := newRig(t, map[string]string{"transaction.state.log.num.partitions": "3"})
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	var names []string
	for _, replicas := range [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}} {
		names = append(names, r.topic(1, replicas, "min.insync.replicas", "2").Name)
	}
	const id = "not UTF-8: \xff"
	producer := r.Client(append(quickRetries, kgo.TransactionalID(id))...)
	for _, value := range []string{"aborted", "committed"} {
		r.must(producer.BeginTransaction())
		for _, name := range names {
			r.must(producer.ProduceSync(ctx, &kgo.Record{Topic: name, Value: []byte(value)}).FirstErr())
		}
		found := kadm.NewClient(producer).FindTxnCoordinators(ctx, id)
		r.must(found.Error())
		coordinator := r.Broker(found[id].NodeID)
		coordinator.Stop()
		r.must(producer.EndTransaction(ctx, value == "committed"))
		r.Start(coordinator)
	}

	consumer := r.Client(append(quickRetries, kgo.ConsumeTopics(names...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	var got []string
	for len(got) < len(names) {
		fetches := consumer.PollFetches(ctx)
		r.must(ctx.Err())
		fetches.EachRecord(func(record *kgo.Record) { got = append(got, string(record.Value)) })
	}
	if !slices.Equal(got, slices.Repeat([]string{"committed"}, len(names))) {
		t.Fatalf("a consumer read %v", got)
	}
}

func TestCommittedOffsetsFollowTheirCoordinator(t *testing.T) {
	r := newRig(t, map[string]string{"offsets.topic.num.partitions": "3"})
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	// A client that has cached a stopped broker does not retry these requests, so each step has a new one.
	newAdmin := func() *kadm.Client {
		return kadm.NewClient(r.Running()[0].Client(quickRetries...))
	}
	topic := r.topic(1, everywhere)
	for offset := range int64(3) {
		admin := newAdmin()
		var offsets kadm.Offsets
		offsets.AddOffset(topic.Name, 0, offset, -1)
		r.must(admin.CommitAllOffsets(ctx, "group", offsets))
		found := admin.FindGroupCoordinators(ctx, "group")
		r.must(found.Error())
		coordinator := r.Broker(found["group"].NodeID)
		coordinator.Stop()
		var fetched kadm.OffsetResponses
		brokertest.Eventually(t, "another broker is the coordinator", func() bool {
			var err error
			fetched, err = newAdmin().FetchOffsets(ctx, "group")
			return err == nil
		})
		if fetched[topic.Name][0].At != offset {
			t.Fatalf("the next coordinator has offset %d, want %d", fetched[topic.Name][0].At, offset)
		}
		r.Start(coordinator)
	}
}
