package netloop

import (
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/zerocopy"
)

const (
	// congestionBytes of unsent output is enough to make a write worth its
	// cost; beyond it a handler should stop answering until it has gone.
	congestionBytes = 64 << 10
	// turnBytes is what one connection may send before others get their turn.
	turnBytes = 2 << 20
	// sharedTurnBytes takes its place for sharedTime after any answer of under briefBytes. It is about as long to send as
	// two of those, where a whole turn would hold them up for ten or twenty.
	sharedTurnBytes = 128 << 10
	sharedTime      = 2 * time.Millisecond
	briefBytes      = 8 << 10
	// largeBacklogBytes is more memory than congestion and one ordinary answer take.
	largeBacklogBytes = 256 << 10
)

type output struct {
	queue zerocopy.Queue
	// blocked is set while the rest of the queue waits for the socket.
	blocked bool
	// chargedBytes is the connection's part of budget.backlogBytes.
	chargedBytes int
	// drained is posted when the queue next empties.
	drained *Task
}

// Congested reports whether the handler should stop adding to Output for now.
// When congestion ends, unconsumed input is offered again.
func (c *Conn) Congested() bool {
	return c.output.blocked || c.output.queue.PendingBytes() >= congestionBytes
}

// NewDrainTask returns a task for PostWhenDrained. It reads waiting input before
// it calls run: nothing is read while output is blocked, so a handler that
// refills the output unasked would otherwise never hear from its peer.
func (c *Conn) NewDrainTask(run func()) *Task {
	return c.NewTask(func() {
		if c.wantsInput() {
			c.read()
		}
		if !c.closed {
			run()
		}
	})
}

// PostWhenDrained posts task once, when all output has been sent. It replaces an earlier one.
func (c *Conn) PostWhenDrained(task *Task) { c.output.drained = task }

func (c *Conn) flush() {
	out := &c.output
	wasCongested := c.Congested()
	if c.tls != nil {
		c.flushTLS()
	} else if out.queue.PendingBytes() > 0 {
		c.probe.Sending(out.queue.PendingBytes())
		sentBytes, err := out.queue.Drain(c.fd, c.turnLimit())
		c.sent(sentBytes, sentBytes, err)
	}
	c.afterFlush(wasCongested)
}

// turnLimit cuts file ranges into short turns while the reactor has clients that wait for short answers.
func (c *Conn) turnLimit() int {
	if l := c.loop; l.turnBegan-l.briefAt < sharedTime && c.output.queue.MemoryBytes() <= largeBacklogBytes {
		return sharedTurnBytes
	}
	return turnBytes
}

// sent is told how much of the output has gone, and how much the socket took. They differ only under TLS.
func (c *Conn) sent(sentBytes, wireBytes int, err error) {
	if sentBytes < briefBytes && !c.output.blocked && c.output.queue.PendingBytes() == 0 {
		c.loop.briefAt = c.loop.turnBegan
	}
	c.probe.Sent(sentBytes)
	c.watch.movedBytes += wireBytes
	if err != nil {
		c.closeOnSocketError(err)
	}
}

func (c *Conn) afterFlush(wasCongested bool) {
	out := &c.output
	wasBlocked := out.blocked
	out.blocked = out.queue.PendingBytes() > 0 || (c.tls != nil && c.tls.sealed.PendingBytes() > 0)
	if out.blocked || wasBlocked {
		c.chargeBacklog(wasBlocked)
	}
	if out.drained != nil && !out.blocked {
		out.drained.Post()
		out.drained = nil
	}
	if wasCongested && !out.blocked && len(c.input.unread) > 0 {
		c.reoffer = true
		c.touch()
	}
}

// chargeBacklog counts the memory that a slow reader holds against the budget.
func (c *Conn) chargeBacklog(wasBlocked bool) {
	out := &c.output
	heldBytes := out.queue.MemoryBytes()
	if c.tls != nil {
		heldBytes += c.tls.sealed.MemoryBytes()
	}
	totalBytes := int(c.loop.engine.budget.backlogBytes.Add(int64(heldBytes - out.chargedBytes)))
	out.chargedBytes = heldBytes
	if wasBlocked {
		return
	}
	// A large answer cannot wait for the watchdog: a burst of them would pass
	// the budget many times over before it looked.
	if out.queue.MemoryBytes() > largeBacklogBytes && totalBytes-heldBytes > maxBacklogBytes {
		c.Close(fmt.Errorf("the peer has not read a %d-byte answer, and slow readers already hold %d bytes", heldBytes, totalBytes-heldBytes))
		return
	}
	c.watchClosely()
}

func (c *Conn) discardOutput() {
	c.output.queue.Discard()
	c.loop.engine.budget.backlogBytes.Add(-int64(c.output.chargedBytes))
	c.output.chargedBytes, c.output.blocked = 0, false
}
