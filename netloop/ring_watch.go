package netloop

import "golang.org/x/sys/unix"

// operation is what the ring does for a descriptor.
type operation uint8

const (
	opNone operation = iota
	opReceive
	opAccept
	opReadable
	opWritable
	opSignal
	// These two never stay in the kernel.
	opSend
	opCancel
)

// tag names an operation and its subject: a descriptor, or a send's place in its batch.
func tag(op operation, subject int) uint64 { return uint64(subject)<<8 | uint64(op) }

func parseTag(tag uint64) (op operation, subject int) { return operation(tag), int(tag >> 8) }

// watch is a descriptor's place in a ring. It has one operation at a time, and
// starts no other until the last completion of that one has been handled. The
// descriptor stays open that long too, so neither a queued operation nor a late
// completion can meet another file under the same number.
type watch struct {
	fd       int
	conn     *Conn // nil unless it is an open connection's
	interest interest

	op         operation
	cancelling bool
	closing    bool
	// directReads is how many more reads of the connection pass the ring's buffers by.
	directReads int
}

func (p *ringPoller) watch(fd int, _, to interest) error {
	w := p.watchOf(fd)
	w.interest = to
	p.steer(w)
	return nil
}

func (p *ringPoller) watchOf(fd int) *watch {
	w := p.watches[fd]
	if w == nil {
		w = &watch{fd: fd, conn: p.loop.conns[fd]}
		p.watches[fd] = w
	}
	return w
}

func (p *ringPoller) discard(fd int) {
	w := p.watchOf(fd)
	w.conn, w.interest, w.closing = nil, interestNone, true
	p.steer(w)
}

// steer moves a watch one step towards the operation that it should have.
func (p *ringPoller) steer(w *watch) {
	switch wanted := p.wanted(w); {
	case w.op == opNone && w.closing:
		delete(p.watches, w.fd)
		_ = unix.Close(w.fd)
	case w.op == wanted, w.cancelling:
	case w.op == opNone:
		p.begin(w, wanted)
	case w.op == opReadable && wanted == opReceive: // it does as well, and ends by itself
	default:
		w.cancelling = true
		p.ring.Cancel(tag(w.op, w.fd), tag(opCancel, w.fd))
	}
}

func (p *ringPoller) wanted(w *watch) operation {
	switch c := w.conn; {
	case w.interest == interestNone:
		return opNone
	case w.interest == interestWrite:
		return opWritable
	case w.interest == interestSignal:
		return opSignal
	case c == nil && mayAcceptInBursts() && !p.loop.listeners[w.fd].mayDelay():
		return opAccept
	case c == nil:
		return opReadable
	case !c.wantsInput() || c.input.held():
		return opNone
	case !p.supplying || w.directReads > 0 || c.input.region != nil || c.input.rationed:
		return opReadable
	default:
		return opReceive
	}
}

func (p *ringPoller) begin(w *watch, op operation) {
	w.op = op
	switch name := tag(op, w.fd); op {
	case opReceive:
		p.ring.Receive(w.fd, name)
	case opAccept:
		p.ring.Accept(w.fd, name)
	case opReadable:
		p.ring.Poll(w.fd, unix.POLLIN, name)
	case opWritable:
		p.ring.Poll(w.fd, unix.POLLOUT, name)
	default:
		p.ring.PollEdges(w.fd, name)
	}
}

// receiving reports whether input may be on its way through the ring, which a direct read would overtake.
func (w *watch) receiving() bool { return w != nil && w.op == opReceive }

// mayAcceptInBursts reports whether the kernel can be left to accept. It stops
// only at a full ring, and that many connections, before they are refused, must
// not use up the descriptors that are kept for storage.
func mayAcceptInBursts() bool {
	limit, known := descriptorLimit()
	return known && spareDescriptors(limit) >= 2*ringCompletions
}
