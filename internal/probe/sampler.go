package probe

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// hitsPerSecond is what adaptive sampling allows each reactor. At about a
	// microsecond for each, that is 1% of its time.
	hitsPerSecond = 10_000
	window        = 200 * time.Millisecond
	hitsPerWindow = uint32(hitsPerSecond * window / time.Second)
)

// sampler sets the chance, one in 2^shift, that a request is marked. It looks
// only at the past, and each marked request carries its odds as a weight, so
// the figures are unbiased however the chance moves.
type sampler struct {
	shift       int
	windowStart time.Duration
	hitsBefore  uint32
}

// adapt halves or doubles the chance until the hits fit their allowance.
func (s *sampler) adapt(now time.Duration, totalHits uint32) {
	hits, elapsed := totalHits-s.hitsBefore, now-s.windowStart
	if elapsed <= 0 || hits < hitsPerWindow && elapsed < window {
		return
	}
	excess := float64(max(hits, 1)) / elapsed.Seconds() / hitsPerSecond
	s.shift = min(max(s.shift+int(math.Ceil(math.Log2(excess))), 0), MaxShift)
	s.windowStart, s.hitsBefore = now, totalHits
}

// draw is true one time in 2^shift. Counting instead would fall in step with a client's rhythm.
func draw(shift int) bool { return rand.Uint32()&(1<<shift-1) == 0 }
