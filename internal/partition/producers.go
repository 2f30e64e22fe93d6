package partition

import (
	"cmp"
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
	// they had expired. One with an open transaction never is.
	maxProducersPerPartition = 20_000
	maxProducersPerBroker    = 250_000
	// minProducersPerPartition is what a partition may keep regardless of the others.
	minProducersPerPartition = 64
)

// producer is what a partition remembers of one idempotent producer.
type producer struct {
	epoch int16
	// coordinatorEpoch is that of the last marker, or -1.
	coordinatorEpoch int32
	// timestampMillis is that of the last batch or marker.
	timestampMillis int64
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

func (pr *producer) checkEpoch(id int64, epoch int16) error {
	if pr != nil && epoch < pr.epoch {
		return errcode.New(errcode.InvalidProducerEpoch, "producer %d sent epoch %d after epoch %d", id, epoch, pr.epoch)
	}
	return nil
}

// checkSequence reports whether b may follow what its producer sent before. An
// unknown producer may start anywhere, since its records may have expired,
// unless it is known to have sent none.
func (pr *producer) checkSequence(b batch.Batch, startsAtZero bool) error {
	var expected int32
	switch {
	case b.ProducerID() < 0, pr == nil && !startsAtZero:
		return nil
	case pr != nil && b.ProducerEpoch() < pr.epoch:
		return pr.checkEpoch(b.ProducerID(), b.ProducerEpoch())
	case pr != nil && b.ProducerEpoch() == pr.epoch && pr.count > 0:
		expected = (pr.batches[pr.count-1].lastSequence + 1) & math.MaxInt32
	}
	if b.BaseSequence() != expected {
		return outOfOrder(b, expected)
	}
	return nil
}

func outOfOrder(b batch.Batch, expected int32) error {
	return errcode.New(errcode.OutOfOrderSequenceNumber, "producer %d sent sequence %d in epoch %d, and %d was due", b.ProducerID(), b.BaseSequence(), b.ProducerEpoch(), expected)
}

// producers is a partition's idempotent producers by id.
type producers struct {
	byID map[int64]*producer
	// brokerCount is shared by all partitions.
	brokerCount *atomic.Int64
	// transactions says who must not be forgotten.
	transactions *transactions
}

// lookup returns the producer of b, or nil if it has none or it is unknown.
func (ps *producers) lookup(b batch.Batch) *producer {
	if id := b.ProducerID(); id >= 0 {
		return ps.byID[id]
	}
	return nil
}

// record notes that b, which has a producer, was appended. sender is the result of lookup.
func (ps *producers) record(sender *producer, b batch.Batch, nowMillis int64) {
	if sender == nil {
		sender = ps.add(b.ProducerID())
	}
	if sender.epoch != b.ProducerEpoch() {
		sender.epoch, sender.count = b.ProducerEpoch(), 0
	}
	sender.seenMillis, sender.timestampMillis = nowMillis, b.MaxTimestamp()
	if b.Control() {
		if marker, ok := b.Marker(); ok {
			sender.coordinatorEpoch = marker.CoordinatorEpoch
		}
		return
	}
	if sender.count == rememberedBatches {
		sender.count = copy(sender.batches[:], sender.batches[1:])
	}
	sender.batches[sender.count] = sentBatch{b.BaseSequence(), b.LastSequence(), placeOf(b)}
	sender.count++
}

func (ps *producers) add(id int64) *producer {
	count := len(ps.byID)
	if count >= maxProducersPerPartition || (count >= minProducersPerPartition && ps.brokerCount.Load() >= maxProducersPerBroker) {
		ps.forgetOldest(count / 8) // many at once, to spread the cost of sorting
	}
	return ps.insert(id)
}

func (ps *producers) insert(id int64) *producer {
	if ps.byID == nil {
		ps.byID = map[int64]*producer{}
	}
	added := &producer{coordinatorEpoch: -1}
	ps.byID[id] = added
	ps.brokerCount.Add(1)
	return added
}

func (ps *producers) forgetOldest(count int) {
	type candidate struct{ id, seenMillis, lastOffset int64 }
	idle := make([]candidate, 0, len(ps.byID))
	for id, pr := range ps.byID {
		if !ps.transactions.isOpen(id) {
			idle = append(idle, candidate{id, pr.seenMillis, pr.lastOffset()})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.seenMillis, b.seenMillis), cmp.Compare(a.lastOffset, b.lastOffset))
	})
	idle = idle[:min(count, len(idle))]
	for _, oldest := range idle {
		delete(ps.byID, oldest.id)
	}
	ps.brokerCount.Add(-int64(len(idle)))
}

func (pr *producer) lastOffset() int64 {
	if pr.count == 0 {
		return -1
	}
	return pr.batches[pr.count-1].EndOffset - 1
}

func (ps *producers) expire(beforeMillis int64) {
	before := len(ps.byID)
	maps.DeleteFunc(ps.byID, func(id int64, pr *producer) bool { return pr.seenMillis < beforeMillis && !ps.transactions.isOpen(id) })
	ps.brokerCount.Add(int64(len(ps.byID) - before))
}

func (ps *producers) clear() {
	ps.brokerCount.Add(-int64(len(ps.byID)))
	ps.byID = nil
}
