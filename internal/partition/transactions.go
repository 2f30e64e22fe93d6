package partition

import (
	"cmp"
	"math"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
)

// noOffset is larger than any offset, so that it drops out of a minimum.
const noOffset = math.MaxInt64

// AbortedTransaction says that a producer's transactional batches from
// FirstOffset up to its marker are void.
type AbortedTransaction struct {
	ProducerID                int64
	FirstOffset, MarkerOffset int64
}

// transactions follows the transactions of a log from its batches alone.
type transactions struct {
	// open is the first offset of each open transaction, by producer id.
	open map[int64]int64
	// unstable is the open transactions, and those whose marker is not yet
	// committed, by first offset.
	unstable []unstableTransaction
}

type unstableTransaction struct {
	producerID, firstOffset int64
	markerOffset            int64 // noOffset while it is open
}

func (ts *transactions) isOpen(producerID int64) bool {
	_, open := ts.open[producerID]
	return open
}

// record notes an appended batch. If that aborts a transaction, it returns the
// entry for the index.
func (ts *transactions) record(b batch.Batch) (entry abortedEntry, aborted bool) {
	id := b.ProducerID()
	firstOffset, open := ts.open[id]
	if !b.Control() {
		if b.Transactional() && !open {
			ts.begin(id, b.BaseOffset())
		}
		return abortedEntry{}, false
	}
	if !open {
		return abortedEntry{}, false
	}
	if delete(ts.open, id); len(ts.open) == 0 && cap(ts.unstable) > keptUnstable {
		ts.open = nil
	}
	i, _ := slices.BinarySearchFunc(ts.unstable, firstOffset, func(t unstableTransaction, offset int64) int { return cmp.Compare(t.firstOffset, offset) })
	ts.unstable[i].markerOffset = b.BaseOffset()

	// A marker is emptied only once its transaction has no records left to hide.
	marker, ok := b.Marker()
	entry = abortedEntry{AbortedTransaction{id, firstOffset, b.BaseOffset()}, min(ts.firstOpenOffset(), b.BaseOffset()+1)}
	return entry, ok && !marker.Commit
}

// keptUnstable is how much room stays allocated between transactions.
const keptUnstable = 64

func (ts *transactions) begin(producerID, firstOffset int64) {
	if ts.open == nil {
		ts.open = map[int64]int64{}
	}
	ts.open[producerID] = firstOffset
	ts.unstable = append(ts.unstable, unstableTransaction{producerID, firstOffset, noOffset})
}

func (ts *transactions) firstOpenOffset() int64 {
	for _, t := range ts.unstable {
		if t.markerOffset == noOffset {
			return t.firstOffset
		}
	}
	return noOffset
}

// settle forgets the transactions whose marker is below committedOffset, and
// returns the first offset of those that remain.
func (ts *transactions) settle(committedOffset int64) (firstUnstableOffset int64) {
	if len(ts.unstable) > len(ts.open) {
		ts.unstable = slices.DeleteFunc(ts.unstable, func(t unstableTransaction) bool { return t.markerOffset < committedOffset })
	}
	if len(ts.unstable) > 0 {
		return ts.unstable[0].firstOffset
	}
	if cap(ts.unstable) > keptUnstable {
		ts.unstable = nil
	}
	return noOffset
}

// commit publishes the replica's high watermark, and with it the last stable
// offset. The caller holds mu.
//
// Readers load the two in the opposite order, so none sees a transaction's
// records below the high watermark without seeing that it is unstable.
func (p *Partition) commit() {
	highWatermark := p.replica.HighWatermark()
	if ts := &p.state.transactions; len(ts.unstable) > 0 {
		p.firstUnstableOffset.Store(ts.settle(highWatermark))
	}
	p.highWatermark.Store(highWatermark)
}

// LastStableOffset returns the offset below which every transaction is decided.
// With none open it is the high watermark.
func (p *Partition) LastStableOffset() int64 {
	startOffset := p.StartOffset()
	return p.stableOffset(startOffset, p.HighWatermark())
}

// stableOffset allows for retention having deleted the start of an open transaction.
func (p *Partition) stableOffset(startOffset, highWatermark int64) int64 {
	return min(max(p.firstUnstableOffset.Load(), startOffset), highWatermark)
}
