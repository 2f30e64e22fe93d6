package partition

import (
	"math"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// placePipelined applies the rules for a producer that may have more batches in
// flight than a partition remembers. The receiver is nil for an unknown producer.
//
// Such a producer must start at sequence 0. Every sequence before the
// remembered ones has then been written, so a batch from there is a duplicate.
// If it could start anywhere, a first batch that failed would pass for one too.
func (pr *producer) placePipelined(b batch.Batch) (earlier Appended, found bool, err error) {
	switch {
	case pr == nil && b.BaseSequence() != 0:
		return Appended{}, false, errcode.New(errcode.UnknownProducerID,
			"producer %d is new to this partition or has expired, so it must start at sequence 0 and not %d", b.ProducerID(), b.BaseSequence())
	case pr == nil || pr.count == 0 || pr.epoch != b.ProducerEpoch():
		return Appended{}, false, nil
	}
	oldest := &pr.batches[0]
	// Sequences wrap, so the half of them before the oldest batch is the past.
	if behind := (oldest.firstSequence - 1 - b.LastSequence()) & math.MaxInt32; behind > math.MaxInt32/2 {
		return Appended{}, false, nil
	}
	return Appended{BaseOffset: -1, EndOffset: oldest.BaseOffset, TimestampMillis: -1}, true, nil
}
