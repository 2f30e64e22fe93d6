package segment

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Which batches suit the mapping, counting the worker's prefaulting and the syncs. It takes half of pwrite's CPU for
// batches of 100 B to 1 KiB, and the same at 4 KiB. Past that it wins only on huge pages, which are also cheaper to
// send from. A large pwrite builds large pages by itself, and does not zero them first.
const (
	smallBatchBytes  = 4 << 10
	mediumBatchBytes = 64 << 10
)

// expectBytes is how far ahead of a small append the mapping is loaded into the processor's cache.
const expectBytes = 1 << 10

// tail is what the appender knows about the active segment. It is guarded by Log.appendMu.
type tail struct {
	rolling        bool      // the next file is being named after the end offset, which must hold still
	reservedBytes  int64     // changed under Log.roomMu as well
	firstTimestamp int64     // the largest timestamp of the segment's first batch
	openedAt       time.Time // stands in for firstTimestamp when the batch had none
	batchCount     uint

	smallBytes  atomic.Int64 // all bytes ever appended in batches that suit the mapping
	mediumBytes atomic.Int64 // and in those that suit it on huge pages
	wakeBytes   atomic.Int64 // the low-water mark: an end beyond it calls the store's worker
}

// Append adds a batch, whose base offset must be EndOffset unless AllowGaps permits more. It does not wait for the
// disk: it returns ErrWouldBlock if MakeRoom must run first. After any error the log is as it was.
func (l *Log) Append(b batch.Batch) error {
	if err := checkFraming(b); err != nil {
		return err
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	s, options := l.view.Load().active(), l.options.Load()
	if l.tail.rolling || l.mustRoll(s, b, options) {
		return ErrWouldBlock
	}
	at := s.loadEnd()
	endBytes := at.positionBytes() + int64(len(b))
	if endBytes > l.tail.reservedBytes {
		return ErrWouldBlock
	}
	if !s.mayStartAt(b.BaseOffset(), at) {
		return fmt.Errorf("append to %s: the batch starts at offset %d but the log ends at %d", l.dir, b.BaseOffset(), s.offsetAt(at))
	}
	f, mappable := s.file.Load(), len(b) < mediumBatchBytes && !options.SyncEveryAppend
	if err := f.write(b, at.positionBytes(), mappable); err != nil {
		return err
	}
	if at == 0 {
		l.tail.firstTimestamp = b.MaxTimestamp()
	}
	l.tail.batchCount++
	f.recent[l.tail.batchCount%recentBatches].Store(uint64(at))
	s.extend(f, b)
	if mappable && len(b) < smallBatchBytes {
		l.tail.smallBytes.Add(int64(len(b)))
	} else if mappable {
		l.tail.mediumBytes.Add(int64(len(b)))
	}
	if endBytes > l.tail.wakeBytes.Load() {
		l.store.wake(l)
	}
	return nil
}

// checkFraming refuses what recovery would later take for damage. The checksum is the caller's to check.
func checkFraming(b batch.Batch) error {
	if len(b) < batch.HeaderBytes || len(b) > maxSpan || b.Size() != len(b) || b.Magic() != 2 ||
		b.LastOffsetDelta() < 0 || b.LastOffsetDelta() == maxSpan {
		return fmt.Errorf("cannot append %d bytes that are not exactly one record batch", len(b))
	}
	return nil
}

func (f *File) write(b []byte, positionBytes int64, mappable bool) error {
	var err error
	if endBytes := positionBytes + int64(len(b)); mappable && f.prefaulted(positionBytes, endBytes) {
		err = f.data.Access(positionBytes, endBytes, func(mapped []byte) { copy(mapped, b) })
		// A prefaulted page has left the cache by the time that it is written, and the append would wait for memory.
		f.data.Expect(positionBytes+expectBytes, min(endBytes, positionBytes+expectBytes)+expectBytes)
	} else {
		err = f.data.Write(b, positionBytes)
	}
	if err != nil {
		// Part of the batch may be there. If this fails as well, recovery cuts it as a torn tail.
		_ = f.data.Write(make([]byte, len(b)), positionBytes)
	}
	return err
}

// mustRoll reports whether b belongs in a new segment. An empty segment takes a batch of any size.
func (l *Log) mustRoll(active *segment, b batch.Batch, options *Options) bool {
	if active == nil {
		return true
	}
	end := active.loadEnd()
	switch {
	case l.lastOffsetOf(b, active.offsetAt(end))-active.baseOffset >= maxSpan:
		return true
	case end == 0:
		return false
	case end.positionBytes()+int64(len(b)) > options.SegmentBytes:
		return true
	case options.SegmentAge <= 0:
		return false
	case l.tail.firstTimestamp < 0:
		return time.Since(l.tail.openedAt) > options.SegmentAge
	}
	return max(b.MaxTimestamp(), 0)-l.tail.firstTimestamp > options.SegmentAge.Milliseconds()
}

// MakeRoom creates, rolls or extends the active segment so that b fits; b's base offset matters only after a gap. It
// blocks and may run beside Append, which can use the room up, so call the two in a loop. On a full disk the error
// matches syscall.ENOSPC, and a later call may succeed.
func (l *Log) MakeRoom(b batch.Batch) error {
	if err := checkFraming(b); err != nil {
		return err
	}
	if err := l.leap(b); err != nil {
		return err
	}
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	l.appendMu.Lock()
	mustRoll := l.mustRoll(l.view.Load().active(), b, l.options.Load())
	l.appendMu.Unlock()
	if mustRoll {
		if err := l.roll(0); err != nil {
			return err
		}
	}
	s := l.view.Load().active()
	neededBytes := min(s.sizeBytes()+int64(len(b)), maxSpan)
	if neededBytes <= l.tail.reservedBytes {
		return nil
	}
	if l.reserve(s, max(neededBytes, l.reserveTarget(neededBytes))) == nil {
		return nil
	}
	return l.reserve(s, neededBytes)
}

// roll starts a new segment, at the log's end or at minOffset if that is later, and leaves the old one to be sealed
// in the background. It needs roomMu.
func (l *Log) roll(minOffset int64) error {
	l.appendMu.Lock()
	l.tail.rolling = true
	l.appendMu.Unlock()

	old := l.view.Load()
	next := newSegment(l.dir, max(old.endOffset(), minOffset))
	next.gapLimit.Store(l.gapLimit.Load())
	err := l.create(next, old.active() == nil)

	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	l.tail.rolling = false
	if err != nil {
		return err
	}
	l.tail.reservedBytes, l.tail.openedAt = 0, time.Now()
	l.tail.wakeBytes.Store(0)
	l.dirUnsynced.Store(true) // before the view, so that a Sync that sees the segment sees this too
	l.view.Store(newView(append(slices.Clip(old.segments), next), old.startOffset))
	if old.active() != nil {
		l.store.sealSoon(l)
	}
	return nil
}

func (l *Log) create(s *segment, first bool) error {
	if first {
		if err := createBlankCheckpoint(l.dir); err != nil {
			return err
		}
	}
	f, err := l.store.openFile(s, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	f.warmBytes.Store(0)
	f.trust.writtenBytes.Store(0)
	s.file.Store(f)
	return nil
}

// reserve extends the active segment's reserved space to toBytes. It needs roomMu.
func (l *Log) reserve(s *segment, toBytes int64) error {
	if toBytes <= l.tail.reservedBytes {
		return nil
	}
	f := s.file.Load()
	err := l.store.disk.reserve(f.data, l.tail.reservedBytes, toBytes)
	if errors.Is(err, errors.ErrUnsupported) {
		l.pace.unmappable = true // pwrite reports a full disk by itself
	} else if err != nil {
		// A failed reservation keeps the blocks it got, which may be the last that other logs could use.
		return errors.Join(err, f.data.Truncate(max(l.tail.reservedBytes, s.sizeBytes())))
	}
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	f.index.growFor(toBytes)
	l.tail.reservedBytes = toBytes
	return nil
}
