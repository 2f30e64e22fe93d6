package netloop

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	"github.com/penstock-broker/penstock/internal/bufpool"
	"github.com/penstock-broker/penstock/internal/tlswire"
	"github.com/penstock-broker/penstock/zerocopy"
)

// pieceBytes of output are encrypted at a time. With their ciphertext they fit the L2 cache. TCP works in
// packets of just under 64 KiB, so the ciphertext of 128 KiB would spill a few bytes into a third.
const pieceBytes = 120 << 10

// secured is the TLS of a connection. An idle one holds no buffer.
//
// Input is decrypted as soon as its records are whole, and what the handler does not want yet becomes surplus.
// Output stays in the connection's queue until its ciphertext has left, so back-pressure and probes need not know of TLS.
type secured struct {
	session *tlswire.Session
	state   tls.ConnectionState
	// partial is the start of a record, or nil.
	partial *bufpool.Buffer
	// sealed is ciphertext that the socket has yet to take. It stands for the first coveredBytes of the output.
	sealed       zerocopy.Queue
	coveredBytes int
}

// TLS returns the outcome of the handshake, or nil on a plaintext connection. It is known when open is called.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.tls == nil {
		return nil
	}
	return &c.tls.state
}

// readTLS reads no more than can be kept: the rest of a frame that has its region, or what a plaintext connection
// would. Only whole records can be opened, so that may be passed by one.
func (c *Conn) readTLS() {
	in := &c.input
	limitBytes := in.frameBytes - len(in.unread)
	if in.hasRoomForFrame() {
		limitBytes += tlswire.MaxRecordBytes
	} else {
		limitBytes = len(c.affordableScratch()) - len(in.unread)
	}
	buffer, kept := c.stageRecords()
	if n := c.receive(buffer[kept:min(max(limitBytes, tlswire.MaxRecordBytes), len(buffer))]); n > 0 {
		c.openRecords(buffer[:kept+n])
	}
}

// arriveSealed takes ciphertext that the ring has received.
func (c *Conn) arriveSealed(data []byte) {
	for len(data) > 0 && !c.closed && !c.input.endHeld {
		buffer, kept := c.stageRecords()
		n := copy(buffer[kept:], data)
		c.openRecords(buffer[:kept+n])
		data = data[n:]
	}
}

// stageRecords returns the loop's buffer for ciphertext, with the unfinished record at its start.
func (c *Conn) stageRecords() (buffer []byte, keptBytes int) {
	if c.loop.records == nil {
		c.loop.records = make([]byte, scratchBytes)
	}
	if partial := c.tls.partial; partial != nil {
		keptBytes = copy(c.loop.records, partial.B)
	}
	return c.loop.records, keptBytes
}

// openRecords decrypts straight into a large frame's region, and otherwise in place.
func (c *Conn) openRecords(records []byte) {
	in, t := &c.input, c.tls
	c.touch() // crypto/tls may have something to say
	var n int
	var err error
	if in.hasRoomForFrame() && !in.held() && c.wantsInput() {
		n, records, err = t.session.Open(in.unread[len(in.unread):in.frameBytes], records)
		c.extendFrame(n)
	}
	plain := records[:0]
	if err == nil {
		n, records, err = t.session.Open(records, records)
		plain = plain[:n]
	}
	if err != nil {
		records = nil
	}
	t.keepPartial(records)
	if len(plain)+len(records)+len(in.unread) == 0 {
		c.probe.ReadNothing()
	}
	c.accept(plain)
	if errors.Is(err, io.EOF) {
		in.endHeld = true
	} else if err != nil {
		c.Close(fmt.Errorf("TLS: %w", err))
	}
}

func (t *secured) keepPartial(start []byte) {
	if t.partial != nil {
		bufpool.Put(t.partial)
		t.partial = nil
	}
	if len(start) > 0 {
		t.partial = bufpool.Get(len(start))
		t.partial.B = append(t.partial.B, start...)
	}
}

// flushTLS is flush's sending for a connection with TLS.
func (c *Conn) flushTLS() {
	t := c.tls
	c.probeSending()
	var plainBytes, wireBytes int
	var err error
	for limitBytes := max(c.turnLimit()/pieceBytes, 1) * pieceBytes; plainBytes < limitBytes; {
		if err = c.seal(); err != nil || t.sealed.PendingBytes() == 0 {
			break
		}
		var n int
		n, err = t.sealed.Drain(c.fd, turnBytes)
		if wireBytes += n; err != nil || t.sealed.PendingBytes() > 0 {
			break
		}
		plainBytes += c.retireSealed()
	}
	if wireBytes > 0 || err != nil {
		c.sent(plainBytes, wireBytes, err)
	}
}

func (c *Conn) probeSending() {
	if pendingBytes := c.output.queue.PendingBytes(); pendingBytes > 0 {
		c.probe.Sending(pendingBytes)
	}
}

// seal encrypts the next piece of the output, unless the last is still on its way.
func (c *Conn) seal() (err error) {
	t, queue := c.tls, &c.output.queue
	if t.coveredBytes > 0 || queue.PendingBytes() == 0 {
		return nil
	}
	piece := c.loop.scratch[:pieceBytes]
	// A reader that stalls keeps its piece, so pieces are short once such readers hold much.
	if c.loop.engine.budget.backlogBytes.Load() > maxBacklogBytes/2 {
		piece = piece[:tlswire.MaxPlainBytes]
	}
	n, err := queue.Peek(piece)
	if err == nil {
		err = t.session.Seal(piece[:n])
	}
	if err == nil {
		t.coveredBytes = n
	}
	return err
}

// retireSealed forgets the output whose ciphertext has left, and returns how much that was.
func (c *Conn) retireSealed() int {
	t, queue := c.tls, &c.output.queue
	if t.sealed.PendingBytes() > 0 {
		return 0
	}
	n := min(t.coveredBytes, queue.PendingBytes()) // a failure discards the queue
	queue.Advance(n)
	t.coveredBytes = 0
	return n
}

// endTLS sends close_notify, unless output is being cut short or the socket is full.
func (c *Conn) endTLS() {
	t := c.tls
	if c.output.queue.PendingBytes()+t.sealed.PendingBytes() == 0 && t.session.SealEnd() == nil {
		_, _ = t.sealed.Drain(c.fd, turnBytes)
	}
	t.sealed.Discard()
	t.keepPartial(nil)
}
