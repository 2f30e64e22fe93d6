package tally

import (
	"sync/atomic"
	"time"
)

// Loop times a reactor's turns. A turn is one event and all that follows from
// it, so it is how long the reactor's other connections had to wait.
type Loop struct {
	Turns Histogram
	began atomic.Int64 // 0 between turns
}

// Begin starts a turn at now, which is from Now.
func (l *Loop) Begin(now time.Duration) { l.began.Store(int64(now)) }

// End ends the turn.
func (l *Loop) End(now time.Duration) { l.Turns.Observe(now - time.Duration(l.began.Swap(0))) }

// Running returns how long the present turn has lasted. It shows a reactor that is stuck.
func (l *Loop) Running() time.Duration {
	if began := l.began.Load(); began != 0 {
		return Now() - time.Duration(began)
	}
	return 0
}

// Budget is the present state of one bound on memory.
type Budget struct {
	Name                  string
	UsedBytes, LimitBytes int64
	// Exhausted is set while clients are held back, or served worse, for want of it.
	Exhausted bool
}

// NearlyFull describes a budget that refuses what does not fit, and so never quite
// fills. It counts as exhausted within a hundredth of its limit.
func NearlyFull(name string, usedBytes, limitBytes int64) Budget {
	return Budget{name, usedBytes, limitBytes, usedBytes >= limitBytes-limitBytes/100}
}

// Engine is the state of a set of reactors.
type Engine struct {
	Loops   []*Loop
	Budgets []Budget
}

// ReadEngine takes a *netloop.Engine and waits for no reactor. That package sets
// it, so that its public API need not promise these figures.
var ReadEngine func(engine any) Engine
