package segment

import (
	"sync/atomic"
	"time"
)

// How far the store's worker runs ahead of a log's writer. Both distances follow the log's rate, so their sums
// over all logs follow the broker's.
const (
	minReserveBytes    = 64 << 10 // 10,000 quiet logs hold 625 MiB of disk
	steadyReserveBytes = 4 << 20  // what a large segment gets however slowly it grows: a few of the largest batches
	maxReserveBytes    = 64 << 20
	reserveLead        = 500 * time.Millisecond

	minWindowBytes = 32 << 10 // a log too slow to earn this much saves too few system calls to pay for it
	maxWindowBytes = 32 << 20
	windowLead     = 250 * time.Millisecond
	behindBytes    = 1 << 20 // the most that stays mapped behind the writer, for tailing readers

	// Huge pages cut the CPU of fast 1 KiB appends to under half, but each sync rewrites the page that the writer is
	// in. A window this large means 8 MiB a second, so that is at most a quarter more written to the device.
	hugePageBytes   = 2 << 20
	hugeWindowBytes = hugePageBytes

	// maxMappings is a quarter of the default vm.max_map_count. Further logs use pwrite.
	maxMappings = 16 << 10
	// idleTicks is how long a log goes without an append before it gives its window back.
	idleTicks = 3
)

// pace is what the store's worker knows about a log's writer. It is guarded by Log.roomMu.
type pace struct {
	queued atomic.Bool // the log is waiting for the worker

	measuredAt     time.Time
	segment        *segment // the active one at measuredAt
	endBytes       int64    // its size then
	smallBytes     int64    // tail.smallBytes then
	mediumBytes    int64    // tail.mediumBytes then
	reserveBytes   int64    // how far ahead to reserve
	windowBytes    int64    // how far ahead to prefault, if at least minWindowBytes
	huge           bool     // the advice that the mapping has
	unmappable     bool
	tickSegment    *segment // the active one at the latest tick
	tickEndBytes   int64    // its size then
	unchangedTicks int
}

// measure updates the two distances from what was appended since the last call.
func (l *Log) measure(s *segment, endBytes int64) {
	p, now := &l.pace, time.Now()
	smallBytes, mediumBytes := l.tail.smallBytes.Load(), l.tail.mediumBytes.Load()
	elapsed := max(now.Sub(p.measuredAt), time.Microsecond)
	all, mappable, medium := endBytes-p.endBytes, smallBytes-p.smallBytes, mediumBytes-p.mediumBytes
	if p.segment != s && p.segment != nil {
		all += p.segment.sizeBytes()
	}
	// A burst looks like an enormous rate, so a distance is also held to a multiple of the bytes seen.
	distance := func(bytes, previous int64, lead time.Duration) int64 {
		return min(int64(float64(bytes)*float64(lead)/float64(elapsed)), max(4*bytes, previous))
	}
	p.reserveBytes = min(distance(all, p.reserveBytes, reserveLead), maxReserveBytes)
	if distance(mappable+medium, p.windowBytes, windowLead) >= hugeWindowBytes {
		mappable += medium
	}
	p.windowBytes = min(distance(mappable, p.windowBytes, windowLead), maxWindowBytes)
	if mappable < all/2 {
		p.windowBytes = 0 // large batches would overrun most of the prefaulted pages
	}
	p.measuredAt, p.segment, p.endBytes, p.smallBytes, p.mediumBytes = now, s, endBytes, smallBytes, mediumBytes
}

// reserveTarget returns the position up to which a segment that ends at endBytes should be reserved.
func (l *Log) reserveTarget(endBytes int64) int64 {
	ahead := max(minReserveBytes, min(endBytes/2, steadyReserveBytes), l.pace.reserveBytes, 2*l.pace.windowBytes)
	return min(endBytes+ahead, l.options.Load().SegmentBytes)
}

