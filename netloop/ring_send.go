package netloop

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/uring"
)

const (
	batchSends = 128
	// sendBuffers covers any queue that is not congested. A longer one is worth a call of its own.
	sendBuffers = 8
)

// sendBatch is the sends of one call. None of them waits for its socket, and no
// handler runs until all have completed, so the kernel never keeps a queue's buffers.
type sendBatch struct {
	sends            [batchSends]send
	count, completed int
}

type send struct {
	conn    *Conn
	message unix.Msghdr
	vectors [sendBuffers]unix.Iovec
	outcome uring.Completion
}

func (b *sendBatch) complete(index int, outcome uring.Completion) {
	b.sends[index].outcome = outcome
	b.completed++
}

// serve is Conn.serve for many connections, last first, with their sends in one call.
func (p *ringPoller) serve(conns []*Conn) {
	for _, c := range slices.Backward(conns) {
		c.offerAgain()
		if c.input.held() {
			c.readSurplus()
		}
		c.touched = false
	}
	for _, c := range slices.Backward(conns) {
		if c.fd >= 0 {
			p.flush(c)
		}
	}
	p.submitSends()
	for _, c := range slices.Backward(conns) {
		c.review()
		if c.fd < 0 {
			continue
		}
		if c.input.held() && c.wantsInput() {
			c.touch()
		}
		p.steer(c.ring)
	}
}

// flush adds a connection's output to the batch, or sends it at once if it has
// file ranges. The ring has no sendfile, and hands every splice to another thread.
func (p *ringPoller) flush(c *Conn) {
	if !c.output.blocked {
		p.steer(c.ring) // one that has paused must not receive in the call that sends
	}
	queue, s := &c.output.queue, &p.sends.sends[p.sends.count]
	if c.tls != nil {
		if queue.PendingBytes() > congestionBytes || c.seal() != nil || c.tls.coveredBytes < queue.PendingBytes() {
			c.flush() // which meets the same error
			return
		}
		queue = &c.tls.sealed
	}
	count, whole := queue.Gather(s.vectors[:])
	if count == 0 || !whole {
		clear(s.vectors[:count])
		c.flush()
		return
	}
	s.conn, s.message.Iov = c, &s.vectors[0]
	s.message.SetIovlen(count)
	c.probeSending()
	p.ring.Send(c.fd, &s.message, tag(opSend, p.sends.count))
	if p.sends.count++; p.sends.count == batchSends {
		p.submitSends()
	}
}

func (p *ringPoller) submitSends() {
	batch := &p.sends
	for batch.completed < batch.count && p.ring.Err() == nil {
		p.supply()
		p.ring.Run()
		p.reap()
	}
	for i := range batch.count {
		s := &batch.sends[i]
		if p.ring.Err() == nil {
			s.finish()
		}
		*s = send{}
	}
	batch.count, batch.completed = 0, 0
}

func (s *send) finish() {
	c, sentBytes := s.conn, max(int(s.outcome.Result), 0)
	wasCongested := c.Congested()
	plainBytes := sentBytes
	if c.tls != nil {
		c.tls.sealed.Advance(sentBytes)
		plainBytes = c.retireSealed()
	} else {
		c.output.queue.Advance(sentBytes)
	}
	var err error
	if errno := s.outcome.Errno(); errno != 0 && errno != unix.EAGAIN {
		err = os.NewSyscallError("send", errno)
	}
	c.sent(plainBytes, sentBytes, err)
	c.afterFlush(wasCongested)
}
