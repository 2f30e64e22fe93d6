package netloop

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/tlswire"
)

// adoptions keeps Adopt and Shutdown apart.
type adoptions struct {
	mu    sync.RWMutex
	ended bool
}

func (a *adoptions) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = true
}

// Adopt serves a socket that was accepted or dialled elsewhere, and owns it
// whatever the outcome. No limit refuses it. The broker's cluster port also
// brings its TLS connections. After Shutdown has begun the error is net.ErrClosed.
func (e *Engine) Adopt(conn net.Conn, open func(*Conn) Handler) error {
	e.adoptions.mu.RLock()
	defer e.adoptions.mu.RUnlock()
	if e.adoptions.ended {
		return errors.Join(net.ErrClosed, conn.Close())
	}
	e.seats.take(seat{})
	err := e.takeOver(conn, seat{}, open)
	if err != nil {
		e.seats.leave(seat{})
	}
	return err
}

// takeOver moves a connection from Go's poller to a reactor. It closes conn.
func (e *Engine) takeOver(conn net.Conn, taken seat, open func(*Conn) Handler) error {
	c := &Conn{peer: conn.RemoteAddr(), seat: taken}
	if encrypted, ok := conn.(*tls.Conn); ok {
		c.tls = &secured{state: encrypted.ConnectionState()}
		var err error
		if c.tls.session, conn, err = tlswire.Detach(encrypted, &c.tls.sealed); err != nil {
			return errors.Join(err, encrypted.Close())
		}
	}
	defer conn.Close()
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return fmt.Errorf("a %T is not a socket", conn)
	}
	var err error
	if c.fd, err = duplicate(socket); err == nil {
		e.assign(c, open)
	}
	return err
}

// assign gives a connection that has its seat to the reactor with the fewest.
func (e *Engine) assign(c *Conn, open func(*Conn) Handler) {
	c.loop = e.quietestLoop()
	c.loop.load.Add(1)
	e.open.Add(1)
	c.loop.post(func() { c.loop.adopt(c, open) })
}

// duplicate returns another descriptor of a socket, which shares its non-blocking mode.
func duplicate(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return -1, err
	}
	if controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); controlErr != nil {
		return -1, controlErr
	}
	return fd, os.NewSyscallError("fcntl", err)
}
