package netloop

import (
	"errors"
	"os"
	"reflect"
	"runtime"
	"sync/atomic"
	"unsafe"

	errorx "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"github.com/panjf2000/gnet/v2/pkg/queue"
	"golang.org/x/sys/unix"
)

const (
	// lingerMillis is the silence after which a reactor gives its scheduler slot back.
	lingerMillis = 10
	// minSpareSlots is how far GOMAXPROCS must exceed the reactors for any to linger.
	minSpareSlots = 2
)

// runningPollers counts the reactors of every engine in the process.
var runningPollers atomic.Int32

func mayLinger() bool { return int(runningPollers.Load())+minSpareSlots <= runtime.GOMAXPROCS(0) }

// gnetPoller is gnet's epoll loop. gnet's engine is not used, because it can
// neither pause reading nor report that a socket takes sendfile again.
//
// Before each sleep gnet yields to the Go scheduler, which wakes a second
// thread to look for work. That costs more than a small request does, so while
// events keep coming the reactor lingers: it waits on gnet's epoll set itself.
type gnetPoller struct {
	poller  *netpoll.Poller
	epollFd int
	ready   func(fd int) bool

	lingerPlanned bool
	sawEvents     bool
	events        [128]unix.EpollEvent
}

func openGnetPoller(ready func(fd int) bool) (poller, error) {
	p, err := netpoll.OpenPoller()
	if err != nil {
		return nil, err
	}
	fd := reflect.ValueOf(p).Elem().FieldByName("fd") // gnet has no accessor for it
	return &gnetPoller{poller: p, epollFd: int(fd.Int()), ready: ready}, nil
}

func (p *gnetPoller) watch(fd int, from, to interest) error {
	// gnet has no call that changes an interest to write-only.
	if from != interestNone {
		if err := p.poller.Delete(fd); err != nil {
			return err
		}
	}
	attachment := netpoll.PollAttachment{FD: fd}
	switch to {
	case interestRead, interestSignal:
		return p.poller.AddRead(&attachment, to == interestSignal)
	case interestWrite:
		return p.poller.AddWrite(&attachment, false)
	default:
		return nil
	}
}

func (p *gnetPoller) discard(fd int) { _ = unix.Close(fd) }

func (p *gnetPoller) run() error {
	runningPollers.Add(1)
	defer runningPollers.Add(-1)
	linger := p.linger
	err := p.poller.Polling(func(fd int, _ netpoll.IOEvent, _ netpoll.IOFlags) error {
		if !p.ready(fd) {
			return errorx.ErrEngineShutdown
		}
		// As a task, because gnet runs those once it has delivered all the events that it holds.
		if !p.lingerPlanned && mayLinger() {
			p.lingerPlanned = p.poller.Trigger(queue.HighPriority, linger, nil) == nil
		}
		return nil
	})
	if errors.Is(err, errorx.ErrEngineShutdown) {
		return nil
	}
	return err
}

// linger handles events until there is a pause. The scheduler is not told of
// these waits, so other goroutines need slots of their own. A garbage
// collection interrupts the wait with a signal.
func (p *gnetPoller) linger(any) error {
	p.lingerPlanned = false
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epollFd), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), lingerMillis, 0, 0)
		switch {
		case errno == unix.EINTR && p.stillBusy():
			continue
		case errno == unix.EINTR || n == 0:
			return nil
		case errno != 0:
			return os.NewSyscallError("epoll_pwait", errno)
		}
		p.sawEvents = true
		for i := range n {
			if !p.ready(int(p.events[i].Fd)) {
				return errorx.ErrEngineShutdown
			}
		}
	}
}

// stillBusy reports whether an event has come since it was last asked. The
// scheduler's signals come about as often as the wait would time out.
func (p *gnetPoller) stillBusy() bool {
	busy := p.sawEvents
	p.sawEvents = false
	return busy && mayLinger()
}

func (p *gnetPoller) close() error { return p.poller.Close() }
