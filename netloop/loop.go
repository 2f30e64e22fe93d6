package netloop

import (
	"errors"
	"fmt"
	"sync/atomic"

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
	timers  timers
	spinner spinner
	scratch []byte
	probe   probe.Reactor

	conns     map[int]*Conn
	listeners map[int]*listener
	// touched holds the connections that may have output to send or input to
	// look at again; serving is the list that is being worked through.
	touched, serving []*Conn
	stopping         bool

	load  atomic.Int32
	inbox inbox
	turns tally.Loop
}

func newLoop(engine *Engine, index int) (*loop, error) {
	p, err := openPoller()
	if err != nil {
		return nil, fmt.Errorf("start a reactor: %w", err)
	}
	l := &loop{
		engine: engine, index: index, poller: p, probe: probe.Reactor{Index: index},
		scratch: make([]byte, scratchBytes),
		conns:   map[int]*Conn{}, listeners: map[int]*listener{},
	}
	if err := errors.Join(l.inbox.open(p), l.timers.open(p), l.spinner.open(engine.options.BusyPoll)); err != nil {
		return nil, fmt.Errorf("start a reactor: %w", errors.Join(err, l.close()))
	}
	return l, nil
}

func (l *loop) close() error {
	return errors.Join(l.inbox.close(), l.timers.close(), l.spinner.close(), l.poller.close())
}

func (l *loop) run() {
	if err := l.poller.run(l.ready); err != nil {
		// epoll_wait fails only on a bad descriptor or address. Carrying on
		// without this reactor would leave its clients hanging.
		panic(fmt.Sprintf("reactor %d: %v", l.index, err))
	}
}

// ready handles one event and everything that follows from it.
func (l *loop) ready(fd int) bool {
	if fd == l.spinner.fd {
		l.spinner.idle(l.poller)
		return true
	}
	began := tally.Now()
	l.turns.Begin(began)
	l.probe.BeginTurn(began)
	l.inbox.wake()
	if c := l.conns[fd]; c != nil {
		c.ready()
	} else if fd == l.timers.fd {
		l.timers.expire(&l.probe)
	} else if listener := l.listeners[fd]; listener != nil {
		listener.accept()
	}
	l.settle()
	ended := tally.Now()
	l.probe.EndTurn(ended)
	l.turns.End(ended)
	l.spinner.active(l.poller)
	return !l.stopping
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
