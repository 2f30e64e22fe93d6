package netloop

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readSocket reads a non-blocking socket. The call is raw because it cannot
// block, and recvfrom skips the file layer's checks that read goes through.
func readSocket(fd int, into []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// closeOnSocketError closes the connection, quietly if the peer just went away.
func (c *Conn) closeOnSocketError(err error) {
	if errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ETIMEDOUT) {
		err = nil
	}
	c.output.queue.Discard()
	c.Close(err)
}

// hasUnreadInKernel reports whether the peer has sent a useful amount that the
// reactor has yet to read. If so, a lack of progress is not the peer's doing.
func hasUnreadInKernel(fd int) bool {
	queuedBytes, err := unix.IoctlGetInt(fd, unix.SIOCINQ)
	return err == nil && queuedBytes >= minProgressBytes
}
