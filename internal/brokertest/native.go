package brokertest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// NativeConn is a bare connection in the native protocol, which never retries.
// Any failure of the connection ends the test, so use it from the test's goroutine.
type NativeConn struct {
	net.Conn
	Welcome native.Welcome

	t      testing.TB
	input  *bufio.Reader
	lastID uint32
	// early holds the frames that came before the one that was waited for.
	early []Frame
}

// Frame is a frame from the broker.
type Frame struct {
	native.Header
	Payload []byte
}

// ConnectNative connects to HOST:PORT or unix:PATH, and leaves the handshake to the caller.
func ConnectNative(t testing.TB, address string) *NativeConn {
	t.Helper()
	network := "tcp"
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		network, address = "unix", path
	}
	conn, err := net.DialTimeout(network, address, Timeout)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &NativeConn{Conn: conn, t: t, input: bufio.NewReader(conn)}
}

// DialNative returns a connection that has been welcomed, with the given push window.
func DialNative(t testing.TB, address string, pushWindowBytes uint32) *NativeConn {
	t.Helper()
	c := ConnectNative(t, address)
	c.SendBytes([]byte(native.Magic))
	id := c.Send(native.OpHello, &native.Hello{MinVersion: native.Version, MaxVersion: native.Version, ClientID: ClientID, PushWindowBytes: pushWindowBytes})
	c.ExpectMagic()
	c.Decode(c.Await(id), &c.Welcome)
	return c
}

// DialNative returns a connection without a push window.
func (b *Broker) DialNative() *NativeConn {
	b.t.Helper()
	return DialNative(b.t, b.NativeAddr, 0)
}

// NextID returns a request id that the connection has not used.
func (c *NativeConn) NextID() uint32 {
	c.lastID++
	return c.lastID
}

// SendBytes writes bytes as they are.
func (c *NativeConn) SendBytes(data []byte) {
	c.t.Helper()
	_ = c.SetWriteDeadline(time.Now().Add(Timeout))
	if _, err := c.Write(data); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

// Send writes a request and returns its id.
func (c *NativeConn) Send(op native.Opcode, request native.Message) uint32 {
	c.t.Helper()
	frame, err := native.AppendFrame(nil, op, c.NextID(), request)
	if err != nil {
		c.t.Fatal(err)
	}
	c.SendBytes(frame)
	return c.lastID
}

// ExpectMagic reads the broker's first four bytes.
func (c *NativeConn) ExpectMagic() {
	c.t.Helper()
	if start := c.read(len(native.Magic)); string(start) != native.Magic {
		c.t.Fatalf("the broker began with %x", start)
	}
}

func (c *NativeConn) read(sizeBytes int) []byte {
	c.t.Helper()
	data := make([]byte, sizeBytes)
	_ = c.SetReadDeadline(time.Now().Add(Timeout))
	if _, err := io.ReadFull(c.input, data); err != nil {
		c.t.Fatalf("no answer: %v", err)
	}
	return data
}

func (c *NativeConn) readFrame() Frame {
	c.t.Helper()
	header := native.DecodeHeader(c.read(native.HeaderBytes))
	return Frame{header, c.read(int(header.PayloadBytes))}
}

// Next returns the next frame that has not been returned yet.
func (c *NativeConn) Next() Frame {
	c.t.Helper()
	if len(c.early) == 0 {
		return c.readFrame()
	}
	frame := c.early[0]
	c.early = c.early[1:]
	return frame
}

// Await returns the next frame with the given id, and keeps the others for later.
func (c *NativeConn) Await(id uint32) Frame {
	c.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.early) {
			c.early = append(c.early, c.readFrame())
		}
		if frame := c.early[i]; frame.ID == id {
			c.early = append(c.early[:i], c.early[i+1:]...)
			return frame
		}
	}
}

