// Package tlswire lets a TLS connection shake hands on a goroutine, and then
// move to a reactor, which reads and writes the socket itself and has
// crypto/tls work on memory.
package tlswire

import (
	"encoding/binary"
	"errors"
	"net"
	"time"
)

const (
	headerBytes = 5
	// MaxRecordBytes is the most that a record takes on the wire.
	MaxRecordBytes = headerBytes + MaxPlainBytes + 2048
	// MaxPlainBytes is the most that a record carries.
	MaxPlainBytes = 16 << 10
)

// Wire goes between a socket and the tls.Conn that is to be detached from it.
// It never reads past the end of a record, so no input is left behind in the move.
type Wire struct {
	net.Conn // nil once detached

	unread []byte // comes before the socket's input
	header [headerBytes]byte
	// headerAt is how much of a header has been read, and bodyBytes what is left of the record after it.
	headerAt, bodyBytes int

	sink Sink
}

// Sink takes what a detached connection sends. It must copy it.
type Sink interface{ AddBytes([]byte) }

// New returns the wire for a socket, of which the caller may have read the first bytes.
func New(socket net.Conn, first []byte) *Wire { return &Wire{Conn: socket, unread: first} }

// errDrained is temporary, so crypto/tls carries on at the next call.
var errDrained net.Error = drained{}

type drained struct{}

func (drained) Error() string   { return "no more input for now" }
func (drained) Timeout() bool   { return true }
func (drained) Temporary() bool { return true }

func (w *Wire) Read(into []byte) (int, error) {
	if w.bodyBytes > 0 {
		n, err := w.read(into[:min(len(into), w.bodyBytes)])
		w.bodyBytes -= n
		return n, err
	}
	n, err := w.read(into[:min(len(into), headerBytes-w.headerAt)])
	if w.headerAt += copy(w.header[w.headerAt:], into[:n]); w.headerAt == headerBytes {
		w.headerAt, w.bodyBytes = 0, recordBytes(w.header[:])-headerBytes
	}
	return n, err
}

func (w *Wire) read(into []byte) (int, error) {
	switch {
	case len(w.unread) > 0:
		n := copy(into, w.unread)
		w.unread = w.unread[n:]
		return n, nil
	case w.sink != nil:
		return 0, errDrained
	default:
		return w.Conn.Read(into)
	}
}

func (w *Wire) Write(data []byte) (int, error) {
	if w.sink == nil {
		return w.Conn.Write(data)
	}
	w.sink.AddBytes(data)
	return len(data), nil
}

// SetWriteDeadline is all else that a detached connection calls.
func (w *Wire) SetWriteDeadline(t time.Time) error {
	if w.sink != nil {
		return errors.ErrUnsupported
	}
	return w.Conn.SetWriteDeadline(t)
}

func recordBytes(header []byte) int { return headerBytes + int(binary.BigEndian.Uint16(header[3:])) }
