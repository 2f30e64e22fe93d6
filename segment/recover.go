package segment

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// A recovery brings the segments that a survey found into service.
type recovery struct {
	*survey
	log       *Log
	state     State
	dirSynced bool
	sealErr   error // the first failure to seal; later segments then wait too, to keep the order
}

func (r *recovery) run() error {
	if err := r.checkPointExists(r.log.dir); err != nil {
		return err
	}
	for _, path := range r.bad {
		r.log.store.logger.Warn("ignoring a torn or damaged checkpoint", "file", path)
	}
	if len(r.snapshot) > 0 {
		if err := r.state.Restore(r.snapshot); err != nil {
			return fmt.Errorf("restore the checkpoint of %s: %w", r.log.dir, err)
		}
	}
	for i := range r.segments {
		if err := r.recoverSegment(i); err != nil {
			return err
		}
		if r.isLast(i) { // a torn tail shortens the list
			break
		}
	}
	for _, s := range r.expired {
		if err := s.remove(); err != nil {
			return err
		}
	}
	endOffset := newView(r.segments, r.startOffset()).endOffset()
	if endOffset < r.startOffset() {
		return errEndsBeforeStart
	}
	if err := r.lowerNotes(endOffset); err != nil {
		return err
	}
	r.publish()
	return nil
}

