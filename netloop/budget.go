package netloop

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBacklogBytes is the memory that slow readers may hold between them.
	maxBacklogBytes = 24 << 20
	// waitPerByte orders a band's queue: a frame yields to later, smaller ones
	// for about a second per MiB, so it is neither in their way nor starved.
	waitPerByte = time.Microsecond
)

// budget bounds the memory of all connections beyond their allowances.
//
// A frame takes a lease on its whole size, so whoever has one can finish and
// half-read frames cannot deadlock. Leases come from a band for their size, so
// huge frames that stall do not delay ordinary ones. With 100 MiB frames the
// worst case is 32 + 32 + 100 MiB of input, 24 MiB of spare regions and 24 MiB
// of backlog.
type budget struct {
	bands        [3]band
	spares       spareRegions
	backlogBytes atomic.Int64
}

func newBudget() *budget {
	return &budget{bands: [...]band{
		{maxFrameBytes: 2 << 20, limitBytes: 32 << 20},
		{maxFrameBytes: maxSpareRegionBytes, limitBytes: 32 << 20},
		{maxFrameBytes: math.MaxInt, limitBytes: 96 << 20},
	}}
}

// leaseFor returns the lease that a frame needs, not yet granted. Sizes that
// are reused are rounded up to a power of two.
func (b *budget) leaseFor(frameBytes int) lease {
	if frameBytes <= maxSpareRegionBytes {
		frameBytes = 1 << bits.Len(uint(frameBytes-1))
	}
	i := 0
	for frameBytes > b.bands[i].maxFrameBytes {
		i++
	}
	return lease{&b.bands[i], frameBytes}
}

// hasRoom reports whether a whole scratch buffer of input could be kept now.
func (b *budget) hasRoom() bool {
	first := &b.bands[0]
	return !first.contended() && first.fits(scratchBytes)
}

func (b *budget) tryAcquire(frameBytes int) (lease, bool) {
	wanted := b.leaseFor(frameBytes)
	from := wanted.band
	from.mu.Lock()
	defer from.mu.Unlock()
	if from.contended() || !from.fits(wanted.sizeBytes) {
		return lease{}, false
	}
	from.usedBytes.Add(int64(wanted.sizeBytes))
	return wanted, true
}

// overdraw pays for bytes that have been read already. Since hasRoom is asked
// before each read, the limit is passed by one scratch buffer per reactor at most,
// and by what the buffers of its ring held.
func (b *budget) overdraw(sizeBytes int) lease {
	taken := b.leaseFor(sizeBytes)
	taken.band.usedBytes.Add(int64(taken.sizeBytes))
	return taken
}

// enqueue posts granted when the returned wait holds its lease.
func (b *budget) enqueue(frameBytes int, granted *Task) *wait {
	w := &wait{lease: b.leaseFor(frameBytes), task: granted, rank: monotonicNow() + time.Duration(frameBytes)*waitPerByte}
	from := w.lease.band
	from.mu.Lock()
	defer from.mu.Unlock()
	at, _ := slices.BinarySearchFunc(from.queue, w.rank, func(other *wait, rank time.Duration) int { return cmp.Compare(other.rank, rank) })
	from.queue = slices.Insert(from.queue, at, w)
	from.grant()
	return w
}

// band is the budget for one range of frame sizes.
type band struct {
	maxFrameBytes, limitBytes int

	usedBytes atomic.Int64
	waiting   atomic.Bool
	mu        sync.Mutex
	queue     []*wait // by rank; at most one for each connection
}

func (b *band) contended() bool { return b.waiting.Load() }

// fits lets a frame above the limit through when it is alone.
func (b *band) fits(sizeBytes int) bool {
	usedBytes := int(b.usedBytes.Load())
	return usedBytes == 0 || usedBytes+sizeBytes <= b.limitBytes
}

// grant hands out leases in order while they fit. The caller holds mu.
func (b *band) grant() {
	for len(b.queue) > 0 && b.fits(b.queue[0].lease.sizeBytes) {
		b.usedBytes.Add(int64(b.queue[0].lease.sizeBytes))
		b.queue[0].task.Post()
		b.queue = slices.Delete(b.queue, 0, 1)
	}
	b.waiting.Store(len(b.queue) > 0)
}

// lease is a share of a band.
type lease struct {
	band      *band
	sizeBytes int
}

func (l lease) release() {
	l.band.mu.Lock()
	defer l.band.mu.Unlock()
	l.band.usedBytes.Add(-int64(l.sizeBytes))
	l.band.grant()
}

// wait is a connection's place in a band's queue.
type wait struct {
	lease lease
	task  *Task
	rank  time.Duration
}

// cancel leaves the queue, or gives back the lease if it has been granted.
func (w *wait) cancel() {
	from := w.lease.band
	from.mu.Lock()
	defer from.mu.Unlock()
	if at := slices.Index(from.queue, w); at >= 0 {
		from.queue = slices.Delete(from.queue, at, at+1)
	} else {
		from.usedBytes.Add(-int64(w.lease.sizeBytes))
	}
	from.grant()
}
