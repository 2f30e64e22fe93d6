package peer

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/tlswire"
)

// On the calls channel, each request and each answer is one frame:
//
//	length of the rest (4 bytes) | call id (8 bytes) | length of the label (1 byte) | label | JSON
//
// Numbers are big endian. A request's label is its method. An answer's is
// empty, or failureLabel if the JSON is a failure. Answers come in any order.
const (
	callsChannel = "calls"
	failureLabel = "failure"

	lengthBytes = 4
	headerBytes = 8 + 1
	// maxFrameBytes holds the largest batch of raft entries.
	maxFrameBytes = 64 << 20

	// unacknowledgedLimit is how long TCP may resend before the connection is given up. Without
	// it, its backoff would keep two brokers apart for long after a cut link has been mended.
	unacknowledgedLimit = 5 * time.Second
)

var errMalformed = errors.New("a frame is malformed")

type message struct {
	id    uint64
	label string
	body  []byte
}

func (m message) fits() bool { return headerBytes+len(m.label)+len(m.body) <= maxFrameBytes }

func (m message) encode() []byte {
	length := headerBytes + len(m.label) + len(m.body)
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, lengthBytes+length), uint32(length))
	frame = append(binary.BigEndian.AppendUint64(frame, m.id), byte(len(m.label)))
	return append(append(frame, m.label...), m.body...)
}

func readMessage(source io.Reader) (message, error) {
	frame, err := readFrame(source, maxFrameBytes)
	if err != nil {
		return message{}, err
	}
	if len(frame) < headerBytes || len(frame) < headerBytes+int(frame[headerBytes-1]) {
		return message{}, fmt.Errorf("%w: it is shorter than its header", errMalformed)
	}
	bodyStart := headerBytes + int(frame[headerBytes-1])
	return message{id: binary.BigEndian.Uint64(frame), label: string(frame[headerBytes:bodyStart]), body: frame[bodyStart:]}, nil
}

// readFrame takes memory as the bytes arrive, not as the length promises.
func readFrame(source io.Reader, limitBytes uint32) ([]byte, error) {
	var prefix [lengthBytes]byte
	if _, err := io.ReadFull(source, prefix[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(prefix[:])
	if length > limitBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", errMalformed, length, limitBytes)
	}
	var frame bytes.Buffer
	_, err := io.CopyN(&frame, source, int64(length))
	return frame.Bytes(), err
}

// socketOf returns the TCP connection under conn. Closing that cannot block, as closing TLS can.
func socketOf(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if wire, ok := conn.(*tlswire.Wire); ok {
		return wire.Conn
	}
	return conn
}

func limitResending(conn net.Conn) {
	if socket, ok := socketOf(conn).(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(unacknowledgedLimit.Milliseconds()))
			})
		}
	}
}
