package cleaner

import (
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/segment"
)

const noHorizon = -1

// sieve decides what a pass keeps of each batch. It sees them all, in order.
type sieve struct {
	partition Partition
	keys      *keyMap
	aborts    abortFinder
	producers map[int64]Producer
	rewriter  batch.Rewriter

	// An earlier pass has cleaned below dirtyOffset. This one leaves alone what
	// is at or after mappedOffset, and its last batch ends at endOffset.
	dirtyOffset, mappedOffset, endOffset int64
	nowMillis                            int64
	horizonMillis                        int64 // for what this pass is the first to find

	// unmarked is the producers with a transactional batch that was kept, and whose marker is still to come.
	unmarked map[int64]bool

	forgetOffset         int64 // after the last abort marker that was dropped
	pendingMillis        int64 // the latest horizon that keeps something
	readBytes, keptBytes int64
}

func newSieve(p *Pass, keys *keyMap, mappedOffset int64, extents []segment.Extent) *sieve {
	s := &sieve{
		partition: p.Partition, keys: keys, aborts: abortFinder{partition: p.Partition}, producers: p.Partition.Producers(),
		dirtyOffset: p.Plan.dirtyOffset, mappedOffset: mappedOffset,
		nowMillis: p.Now.UnixMilli(), horizonMillis: after(p.Now.UnixMilli(), p.Settings.DeleteRetention),
		unmarked: map[int64]bool{},
	}
	for _, extent := range extents {
		if extent.SizeBytes > 0 {
			s.endOffset = extent.EndOffset
		}
	}
	return s
}

func (s *sieve) filter(b batch.Batch) (kept batch.Batch, err error) {
	if err := s.partition.Interrupted(); err != nil {
		return nil, err
	}
	switch {
	case b.BaseOffset() >= s.mappedOffset:
		kept = b
	case b.Control():
		kept, err = s.filterMarker(b)
	default:
		if kept, err = s.filterRecords(b); kept != nil && b.Transactional() {
			s.unmarked[b.ProducerID()] = true
		}
	}
	s.readBytes, s.keptBytes = s.readBytes+int64(len(b)), s.keptBytes+int64(len(kept))
	return kept, err
}

// isAnchor reports whether a batch stays even with nothing in it: so that
// consumers reach the end of the cleaned offsets, or so that a producer's epoch
// and sequence can be recovered from the log.
func (s *sieve) isAnchor(b batch.Batch) bool {
	producer, live := s.producers[b.ProducerID()]
	switch {
	case b.LastOffset()+1 == s.endOffset:
		return true
	case !live:
		return false
	case producer.LastOffset < 0:
		return b.Control() && b.ProducerEpoch() == producer.Epoch
	}
	return b.LastOffset() == producer.LastOffset
}

func (s *sieve) filterRecords(b batch.Batch) (batch.Batch, error) {
	aborted, err := s.aborts.isAborted(b)
	if err != nil {
		return nil, err
	}
	horizon, hasTombstone := b.DeleteHorizon(), false
	expired := horizon != noHorizon && horizon <= s.nowMillis
	keptCount, err := s.rewriter.Filter(b, anyInflatedBytes, func(r *batch.Record) bool {
		switch {
		case aborted:
			return false
		case r.Offset >= s.mappedOffset:
			return true
		case r.Key == nil, r.Value == nil && expired, r.Offset < s.keys.latest(r.Key):
			return false
		}
		hasTombstone = hasTombstone || r.Value == nil
		return true
	})
	switch {
	case err != nil:
		return nil, unreadable(b, err)
	case keptCount == 0 && !s.isAnchor(b):
		return nil, nil
	case hasTombstone && horizon != noHorizon:
		s.pendingMillis = max(s.pendingMillis, horizon)
	case hasTombstone && b.LastOffset() < s.mappedOffset: // the horizon is the whole batch's
		return s.startHorizon(), nil
	}
	if keptCount == b.RecordCount() {
		return b, nil
	}
	return s.rewriter.Finish(noHorizon), nil
}

// filterMarker keeps a marker whole or not at all, since few clients expect an empty one.
func (s *sieve) filterMarker(b batch.Batch) (batch.Batch, error) {
	marker, isMarker := b.Marker()
	needed := s.unmarked[b.ProducerID()]
	delete(s.unmarked, b.ProducerID())
	switch horizon := b.DeleteHorizon(); {
	case needed, !isMarker:
		return b, nil
	case horizon == noHorizon:
		if _, err := s.rewriter.Filter(b, anyInflatedBytes, func(*batch.Record) bool { return true }); err != nil {
			return nil, unreadable(b, err)
		}
		return s.startHorizon(), nil
	case horizon > s.nowMillis, b.BaseOffset() >= s.dirtyOffset:
		// A horizon in the dirty part may be another replica's, and aborted records before it still here.
		s.pendingMillis = max(s.pendingMillis, horizon)
		return b, nil
	case s.isAnchor(b):
		return b, nil
	}
	if !marker.Commit {
		s.forgetOffset = b.LastOffset() + 1
	}
	return nil, nil
}

// startHorizon finishes the batch in the rewriter, and starts its delete.retention.ms.
func (s *sieve) startHorizon() batch.Batch {
	s.pendingMillis = max(s.pendingMillis, s.horizonMillis)
	return s.rewriter.Finish(s.horizonMillis)
}

func unreadable(b batch.Batch, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), cause)
}
