// Package netloop runs connections on per-core reactors. It owns sockets,
// buffers, timers and back-pressure, and knows no protocol.
//
// A connection stays on one reactor. Its Handler, tasks and timers all run
// there, one at a time, and must not block.
//
// Reactors are fastest when GOMAXPROCS exceeds their number by two or more.
package netloop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/ratelog"
)

// Options configures an Engine. The zero value is usable.
type Options struct {
	// Reactors is the number of event loops; less than 1 means 1.
	Reactors int
	// MaxConnections is asked at each new connection for the count beyond which
	// it is refused. It must not block. Nil, or an answer of 0, means no limit.
	// A connection counts from before its TLS handshake.
	MaxConnections func() int
	// MaxConnectionsFrom is the same for one IP address, but an answer of 0 admits none.
	MaxConnectionsFrom func(netip.Addr) int
	// MaxCreationRate is asked in the same way for how many connections are accepted
	// in a second. Others wait in the backlog. Nil, or an answer of 0, means no limit.
	MaxCreationRate func() int
	// IO is what the reactors run on.
	IO IO
	// IdleTimeout closes a connection that moved no bytes for this long and is
	// owed no answer; 0 means never.
	IdleTimeout time.Duration
	// BusyPoll keeps a reactor spinning for this long after its last event.
	BusyPoll time.Duration
	// Logger is told why connections were refused or closed, at a limited rate.
	Logger *slog.Logger
}

// Engine is a set of running reactors.
type Engine struct {
	options Options
	io      IO
	logger  *slog.Logger
	loops   []*loop
	budget  *budget

	adoptions  adoptions
	handshakes handshakes
	seats      seats
	pace       pace           // belongs to the first loop
	open       sync.WaitGroup // a connection counts until its offloaded work has ended too
	running    sync.WaitGroup
}

// Start starts the reactors.
func Start(options Options) (*Engine, error) {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	if err := options.IO.Check(); err != nil {
		return nil, err
	}
	e := &Engine{options: options, logger: ratelog.Wrap(options.Logger), budget: newBudget()}
	e.seats.byAddr = map[netip.Addr]int{}
	e.handshakes.computing = make(chan struct{}, max(options.Reactors/2, 1))
	if err := e.startChosenLoops(); err != nil {
		return nil, err
	}
	return e, nil
}

// startLoops starts all of them or none.
func (e *Engine) startLoops(io IO) error {
	e.io, e.loops = io, nil
	for index := range max(e.options.Reactors, 1) {
		l, opened := newLoop(e, index), make(chan error)
		e.running.Go(func() { l.run(opened) })
		if err := <-opened; err != nil {
			return errors.Join(fmt.Errorf("start a reactor: %w", err), e.stopLoops())
		}
		e.loops = append(e.loops, l)
	}
	return nil
}

// Reactors returns the number of reactors.
func (e *Engine) Reactors() int { return len(e.loops) }

// Connections returns the number of open connections.
func (e *Engine) Connections() int { return int(e.seats.total.Load()) }

// Shutdown stops accepting and reading, lets each connection send the answers
// that it owes, and stops the reactors. When ctx ends it closes the
// connections that remain. It always waits for offloaded work.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.adoptions.end()
	// The first loop accepts. Once it and the handshakes have stopped, every
	// connection has been posted to its loop, ahead of the call below.
	e.loops[0].call(e.loops[0].closeListeners)
	e.handshakes.end()
	e.eachConn((*Conn).endInput)

	closed := make(chan struct{})
	go func() {
		e.open.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-ctx.Done():
		e.eachConn(func(c *Conn) { c.Close(nil) })
		<-closed
	}
	return e.stopLoops()
}

func (e *Engine) eachConn(visit func(*Conn)) {
	for _, l := range e.loops {
		l.call(func() {
			for _, c := range l.conns {
				c.invoke(func() { visit(c) })
			}
		})
	}
}

func (e *Engine) stopLoops() error {
	for _, l := range e.loops {
		l.call(func() { l.stopping = true })
	}
	e.running.Wait()
	var err error
	for _, l := range e.loops {
		err = errors.Join(err, l.close())
	}
	e.budget.spares.trim()
	return err
}

// quietestLoop returns the reactor with the fewest connections.
func (e *Engine) quietestLoop() *loop {
	quietest := e.loops[0]
	for _, l := range e.loops[1:] {
		if l.load.Load() < quietest.load.Load() {
			quietest = l
		}
	}
	return quietest
}
