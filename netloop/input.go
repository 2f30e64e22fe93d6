package netloop

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bufpool"
)

// allowanceBytes is the input that a connection may hold without a share of
// the budget. Ordinary requests fit, so they never wait for memory.
const allowanceBytes = 32 << 10

// input is what a connection has read and its handler has not consumed.
// Reads go to the loop's scratch buffer, so an idle connection holds nothing.
type input struct {
	// unread lies in small if it is within the allowance, or else in region.
	unread []byte
	small  *bufpool.Buffer
	region []byte
	lease  lease // pays for region
	// frameBytes is the size of the unfinished frame that unread starts with, or 0.
	frameBytes int
	wait       *wait // set while the connection queues for a larger lease
	delivering bool
	// afterLargeFrame makes the next read short: large frames come in runs, and
	// what a read brings of one has to be copied to its region.
	afterLargeFrame bool
	rationed        bool

	surplus   surplus
	endHeld   bool // close_notify follows the surplus
	readBytes int  // ever
}

func (in *input) hasRoomForFrame() bool {
	return in.region != nil && in.frameBytes > 0 && cap(in.unread) >= in.frameBytes
}

// Ration is for a handler that may leave input unconsumed for long, as under a quota. From now on the connection reads
// no further ahead than its allowance or one frame, and is soon closed if it still holds memory that others need.
func (c *Conn) Ration() {
	if c.input.rationed || c.closed {
		return
	}
	if c.input.rationed = true; c.ring != nil {
		_ = c.loop.poller.watch(c.fd, c.interest, c.interest) // stops the ring from receiving, and cannot fail
	}
}

func (c *Conn) mayDeliver() bool {
	return !c.closed && !c.offload.running && !c.output.blocked
}

func (c *Conn) wantsInput() bool {
	in := &c.input
	return c.mayDeliver() && !c.inputEnded && in.wait == nil &&
		(len(in.unread) < allowanceBytes || in.frameBytes > 0)
}

func (c *Conn) read() {
	in := &c.input
	switch {
	case in.held():
		c.readSurplus()
	case c.ring.receiving():
	case c.tls != nil && (in.hasRoomForFrame() || len(in.unread) < allowanceBytes):
		c.readTLS()
	case in.hasRoomForFrame():
		c.readRestOfFrame()
	case len(in.unread) < allowanceBytes:
		c.readThroughScratch()
	default:
		c.queueForRegion()
	}
}

// affordableScratch is as much as can be paid for, since whatever is read must be kept.
func (c *Conn) affordableScratch() []byte {
	if c.input.afterLargeFrame || c.input.rationed || !c.loop.engine.budget.hasRoom() {
		c.input.afterLargeFrame = false
		return c.loop.scratch[:allowanceBytes]
	}
	return c.loop.scratch
}

func (c *Conn) readThroughScratch() {
	scratch := c.affordableScratch()
	kept := copy(scratch, c.input.unread)
	if n := c.receive(scratch[kept:]); n > 0 {
		c.deliverBorrowed(scratch[:kept+n])
	}
}

// deliverBorrowed delivers data that starts with a copy of the unread input, in memory of the loop's.
func (c *Conn) deliverBorrowed(data []byte) {
	c.dropInput()
	c.keep(c.deliver(data))
	c.afterDelivery()
}

// readRestOfFrame stops at the frame's end, so that the region is free once
// the frame is handled. No connection then holds one region and waits for the next.
func (c *Conn) readRestOfFrame() {
	in := &c.input
	c.extendFrame(c.receive(in.unread[len(in.unread):in.frameBytes]))
}

func (c *Conn) extendFrame(addedBytes int) {
	in := &c.input
	in.unread = in.unread[:len(in.unread)+addedBytes]
	if len(in.unread) == in.frameBytes {
		in.afterLargeFrame = in.frameBytes > scratchBytes
		c.deliverUnread()
	}
}

// receive reads from the socket, and returns 0 if there was nothing to read.
func (c *Conn) receive(into []byte) int {
	c.probe.Reading(c.fd)
	n, err := readSocket(c.fd, into)
	if n == 0 && len(c.input.unread) == 0 {
		c.probe.ReadNothing()
	}
	switch {
	case err == nil && n == 0:
		c.invoke(c.endInput)
	case err == nil:
		c.watch.movedBytes += n
		c.input.readBytes += n
		return n
	case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
		c.closeOnSocketError(fmt.Errorf("read: %w", err))
	}
	return 0
}

func (c *Conn) deliverUnread() {
	if c.input.unread = c.deliver(c.input.unread); len(c.input.unread) == 0 {
		c.dropInput()
	}
	c.afterDelivery()
}

// deliver gives data to the handler and returns what it left.
func (c *Conn) deliver(data []byte) (rest []byte) {
	defer c.closeOnPanic()
	c.touch()
	c.input.delivering = true
	c.probe.Delivering()
	consumedBytes, frameBytes := c.handler.Receive(slices.Clip(data))
	rest = data[consumedBytes:]
	if frameBytes <= len(rest) {
		frameBytes = 0
	}
	c.input.frameBytes = frameBytes
	c.probe.Delivered(consumedBytes > 0, frameBytes > 0)
	return rest
}

func (c *Conn) afterDelivery() {
	c.input.delivering = false
	if c.offload.work != nil {
		c.startOffload()
	}
}

// keep copies input out of the scratch buffer.
func (c *Conn) keep(rest []byte) {
	in, budget := &c.input, c.loop.engine.budget
	switch {
	case len(rest) == 0:
	case len(rest) <= allowanceBytes:
		in.small = bufpool.Get(len(rest))
		in.unread = in.small.B[:len(rest)]
		copy(in.unread, rest)
	default:
		granted, ok := budget.tryAcquire(max(len(rest), in.frameBytes))
		if !ok {
			granted = budget.overdraw(len(rest))
		}
		c.moveToRegion(rest, granted)
	}
}

func (c *Conn) moveToRegion(unread []byte, granted lease) {
	region, err := c.loop.engine.budget.spares.get(granted.sizeBytes)
	if err != nil {
		granted.release()
		c.Close(err)
		return
	}
	n := copy(region, unread)
	c.dropInput()
	c.input.unread, c.input.region, c.input.lease = region[:n], region, granted
	c.watchClosely()
}

// queueForRegion gets memory for the unfinished frame, now or when its turn comes.
func (c *Conn) queueForRegion() {
	in, budget := &c.input, c.loop.engine.budget
	if granted, ok := budget.tryAcquire(in.frameBytes); ok {
		c.moveToRegion(in.unread, granted)
		return
	}
	in.wait = budget.enqueue(in.frameBytes, c.NewTask(func() {
		granted := in.wait.lease
		in.wait = nil
		if c.offload.running {
			granted.release() // the input must not move; the next read asks again
			return
		}
		c.moveToRegion(in.unread, granted)
	}))
}

func (c *Conn) cancelWait() {
	if c.input.wait != nil {
		c.input.wait.cancel()
		c.input.wait = nil
	}
}

func (c *Conn) dropInput() {
	in := &c.input
	c.giveBack(in.small, in.region, in.lease)
	in.unread, in.small, in.region, in.lease = nil, nil, nil, lease{}
}

func (c *Conn) giveBack(small *bufpool.Buffer, region []byte, paid lease) {
	if small != nil {
		bufpool.Put(small)
	}
	if region != nil {
		c.loop.engine.budget.spares.put(region)
		paid.release()
	}
}
