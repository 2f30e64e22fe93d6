package broker

import (
	"context"
	"log/slog"
	"slices"
	"strconv"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (b *Broker) newTransactionCoordinator(logger *slog.Logger) *txn.Coordinator {
	return txn.New(txn.Options{Settings: b.Settings.Transactions, Logger: logger, Markers: markerRouter{b}, NextProducerID: b.Cluster.NextProducerID})
}

// TransactionCoordinator returns the broker that coordinates a transactional
// id. The first call creates the transaction topic.
func (b *Broker) TransactionCoordinator(ctx context.Context, id string) (cluster.Broker, error) {
	settings := b.Settings.Transactions
	_, err := b.Cluster.EnsureInternalTopic(ctx, txn.StateTopic, settings.TopicPartitions, settings.TopicReplicas, map[string]string{
		"cleanup.policy":                 "compact",
		"compression.type":               "uncompressed",
		"min.insync.replicas":            strconv.Itoa(settings.TopicMinInSync),
		"segment.bytes":                  strconv.Itoa(settings.TopicSegmentBytes),
		"unclean.leader.election.enable": "false",
	})
	if err != nil {
		return cluster.Broker{}, errcode.New(errcode.CoordinatorNotAvailable, "cannot create %s: %v", txn.StateTopic, err)
	}
	return b.coordinatorIn(txn.StateTopic, id)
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

const addPartitionsMethod = "txn.add_partitions"

// addition is a txn.AddRequest between brokers. JSON would alter an id that is not UTF-8.
type addition struct {
	ID            []byte               `json:"id"`
	ProducerID    int64                `json:"producer_id"`
	ProducerEpoch int16                `json:"producer_epoch"`
	Partitions    []txn.TopicPartition `json:"partitions"`
	VerifyOnly    bool                 `json:"verify_only"`
	Bumps         bool                 `json:"bumps"`
}

// addPartitions asks the coordinator of a transactional id, wherever it is.
func (b *Broker) addPartitions(ctx context.Context, request *txn.AddRequest) []error {
	coordinator, err := b.coordinatorIn(txn.StateTopic, request.ID)
	switch {
	case err != nil:
		return slices.Repeat([]error{err}, len(request.Partitions))
	case coordinator.ID == b.self.ID:
		return b.Transactions.AddPartitions(ctx, request)
	}
	sent := &addition{[]byte(request.ID), request.Producer.ID, request.Producer.Epoch, request.Partitions, request.VerifyOnly, request.Bumps}
	return callForEach(ctx, b, &coordinator, addPartitionsMethod, sent, len(request.Partitions), errcode.CoordinatorNotAvailable)
}

func (b *Broker) serveAddPartitions(ctx context.Context, _ int32, request *addition) (*outcomes, error) {
	for _, p := range request.Partitions {
		// It would take the partition for deleted, and write no marker to it.
		if !exists(b.newest.Load(), p) {
			return nil, errcode.New(errcode.CoordinatorNotAvailable, "the coordinator has yet to hear of %s-%d", p.Topic, p.Partition)
		}
	}
	return outcomesOf(b.Transactions.AddPartitions(ctx, &txn.AddRequest{
		ID: string(request.ID), Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Partitions: request.Partitions, VerifyOnly: request.VerifyOnly, Bumps: request.Bumps,
	})), nil
}
