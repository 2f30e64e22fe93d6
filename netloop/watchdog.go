package netloop

import (
	"fmt"
	"time"
)

const (
	// stallPeriod is how often a connection that holds budget is looked at.
	stallPeriod = 500 * time.Millisecond
	// In each period it must move minProgressBytes, and enough to finish its
	// frame in maxPeriodsPerFrame, or it counts as stalled. Stalling is
	// harmless unless others are short of what it holds.
	minProgressBytes   = 16 << 10
	maxPeriodsPerFrame = 64
	// brokerStallPeriods is the patience for a connection whose input is held
	// up by something other than its peer, such as a long poll.
	brokerStallPeriods = 20
	// idleChecks is how often within the idle timeout a connection is looked at.
	idleChecks = 4
)

// watchdog closes idle connections, and stalled ones that are in others' way.
// The data path only counts bytes for it and never reads the clock.
type watchdog struct {
	timer          *Timer
	movedBytes     int // since the last check
	stalledPeriods int
	lastActive     time.Duration
}

func (c *Conn) startWatchdog() {
	c.watch = watchdog{timer: c.loop.newTimer(c.checkProgress), lastActive: monotonicNow()}
	c.scheduleIdleCheck()
}

func (c *Conn) scheduleIdleCheck() {
	if timeout := c.loop.engine.options.IdleTimeout; timeout > 0 {
		c.watch.timer.Reset(timeout / idleChecks)
	}
}

// watchClosely starts a stall period, because the connection has begun to hold budget.
func (c *Conn) watchClosely() {
	c.watch.movedBytes, c.watch.stalledPeriods, c.watch.lastActive = 0, 0, monotonicNow()
	c.watch.timer.Reset(stallPeriod)
}

func (c *Conn) checkProgress() {
	w, now := &c.watch, monotonicNow()
	movedBytes := w.movedBytes
	w.movedBytes = 0
	if movedBytes > 0 {
		w.lastActive = now
	}
	if w.stalledPeriods++; movedBytes >= max(minProgressBytes, c.input.lease.sizeBytes/maxPeriodsPerFrame) {
		w.stalledPeriods = 0
	}

	switch cause := c.stall(); {
	case c.closed:
	case cause != nil:
		c.Close(cause)
	case c.idleSince(now):
		c.Close(nil)
	case c.input.heldBand() != nil || c.output.blocked:
		w.timer.Reset(stallPeriod)
	default:
		c.scheduleIdleCheck()
	}
}

func (c *Conn) idleSince(now time.Duration) bool {
	timeout := c.loop.engine.options.IdleTimeout
	if timeout <= 0 || now-c.watch.lastActive < timeout {
		return false
	}
	return c.output.blocked || (!c.offload.running && !c.handler.Busy())
}

// stall returns why the connection must make way for others, if it must.
func (c *Conn) stall() error {
	in := &c.input
	held := in.heldBand()
	inputWanted := held != nil && held.contended() && !c.offload.running
	switch {
	case c.watch.stalledPeriods == 0:
		return nil
	case c.output.blocked && (inputWanted || c.loop.engine.budget.backlogBytes.Load() > maxBacklogBytes):
		return fmt.Errorf("the peer stopped reading with %d bytes still to send, and others need the memory", c.output.queue.PendingBytes())
	case inputWanted && in.frameBytes > 0 && c.frameIsStuck():
		return fmt.Errorf("a frame stalled after %d of %d bytes, and others need the memory", len(in.unread), in.frameBytes)
	case inputWanted && in.rationed && in.frameBytes == 0:
		return fmt.Errorf("%d bytes of requests are being held back, and others need the memory", len(in.unread)+len(in.surplus.data))
	case inputWanted && c.watch.stalledPeriods >= brokerStallPeriods:
		return fmt.Errorf("%d bytes of requests wait behind one that does not finish, and others need the memory", len(in.unread)+len(in.surplus.data))
	default:
		return nil
	}
}

// heldBand returns a band that the input has a lease from, or nil. Of two, it is one that others wait for.
func (in *input) heldBand() *band {
	if held := in.surplus.lease.band; held != nil && (held.contended() || in.lease.band == nil) {
		return held
	}
	return in.lease.band
}

// frameIsStuck reports whether an unfinished frame has no prospect of giving
// back its lease soon.
func (c *Conn) frameIsStuck() bool {
	if waiting := c.input.wait; waiting != nil {
		return waiting.lease.band != c.input.heldBand()
	}
	return !hasUnreadInKernel(c.fd)
}
