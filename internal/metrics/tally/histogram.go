// Package tally is the counting side of the metrics, for code that must not
// link Prometheus's library. Nothing in it locks or allocates while counting.
package tally

import (
	"sync/atomic"
	"time"
)

var processStart = time.Now()

// Now reads the monotonic clock, at half the cost of time.Now.
func Now() time.Duration { return time.Since(processStart) }

// Bounds is the upper end of each bucket of a Histogram but the last, which has none.
var Bounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations from any goroutine. The zero value is ready.
type Histogram struct {
	// sumTicks would overflow within days if it were nanoseconds and many thousand long polls added to it.
	sumTicks atomic.Uint64
	counts   [len(Bounds) + 1]atomic.Uint64
}

const tick = 128 * time.Nanosecond

// Observe counts one duration.
func (h *Histogram) Observe(took time.Duration) { h.ObserveMany(took, 1) }

// ObserveMany counts the same duration n times, for the price of one.
func (h *Histogram) ObserveMany(took time.Duration, n int) {
	took = max(took, 0)
	bucket := 0
	for bucket < len(Bounds) && took > Bounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(uint64(n))
	h.sumTicks.Add(uint64((took+tick/2)/tick) * uint64(n))
}

// Snapshot is the sum of some histograms at one time.
type Snapshot struct {
	Counts     [len(Bounds) + 1]uint64 // for each bucket alone
	SumSeconds float64
}

// Add reads h into the snapshot.
func (s *Snapshot) Add(h *Histogram) {
	for i := range s.Counts {
		s.Counts[i] += h.counts[i].Load()
	}
	s.SumSeconds += float64(h.sumTicks.Load()) * tick.Seconds()
}

// Above counts the durations longer than bound, which is one of Bounds, or 0 for all.
func (s *Snapshot) Above(bound time.Duration) (n uint64) {
	for i, count := range s.Counts {
		if i == len(Bounds) || Bounds[i] > bound {
			n += count
		}
	}
	return n
}
