package partition

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// AppendMarker ends a producer's transaction, if it has one here. bumped says
// that the marker's epoch is one past that of the transaction that it ends, as
// in transaction version 2. It blocks.
func (p *Partition) AppendMarker(marker batch.Marker, bumped bool) (Appended, error) {
	if !marker.Commit {
		if err := p.withLog(func(*segment.Log) error { return p.aborted.makeRoom() }); err != nil {
			return Appended{}, p.storageError("index the aborted transactions of", err)
		}
	}
	now := time.Now().UnixMilli()
	return p.append(marker.Batch(now), p.settings.Load(), AppendOptions{NowMillis: now, MayBlock: true, EpochPerTransaction: bumped, AllReplicas: true})
}

// checkMarker keeps a late marker from ending a later transaction. The caller holds mu.
func (p *Partition) checkMarker(sender *producer, b batch.Batch, bumped bool) error {
	marker, _ := b.Marker()
	id := marker.ProducerID
	switch err := sender.checkEpoch(id, marker.ProducerEpoch); {
	case sender == nil, err != nil:
		return err
	case bumped && p.state.continues(sender, id, marker.ProducerEpoch):
		return errcode.New(errcode.InvalidProducerEpoch, "the marker is for the transaction of producer %d before epoch %d", id, marker.ProducerEpoch)
	case marker.CoordinatorEpoch < sender.coordinatorEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced, "coordinator epoch %d of producer %d has ended; it is now %d", marker.CoordinatorEpoch, id, sender.coordinatorEpoch)
	default:
		return nil
	}
}

// ProducerState is what a partition knows of a producer. Fields that do not apply are -1.
type ProducerState struct {
	ID    int64
	Epoch int16
	// LastSequence and LastOffset are of its last data batch in Epoch.
	LastSequence int32
	LastOffset   int64
	// LastTimestampMillis is that of its last batch or marker.
	LastTimestampMillis int64
	// CoordinatorEpoch is that of its last marker.
	CoordinatorEpoch int32
	// TransactionOffset is where its open transaction starts.
	TransactionOffset int64
}

// Producers returns the producers that have not expired, by id.
func (p *Partition) Producers() []ProducerState {
	p.mu.Lock()
	all := make([]ProducerState, 0, len(p.state.producers.byID))
	for id, pr := range p.state.producers.byID {
		described := ProducerState{id, pr.epoch, -1, pr.lastOffset(), pr.timestampMillis, pr.coordinatorEpoch, -1}
		if pr.count > 0 {
			described.LastSequence = pr.batches[pr.count-1].lastSequence
		}
		if firstOffset, open := p.state.transactions.open[id]; open {
			described.TransactionOffset = firstOffset
		}
		all = append(all, described)
	}
	p.mu.Unlock()
	slices.SortFunc(all, func(a, b ProducerState) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
