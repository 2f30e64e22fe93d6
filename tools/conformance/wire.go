package conformance

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
)

// patience only ends a hang: no wait should come near it, even on a crowded machine.
const patience = time.Minute

// errClosed is an answer like any other.
var errClosed = errors.New("connection closed")

// conn is a bare connection that lives no longer than its context.
type conn struct {
	socket   net.Conn
	lastSent int32 // correlation id
	closed   bool
}

func dial(ctx context.Context, addr string) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &conn{socket: socket}, nil
}

func (c *conn) send(clientID string, request kmsg.Request) (correlationID int32) {
	c.lastSent++
	c.write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, c.lastSent))
	return c.lastSent
}

// write leaves a failure for the next read to find.
func (c *conn) write(frame []byte) {
	_ = c.socket.SetWriteDeadline(time.Now().Add(patience))
	_, _ = c.socket.Write(frame)
}

// receive decodes the next answer into response. It reports whether the bytes
// are exactly what response encodes to, since kmsg reads some things that
// stricter clients refuse: trailing bytes, and null where none is allowed.
func (c *conn) receive(correlationID int32, response kmsg.Response) (canonical bool, err error) {
	body, err := c.readFrame()
	if err != nil {
		return false, err
	}
	if len(body) < 4 || int32(binary.BigEndian.Uint32(body)) != correlationID {
		return false, fmt.Errorf("the answer to request %d was due, and this came: %.40x", correlationID, body)
	}
	if body = body[4:]; response.IsFlexible() && response.Key() != int16(kmsg.ApiVersions) {
		if body, err = kafka.SkipTaggedFields(body); err != nil {
			return false, err
		}
	}
	if err := response.ReadFrom(body); err != nil {
		return false, fmt.Errorf("%w: %.200x", err, body)
	}
	return bytes.Equal(response.AppendTo(nil), body), nil
}

func (c *conn) readFrame() ([]byte, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	var length [4]byte
	if _, err := io.ReadFull(c.socket, length[:]); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.closed = true
		return nil, errClosed
	} else if err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length[:]))
	_, err := io.ReadFull(c.socket, body)
	return body, err
}
