package netloop

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/tlswire"
)

const (
	// Handshakes take about 200 KiB each at worst, so 100 MiB in all. Further clients wait in the backlog.
	maxHandshakes = 512
	// maxHandshakeBytes is twice what Java allows a client's certificate chain.
	maxHandshakeBytes = 64 << 10
	handshakeTimeout  = 10 * time.Second
	// crowdedHandshakeTime is all that a handshake gets while others wait, so that silent peers cannot keep the port shut.
	crowdedHandshakeTime = 2 * time.Second
	turnAwayTime         = 100 * time.Millisecond
	crowdedRetryDelay    = 5 * time.Millisecond
)

var (
	errCrowdedOut = fmt.Errorf("it had not finished after %v, and others were waiting", crowdedHandshakeTime)
	errShutDown   = errors.New("the engine is shutting down")
)

// handshakes runs the TLS handshakes of an engine, each on a goroutine.
type handshakes struct {
	// computing has a slot for each that may use the CPU, so that a crowd does not push the reactors aside.
	computing chan struct{}
	running   sync.WaitGroup

	mu       sync.Mutex
	underWay list.List // of *handshake, oldest first
}

// handshake is the socket as crypto/tls sees it until the connection moves to a reactor.
type handshake struct {
	*os.File
	group     *handshakes
	peer      net.Addr
	local     net.Addr
	began     time.Duration
	abort     context.CancelCauseFunc
	readBytes int
	// waitingForPeer is guarded by group.mu.
	waitingForPeer bool
}

func (h *handshake) LocalAddr() net.Addr  { return h.local }
func (h *handshake) RemoteAddr() net.Addr { return h.peer }

func (h *handshake) Read(into []byte) (int, error) {
	if h.readBytes >= maxHandshakeBytes {
		return 0, fmt.Errorf("it is longer than %d bytes", maxHandshakeBytes)
	}
	defer h.awaitPeer()()
	n, err := h.File.Read(into)
	h.readBytes += n
	return n, err
}

func (h *handshake) Write(data []byte) (int, error) {
	defer h.awaitPeer()()
	return h.File.Write(data)
}

// awaitPeer gives up the CPU slot, and returns the function that takes one again.
func (h *handshake) awaitPeer() func() {
	h.setWaiting(true)
	<-h.group.computing
	return func() {
		h.setWaiting(false)
		h.group.computing <- struct{}{}
	}
}

func (h *handshake) setWaiting(to bool) {
	h.group.mu.Lock()
	defer h.group.mu.Unlock()
	h.waitingForPeer = to
}

// full reports whether a new handshake must wait. If so, it ends those that their peers have kept waiting.
func (g *handshakes) full() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.underWay.Len() < maxHandshakes {
		return false
	}
	now := monotonicNow()
	g.each(func(h *handshake) {
		if h.waitingForPeer && now-h.began > crowdedHandshakeTime {
			h.abort(errCrowdedOut)
		}
	})
	return true
}

func (g *handshakes) each(visit func(*handshake)) {
	for at := g.underWay.Front(); at != nil; at = at.Next() {
		visit(at.Value.(*handshake)) //nolint:forcetypeassert,errcheck // only shakeHands adds
	}
}

// end returns when every handshake has failed, or has posted its connection to a reactor.
func (g *handshakes) end() {
	g.mu.Lock()
	g.each(func(h *handshake) { h.abort(errShutDown) })
	g.mu.Unlock()
	g.running.Wait()
}

// shakeHands serves an accepted connection once its handshake has succeeded.
func (l *listener) shakeHands(fd int, peer net.Addr, taken seat) {
	e, g := l.loop.engine, &l.loop.engine.handshakes
	ctx, abort := context.WithCancelCause(context.Background())
	h := &handshake{group: g, peer: peer, local: l.addr, began: monotonicNow(), abort: abort}
	g.mu.Lock()
	place := g.underWay.PushBack(h)
	g.mu.Unlock()
	g.running.Go(func() {
		defer abort(nil)
		h.File = os.NewFile(uintptr(fd), "socket")
		conn := tls.Server(tlswire.New(h, nil), l.tls)
		err := h.run(ctx, conn)
		g.mu.Lock()
		g.underWay.Remove(place)
		g.mu.Unlock()
		if err == nil {
			err = e.takeOver(conn, taken, l.open)
		}
		if err != nil {
			e.seats.leave(taken)
			if cause := h.describe(err); cause != nil {
				e.logger.Warn("a TLS handshake failed", "listener", l.addr, "peer", peer, "cause", cause)
			}
			_ = h.Close()
		}
	})
}

func (h *handshake) run(ctx context.Context, conn *tls.Conn) (err error) {
	h.group.computing <- struct{}{}
	defer func() {
		<-h.group.computing
		if value := recover(); value != nil {
			err = panicError(value)
		}
	}()
	if err = h.SetDeadline(time.Now().Add(handshakeTimeout - (monotonicNow() - h.began))); err == nil {
		err = conn.HandshakeContext(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if isPlaintext(err) {
		h.turnAway()
	}
	return err
}

func isPlaintext(err error) bool {
	header, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && header.Conn != nil
}

// turnAway sends a plaintext client an alert, as Kafka does. Clients know from it that the port wants TLS.
func (h *handshake) turnAway() {
	const unexpectedMessage = "\x15\x03\x03\x00\x02\x02\x0a"
	if _, err := h.Write([]byte(unexpectedMessage)); err == nil && h.SetDeadline(time.Now().Add(turnAwayTime)) == nil {
		// Closing with input unread would reset the connection, and could take the alert with it.
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{h})
	}
}

// describe returns nil for a failure that is not worth a line, such as a check that only connects.
func (h *handshake) describe(err error) error {
	left := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE)
	switch {
	case errors.Is(err, errShutDown), left && h.readBytes == 0:
		return nil
	case isPlaintext(err):
		return errors.New("the client does not use TLS, and this port does")
	case left:
		return errors.New("the client hung up; it may not trust this certificate")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("it had not finished after %v", handshakeTimeout)
	default:
		return err
	}
}
