package load

import (
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/penstock-broker/penstock/internal/bench/rawio"
	"github.com/penstock-broker/penstock/internal/tlswire"
)

// sealBytes are encrypted for one write.
const sealBytes = 256 << 10

// link is a socket that has left Go's poller, with or without TLS. Its reads and writes return 0 when they would block.
type link struct {
	socket  rawio.Socket
	session *tlswire.Session // nil for plaintext

	partial []byte // the start of a record
	// sealed[sentBytes:] is unsent ciphertext. It stands for the first coveredBytes of what is being written.
	sealed                  []byte
	sentBytes, coveredBytes int
}

func detach(conn net.Conn) (l *link, err error) {
	l = &link{}
	if encrypted, ok := conn.(*tls.Conn); ok {
		if l.session, conn, err = tlswire.Detach(encrypted, l); err != nil {
			return nil, errors.Join(err, encrypted.Close())
		}
	}
	l.socket, err = rawio.Detach(conn)
	return l, err
}

// AddBytes takes ciphertext from the session.
func (l *link) AddBytes(data []byte) { l.sealed = append(l.sealed, data...) }

// slackBytes is the room that a read needs beyond the rest of its frame.
func (l *link) slackBytes() int {
	if l.session == nil {
		return 0
	}
	return tlswire.MaxRecordBytes
}

// read keeps no plaintext back, so the socket's readiness tells of all that is left.
func (l *link) read(into []byte) (int, error) {
	if l.session == nil {
		return l.socket.Read(into)
	}
	kept := copy(into, l.partial)
	n, err := l.socket.Read(into[kept:])
	if n == 0 {
		return 0, err
	}
	n, rest, err := l.session.Open(into, into[:kept+n])
	l.partial = append(l.partial[:0], rest...)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil // the last answers may say why, and the socket's own end follows
	}
	return n, err
}

// write must be given the bytes that it did not take again.
func (l *link) write(data []byte) (takenBytes int, _ error) {
	if l.session == nil {
		return l.socket.Write(data, false)
	}
	for takenBytes < len(data) {
		if l.coveredBytes == 0 {
			l.coveredBytes = min(len(data)-takenBytes, sealBytes)
			if err := l.session.Seal(data[takenBytes:][:l.coveredBytes]); err != nil {
				return takenBytes, err
			}
		}
		n, err := l.socket.Write(l.sealed[l.sentBytes:], false)
		if l.sentBytes += n; l.sentBytes < len(l.sealed) {
			return takenBytes, err
		}
		takenBytes += l.coveredBytes
		l.sealed, l.sentBytes, l.coveredBytes = l.sealed[:0], 0, 0
	}
	return takenBytes, nil
}
