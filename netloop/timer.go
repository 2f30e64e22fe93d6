package netloop

import (
	"container/heap"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/probe"
)

// maxDelay keeps deadlines clear of overflow.
const maxDelay = 100 * 365 * 24 * time.Hour

// monotonicNow is the clock of every deadline in this package.
func monotonicNow() time.Duration { return tally.Now() }

// Timer calls a function on a reactor after a delay. Use it only on that
// reactor, and stop it when its connection closes.
type Timer struct {
	timers   *timers
	conn     *Conn // nil for the loop's own timers
	run      func()
	deadline time.Duration
	index    int // in the heap; -1 when stopped
}

// NewTimer returns a stopped timer that calls run on the connection's reactor.
func (c *Conn) NewTimer(run func()) *Timer {
	timer := c.loop.newTimer(run)
	timer.conn = c
	return timer
}

func (l *loop) newTimer(run func()) *Timer {
	return &Timer{timers: &l.timers, run: run, index: -1}
}

// Reset makes the timer fire once, after delay.
func (t *Timer) Reset(delay time.Duration) {
	t.deadline = monotonicNow() + min(delay, maxDelay)
	if t.index < 0 {
		heap.Push(&t.timers.pending, t)
	} else {
		heap.Fix(&t.timers.pending, t.index)
	}
	t.timers.arm()
}

// Stop cancels the timer if it is set.
func (t *Timer) Stop() {
	if t.index >= 0 {
		heap.Remove(&t.timers.pending, t.index)
	}
}

// timers is a loop's pending timers and the timerfd that wakes it for them.
type timers struct {
	fd      int
	pending timerHeap
	// armedFor is the timerfd's deadline, or 0. It only ever moves earlier: a
	// long poll that is answered in time then costs no system call.
	armedFor time.Duration
}

func (ts *timers) open(p poller) (err error) {
	if ts.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	return p.watch(ts.fd, interestNone, interestSignal)
}

func (ts *timers) close() error { return closeDescriptor(&ts.fd) }

func (ts *timers) arm() {
	if len(ts.pending) == 0 || (ts.armedFor != 0 && ts.armedFor <= ts.pending[0].deadline) {
		return
	}
	ts.armedFor = ts.pending[0].deadline
	// A delay of zero would disarm it. No other argument here can be refused.
	delay := max(ts.armedFor-monotonicNow(), time.Nanosecond)
	_ = unix.TimerfdSettime(ts.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(delay))}, nil)
}

func (ts *timers) expire(reactor *probe.Reactor) {
	for now := monotonicNow(); len(ts.pending) > 0 && ts.pending[0].deadline <= now; {
		timer := ts.pending[0]
		timer.Stop()
		reactor.DueAt = timer.deadline
		runFor(timer.conn, timer.run)
	}
	ts.armedFor, reactor.DueAt = 0, 0
	ts.arm()
}

type timerHeap []*Timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].deadline < (*h)[j].deadline }

func (h *timerHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *timerHeap) Push(value any) {
	timer := value.(*Timer) //nolint:forcetypeassert,errcheck // only Reset pushes
	timer.index = len(*h)
	*h = append(*h, timer)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	timer.index = -1
	return timer
}
