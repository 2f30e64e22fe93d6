package partition

import (
	"math"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
)

func TestOldDuplicatesAreKnownAcrossTheWrapOfSequences(t *testing.T) {
	sender := &producer{count: 1}
	sender.batches[0] = sentBatch{firstSequence: 2, lastSequence: 3, Appended: Appended{BaseOffset: 70, EndOffset: 72}}
	// Each batch has two records.
	for first, old := range map[int32]bool{0: true, math.MaxInt32: true, math.MaxInt32 - 1000: true, 1: false, 3: false, 4: false, 1000: false} {
		var builder batch.Builder
		builder.Add(&batch.Record{})
		builder.Add(&batch.Record{})
		earlier, found, err := sender.placePipelined(builder.Finish(batch.Options{Idempotent: true, BaseSequence: first}))
		if err != nil || found != old || (found && earlier != Appended{BaseOffset: -1, EndOffset: 70, TimestampMillis: -1}) {
			t.Errorf("from sequence %d: got %+v, %t, %v", first, earlier, found, err)
		}
	}
}
