package netloop

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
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

// Adopt serves a connection that was accepted or dialled elsewhere, and owns it
// whatever the outcome. No limit refuses it. A socket moves to a reactor; any
// other connection, such as one under TLS, is relayed to it by two goroutines.
// After Shutdown has begun the error is net.ErrClosed.
func (e *Engine) Adopt(conn net.Conn, open func(*Conn) Handler) error {
	e.adoptions.mu.RLock()
	defer e.adoptions.mu.RUnlock()
	if e.adoptions.ended {
		return errors.Join(net.ErrClosed, conn.Close())
	}
	peer := conn.RemoteAddr()
	var fd int
	var err error
	if socket, bare := conn.(syscall.Conn); bare {
		fd, err = duplicate(socket)
		_ = conn.Close()
	} else if fd, err = relay(conn); err != nil {
		_ = conn.Close()
	}
	if err == nil {
		e.assign(fd, peer, open)
	}
	return err
}

// assign gives a connection to the reactor that has the fewest.
func (e *Engine) assign(fd int, peer net.Addr, open func(*Conn) Handler) {
	owner := e.quietestLoop()
	owner.load.Add(1)
	e.connections.Add(1)
	e.open.Add(1)
	owner.post(func() { owner.adopt(fd, peer, open) })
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

// relay returns one end of a socket pair whose other end is joined to conn.
func relay(conn net.Conn) (fd int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socketpair", err)
	}
	near := os.NewFile(uintptr(pair[1]), "relay")
	pump := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // either end learns of a failure by the close
		_, _ = near.Close(), conn.Close()
	}
	go pump(near, conn)
	go pump(conn, near)
	return pair[0], nil
}
