package kafkaapi_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

const consumedPartitions = 4

// groupConsumer is a franz-go consumer that keeps track of what it owns.
type groupConsumer struct {
	*kgo.Client
	t *testing.T

	mu             sync.Mutex
	owned, revoked int // partitions now, and in all
}

func (g *wireGroup) consumer(topic brokertest.Topic, options ...kgo.Opt) *groupConsumer {
	c := &groupConsumer{t: g.t}
	count := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.owned += sign * len(partitions[topic.Name])
			if sign < 0 {
				c.revoked += len(partitions[topic.Name])
			}
		}
	}
	c.Client = g.broker.Client(append(options,
		kgo.ConsumerGroup(g.id), kgo.ConsumeTopics(topic.Name), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(50*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)))...)
	return c
}

// awaitOwning returns how many partitions the consumer had to give up on the way.
func (c *groupConsumer) awaitOwning(partitions int) (revoked int) {
	c.t.Helper()
	brokertest.Eventually(c.t, "the consumer owns its share", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		revoked = c.revoked
		return c.owned == partitions
	})
	return revoked
}

func (c *groupConsumer) consumeAndCommit(count int) (values []string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), brokertest.Timeout)
	defer cancel()
	for len(values) < count && ctx.Err() == nil {
		c.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	if err := c.CommitUncommittedOffsets(ctx); err != nil {
		c.t.Fatalf("commit after %v: %v", values, err)
	}
	return values
}

func (g *wireGroup) produceToEachPartition(topic brokertest.Topic, value string) {
	g.t.Helper()
	producer := g.broker.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	defer producer.Close()
	for partition := range int32(consumedPartitions) {
		record := &kgo.Record{Topic: topic.Name, Partition: partition, Value: []byte(value)}
		if err := producer.ProduceSync(g.t.Context(), record).FirstErr(); err != nil {
			g.t.Fatal(err)
		}
	}
}

func TestConsumersShareAndHandOverPartitions(t *testing.T) {
	for name, c := range map[string]struct {
		balancer    kgo.GroupBalancer
		wantRevoked int
	}{
		"eager":       {kgo.RangeBalancer(), consumedPartitions},
		"cooperative": {kgo.CooperativeStickyBalancer(), consumedPartitions / 2},
	} {
		t.Run(name, func(t *testing.T) {
			broker := brokertest.Start(t)
			g, topic := newWireGroup(t, broker), broker.CreateTopic(consumedPartitions)
			g.produceToEachPartition(topic, "alone")
			first := g.consumer(topic, kgo.Balancers(c.balancer))
			g.want("read alone", first.consumeAndCommit(4), slices.Repeat([]string{"alone"}, 4))

			second := g.consumer(topic, kgo.Balancers(c.balancer))
			second.awaitOwning(2)
			g.want("partitions revoked", first.awaitOwning(2), c.wantRevoked)
			g.produceToEachPartition(topic, "shared")
			g.want("read together", append(first.consumeAndCommit(2), second.consumeAndCommit(2)...), slices.Repeat([]string{"shared"}, 4))

			first.Close()
			second.awaitOwning(4)
			g.produceToEachPartition(topic, "left")
			g.want("read after the first left", second.consumeAndCommit(4), slices.Repeat([]string{"left"}, 4))
		})
	}
}

func TestStaticConsumersRestartWithoutARebalance(t *testing.T) {
	broker := brokertest.Start(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(consumedPartitions)
	start := func(instanceID string, share int) *groupConsumer {
		c := g.consumer(topic, kgo.InstanceID(instanceID), kgo.Balancers(kgo.RangeBalancer()))
		c.awaitOwning(share)
		return c
	}
	consumers := map[string]*groupConsumer{"leader": start("leader", 4), "follower": start("follower", 2)}
	consumers["leader"].awaitOwning(2)
	_, generation := consumers["leader"].GroupMetadata()

	for _, instanceID := range []string{"follower", "leader"} {
		consumers[instanceID].Close()
		consumers[instanceID] = start(instanceID, 2)
		g.produceToEachPartition(topic, instanceID)
		for _, c := range consumers {
			g.want("read", c.consumeAndCommit(2), []string{instanceID, instanceID})
			_, now := c.GroupMetadata()
			g.want("generation", now, generation)
		}
	}
}

func TestConsumersResumeAfterABrokerRestart(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(consumedPartitions)
	running := g.consumer(topic)
	g.produceToEachPartition(topic, "before")
	running.consumeAndCommit(4)
	memberID, generation := running.GroupMetadata()

	broker.Restart()
	g.produceToEachPartition(topic, "after")
	g.want("read by the running consumer", running.consumeAndCommit(4), slices.Repeat([]string{"after"}, 4))
	sameID, sameGeneration := running.GroupMetadata()
	g.want("membership", []any{sameID, sameGeneration}, []any{memberID, generation})
	running.Close()

	broker.Restart()
	g.produceToEachPartition(topic, "last")
	g.want("read by a new consumer", g.consumer(topic).consumeAndCommit(4), slices.Repeat([]string{"last"}, 4))
}
