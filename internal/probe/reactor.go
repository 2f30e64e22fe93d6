package probe

import (
	"time"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

const (
	// maxTallies bounds the answers that wait for the end of a turn to be timed.
	maxTallies = 256
	// warmUpBlanks give a new profiler the cost of a hit before it needs it.
	warmUpBlanks = 64
	// wallClockLife is how long a step of the wall clock may go unnoticed.
	wallClockLife = 10 * time.Millisecond
)

// tallyEpoch is the zero of tally.Now.
var tallyEpoch = time.Now().Add(-tally.Now())

// Reactor is what one event loop's connections share. It reads no clock for a
// request that is not sampled: the loop's readings around each turn serve all.
type Reactor struct {
	Index int
	// DueAt is when the running task or timer could first have run, or 0 if unknown.
	DueAt time.Duration

	turnStart time.Duration
	wall      time.Time
	wallAt    time.Duration

	latest  answerTally
	tallies []answerTally

	sampler sampler
	// warmAt is when markers were last found to be wanted.
	warmAt time.Duration
}

// answerTally is answers of one kind to requests that were read together.
type answerTally struct {
	latency *tally.Histogram
	readAt  time.Duration
	count   int
}

// BeginTurn is called for each event.
func (r *Reactor) BeginTurn(now time.Duration) { r.turnStart = now }

// EndTurn times the requests that were answered in the turn.
func (r *Reactor) EndTurn(now time.Duration) {
	if r.latest.count == 0 {
		return
	}
	for _, t := range r.tallies {
		t.latency.ObserveMany(now-t.readAt, t.count)
	}
	r.latest.latency.ObserveMany(now-r.latest.readAt, r.latest.count)
	r.latest, r.tallies = answerTally{}, r.tallies[:0]
}

func (r *Reactor) startTally(latency *tally.Histogram, readAt time.Duration) {
	if len(r.tallies) == maxTallies {
		r.EndTurn(tally.Now())
	}
	if r.latest.count > 0 {
		r.tallies = append(r.tallies, r.latest)
	}
	r.latest = answerTally{latency: latency, readAt: readAt}
}

func (r *Reactor) now() time.Time {
	if r.wallAt == 0 || r.turnStart-r.wallAt > wallClockLife {
		r.wall = time.Now()
		r.wallAt = r.wall.Sub(tallyEpoch)
	}
	return r.wall.Add(r.turnStart - r.wallAt)
}

// lateness is how long the running task or timer had to wait for the reactor.
func (r *Reactor) lateness() uint64 {
	if r.DueAt == 0 {
		return 0
	}
	return uint64(max(tally.Now()-r.DueAt, 0))
}

// shift returns the present odds against marking a request, or switchedOff.
func (r *Reactor) shift() int {
	on := setSwitch()
	if on != switchedOff && (r.warmAt == 0 || r.turnStart-r.warmAt > time.Second) {
		r.warmAt = r.turnStart
		for range warmUpBlanks {
			mark(EventBlank, uint64(r.Index), 0, 0, 0, nil)
		}
	}
	if on != SwitchAdaptive {
		return on
	}
	r.sampler.adapt(r.turnStart, hits[r.Index%MaxReactors].Load())
	return r.sampler.shift
}
