package broker

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/txn"
)

// openTransactions wires the coordinator to partitions. With one broker, each
// finds the other here.
func (b *Broker) openTransactions(logger *slog.Logger) {
	b.Transactions = txn.New(txn.Options{Settings: b.Settings.Transactions, Logger: logger, Markers: b, NextProducerID: b.Cluster.NextProducerID})
	b.registrar = b.Transactions
}

// TransactionCoordinator returns the broker that coordinates a transactional
// id. The first call creates the transaction topic.
func (b *Broker) TransactionCoordinator(ctx context.Context, _ string) (cluster.Broker, error) {
	settings := b.Settings.Transactions
	_, err := b.Cluster.EnsureInternalTopic(ctx, txn.StateTopic, settings.TopicPartitions, settings.TopicReplicas, map[string]string{
		"cleanup.policy":                 "compact",
		"compression.type":               "uncompressed",
		"segment.bytes":                  strconv.Itoa(settings.TopicSegmentBytes),
		"unclean.leader.election.enable": "false",
	})
	if err != nil {
		return cluster.Broker{}, errcode.New(errcode.CoordinatorNotAvailable, "cannot create %s: %v", txn.StateTopic, err)
	}
	return b.self, nil
}

// updateTransactions hands the coordinator the partitions of the transaction topic.
func (b *Broker) updateTransactions(old, next *topicSet) {
	handOver(old.byName[txn.StateTopic], next.byName[txn.StateTopic], b.Transactions.Resign,
		func(index, count int32, p *partition.Partition) { b.Transactions.Lead(index, count, p) })
}

// handOver tells a coordinator that its topic has come, gone or been replaced.
func handOver(before, after *Topic, resign func(index int32), lead func(index, count int32, p *partition.Partition)) {
	if before != nil && after != nil && before.ID == after.ID {
		return
	}
	if before != nil {
		for index := range before.partitions {
			resign(int32(index))
		}
	}
	if after != nil {
		for index, p := range after.partitions {
			lead(int32(index), int32(len(after.partitions)), p)
		}
	}
}

// WriteMarkers implements txn.MarkerWriter for the partitions that this broker
// leads. It appends every marker before it waits for any to commit.
func (b *Broker) WriteMarkers(ctx context.Context, marker txn.Marker, targets []txn.TopicPartition) []error {
	errs := make([]error, len(targets))
	partitions, endOffsets := make([]*partition.Partition, len(targets)), make([]int64, len(targets))
	for i, target := range targets {
		if partitions[i], errs[i] = b.Leader(target.Topic, target.Partition, -1); errs[i] == nil && target.Topic != group.OffsetsTopic {
			endOffsets[i], errs[i] = partitions[i].AppendMarker(marker.Marker, marker.Bumped)
		}
	}
	for i, target := range targets {
		switch p := partitions[i]; {
		case errs[i] != nil:
		case target.Topic == group.OffsetsTopic:
			errs[i] = b.Groups.EndTransaction(ctx, target.Partition, marker.ProducerID, marker.Commit,
				func() (int64, error) { return p.AppendMarker(marker.Marker, marker.Bumped) })
		default:
			errs[i] = p.AwaitCommitted(ctx, endOffsets[i])
		}
	}
	return errs
}

// OffsetsPartition returns the partition of the offsets topic that holds a
// group, or will once that topic exists.
func (b *Broker) OffsetsPartition(groupID string) txn.TopicPartition {
	count := b.Settings.Groups.OffsetsTopicPartitions
	if topic := b.topics.Load().byName[group.OffsetsTopic]; topic != nil {
		count = int32(len(topic.partitions))
	}
	return txn.TopicPartition{Topic: group.OffsetsTopic, Partition: group.PartitionOf(groupID, count)}
}
