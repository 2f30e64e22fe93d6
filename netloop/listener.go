package netloop

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

const (
	acceptsPerEvent  = 64
	acceptRetryDelay = 50 * time.Millisecond
	rebindDelay      = 2 * time.Millisecond
	rebindTime       = time.Second
	// One descriptor in eight, and at least this many, are never given to
	// clients, so that a flood of connections cannot stop a log from rolling.
	minSpareDescriptors = 32
)

// Listener is a bound socket that is not being served yet. Clients that
// connect before Engine.Serve wait in its backlog.
type Listener struct {
	// MaxConnections and MaxCreationRate are as in Options, for this listener
	// alone. Both limits apply. Set them before it is served.
	MaxConnections, MaxCreationRate func() int

	fd   int
	addr net.Addr
	file os.FileInfo // of a Unix socket
}

// Listen binds a "tcp" address or a "unix" path. It gives one that is in use a second to come free, because the
// rings of a killed process hold its listeners for a moment after it has gone.
func Listen(network, address string) (*Listener, error) {
	for began := time.Now(); ; time.Sleep(rebindDelay) {
		if l, err := listen(network, address); !errors.Is(err, unix.EADDRINUSE) || time.Since(began) > rebindTime {
			return l, err
		}
	}
}

func listen(network, address string) (*Listener, error) {
	if network == "unix" {
		return listenUnix(address)
	}
	// Accepted sockets inherit these options.
	fd, _, err := socket.TCPSocket(network, address, true, []socket.Option[int]{
		{SetSockOpt: socket.SetReuseAddr, Opt: 1},
		{SetSockOpt: socket.SetNoDelay, Opt: 1},
		{SetSockOpt: setKeepAlive, Opt: 1},
	}, nil)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("getsockname", err), closeDescriptor(&fd))
	}
	return &Listener{fd: fd, addr: socket.SockaddrToTCPOrUnixAddr(bound)}, nil
}

func setKeepAlive(fd, value int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, value))
}

// Addr returns the bound address.
func (l *Listener) Addr() net.Addr { return l.addr }

// Close closes a listener that was never served. The engine closes the others.
func (l *Listener) Close() error { return errors.Join(l.removeFile(), closeDescriptor(&l.fd)) }

// Serve accepts connections from source until Shutdown. It calls open on each
// connection's reactor to get its handler.
func (e *Engine) Serve(source *Listener, open func(*Conn) Handler) error {
	return e.serve(source, nil, open)
}

// ServeTLS is Serve with TLS. A connection is opened once its handshake has
// succeeded. Its file ranges are read and encrypted a piece at a time.
func (e *Engine) ServeTLS(source *Listener, config *tls.Config, open func(*Conn) Handler) error {
	if config == nil {
		return errors.New("TLS needs a configuration")
	}
	return e.serve(source, config, open)
}

func (e *Engine) serve(source *Listener, config *tls.Config, open func(*Conn) Handler) (err error) {
	l := e.loops[0]
	l.call(func() {
		accepting := &listener{Listener: source, loop: l, tls: config, open: open}
		accepting.retry = l.newTimer(accepting.resume)
		l.listeners[source.fd] = accepting
		if err = l.poller.watch(source.fd, interestNone, interestRead); err != nil {
			delete(l.listeners, source.fd)
		}
	})
	return err
}

// listener is a Listener that is being served.
type listener struct {
	*Listener
	loop  *loop
	tls   *tls.Config // nil for plaintext
	open  func(*Conn) Handler
	retry *Timer

	connections atomic.Int64
	pace        pace
}

func (l *listener) accept() {
	for range acceptsPerEvent {
		if delay := l.delay(); delay > 0 {
			l.rest(delay)
			return
		}
		fd, peer, err := socket.Accept(l.fd)
		switch {
		case err == nil:
			l.admit(fd, l.peerAddr(peer))
		case errors.Is(err, unix.EAGAIN):
			return
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED):
			l.pause(err)
			return
		}
	}
}

// peerAddr names a Unix client, which has no address, by the socket that it came through.
func (l *listener) peerAddr(peer unix.Sockaddr) net.Addr {
	if _, isUnix := peer.(*unix.SockaddrUnix); isUnix {
		return l.addr
	}
	return socket.SockaddrToTCPOrUnixAddr(peer)
}

func (l *listener) pause(cause error) {
	l.loop.engine.logger.Warn("cannot accept connections for now", "listener", l.addr, "cause", cause)
	l.rest(acceptRetryDelay)
}

// rest stops watching the socket, which stays readable and would spin the loop.
func (l *listener) rest(delay time.Duration) {
	if l.loop.poller.watch(l.fd, interestRead, interestNone) == nil {
		l.retry.Reset(delay)
	}
}

func (l *listener) resume() {
	if l.loop.poller.watch(l.fd, interestNone, interestRead) != nil {
		l.retry.Reset(acceptRetryDelay)
	}
}

func (l *listener) admit(fd int, peer net.Addr) {
	e, wanted := l.loop.engine, l.seatFor(peer)
	if cause := e.refusal(fd, wanted); cause != nil {
		e.logger.Warn("refused a connection", "peer", peer, "cause", cause)
		_ = unix.Close(fd)
		return
	}
	l.countNew()
	e.seats.take(wanted)
	if l.tls != nil {
		l.shakeHands(fd, peer, wanted)
	} else {
		e.assign(&Conn{fd: fd, peer: peer, seat: wanted}, l.open)
	}
}

func descriptorLimit() (count uint64, known bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return limit.Cur, err == nil
}

func spareDescriptors(limit uint64) uint64 { return max(limit/8, minSpareDescriptors) }

func (l *loop) closeListeners() {
	for fd, accepting := range l.listeners {
		accepting.retry.Stop()
		_ = l.poller.watch(fd, interestRead, interestNone) // fails only if paused
		_ = accepting.removeFile()
		l.poller.discard(fd)
		accepting.fd = -1
	}
	clear(l.listeners)
}
