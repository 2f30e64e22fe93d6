package brokertest

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
)

// ClientID is what a Conn calls itself.
const ClientID = "brokertest"

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(ClientID))

// Conn is a bare Kafka connection: it sends requests at exactly the version
// that they are set to, and never retries. Any failure ends the test, so use
// it from the test's goroutine; Send and Receive let requests overlap.
type Conn struct {
	net.Conn
	t                testing.TB
	lastSent, lastIn int32 // correlation ids
}

// Dial opens a connection that is closed when the test ends.
func (b *Broker) Dial() *Conn {
	b.t.Helper()
	conn, err := net.DialTimeout("tcp", b.KafkaAddr, Timeout)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: b.t}
}

// For returns the connection with its failures going to a subtest.
func (c *Conn) For(t testing.TB) *Conn {
	c.t = t
	return c
}

// Send writes the requests in one piece, without waiting for answers.
func (c *Conn) Send(requests ...kmsg.Request) {
	c.t.Helper()
	c.SendBytes(c.Frames(requests...))
}

// Frames encodes requests as the next ones on this connection.
func (c *Conn) Frames(requests ...kmsg.Request) []byte {
	var frames []byte
	for _, request := range requests {
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
			frames = append(frames, formatter.AppendRequest(nil, request, -1)...)
			continue
		}
		c.lastSent++
		frames = append(frames, formatter.AppendRequest(nil, request, c.lastSent)...)
	}
	return frames
}

// SendBytes writes bytes as they are.
func (c *Conn) SendBytes(data []byte) {
	c.t.Helper()
	_ = c.SetWriteDeadline(time.Now().Add(Timeout))
	if _, err := c.Write(data); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

// ReceiveFrame reads the next answer, checks that it is the one due, and
// returns what follows its correlation id.
func (c *Conn) ReceiveFrame() []byte {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Timeout))
	var start [8]byte
	if _, err := io.ReadFull(c, start[:]); err != nil {
		c.t.Fatalf("no answer: %v", err)
	}
	rest := make([]byte, binary.BigEndian.Uint32(start[:])-4)
	if _, err := io.ReadFull(c, rest); err != nil {
		c.t.Fatalf("half an answer: %v", err)
	}
	if c.lastIn++; int32(binary.BigEndian.Uint32(start[4:])) != c.lastIn {
		c.t.Fatalf("got the answer to request %d when %d was due", binary.BigEndian.Uint32(start[4:]), c.lastIn)
	}
	return rest
}

// Receive reads the answer to a request that was sent earlier.
func Receive[Response kmsg.Response](c *Conn, request kmsg.Request) Response {
	c.t.Helper()
	body, response := c.ReceiveFrame(), request.ResponseKind()
	var err error
	if response.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		body, err = kafka.SkipTaggedFields(body)
	}
	if err = errors.Join(err, response.ReadFrom(body)); err != nil {
		c.t.Fatalf("%s v%d response: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), err)
	}
	typed, ok := response.(Response)
	if !ok {
		c.t.Fatalf("the response is a %T", response)
	}
	return typed
}

// Do sends a request and returns its answer: Do[*kmsg.MetadataResponse](conn, request).
func Do[Response kmsg.Response](c *Conn, request kmsg.Request) Response {
	c.t.Helper()
	c.Send(request)
	return Receive[Response](c, request)
}

// ExpectClosed fails the test unless the broker closes the connection without sending more.
func (c *Conn) ExpectClosed() {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Timeout))
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: read %d bytes, error %v", n, err)
	}
}
