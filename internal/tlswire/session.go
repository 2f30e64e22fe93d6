package tlswire

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"unsafe"
)

// maxBarrenBytes bounds a run of records without data. Key updates and tickets
// are small, but crypto/tls would hold 256 KiB of a message that never ends.
const maxBarrenBytes = 16 << 10

// Session is a TLS connection without its socket. It is not safe for concurrent use.
type Session struct {
	conn *tls.Conn
	wire *Wire
	// input is the connection's own buffer of records, or nil if that cannot be reached.
	input       *bytes.Buffer
	barrenBytes int
}

// Detach parts a connection that has shaken hands over a Wire from its socket, which it returns.
// From then on its output goes to sink, and it must be used only through the session.
func Detach(conn *tls.Conn, sink Sink) (*Session, net.Conn, error) {
	wire, ok := conn.NetConn().(*Wire)
	if !ok || !conn.ConnectionState().HandshakeComplete {
		return nil, nil, errors.New("this TLS connection cannot be parted from its socket")
	}
	socket := wire.Conn
	wire.Conn, wire.sink = nil, sink
	s := &Session{conn: conn, wire: wire, input: bufferOf(conn, "rawInput")}
	for _, buffer := range []*bytes.Buffer{s.input, bufferOf(conn, "hand")} {
		if buffer != nil && buffer.Len() == 0 {
			*buffer = bytes.Buffer{}
		}
	}
	return s, socket, nil
}

// bufferOf reaches into crypto/tls, which otherwise copies each record to a buffer that it never shrinks, and allocates
// to do so. If a Go release renames the field, records go through Wire.Read and a test says so.
func bufferOf(conn *tls.Conn, name string) *bytes.Buffer {
	field := reflect.ValueOf(conn).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[bytes.Buffer]() {
		return nil
	}
	return (*bytes.Buffer)(unsafe.Pointer(field.UnsafeAddr()))
}

// Open decrypts the whole records that sealed starts with, while they are sure to fit in plain, and returns the rest.
// It overwrites what it has read, and the two may start at the same byte. The error is io.EOF after close_notify.
func (s *Session) Open(plain, sealed []byte) (plainBytes int, rest []byte, err error) {
	for len(sealed) >= headerBytes {
		sizeBytes := recordBytes(sealed)
		if sizeBytes > MaxRecordBytes {
			return plainBytes, sealed, fmt.Errorf("a TLS record claims %d bytes, and may have %d", sizeBytes, MaxRecordBytes)
		}
		if sizeBytes > len(sealed) || sizeBytes > len(plain)-plainBytes {
			break
		}
		n, err := s.openRecord(plain[plainBytes:], sealed[:sizeBytes])
		if plainBytes, sealed = plainBytes+n, sealed[sizeBytes:]; err != nil {
			return plainBytes, sealed, err
		}
	}
	return plainBytes, sealed, nil
}

func (s *Session) openRecord(plain, record []byte) (int, error) {
	if s.input != nil {
		*s.input = *bytes.NewBuffer(slices.Clip(record))
	} else {
		s.wire.unread = record
	}
	n, err := s.conn.Read(plain)
	untouched := len(s.wire.unread) > 0
	if s.wire.unread = nil; s.input != nil {
		untouched = s.input.Len() > 0
		*s.input = bytes.Buffer{}
	}
	switch {
	case err != nil && !errors.Is(err, errDrained):
		return n, err
	case untouched:
		return 0, errors.New("the peer sent data before the connection was ready for it")
	case n > 0:
		s.barrenBytes = 0
	default:
		if s.barrenBytes += len(record); s.barrenBytes > maxBarrenBytes {
			return 0, fmt.Errorf("%d bytes of TLS records have brought no data", s.barrenBytes)
		}
	}
	return n, nil
}

// Seal encrypts plain, to the sink.
func (s *Session) Seal(plain []byte) error {
	_, err := s.conn.Write(plain)
	return err
}

// SealEnd writes close_notify to the sink.
func (s *Session) SealEnd() error { return s.conn.CloseWrite() }
