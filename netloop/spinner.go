package netloop

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// spinner keeps a loop from sleeping for a while after each event, by having
// the poller watch an eventfd that is always readable.
type spinner struct {
	fd       int // -1 when busy polling is off
	window   time.Duration
	until    time.Duration
	spinning bool
}

func (s *spinner) open(window time.Duration) (err error) {
	s.fd, s.window = -1, window
	if window > 0 {
		s.fd, err = unix.Eventfd(1, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	}
	return os.NewSyscallError("eventfd", err)
}

func (s *spinner) close() error { return closeDescriptor(&s.fd) }

// active starts or extends the window. If the poller refuses, the loop merely sleeps.
func (s *spinner) active(p poller) {
	if s.fd < 0 {
		return
	}
	s.until = monotonicNow() + s.window
	if !s.spinning {
		s.spinning = p.watch(s.fd, interestNone, interestRead) == nil
	}
}

// idle ends the spinning once the window has passed.
func (s *spinner) idle(p poller) {
	if s.spinning && monotonicNow() >= s.until {
		s.spinning = p.watch(s.fd, interestRead, interestNone) != nil
	}
}
