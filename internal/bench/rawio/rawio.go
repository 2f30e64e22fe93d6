// Package rawio is socket I/O that bypasses the Go scheduler, for the load generator and the bare server.
//
// An ordinary system call that lasts makes the runtime hand its processor to another thread. On a single pinned core
// those hand-overs cost more than the requests being measured.
package rawio

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Socket is a non-blocking socket. Its reads and writes return 0 and no error when they would block.
type Socket int

// Detach takes a connection out of the runtime's poller and closes the original.
func Detach(conn net.Conn) (Socket, error) {
	defer conn.Close()
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return -1, fmt.Errorf("the connection to %s is not a socket", conn.RemoteAddr())
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return -1, err
	}
	fd := -1
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return Socket(fd), errors.Join(err, dupErr)
}

// Read fills p, which must not be empty, and returns io.EOF once the peer has closed.
func (s Socket) Read(p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return outcome(n, errno)
}

// Write sends a prefix of p, which must not be empty. With more, the kernel waits for the next bytes to fill a packet.
func (s Socket) Write(p []byte, more bool) (int, error) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if more {
		flags |= unix.MSG_MORE
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return outcome(n, errno)
}

// SendFile sends a prefix of a file range and returns io.ErrUnexpectedEOF if the file ends before it.
func (s Socket) SendFile(fd uintptr, positionBytes int64, sizeBytes int) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDFILE, uintptr(s), fd, uintptr(unsafe.Pointer(&positionBytes)), uintptr(sizeBytes), 0, 0)
	if n == 0 && errno == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return outcome(n, errno)
}

// Close releases the socket, which also takes it out of its poller.
func (s Socket) Close() error { return unix.Close(int(s)) }

// WriteFile appends all of p to a regular file.
func WriteFile(fd uintptr, p []byte) error {
	for len(p) > 0 {
		written, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		n, err := outcome(written, errno)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func outcome(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	default:
		return 0, errno
	}
}
