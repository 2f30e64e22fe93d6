package zerocopy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxGather is how many buffers one system call takes: 1 MiB of full ones.
const maxGather = 16

// corkedRangeBytes is the size below which a file range is worth joining to what follows it. For a larger one
// the cork saves few packets, and under BBR it nearly doubled the CPU that sending took.
const corkedRangeBytes = 256 << 10

// Drain sends queued data to a non-blocking socket until the queue is empty,
// the socket is full or about limitBytes have gone, and returns how much it
// sent. A full socket is not an error.
func (q *Queue) Drain(socket, limitBytes int) (int, error) {
	// sendfile cannot be told that more follows, so without the cork each
	// header after a range would leave as a packet of its own.
	if q.hasDataAfterShortRange() {
		setCork(socket, 1)
		defer setCork(socket, 0)
	}
	sentBytes := 0
	for q.pendingBytes > 0 && sentBytes < limitBytes {
		var n int
		var err error
		if q.items[q.head].buffer != nil {
			n, err = q.sendBuffers(socket)
		} else {
			n, err = q.sendFile(socket, limitBytes-sentBytes)
		}
		switch {
		case err == nil:
			q.Advance(n)
			sentBytes += n
		case errors.Is(err, unix.EAGAIN):
			return sentBytes, nil
		case !errors.Is(err, unix.EINTR):
			return sentBytes, os.NewSyscallError("send", err)
		}
	}
	return sentBytes, nil
}

func (q *Queue) hasDataAfterShortRange() bool {
	for i := q.head; i < len(q.items)-1; i++ {
		if it := &q.items[i]; it.buffer == nil && it.end-it.start < corkedRangeBytes {
			return true
		}
	}
	return false
}

// setCork ignores failure: the cork only saves packets, and a Unix socket has none.
func setCork(socket, value int) {
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_CORK, value)
}

// Gather is for a caller that sends by itself, and then calls Advance. It points
// count vectors at the bytes that lead the queue, up to its first file range, and
// reports whether they are all of it. They are valid until Advance or Discard.
func (q *Queue) Gather(vectors []unix.Iovec) (count int, whole bool) {
	for _, it := range q.items[q.head:] {
		if it.buffer == nil || count == len(vectors) {
			break
		}
		vectors[count].Base = &it.buffer.B[it.start]
		vectors[count].SetLen(int(it.end - it.start))
		count++
	}
	return count, q.head+count == len(q.items)
}

// sendBuffers sends the buffers at the head of the queue. The call cannot
// block, so it is made raw, without telling the Go scheduler.
func (q *Queue) sendBuffers(socket int) (int, error) {
	var vectors [maxGather]unix.Iovec
	count, whole := q.Gather(vectors[:])
	flags := uintptr(unix.MSG_NOSIGNAL)
	if !whole {
		flags |= unix.MSG_MORE
	}

	var n uintptr
	var errno unix.Errno
	if count == 1 {
		n, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(vectors[0].Base)), uintptr(vectors[0].Len), flags, 0, 0)
	} else {
		message := unix.Msghdr{Iov: &vectors[0]}
		message.SetIovlen(count)
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), flags)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func (q *Queue) sendFile(socket, limitBytes int) (int, error) {
	first := &q.items[q.head]
	position := first.start
	n, err := unix.Sendfile(socket, first.file.Fd(), &position, min(int(first.end-first.start), limitBytes))
	if err == nil && n == 0 {
		err = endsEarly(first.start)
	}
	return n, err
}

func endsEarly(positionBytes int64) error {
	return fmt.Errorf("the file ends at byte %d, inside a queued range: %w", positionBytes, io.ErrUnexpectedEOF)
}

// Peek is for a caller that transforms what it sends, and then calls Advance.
// It copies as much as fits of the start of the queue, reading file ranges.
func (q *Queue) Peek(into []byte) (n int, err error) {
	for i := q.head; i < len(q.items) && n < len(into); i++ {
		it := &q.items[i]
		part := into[n:min(len(into), n+int(it.end-it.start))]
		if it.buffer != nil {
			copy(part, it.buffer.B[it.start:])
		} else if err := readAt(it.file.Fd(), part, it.start); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

func readAt(fd int, into []byte, positionBytes int64) error {
	for len(into) > 0 {
		switch n, err := unix.Pread(fd, into, positionBytes); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("pread", err)
		case n == 0:
			return endsEarly(positionBytes)
		default:
			into, positionBytes = into[n:], positionBytes+int64(n)
		}
	}
	return nil
}
