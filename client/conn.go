package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/clientsec"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	minInputBytes = 32 << 10
	// maxKeptBytes is the largest buffer that outlives what it grew for. It holds two batches of the default maximum.
	maxKeptBytes = 4 << 20
	// maxPayloadBytes only catches nonsense: memory follows the bytes that arrive, not the length claimed.
	maxPayloadBytes = 1 << 30
)

// longAgo is a deadline that ends a read at once.
var longAgo = time.Unix(1, 0)

// conn is a connection to a broker that has passed the handshake. One goroutine
// at a time may read from it, and any may send.
type conn struct {
	address string
	socket  net.Conn
	welcome native.Welcome
	login   *login // nil without SASL, and during the handshake

	heldUntil atomic.Pointer[time.Time] // the end of the last delay that the broker announced

	input     []byte // input[taken:] is not handed out yet
	taken     int
	bytesRead atomic.Int64

	mu       sync.Mutex
	direct   *directWriter // nil if the socket has no write that never blocks
	backlog  []byte
	spare    []byte
	flushing bool // a goroutine is writing the backlog
	flushed  sync.Cond
	flush    func() // writeBacklog, bound once so that starting it allocates nothing
}

type frame struct {
	native.Header
	payload []byte
}

func newConn(address string, socket net.Conn) *conn {
	c := &conn{address: address, socket: socket, input: make([]byte, 0, minInputBytes), direct: newDirectWriter(socket)}
	c.flushed.L, c.flush = &c.mu, c.writeBacklog
	return c
}

func (c *conn) handshake(ctx context.Context, hello *native.Hello, sasl *SASL) (err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	defer func() {
		if !stop() {
			err = transientf("%s did not answer the handshake: %v", c.address, ctx.Err())
		}
	}()
	greeting, err := native.AppendFrame([]byte(native.Magic), native.OpHello, 0, hello)
	if err != nil {
		return err
	}
	_, _ = c.socket.Write(greeting) // if this fails, what can still be read says why
	_, encrypted := c.socket.(clientsec.Socket)
	var magic [len(native.Magic)]byte
	_, err = io.ReadFull(c.socket, magic[:])
	switch alert := clientsec.Alert(c.address, err); {
	case alert != nil:
		return alert
	case err != nil:
		return transientf("%s hung up on the handshake, so it may not be a native port: %w", c.address, err)
	case magic[0] == clientsec.AlertByte && !encrypted:
		return fmt.Errorf("%s: %w", c.address, clientsec.ErrNoTLS)
	case string(magic[:]) != native.Magic:
		return protocolErrorf("%s is not the native port of a Penstock broker", c.address)
	}
	if err := c.fill(); err != nil {
		return err
	}
	answer, _ := c.next()
	switch err := answer.decode(&c.welcome); {
	case codeOf(err) == errcode.SaslAuthenticationFailed: // a certificate that names no principal
		return fmt.Errorf("%w at %s: %w", ErrAuthentication, c.address, err)
	case codeOf(err) == errcode.ThrottlingQuotaExceeded:
		return c.goodbye(answer)
	case err != nil:
		return protocolErrorf("%s refused the handshake: %v", c.address, err)
	case c.welcome.Version != native.Version:
		return protocolErrorf("%s wants version %d, and this client has version %d", c.address, c.welcome.Version, native.Version)
	}
	return c.logIn(sasl, encrypted)
}

// missingBytes returns how much of the next frame is known to be still to come.
func (c *conn) missingBytes() int64 {
	unread := c.input[c.taken:]
	if len(unread) < native.HeaderBytes {
		return int64(native.HeaderBytes - len(unread))
	}
	return native.HeaderBytes + int64(native.DecodeHeader(unread).PayloadBytes) - int64(len(unread))
}

// next returns a frame that has arrived whole. It is valid until fill.
func (c *conn) next() (frame, bool) {
	if c.missingBytes() > 0 {
		return frame{}, false
	}
	header := native.DecodeHeader(c.input[c.taken:])
	start := c.taken + native.HeaderBytes
	c.taken = start + int(header.PayloadBytes)
	f := frame{header, c.input[start:c.taken:c.taken]}
	if header.Opcode == native.OpDelay || header.Opcode == native.OpAuthenticate {
		c.attend(f)
	}
	return f, true
}

// attend acts on a frame that is about the connection itself. Its id is 0, so readers pass over it.
func (c *conn) attend(f frame) {
	var delay native.Delay
	if f.Opcode == native.OpDelay && f.decode(&delay) == nil {
		c.heldUntil.Store(new(time.Now().Add(time.Duration(delay.Millis) * time.Millisecond)))
	} else if f.Opcode == native.OpAuthenticate && c.login != nil {
		if _, err := c.login.receive(f); err != nil {
			_ = c.socket.Close() // the next connection meets the cause, and reports it
		}
	}
}