// Settle returns the frames that the broker sends before it answers two Pings in turn.
func (c *NativeConn) Settle() []Frame {
	c.t.Helper()
	for range 2 { // the first may overtake work that its own read has set off
		c.Do(native.OpPing, &native.Empty{}, &native.Empty{})
	}
	frames := c.early
	c.early = nil
	return frames
}

// Failure returns the frame's failure, or the zero value if it is not one.
func (c *NativeConn) Failure(frame Frame) (failure native.Failure) {
	c.t.Helper()
	if frame.Failed() {
		if err := native.Decode(frame.Payload, &failure); err != nil {
			c.t.Fatalf("the failure of %v: %v", frame.Opcode, err)
		}
	}
	return failure
}

func (c *NativeConn) expectSuccess(frame Frame, decodeErr error) {
	c.t.Helper()
	if failure := c.Failure(frame); frame.Failed() {
		c.t.Fatalf("%v failed with %v: %s", frame.Opcode, errcode.Code(failure.Code), failure.Message)
	} else if decodeErr != nil {
		c.t.Fatalf("the answer to %v: %v", frame.Opcode, decodeErr)
	}
}

// Decode fills answer from a frame that must not be a failure.
func (c *NativeConn) Decode(frame Frame, answer native.Message) {
	c.t.Helper()
	c.expectSuccess(frame, native.Decode(frame.Payload, answer))
}

// Records is Decode for a push, or the answer to Fetch or Subscribe.
func (c *NativeConn) Records(frame Frame) (records native.Records) {
	c.t.Helper()
	c.expectSuccess(frame, records.Decode(frame.Payload))
	return records
}

// Do sends a request that must succeed, and fills answer.
func (c *NativeConn) Do(op native.Opcode, request, answer native.Message) {
	c.t.Helper()
	c.Decode(c.Await(c.Send(op, request)), answer)
}

// Try sends a request and returns its error code. With none, it fills answer unless that is nil.
func (c *NativeConn) Try(op native.Opcode, request, answer native.Message) errcode.Code {
	c.t.Helper()
	frame := c.Await(c.Send(op, request))
	if !frame.Failed() && answer != nil {
		c.Decode(frame, answer)
	}
	return errcode.Code(c.Failure(frame).Code)
}

// Open binds a handle to a partition.
func (c *NativeConn) Open(handle native.Handle, topic string, index int32) (opened native.Opened) {
	c.t.Helper()
	c.Do(native.OpOpen, &native.Open{Handle: handle, Topic: topic, Partition: index, LeaderEpoch: -1}, &opened)
	return opened
}

// ProduceResult is the answer to one Produce. One of its parts is zero, but for the id.
type ProduceResult struct {
	native.Ack
	native.Failure
}

// Produce sends the requests in one piece, and returns their results in the order that they came.
func (c *NativeConn) Produce(requests ...native.Produce) (results []ProduceResult) {
	c.t.Helper()
	var frames []byte
	for _, request := range requests {
		frames = request.AppendFrame(frames, c.NextID())
	}
	c.SendBytes(frames)
	for len(results) < len(requests) {
		frame := c.readFrame()
		switch {
		case frame.Opcode != native.OpProduce:
			c.early = append(c.early, frame)
		case frame.Failed():
			results = append(results, ProduceResult{native.Ack{ID: frame.ID}, c.Failure(frame)})
		default:
			acks, err := native.DecodeAcks(frame.Header, frame.Payload)
			c.expectSuccess(frame, err)
			for i := range acks.Len() {
				results = append(results, ProduceResult{Ack: acks.At(i)})
			}
		}
	}
	return results
}

// ExpectGoodbye fails the test unless the broker says Goodbye and closes. It returns the cause.
func (c *NativeConn) ExpectGoodbye() native.Failure {
	c.t.Helper()
	frame := c.Next()
	if frame.Opcode != native.OpGoodbye || !frame.Failed() {
		c.t.Fatalf("got %+v and not Goodbye", frame.Header)
	}
	if _, err := c.input.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open after Goodbye: %v", err)
	}
	return c.Failure(frame)
}