// lowerNotes keeps what was noted of offsets that have been cut from applying to their next records.
func (r *recovery) lowerNotes(endOffset int64) error {
	for _, kind := range [...]string{gapsNote, cleanedNote} {
		if n := r.notes[kind]; n.offset > endOffset {
			n.offset = endOffset
			if err := r.log.setNote(n); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *recovery) publish() {
	l, startOffset := r.log, r.startOffset()
	v := newView(r.segments, startOffset)
	// If the latest snapshot was lost, the log counts as needing a checkpoint, and the next one overwrites it.
	checkpointed := r.replay
	if r.replay != r.latest {
		checkpointed.sequence = r.latest.sequence + 1
	}
	l.checkpointed.Store(&checkpointed)
	// After a kill, what was found past the checkpoint may be in the page cache alone.
	l.syncedOffset.Store(max(startOffset, r.latest.point.offset()))
	l.parentUnsynced.Store(r.latest.sequence == 0)
	l.gapLimit.Store(r.notes[gapsNote].offset)
	if s := v.active(); s != nil {
		s.gapLimit.Store(l.gapLimit.Load())
		l.dirUnsynced.Store(r.latest.point.offset() == 0 || s.baseOffset != r.latest.point.baseOffset)
		l.tail.reservedBytes, l.tail.openedAt = s.sizeBytes(), time.Now()
		l.pace.segment, l.pace.endBytes = s, s.sizeBytes()
		s.file.Load().warmBytes.Store(s.sizeBytes())
		s.file.Load().trust.writtenBytes.Store(s.sizeBytes())
	}
	l.view.Store(v)
}

func (r *recovery) recoverSegment(i int) error {
	s := r.segments[i]
	info, err := os.Stat(s.path(logSuffix))
	if err != nil {
		return err
	}
	seal, err := r.trustedFooter(i, info.Size())
	if err != nil {
		return err
	}
	if seal != nil && r.sealErr == nil {
		s.markSealed(*seal)
		return r.replaySealed(s)
	}
	f, err := r.log.store.openFile(s, os.O_RDWR)
	if err != nil {
		return err
	}
	s.file.Store(f)
	if err := r.resume(i, f, info.Size()); err != nil {
		return err
	}
	// A page whose write failed stays in the cache as if it were written. Batches kept from
	// there would never reach the disk, and all later ones would follow a hole.
	if syncedBytes := r.syncedBytes(i); syncedBytes < info.Size() {
		if err := f.data.DropCleanPages(syncedBytes); err != nil {
			return err
		}
	}
	end, scanErr := s.scan(f.data, s.loadEnd(), scanLimit(info.Size()), func(at boundary, b batch.Batch) error {
		if at == 0 {
			r.log.tail.firstTimestamp = b.MaxTimestamp()
		}
		s.extend(f, b)
		return r.replayBatch(at, b)
	})
	how, err := r.judge(i, f.data, end, info.Size(), scanErr)
	if err != nil {
		return err
	}
	s.syncedBytes = r.syncedBytes(i)
	return r.finish(i, how, info.Size())
}

func (r *recovery) replayBatch(_ boundary, b batch.Batch) error {
	if b.BaseOffset() >= r.replay.point.offset() {
		r.state.Replay(b)
	}
	return nil
}

func (r *recovery) replaySealed(s *segment) error {
	point := r.replay.point
	if s.endOffset() <= point.offset() {
		return nil
	}
	f, err := r.log.store.openFile(s, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.releaseAndWait()
	var from boundary
	if s.baseOffset == point.baseOffset {
		from = point.at
	}
	_, err = s.scan(f.data, from, s.loadEnd(), r.replayBatch)
	return err
}

// resume sets an unsealed segment's end to the last place that the checkpoint and the index file vouch for.
func (r *recovery) resume(i int, f *File, fileBytes int64) error {
	s, point := r.segments[i], r.replay.point
	isPointSegment := s.baseOffset == point.baseOffset && point.at != 0
	limit := scanLimit(fileBytes)
	if isPointSegment {
		r.log.tail.firstTimestamp = point.firstTimestamp
		limit = makeBoundary(point.at.relativeOffset(), min(point.at.positionBytes()-1, fileBytes))
	}
	if s.baseOffset < point.baseOffset || isPointSegment && point.indexEntries > 0 {
		entries, err := s.readIndex(limit)
		if err != nil {
			return err
		}
		f.index.adopt(entries)
		f.storedEntries = len(entries)
	}
	last := f.index.floor(limit)
	switch {
	case isPointSegment && int64(f.storedEntries) == point.indexEntries && point.at.positionBytes() <= fileBytes:
		last = indexEntry{point.at, point.maxTimestamp}
	case isPointSegment || s.baseOffset < point.baseOffset || !r.known && fileBytes > 0:
		r.log.store.logger.Warn("rebuilding a missing or damaged index", "file", s.path(indexSuffix), "from_byte", last.at.positionBytes())
	}
	s.end.Store(uint64(last.at))
	s.maxTimestamp.Store(last.maxTimestamp)
	return nil
}

// finish acts on how an unsealed segment ends.
func (r *recovery) finish(i int, how ending, fileBytes int64) error {
	s, logger := r.segments[i], r.log.store.logger
	switch how {
	case endsTorn:
		logger.Warn("cutting a torn tail that was never synced", "file", s.path(logSuffix), "position", s.sizeBytes(),
			"file_bytes", fileBytes, "end_offset", s.endOffset(), "later_segments", len(r.segments)-i-1)
		if err := r.cutAfter(i); err != nil {
			return err
		}
	case endsInGap:
		logger.Warn("offsets are missing between two segments", "file", s.path(logSuffix),
			"from_offset", s.endOffset(), "to_offset", r.segments[i+1].baseOffset)
	case endsClean:
	}
	if r.isLast(i) {
		return r.dropStaleIndex(s)
	}
	return r.sealRecovered(s, r.segments[i+1].baseOffset)
}

// cutAfter erases everything after segment i's last good batch, durably: otherwise new batches could one day line
// up with old ones and bring them back.
func (r *recovery) cutAfter(i int) error {
	if later := r.segments[i+1:]; len(later) > 0 {
		for _, s := range slices.Backward(later) {
			if err := s.remove(); err != nil {
				return err
			}
		}
		if err := r.log.syncDir(r.log.dir); err != nil {
			return err
		}
		r.segments = r.segments[:i+1]
	}
	s := r.segments[i]
	if err := s.trim(); err != nil {
		return err
	}
	return s.file.Load().data.Sync()
}

// dropStaleIndex cuts the active segment's index file back to the entries that recovery relied on.
func (r *recovery) dropStaleIndex(s *segment) error {
	keepBytes := indexFileBytes(s.file.Load().storedEntries)
	info, err := os.Stat(s.path(indexSuffix))
	if err != nil || info.Size() <= keepBytes {
		return ignoreMissing(err)
	}
	return os.Truncate(s.path(indexSuffix), keepBytes)
}

// sealRecovered seals a rolled segment at once, so that rebuilding a long log does not hold all of it open. If
// the disk is full, that is left to a later checkpoint.
func (r *recovery) sealRecovered(s *segment, nextBaseOffset int64) error {
	if !r.dirSynced {
		if err := r.log.syncDir(r.log.dir); err != nil {
			return err
		}
		r.dirSynced = true
	}
	if err := s.trim(); err != nil || r.sealErr != nil {
		return err
	}
	if r.sealErr = r.log.seal(s, nextBaseOffset); r.sealErr != nil {
		r.log.store.logger.Warn("cannot seal a segment yet", "error", r.sealErr)
	}
	return r.log.usable()
}
