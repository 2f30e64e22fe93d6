package netloop

import (
	"errors"
	"fmt"
)

// IO names the kernel interface that reactors run on. Handlers cannot tell which it is.
type IO string

const (
	// IOAuto takes the one that measures better, which is io_uring. If that is
	// unavailable, it logs why and takes epoll. The empty name means the same.
	IOAuto IO = "auto"
	// IOEpoll works on any Linux.
	IOEpoll IO = "epoll"
	// IOUring takes Linux 6.1, and containers usually forbid it.
	IOUring IO = "uring"
)

var errNoRing = errors.New("io_uring is unavailable")

// Check returns an error unless the name is a known one.
func (io IO) Check() error {
	switch io {
	case "", IOAuto, IOEpoll, IOUring:
		return nil
	default:
		return fmt.Errorf("%q is not %s, %s or %s", string(io), IOAuto, IOEpoll, IOUring)
	}
}

// IO returns what the reactors run on, which is never IOAuto.
func (e *Engine) IO() IO { return e.io }

func (e *Engine) startChosenLoops() error {
	if chosen := e.options.IO; chosen == IOEpoll || chosen == IOUring {
		return e.startLoops(chosen)
	}
	err := e.startLoops(IOUring)
	if !errors.Is(err, errNoRing) {
		return err
	}
	e.options.Logger.Info("using epoll", "cause", err)
	return e.startLoops(IOEpoll)
}