// excusedUntil returns from, or the end of a quota's delay if that is later. Silence counts from then.
func (c *conn) excusedUntil(from time.Time) time.Time {
	if until := c.heldUntil.Load(); until != nil && until.After(from) {
		return *until
	}
	return from
}

// fill reads until next has a frame. It loses nothing when a read deadline ends
// it, which it reports as the bare os.ErrDeadlineExceeded.
func (c *conn) fill() error {
	for missing := c.missingBytes(); missing > 0; missing = c.missingBytes() {
		if missing > maxPayloadBytes {
			return protocolErrorf("%s announced a frame of %d bytes", c.address, missing)
		}
		c.makeRoom(int(missing))
		n, err := c.socket.Read(c.input[len(c.input):cap(c.input)])
		c.input = c.input[:len(c.input)+n]
		c.bytesRead.Add(int64(n))
		switch {
		case n > 0 || err == nil:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return os.ErrDeadlineExceeded
		default:
			return transientf("lost the connection to %s: %w", c.address, err)
		}
	}
	return nil
}

func (c *conn) makeRoom(missingBytes int) {
	if unread := c.input[c.taken:]; c.taken > 0 {
		if cap(c.input) > maxKeptBytes && len(unread)+missingBytes < minInputBytes {
			c.input = make([]byte, 0, minInputBytes)
		}
		c.input, c.taken = append(c.input[:0], unread...), 0
	}
	if len(c.input) == cap(c.input) {
		c.input = slices.Grow(c.input, len(c.input))
	}
}

// send never blocks. It writes what the socket takes at once, which spares the
// common case a change of goroutine, and copies the rest for one to write. A
// failed write closes the socket, so the reader is the one to report it.
func (c *conn) send(frames []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.flushing && c.direct != nil {
		frames = frames[c.direct.write(frames):]
	}
	c.backlog = append(c.backlog, frames...)
	if len(c.backlog) > 0 && !c.flushing {
		c.flushing = true
		go c.flush()
	}
}

// sendMessage sends one frame.
func (c *conn) sendMessage(op native.Opcode, id uint32, m native.Message) error {
	request, err := native.AppendFrame(nil, op, id, m)
	if err != nil {
		return fmt.Errorf("encode %v: %w", op, err)
	}
	if limit := c.welcome.MaxRequestBytes; len(request)-native.HeaderBytes > int(limit) {
		return fmt.Errorf("a %v request of %d bytes is over the broker's limit of %d", op, len(request), limit)
	}
	c.send(request)
	return nil
}

func (c *conn) writeBacklog() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.backlog) > 0 {
		frames := c.backlog
		c.backlog = c.spare
		c.mu.Unlock()
		if _, err := c.socket.Write(frames); err != nil {
			_ = c.socket.Close()
		}
		c.mu.Lock()
		c.spare = reuse(frames)
	}
	c.flushing = false
	c.flushed.Broadcast()
}

// drain waits until all that was sent is written, or the socket has failed.
func (c *conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.flushing {
		c.flushed.Wait()
	}
}

func (c *conn) close() {
	if c.login != nil {
		c.login.stop()
	}
	_ = c.socket.Close()
	c.drain()
}

// reuse empties a buffer, or drops one that is too large to keep.
func reuse(buffer []byte) []byte {
	if cap(buffer) > maxKeptBytes {
		return nil
	}
	return buffer[:0]
}

// failure decodes a frame that has Failed. The error is never nil, and the
// route is where the broker says that the partition is led.
func (f frame) failure() (route, error) {
	var failure native.Failure
	if err := native.Decode(f.payload, &failure); err != nil {
		return noRoute, protocolErrorf("the failure of %v: %v", f.Opcode, err)
	}
	return route{leader: failure.Leader, epoch: failure.LeaderEpoch}, &BrokerError{cmp.Or(failure.Code, -1), failure.Message}
}

// decode fills answer, or returns the frame's failure.
func (f frame) decode(answer native.Message) error {
	if f.Failed() {
		_, err := f.failure()
		return err
	}
	if err := native.Decode(f.payload, answer); err != nil {
		return protocolErrorf("the answer to %v: %v", f.Opcode, err)
	}
	return nil
}

// goodbye explains a Goodbye frame. Its code is not about any one request, so it is not passed on.
func (c *conn) goodbye(f frame) error {
	_, cause := f.failure()
	return transientf("%s closed the connection: %v", c.address, cause)
}
