package broker

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/txn"
)

// maxAdmissionRounds allows for the markers of the previous transaction, and of
// a coordinator that repeats them, arriving during the check.
const maxAdmissionRounds = 3

var errMarkersArriving = errcode.New(errcode.ConcurrentTransactions, "the producer's previous transaction is still being completed")

// Writer is a transactional producer.
type Writer struct {
	TransactionalID string
	Producer        txn.Producer
	// Bumps is set under transaction version 2, where a write adds its
	// partition to the transaction. Otherwise the client must have done so.
	Bumps bool
}

// Write is a batch that a Writer is about to append.
type Write struct {
	Partition     *partition.Partition
	FirstSequence int32
	// Err is set by Admit if the batch must not be appended.
	Err error

	admission *partition.Admission
}

// Admit checks with the coordinator, in one request, the writes that would open
// a transaction in their partition. Call release after appending them.
func (b *Broker) Admit(ctx context.Context, writer Writer, writes []*Write) (release func()) {
	pending := slices.Clone(writes)
	for round := 0; round < maxAdmissionRounds && len(pending) > 0; round++ {
		pending = b.admitOnce(ctx, writer, pending)
	}
	for _, w := range pending {
		w.Err = errMarkersArriving
	}
	return func() {
		for _, w := range writes {
			w.admission.Release()
		}
	}
}

// admitOnce returns the writes whose check a marker has voided.
func (b *Broker) admitOnce(ctx context.Context, writer Writer, writes []*Write) []*Write {
	request := &txn.AddRequest{ID: writer.TransactionalID, Producer: writer.Producer, VerifyOnly: !writer.Bumps, Bumps: writer.Bumps}
	writes = slices.DeleteFunc(writes, func(w *Write) bool {
		w.admission.Release()
		w.admission, w.Err = w.Partition.Admit(writer.Producer.ID, writer.Producer.Epoch, w.FirstSequence)
		return w.admission == nil
	})
	for _, w := range writes {
		request.Partitions = append(request.Partitions, txn.TopicPartition{Topic: w.Partition.ID.Topic, Partition: w.Partition.ID.Index})
	}
	if len(writes) > 0 && (writer.Bumps || b.Cluster.Image().Settings.Transactions.VerifyPartitions) {
		for i, err := range b.addPartitions(ctx, request) {
			writes[i].Err = err
		}
	}
	return slices.DeleteFunc(writes, func(w *Write) bool { return w.Err != nil || w.admission.Grant() })
}

// CommitInTransaction stores offsets that count once the writer's transaction
// commits. It returns one error or nil for each.
func (b *Broker) CommitInTransaction(ctx context.Context, writer Writer, request *group.CommitRequest) []error {
	home := b.OffsetsPartition(request.Group)
	p, err := b.Leader(home.Topic, home.Partition, -1)
	if err != nil {
		err = errcode.New(errcode.NotCoordinator, "this broker does not coordinate the group: %v", err)
		return slices.Repeat([]error{err}, len(request.Offsets))
	}
	write := &Write{Partition: p, FirstSequence: -1}
	defer b.Admit(ctx, writer, []*Write{write})()
	if write.Err != nil {
		return slices.Repeat([]error{write.Err}, len(request.Offsets))
	}
	request.Transaction = &group.Transaction{ProducerID: writer.Producer.ID, ProducerEpoch: writer.Producer.Epoch, Append: p.AppendInternal}
	return b.Groups.Commit(ctx, request)
}
