package rawio

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller is a level-triggered epoll set. Each member is known by a small id of the caller's choice.
type Poller struct {
	fd     int
	coarse bool // the kernel lacks epoll_pwait2, and waits in whole milliseconds
	events [128]unix.EpollEvent
}

// NewPoller returns an empty set.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &Poller{fd: fd}, err
}

// Add watches a socket for reading.
func (p *Poller) Add(s Socket, id int) error {
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, int(s), &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(id)})
}

// Watch replaces the events that a member is watched for.
func (p *Poller) Watch(s Socket, id int, events uint32) error {
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, int(s), &unix.EpollEvent{Events: events, Fd: int32(id)})
}

// Wait sleeps until members are ready, or for at most the timeout, and returns them with their ids in Fd.
func (p *Poller) Wait(timeout time.Duration) ([]unix.EpollEvent, error) {
	var ready uintptr
	var errno unix.Errno
	if timeout = max(timeout, 0); !p.coarse {
		limit := unix.NsecToTimespec(int64(timeout))
		ready, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT2, uintptr(p.fd),
			uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), uintptr(unsafe.Pointer(&limit)), 0, 0)
		p.coarse = errno == unix.ENOSYS || errno == unix.EPERM
	}
	if p.coarse {
		ready, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd),
			uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), uintptr(timeout.Milliseconds()), 0, 0)
	}
	n, err := outcome(ready, errno)
	return p.events[:n], err
}

// Close releases the set but not its members.
func (p *Poller) Close() error { return unix.Close(p.fd) }
