package netloop

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/probe"
)

const (
	// scratchBytes is the most that one read takes. It fits the L2 cache, so a
	// frame is still warm when it is validated and appended.
	scratchBytes = 256 << 10
	// maxRounds bounds the work that follows one event, so that tasks which
	// post more tasks cannot starve other sockets.
	maxRounds = 4
)

// loop is one reactor. Only load, inbox and turns are touched by other goroutines.
type loop struct {
	engine  *Engine
	index   int
	poller  poller
	ring    *ringPoller // the poller again, or nil on epoll
	timers  timers
	spinner spinner
	scratch []byte
	records []byte // for TLS input, made when first needed
	probe   probe.Reactor

	conns     map[int]*Conn
	listeners map[int]*listener
	// touched holds the connections that may have output to send or input to
	// look at again; serving is the list that is being worked through.
	touched, serving []*Conn
	stopping         bool
	// turnBegan is when the present turn did, and briefAt when a short answer last left.
	turnBegan, briefAt time.Duration

	load  atomic.Int32
	inbox inbox
	turns tally.Loop
}

func newLoop(engine *Engine, index int) *loop {
	return &loop{
		engine: engine, index: index, probe: probe.Reactor{Index: index},
		scratch: make([]byte, scratchBytes),
		conns:   map[int]*Conn{}, listeners: map[int]*listener{},
	}
}

func (l *loop) open() (err error) {
	spinWindow := l.engine.options.BusyPoll
	if l.engine.io == IOUring {
		l.ring, err = openRingPoller(l)
		l.poller, spinWindow = l.ring, 0 // a ring spins by itself
	} else {
		l.poller, err = openGnetPoller(l.ready)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(l.inbox.open(l.poller), l.timers.open(l.poller), l.spinner.open(spinWindow)); err != nil {
		return errors.Join(err, l.close())
	}
	return nil
}

func (l *loop) close() error {
	return errors.Join(l.inbox.close(), l.timers.close(), l.spinner.close(), l.poller.close())
}

// run opens the loop, reports the outcome, and runs it if it can.
func (l *loop) run(opened chan<- error) {
	if l.engine.io == IOUring {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer askForShortSlices()()
	}
	err := l.open()
	if opened <- err; err != nil {
		return
	}
	if err := l.poller.run(); err != nil {
		// Waiting fails only on a bad descriptor or address. Carrying on
		// without this reactor would leave its clients hanging.
		panic(fmt.Sprintf("reactor %d: %v", l.index, err))
	}
}

// ready handles one event of epoll and everything that follows from it.
func (l *loop) ready(fd int) bool {
	if fd == l.spinner.fd {
		l.spinner.idle(l.poller)
		return true
	}
	l.beginTurn()
	l.dispatch(fd)
	l.endTurn()
	l.spinner.active(l.poller)
	return !l.stopping
}

func (l *loop) beginTurn() {
	began := tally.Now()
	l.turnBegan = began
	l.turns.Begin(began)
	l.probe.BeginTurn(began)
	l.inbox.wake()
}

func (l *loop) dispatch(fd int) {
	if c := l.conns[fd]; c != nil {
		c.ready()
	} else if fd == l.timers.fd {
		l.timers.expire(&l.probe)
	} else if listener := l.listeners[fd]; listener != nil {
		listener.accept()
	}
}

// endTurn does what follows from the turn's events, and returns when it had finished.
func (l *loop) endTurn() time.Duration {
	l.settle()
	ended := tally.Now()
	l.probe.EndTurn(ended)
	l.turns.End(ended)
	return ended
}

func (l *loop) settle() {
	for range maxRounds {
		l.inbox.runTasks()
		l.serveTouched()
		if len(l.touched) == 0 && l.inbox.sleep() {
			return
		}
	}
	l.inbox.signal()
}

// serveTouched goes newest first: a consumer woken by an append gets its
// records before the producer gets its acknowledgement.
func (l *loop) serveTouched() {
	l.serving, l.touched = l.touched, l.serving[:0]
	if l.ring != nil {
		l.ring.serve(l.serving)
		clear(l.serving)
		return
	}
	for i := len(l.serving) - 1; i >= 0; i-- {
		l.serving[i].serve()
		l.serving[i] = nil
	}
}

// post runs work on the loop.
func (l *loop) post(work func()) {
	task := &Task{loop: l, run: work}
	task.Post()
}

// call runs work on the loop and waits for it.
func (l *loop) call(work func()) {
	done := make(chan struct{})
	l.post(func() {
		work()
		close(done)
	})
	<-done
}