// prepare reserves and prefaults ahead of the writer, and sets the mark at which to do so again.
func (l *Log) prepare() {
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	defer l.pace.queued.Store(false)
	s := l.view.Load().active()
	if l.closed.Load() || s == nil || s.stale.Load() {
		return
	}
	endBytes := s.sizeBytes()
	l.measure(s, endBytes)
	target := l.reserveTarget(endBytes)
	if runningLow := l.tail.reservedBytes-endBytes < (target-endBytes)*3/4; runningLow || target == l.options.Load().SegmentBytes {
		_ = l.reserve(s, target) // MakeRoom reports a full disk to the writer that meets it
	}
	readyBytes := l.tail.reservedBytes
	if toBytes := l.slideWindow(s.file.Load(), endBytes); toBytes > endBytes {
		readyBytes = toBytes
	} else if l.pace.windowBytes > 0 {
		readyBytes = min(readyBytes, endBytes+2*minReserveBytes) // look again soon: the log may be speeding up
	}
	l.tail.wakeBytes.Store(endBytes + max((readyBytes-endBytes)/2, minWindowBytes/2))
}

// slideWindow moves the prefaulted window along with the writer and returns where it now ends.
func (l *Log) slideWindow(f *File, endBytes int64) int64 {
	p := &l.pace
	if p.windowBytes < minWindowBytes || !l.ensureMapped(f) {
		f.dropWindow()
		return 0
	}
	toBytes := endBytes + p.windowBytes
	huge := p.windowBytes >= hugeWindowBytes
	if huge {
		toBytes = (toBytes + hugePageBytes - 1) &^ (hugePageBytes - 1)
	}
	if huge != p.huge {
		p.huge = huge
		f.data.UseHugePages(huge)
	}
	if span(f.window.Load()).toBytes() < endBytes {
		f.dropWindow() // the writer overtook it
		f.window.Store(uint64(makeSpan(endBytes, endBytes)))
	}
	window := span(f.window.Load())
	toBytes = max(window.toBytes(), min(toBytes, l.tail.reservedBytes, f.data.MappedBytes()))
	if toBytes > window.toBytes() && f.data.Prefault(window.toBytes(), toBytes) != nil {
		toBytes = window.toBytes() // pwrite takes over, and names the cause if it lasts
	}
	fromBytes := max(window.fromBytes(), endBytes-min(p.windowBytes, behindBytes))
	unitBytes := int64(minReserveBytes) // a whole number of pages everywhere
	if huge {
		unitBytes = hugePageBytes
	}
	dropBytes := fromBytes &^ (unitBytes - 1)
	f.window.Store(uint64(makeSpan(max(window.fromBytes(), dropBytes), toBytes)))
	f.unfault(window.fromBytes(), dropBytes)
	return toBytes
}

func (l *Log) ensureMapped(f *File) bool {
	if f.data.MappedBytes() > 0 {
		return true
	}
	if l.pace.unmappable || l.store.mappings.Load() >= maxMappings {
		return false
	}
	if err := f.data.Map(l.options.Load().SegmentBytes); err != nil {
		l.store.logger.Warn("appending without a mapping", "error", err)
		l.pace.unmappable = true
		return false
	}
	l.store.mappings.Add(1)
	l.pace.huge = false
	f.data.UseHugePages(false)
	return true
}

func (f *File) dropWindow() {
	window := span(f.window.Swap(0))
	f.unfault(window.fromBytes(), window.toBytes())
}

// unfault keeps resident memory small. A reader or writer that still counts on the range takes a minor fault.
func (f *File) unfault(fromBytes, toBytes int64) {
	if fromBytes < toBytes {
		_ = f.data.Unfault(fromBytes, toBytes) // the pages then stay mapped until the file is closed
	}
}

// age is called every tick for a log that was written lately, and reports whether that is still so.
func (l *Log) age() bool {
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	p, s := &l.pace, l.view.Load().active()
	if l.closed.Load() || s == nil || s.stale.Load() {
		return false
	}
	f, endBytes := s.file.Load(), s.sizeBytes()
	if p.tickSegment == s {
		f.warmBytes.Store(p.tickEndBytes)
	}
	p.unchangedTicks++
	if p.tickSegment != s || p.tickEndBytes != endBytes {
		p.tickSegment, p.tickEndBytes, p.unchangedTicks = s, endBytes, 0
	}
	if p.unchangedTicks < idleTicks {
		// A log that slowed to a trickle would take minutes to reach its mark and shrink its window.
		if f.window.Load() != 0 && time.Since(p.measuredAt) > idleTicks*tickInterval {
			l.tail.wakeBytes.Store(0)
		}
		return true
	}
	f.dropWindow()
	l.tail.wakeBytes.Store(0)
	return s.sizeBytes() != endBytes // an append may have missed the new mark
}
