package netloop

import (
	"github.com/penstock-broker/penstock/internal/bufpool"
	"github.com/penstock-broker/penstock/internal/tlswire"
)

// surplus is input that a ring received before it learnt that the connection
// had paused, or that was decrypted with what the connection did want. It is
// copied out, so that the loop's buffers are never held, and stands in for the
// socket until it is used up. It counts against the allowance and the budget as
// other input does.
type surplus struct {
	data   []byte // lies in small or in region
	small  *bufpool.Buffer
	region []byte
	lease  lease
}

// arrive takes input that the ring has received, and keeps no reference to it.
func (c *Conn) arrive(data []byte) {
	c.watch.movedBytes += len(data)
	c.input.readBytes += len(data)
	if c.tls != nil {
		c.arriveSealed(data)
	} else {
		c.accept(data)
	}
}

// held reports whether the connection has something to read that the socket will not announce.
func (in *input) held() bool { return len(in.surplus.data) > 0 || in.endHeld }

// accept delivers what is wanted of data, and keeps the rest.
func (c *Conn) accept(data []byte) {
	if len(c.input.surplus.data) == 0 {
		data = c.feed(data)
	}
	if len(data) > 0 && !c.closed && !c.inputEnded {
		c.addSurplus(data)
	}
}

func (c *Conn) readSurplus() {
	s := &c.input.surplus
	if s.data = c.feed(s.data); len(s.data) > 0 {
		return
	}
	c.dropSurplus()
	if c.input.endHeld && c.wantsInput() {
		c.invoke(c.endInput)
		c.offerAgain()
	}
}

// feed is read for input that is in memory already. It returns what the connection does not want yet.
func (c *Conn) feed(data []byte) []byte {
	for in := &c.input; len(data) > 0 && c.wantsInput(); {
		c.probe.Reading(c.fd)
		n := 0
		switch {
		case len(in.unread) == 0:
			n = len(data)
			c.deliverBorrowed(data)
		case in.hasRoomForFrame():
			n = copy(in.unread[len(in.unread):in.frameBytes], data)
			c.extendFrame(n)
		case len(in.unread) < allowanceBytes:
			// Only the unfinished frame is put together. What follows it is handled in place.
			scratch := c.affordableScratch()
			if in.frameBytes > 0 {
				scratch = scratch[:min(len(scratch), in.frameBytes)]
			}
			kept := copy(scratch, in.unread)
			n = copy(scratch[kept:], data)
			c.deliverBorrowed(scratch[:kept+n])
		default:
			c.queueForRegion()
		}
		data = data[n:]
	}
	return data
}

func (c *Conn) addSurplus(data []byte) {
	in, budget := &c.input, c.loop.engine.budget
	sizeBytes, freeBytes := len(in.surplus.data)+len(data), allowanceBytes
	if in.region == nil {
		freeBytes -= len(in.unread)
	}
	if c.tls != nil {
		freeBytes += tlswire.MaxRecordBytes // a record is opened whole, so a read cannot stop at the allowance
	}
	if sizeBytes <= cap(in.surplus.data) && (in.surplus.region != nil || sizeBytes <= freeBytes) {
		in.surplus.data = append(in.surplus.data, data...)
		return
	}
	var larger surplus
	if sizeBytes <= freeBytes {
		larger.small = bufpool.Get(sizeBytes)
		larger.data = larger.small.B
	} else {
		larger.lease = budget.overdraw(max(sizeBytes, ringBufferBytes))
		var err error
		if larger.region, err = budget.spares.get(larger.lease.sizeBytes); err != nil {
			larger.lease.release()
			c.Close(err)
			return
		}
		larger.data = larger.region[:0]
		c.watchClosely()
	}
	larger.data = append(append(larger.data, in.surplus.data...), data...)
	c.dropSurplus()
	in.surplus = larger
}

func (c *Conn) dropSurplus() {
	s := &c.input.surplus
	c.giveBack(s.small, s.region, s.lease)
	*s = surplus{}
}
