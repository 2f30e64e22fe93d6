package netloop

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/uring"
)

const (
	// bulkBytes at once cost less as one recvfrom than as a run of buffers.
	bulkBytes = 2 * ringBufferBytes
	// bulkReads smaller reads in a row take a connection back to the buffers.
	bulkReads = 16
)

// handleNext handles the oldest event, and returns how much input that took in.
func (p *ringPoller) handleNext() (readBytes int) {
	e := &p.events[p.handled]
	p.handled++
	op, fd := parseTag(e.Tag)
	w := p.watches[fd]
	if op == opCancel {
		// It found nothing. Should the operation be alive after all, it is tried again.
		if w != nil && w.cancelling {
			w.cancelling = false
			p.steer(w)
		}
		return 0
	}
	if e.Last() {
		w.op, w.cancelling = opNone, false
	}
	if w.conn != nil {
		readBytes = w.handle(e)
	} else {
		if w.interest != interestNone {
			p.loop.dispatch(fd)
		}
		p.steer(w)
	}
	p.buffers.Release(e.input)
	return readBytes
}

// handle passes an event to a connection, which is steered when it is served.
func (w *watch) handle(e *event) (readBytes int) {
	c := w.conn
	c.touch()
	before := c.input.readBytes
	switch errno := e.Errno(); {
	case len(e.input.Data) > 0:
		c.arrive(e.input.Data)
	case errno == unix.ECANCELED:
	case errno == 0, errno == unix.ENOBUFS:
		c.ready() // a direct read finds the input, or its end
	case errno != unix.ECONNRESET || !c.input.held():
		c.closeOnSocketError(fmt.Errorf("read: %w", errno))
	default: // what came before a reset is handled first, and then the input is found to have ended
	}
	if readBytes = c.input.readBytes - before; readBytes >= bulkBytes {
		w.directReads = bulkReads
	} else if readBytes > 0 && w.directReads > 0 {
		w.directReads--
	}
	return readBytes
}

// accepted does not wait for a turn, so that a connection that is refused holds its descriptor briefly.
func (p *ringPoller) accepted(w *watch, completion uring.Completion) {
	if completion.Last() {
		w.op, w.cancelling = opNone, false
	}
	accepting, fd := p.loop.listeners[w.fd], int(completion.Result)
	switch errno := completion.Errno(); {
	case errno == 0:
		// It has no peer if it was reset already.
		if peer, err := unix.Getpeername(fd); err == nil && accepting != nil {
			accepting.admit(fd, accepting.peerAddr(peer))
		} else {
			_ = unix.Close(fd)
		}
	case accepting != nil && errno != unix.ECANCELED && errno != unix.ECONNABORTED:
		accepting.pause(errno)
	}
	p.steer(w)
}
