//go:build unix

package client

import (
	"net"
	"syscall"
)

// directWriter writes to a socket without ever waiting for room in it.
type directWriter struct {
	socket  syscall.RawConn
	attempt func(fd uintptr) bool // bound once, so that a write allocates nothing
	data    []byte
	written int
}

// newDirectWriter returns nil for all but the standard library's own sockets:
// a type that wraps one has a Write that must not be bypassed.
func newDirectWriter(socket net.Conn) *directWriter {
	var w directWriter
	var err error
	switch socket := socket.(type) {
	case *net.TCPConn:
		w.socket, err = socket.SyscallConn()
	case *net.UnixConn:
		w.socket, err = socket.SyscallConn()
	}
	if w.socket == nil || err != nil {
		return nil
	}
	w.attempt = func(fd uintptr) bool {
		n, _ := syscall.Write(int(fd), w.data)
		w.written = max(n, 0)
		return true
	}
	return &w
}

// write returns how much the socket took. An error is left for the blocking write of the rest to meet.
func (w *directWriter) write(data []byte) int {
	w.data, w.written = data, 0
	_ = w.socket.Write(w.attempt)
	w.data = nil
	return w.written
}
