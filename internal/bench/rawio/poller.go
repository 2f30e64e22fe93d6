package rawio

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// waitMillis bounds one Wait, so that its caller notices cancellation.
const waitMillis = 50

// Poller is a level-triggered epoll set. Each member is known by a small id of the caller's choice.
type Poller struct {
	fd     int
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

// Wait sleeps until members are ready, or briefly, and returns them with their ids in Fd.
func (p *Poller) Wait() ([]unix.EpollEvent, error) {
	ready, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd),
		uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), waitMillis, 0, 0)
	n, err := outcome(ready, errno)
	return p.events[:n], err
}

// Close releases the set but not its members.
func (p *Poller) Close() error { return unix.Close(p.fd) }
