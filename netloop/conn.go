package netloop

import (
	"fmt"
	"net"
	"runtime/debug"

	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/zerocopy"
)

// Handler speaks a protocol on one connection.
type Handler interface {
	// Receive is given the input that it has not consumed yet, and must not
	// keep it. It returns how much it consumed and, if it stopped at a frame
	// that has not fully arrived, that frame's whole size or any lower bound
	// on it that exceeds what is there. Memory is set aside by that size, so
	// check it first.
	//
	// To apply back-pressure, leave whole frames unconsumed and return a size
	// of 0. They are offered again after each of the connection's tasks and
	// timers, and when congestion ends.
	Receive(input []byte) (consumedBytes, frameBytes int)
	// Busy reports whether the handler still owes the peer an answer.
	Busy() bool
	// InputEnded says that nothing more will be read, because the peer has
	// finished or the engine is shutting down. The connection closes once the
	// handler is not busy, so long polls should end now.
	InputEnded()
	// Closed is the last call. Offloaded work has finished by then.
	Closed()
}

// Conn is a client connection. Use it only on its reactor.
type Conn struct {
	loop    *loop
	fd      int
	peer    net.Addr
	handler Handler
	tls     *secured // nil for plaintext

	input  input
	output output
	watch  watchdog
	probe  probe.Conn

	ring       *watch // nil on epoll
	interest   interest
	touched    bool // in the loop's touched list
	reoffer    bool // the handler may now take input that it left
	inputEnded bool
	closed     bool
	offload    offload
	seat       seat
}

func (l *loop) adopt(c *Conn, open func(*Conn) Handler) {
	l.conns[c.fd] = c
	if l.ring != nil {
		c.ring = l.ring.watchOf(c.fd)
	}
	c.probe.Open(&l.probe)
	c.startWatchdog()
	c.handler = open(c)
	c.setInterest(interestRead)
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.peer }

// Reactor returns the index of the connection's reactor, below
// Engine.Reactors. Handlers with the same index may share state without locks.
func (c *Conn) Reactor() int { return c.loop.index }

// Output returns the outgoing queue. Whatever a callback adds to it is sent
// together after the callback returns.
func (c *Conn) Output() *zerocopy.Queue { return &c.output.queue }

// Probe is for the broker's own handlers, which mark their requests with it.
func (c *Conn) Probe() *probe.Conn { return &c.probe }

// Close sends what the socket takes at once of the queued output, and closes
// the connection when the current callback returns. A cause is logged.
func (c *Conn) Close(cause error) {
	if c.closed {
		return
	}
	c.closed = true
	if cause != nil {
		c.loop.engine.logger.Warn("closed a connection", "peer", c.peer, "cause", cause)
	}
	c.touch()
}

func (c *Conn) ready() {
	switch {
	case c.closed:
	case c.output.blocked:
		c.touch()
	case c.wantsInput():
		c.read()
	default:
		// Dropped only now, as most pauses end before more input arrives.
		c.setInterest(interestNone)
	}
}

// invoke runs a task or timer of the connection.
func (c *Conn) invoke(run func()) {
	if c.closed {
		return
	}
	defer c.closeOnPanic()
	c.reoffer = true
	c.touch()
	run()
}

// closeOnPanic confines a handler's bug to the connection that met it.
func (c *Conn) closeOnPanic() {
	if value := recover(); value != nil {
		c.output.queue.Discard() // it may end in half an answer
		c.Close(panicError(value))
	}
}

func panicError(value any) error {
	return fmt.Errorf("internal error: %v\n%s", value, debug.Stack())
}

func (c *Conn) touch() {
	if !c.touched {
		c.touched = true
		c.loop.touched = append(c.loop.touched, c)
	}
}

// serve brings a touched connection up to date: input left over, output,
// interest and, at the end, closing.
func (c *Conn) serve() {
	c.offerAgain()
	if c.tls != nil && c.input.held() {
		c.readSurplus()
	}
	c.touched = false
	if c.fd >= 0 {
		c.flush()
	}
	c.review()
	if c.tls != nil && c.input.held() && c.wantsInput() {
		c.touch()
	}
}

func (c *Conn) offerAgain() {
	if c.reoffer && c.mayDeliver() {
		c.reoffer = false
		if len(c.input.unread) > 0 && c.input.frameBytes == 0 {
			c.deliverUnread()
		}
	}
}

// review follows a flush with what the connection waits for next.
func (c *Conn) review() {
	switch {
	case c.closed:
		c.release()
	case c.output.blocked:
		c.setInterest(interestWrite)
	case c.inputEnded && !c.touched && !c.offload.running && !c.handler.Busy():
		c.Close(nil)
	case c.wantsInput():
		c.setInterest(interestRead)
	case c.interest == interestWrite:
		c.setInterest(interestNone)
	}
}

func (c *Conn) setInterest(to interest) {
	if c.interest == to {
		return
	}
	if err := c.loop.poller.watch(c.fd, c.interest, to); err != nil {
		c.Close(err)
		return
	}
	c.interest = to
}

func (c *Conn) endInput() {
	if !c.inputEnded {
		c.inputEnded = true
		c.handler.InputEnded()
	}
}

// release frees a closed connection. Its input stays while offloaded work reads it.
func (c *Conn) release() {
	if c.fd >= 0 {
		c.loop.engine.seats.leave(c.seat) // first, so that a peer that sees the close finds the seat free
		if c.tls != nil {
			c.endTLS()
		}
		// Closing alone would leave the descriptor in the poller if a child
		// process being started holds a copy.
		c.setInterest(interestNone)
		delete(c.loop.conns, c.fd)
		c.loop.poller.discard(c.fd)
		c.fd = -1
		c.watch.timer.Stop()
		c.cancelWait()
		c.dropSurplus()
		c.discardOutput()
		c.probe.Close()
		c.loop.load.Add(-1)
	}
	if c.offload.running || c.handler == nil {
		return
	}
	c.handler.Closed()
	c.handler = nil
	c.dropInput()
	c.loop.engine.open.Done()
}
