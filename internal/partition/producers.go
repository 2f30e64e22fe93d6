package partition

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// rememberedBatches is how many requests a Kafka producer may have in flight.
	rememberedBatches = 5

	// A producer takes about 250 bytes on each partition that it writes to.
	// Past these counts the ones silent for longest are forgotten early, as if
	// they had expired.
	maxProducersPerPartition = 20_000
	maxProducersPerBroker    = 250_000
	// minProducersPerPartition is what a partition may keep regardless of the others.
	minProducersPerPartition = 64
)

// producer is what a partition remembers of one idempotent producer.
type producer struct {
	epoch int16
	// seenMillis is the broker's time at the last append. Record timestamps
	// would make a producer of old events expire at once.
	seenMillis int64
	count      int
	batches    [rememberedBatches]sentBatch // batches[:count], oldest first
}

type sentBatch struct {
	firstSequence, lastSequence int32
	Appended
}

// duplicateOf returns where b was put if it has been appended before. The
// receiver is nil for an unknown producer.
func (pr *producer) duplicateOf(b batch.Batch) (Appended, bool) {
	if pr == nil || pr.epoch != b.ProducerEpoch() {
		return Appended{}, false
	}
	first, last := b.BaseSequence(), b.LastSequence()
	for i := range pr.count {
		if sent := &pr.batches[i]; sent.firstSequence == first && sent.lastSequence == last {
			return sent.Appended, true
		}
	}
	return Appended{}, false
}

// checkSequence reports whether b may follow what its producer sent before. An
// unknown producer may start anywhere, since its records may have expired,
// unless the partition has never held any.
func (pr *producer) checkSequence(b batch.Batch, neverWritten bool) error {
	var expected int32
	switch {
	case b.ProducerID() < 0, pr == nil && !neverWritten:
		return nil
	case pr != nil && b.ProducerEpoch() < pr.epoch:
		return errcode.New(errcode.InvalidProducerEpoch, "producer %d sent epoch %d after epoch %d", b.ProducerID(), b.ProducerEpoch(), pr.epoch)
	case pr != nil && b.ProducerEpoch() == pr.epoch && pr.count > 0:
		expected = (pr.batches[pr.count-1].lastSequence + 1) & math.MaxInt32
	}
	if b.BaseSequence() != expected {
		return errcode.New(errcode.OutOfOrderSequenceNumber, "producer %d sent sequence %d in epoch %d, and %d was due", b.ProducerID(), b.BaseSequence(), b.ProducerEpoch(), expected)
	}
	return nil
}

// producers is a partition's idempotent producers by id.
type producers struct {
	byID map[int64]*producer
	// brokerCount is shared by all partitions.
	brokerCount *atomic.Int64
}

// lookup returns the producer of b, or nil if it has none or it is unknown.
func (ps *producers) lookup(b batch.Batch) *producer {
	if id := b.ProducerID(); id >= 0 {
		return ps.byID[id]
	}
	return nil
}

// record notes that b was appended. sender is the result of lookup.
func (ps *producers) record(sender *producer, b batch.Batch, nowMillis int64) {
	if b.ProducerID() < 0 {
		return
	}
	if sender == nil {
		sender = ps.add(b.ProducerID())
	}
	if sender.epoch != b.ProducerEpoch() {
		sender.epoch, sender.count = b.ProducerEpoch(), 0
	}
	if sender.count == rememberedBatches {
		sender.count = copy(sender.batches[:], sender.batches[1:])
	}
	sender.batches[sender.count] = sentBatch{b.BaseSequence(), b.LastSequence(), placeOf(b)}
	sender.count++
	sender.seenMillis = nowMillis
}

func (ps *producers) add(id int64) *producer {
	count := len(ps.byID)
	if count >= maxProducersPerPartition || (count >= minProducersPerPartition && ps.brokerCount.Load() >= maxProducersPerBroker) {
		ps.forgetOldest(count / 8) // many at once, to spread the cost of sorting
	}
	if ps.byID == nil {
		ps.byID = map[int64]*producer{}
	}
	added := &producer{}
	ps.byID[id] = added
	ps.brokerCount.Add(1)
	return added
}

func (ps *producers) forgetOldest(count int) {
	lastOffsets := make([]int64, 0, len(ps.byID))
	for _, pr := range ps.byID {
		lastOffsets = append(lastOffsets, pr.lastOffset())
	}
	slices.Sort(lastOffsets)
	ps.forget(func(pr *producer) bool { return pr.lastOffset() < lastOffsets[count] })
}

func (pr *producer) lastOffset() int64 {
	if pr.count == 0 {
		return -1
	}
	return pr.batches[pr.count-1].EndOffset - 1
}

func (ps *producers) expire(beforeMillis int64) {
	ps.forget(func(pr *producer) bool { return pr.seenMillis < beforeMillis })
}

func (ps *producers) forget(drop func(*producer) bool) {
	before := len(ps.byID)
	maps.DeleteFunc(ps.byID, func(_ int64, pr *producer) bool { return drop(pr) })
	ps.brokerCount.Add(int64(len(ps.byID) - before))
}

func (ps *producers) clear() {
	ps.brokerCount.Add(-int64(len(ps.byID)))
	ps.byID = nil
}
