package rawio

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Timer is a member of a Poller that becomes ready at a fixed interval.
type Timer struct{ fd int }

// AddTimer starts a timer whose first beat is one interval from now.
func (p *Poller) AddTimer(interval time.Duration, id int) (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	period := unix.NsecToTimespec(int64(interval))
	if err := errors.Join(unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil), p.Add(Socket(fd), id)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &Timer{fd}, nil
}

// Beats returns how many there have been since the last call.
func (t *Timer) Beats() (uint64, error) {
	var beats uint64
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(t.fd), uintptr(unsafe.Pointer(&beats)), unsafe.Sizeof(beats))
	_, err := outcome(n, errno)
	return beats, err
}

// Close stops the timer.
func (t *Timer) Close() error { return unix.Close(t.fd) }
