package broker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/internal/txn"
)

// ReplicationStats is the health of the partitions that this broker leads.
type ReplicationStats struct {
	// MaxFollowerLag is the most offsets by which a follower that has fetched is behind.
	MaxFollowerLag int64
	// ISRShrinks and ISRExpands count replicas that left and joined, since the start.
	ISRShrinks, ISRExpands uint64
}

type isrChanges struct{ shrinks, expands atomic.Uint64 }

func (c *isrChanges) count(before, after []int32) {
	missing := func(from, in []int32) (count uint64) {
		for _, id := range from {
			if !slices.Contains(in, id) {
				count++
			}
		}
		return count
	}
	c.shrinks.Add(missing(before, after))
	c.expands.Add(missing(after, before))
}

// ReplicationStats looks at every partition on this broker.
func (b *Broker) ReplicationStats() ReplicationStats {
	stats := ReplicationStats{ISRShrinks: b.isrChanges.shrinks.Load(), ISRExpands: b.isrChanges.expands.Load()}
	var followers []replica.Progress
	for p := range b.Partitions() {
		if len(p.Placement().Replicas) == 1 {
			continue
		}
		followers = p.Followers(followers[:0])
		for _, f := range followers {
			if f.EndOffset >= 0 {
				stats.MaxFollowerLag = max(stats.MaxFollowerLag, p.EndOffset()-f.EndOffset)
			}
		}
	}
	return stats
}

// ObserveSyncs has observe told how long each sync of a log took.
func (b *Broker) ObserveSyncs(observe func(time.Duration)) { b.store.ObserveSyncs(observe) }

const highWatermarksMethod = "partition.high_watermarks"

// HighWatermarks asks the leader of each partition. It gives -1 where there is no answer before ctx ends.
func (b *Broker) HighWatermarks(ctx context.Context, partitions []txn.TopicPartition) []int64 {
	return askLeaders(b.newest.Load(), partitions, func(leader *cluster.Broker, led []txn.TopicPartition) []int64 {
		var offsets *[]int64
		switch {
		case leader == nil:
		case leader.ID == b.self.ID:
			offsets, _ = b.serveHighWatermarks(ctx, leader.ID, &led)
		default:
			offsets, _ = call[[]txn.TopicPartition, []int64](ctx, b, leader, highWatermarksMethod, &led)
		}
		if offsets == nil || len(*offsets) != len(led) {
			return slices.Repeat([]int64{-1}, len(led))
		}
		return *offsets
	})
}

func (b *Broker) serveHighWatermarks(_ context.Context, _ int32, partitions *[]txn.TopicPartition) (*[]int64, error) {
	offsets := slices.Repeat([]int64{-1}, len(*partitions))
	for i, asked := range *partitions {
		if p, err := b.Leader(asked.Topic, asked.Partition, -1); err == nil {
			offsets[i] = p.HighWatermark()
		}
	}
	return &offsets, nil
}
