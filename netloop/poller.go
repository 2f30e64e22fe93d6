package netloop

import (
	errorx "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
)

// interest is what a descriptor is watched for. It is never both: a connection
// that cannot send is not read.
type interest uint8

const (
	interestNone interest = iota
	interestRead
	interestWrite
	// interestSignal reports each write to an eventfd or expiry of a timerfd
	// once, so neither needs reading.
	interestSignal
)

// poller tells a reactor which descriptors are ready.
type poller interface {
	watch(fd int, from, to interest) error
	// run calls ready for each event until ready returns false.
	run(ready func(fd int) bool) error
	close() error
}

// gnetPoller is gnet's epoll loop. gnet's engine is not used, because it can
// neither pause reading nor report that a socket takes sendfile again.
type gnetPoller struct{ poller *netpoll.Poller }

func openPoller() (poller, error) {
	p, err := netpoll.OpenPoller()
	if err != nil {
		return nil, err
	}
	return gnetPoller{p}, nil
}

func (p gnetPoller) watch(fd int, from, to interest) error {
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

func (p gnetPoller) run(ready func(fd int) bool) error {
	err := p.poller.Polling(func(fd int, _ netpoll.IOEvent, _ netpoll.IOFlags) error {
		if ready(fd) {
			return nil
		}
		return errorx.ErrEngineShutdown
	})
	if err == errorx.ErrEngineShutdown { //nolint:errorlint // the very value returned above
		return nil
	}
	return err
}

func (p gnetPoller) close() error { return p.poller.Close() }
