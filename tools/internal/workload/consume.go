package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// Consumer says how a client reads the topic. A member of a group commits after each poll.
type Consumer struct {
	Group         string // empty for one that reads every partition
	ReadCommitted bool
	// ServerAssigned has a franz-go member use the group protocol of KIP-848.
	ServerAssigned bool
}

func (l *Load) startConsumer(role string, c Consumer, run func(context.Context, *actor, *history.Reader) error) {
	// Finish waits for the consumers that are known, so this one must be before it runs.
	reader := l.history.NewReader(history.Consumer{Name: fmt.Sprint(role, " ", len(l.actors)), Group: c.Group, ReadCommitted: c.ReadCommitted})
	l.start(&l.readers, role, 2, func(ctx context.Context, a *actor) error { return run(ctx, a, reader) })
}

// Consume adds a franz-go consumer.
func (l *Load) Consume(c Consumer) {
	l.startConsumer("consumer", c, func(ctx context.Context, a *actor, reader *history.Reader) error {
		consumer, err := l.kafkaClient(ctx, a, l.consumerOptions(c, reader)...)
		if err != nil {
			return err
		}
		defer consumer.CloseAllowingRebalance()
		for pause(ctx, pollPauses*l.Pause) {
			fetches := consumer.PollFetches(ctx)
			for _, failure := range fetches.Errors() {
				// After a failed session franz-go joins again. Anything else, such as a truncated log, is news.
				if _, rejoins := errors.AsType[*kgo.ErrGroupSession](failure.Err); !rejoins && ctx.Err() == nil {
					l.t.Errorf("%s, partition %d: %v", a.name, failure.Partition, failure.Err)
				}
			}
			records := fetches.Records()
			a.take(reader, Entries(records), func() error { return consumer.CommitRecords(ctx, records...) })
			consumer.AllowRebalance()
		}
		return nil
	})
}

// pollPauses has a consumer poll, and commit, that much less often than a producer writes.
const pollPauses = 10

func (l *Load) consumerOptions(c Consumer, reader *history.Reader) []kgo.Opt {
	options := []kgo.Opt{kgo.ConsumeTopics(l.Topic)}
	if c.ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if c.Group == "" {
		return options
	}
	options = append(options, kgo.ConsumerGroup(c.Group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.Dialer(l.dialAbortive),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			for _, partition := range assigned[l.Topic] {
				reader.Assign(partition)
			}
		}))
	if l.Timeout > 0 {
		options = append(options, kgo.SessionTimeout(2*l.Timeout), kgo.RebalanceTimeout(2*l.Timeout), kgo.HeartbeatInterval(l.Timeout/8))
	}
	if c.ServerAssigned {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

// ConsumeNative adds a consumer on the native protocol.
func (l *Load) ConsumeNative(c Consumer) {
	l.startConsumer("native consumer", c, func(ctx context.Context, a *actor, reader *history.Reader) error {
		cluster, err := l.nativeClient(a, l.dialAbortive)
		if err != nil {
			return err
		}
		defer cluster.Close()
		config := client.ConsumerConfig{Topics: []string{l.Topic}, Group: c.Group, ReadCommitted: c.ReadCommitted, ManualCommit: true}
		if c.Group != "" {
			config.SessionTimeout, config.HeartbeatInterval, config.MaxPollInterval = 2*l.Timeout, l.Timeout/8, 4*l.Timeout
			config.OnAssigned = func(_ context.Context, assigned []client.TopicPartition) {
				for _, tp := range assigned {
					reader.Assign(tp.Partition)
				}
			}
		}
		consumer, err := client.NewConsumer(cluster, client.Bytes{}, client.Bytes{}, config)
		if err != nil {
			return err
		}
		for pause(ctx, pollPauses*l.Pause) {
			records, err := consumer.Poll(ctx)
			if err != nil {
				return err // it promises to wait for brokers that are down
			}
			var entries []history.Entry
			for _, r := range records {
				entries = append(entries, history.Parse(r.Partition, r.Offset, r.Key, r.Value))
			}
			a.take(reader, entries, func() error { return consumer.Commit(ctx) })
		}
		return nil
	})
}

// take notes the records of one poll. A member has made progress only if it could commit them.
func (a *actor) take(reader *history.Reader, entries []history.Entry, commit func() error) {
	next := map[int32]int64{}
	for _, e := range entries {
		reader.See(e)
		next[e.Partition] = e.Offset + 1
	}
	if len(entries) == 0 {
		return
	}
	if reader.Group != "" {
		if commit() != nil {
			return
		}
		for partition, offset := range next {
			reader.Commit(partition, offset)
		}
	}
	a.progress.Add(1)
}
