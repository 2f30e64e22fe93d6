package netloop

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/penstock-broker/penstock/internal/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// The test protocol: int32 length, a command byte, a payload.
const (
	echo    = 'e' // answer with the frame
	slow    = 's' // the same, from another goroutine once the gate opens
	later   = 'l' // the same, from a timer
	park    = 'p' // the same, only when input ends
	amplify = 'a' // answer with as many KiB as the payload has bytes
	file    = 'f' // answer with the fixture's file, from the position in the payload
	whoami  = 'w' // answer with a frame of the client certificate's name
	crash   = 'c'
)

func frame(command byte, payload []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(1+len(payload))), command), payload...)
}

type fixture struct {
	*testing.T
	engine   *Engine
	addr     string
	gate     chan struct{}
	entered  chan struct{}
	shutdown func()
	client   *tls.Config // nil for plaintext
	stored   *storedFile

	mu  sync.Mutex
	log strings.Builder
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fixture) logged(text string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Contains(f.log.String(), text)
}

func start(t *testing.T, options Options) *fixture {
	t.Helper()
	f := startEngine(t, options)
	listener := f.listen()
	f.addr = listener.Addr().String()
	f.check(f.engine.Serve(listener, f.open))
	return f
}

type starter func(*testing.T, Options) *fixture

// bothWays runs a test without TLS and with it.
func bothWays(t *testing.T, test func(*testing.T, starter)) {
	t.Run("plaintext", func(t *testing.T) { test(t, start) })
	t.Run("TLS", func(t *testing.T) { test(t, startTLS) })
}

func (f *fixture) listen() *Listener {
	listener, err := Listen("tcp", "127.0.0.1:0")
	f.check(err)
	return listener
}

func (f *fixture) open(c *Conn) Handler {
	h := &testHandler{fixture: f, conn: c}
	h.timer = c.NewTimer(h.answer)
	return h
}

func startEngine(t *testing.T, options Options) *fixture {
	t.Helper()
	f := &fixture{T: t, gate: make(chan struct{}), entered: make(chan struct{}, 100), stored: &storedFile{}}
	options.IO = cmp.Or(options.IO, IO(harness.IO()))
	options.Reactors, options.Logger = 2, slog.New(slog.NewTextHandler(f, nil))
	var err error
	f.engine, err = Start(options)
	f.check(err)
	f.shutdown = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := f.engine.Shutdown(ctx); err != nil {
			t.Error(err)
		}
		if used := f.usedBytes(); used != 0 {
			t.Errorf("%d bytes of the budget were never given back", used)
		}
		if n, ranges := f.engine.Connections(), f.stored.queued.Load(); n != 0 || len(f.engine.seats.byAddr) != 0 || ranges != 0 {
			t.Errorf("%d connections still count, by address %v, and %d file ranges are held", n, f.engine.seats.byAddr, ranges)
		}
	})
	t.Cleanup(f.shutdown)
	return f
}

func (f *fixture) usedBytes() int64 {
	b := f.engine.budget
	return b.bands[0].usedBytes.Load() + b.bands[1].usedBytes.Load() + b.bands[2].usedBytes.Load() + b.backlogBytes.Load()
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(what string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("timed out waiting until %s", what)
		}
	}
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func (f *fixture) dial() halfCloser {
	f.Helper()
	if f.client == nil {
		return f.dialTCP(f.addr)
	}
	conn := tls.Client(f.dialTCP(f.addr), f.client)
	f.check(conn.Handshake())
	return conn
}

func (f *fixture) dialTCP(addr string) *net.TCPConn {
	f.Helper()
	conn, err := net.Dial("tcp", addr)
	f.check(err)
	f.check(conn.SetDeadline(time.Now().Add(patience)))
	f.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

func (f *fixture) send(conn net.Conn, data []byte) {
	f.Helper()
	_, err := conn.Write(data)
	f.check(err)
}

func (f *fixture) expect(conn net.Conn, want []byte) {
	f.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	f.check(err)
	if !bytes.Equal(got, want) {
		f.Fatal("the answer differs from the request")
	}
}

func (f *fixture) roundTrip(conn net.Conn, request []byte) {
	f.Helper()
	f.send(conn, request)
	f.expect(conn, request)
}

func (f *fixture) expectClosed(conn net.Conn) {
	f.Helper()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		f.Fatalf("still open: read %d bytes, error %v", n, err)
	}
}

type testHandler struct {
	*fixture
	conn      *Conn
	timer     *Timer
	owed      []byte
	skipBytes int
}

func (h *testHandler) Receive(input []byte) (consumed, frameBytes int) {
	consumed, h.skipBytes = h.skipBytes, 0
	for !h.conn.Congested() && h.owed == nil {
		rest := input[consumed:]
		if len(rest) < 4 {
			return consumed, 4
		}
		size := 4 + int(binary.BigEndian.Uint32(rest))
		if len(rest) < size {
			return consumed, size
		}
		switch rest[4] {
		case echo:
			h.conn.Output().AddBytes(rest[:size])
		case amplify:
			h.conn.Output().AddBytes(make([]byte, (size-5)<<10))
		case file:
			h.stored.addTo(h.conn.Output(), int(binary.BigEndian.Uint32(rest[5:])))
		case whoami:
			h.conn.Output().AddBytes(frame(whoami, []byte(h.conn.TLS().PeerCertificates[0].Subject.CommonName)))
		case later:
			h.timer.Reset(time.Millisecond)
			h.owed = bytes.Clone(rest[:size])
		case park:
			h.owed = bytes.Clone(rest[:size])
			h.entered <- struct{}{}
		case slow:
			h.offload(size)
			return consumed, 0
		default:
			panic("a bug")
		}
		consumed += size
	}
	return consumed, 0
}

func (h *testHandler) offload(size int) {
	var copied []byte
	h.skipBytes = size
	h.conn.Offload(func(unread []byte) {
		select {
		case h.entered <- struct{}{}:
		default:
		}
		<-h.gate
		copied = bytes.Clone(unread[:size])
	}, func() { h.conn.Output().AddBytes(copied) })
}

func (h *testHandler) answer() {
	h.conn.Output().AddBytes(h.owed)
	h.owed = nil
}

func (h *testHandler) Busy() bool { return h.owed != nil }
func (h *testHandler) Closed()    { h.timer.Stop() }

func (h *testHandler) InputEnded() {
	if h.owed != nil && h.owed[4] == park {
		h.answer()
	}
}

func TestFramesOfAnySizeInAnyPiecesAreAnsweredInOrder(t *testing.T) {
	for name, begin := range map[string]func(*testing.T) *fixture{
		"sleeping": func(t *testing.T) *fixture { return start(t, Options{}) },
		"spinning": func(t *testing.T) *fixture { return start(t, Options{BusyPoll: 100 * time.Microsecond}) },
		"TLS":      func(t *testing.T) *fixture { return startTLS(t, Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := begin(t)
			close(f.gate)
			random := rand.New(rand.NewPCG(7, 7))
			var stream []byte
			for range 300 {
				payload := make([]byte, random.IntN(1<<random.IntN(23)))
				_, _ = rand.NewChaCha8([32]byte{byte(random.Int())}).Read(payload)
				stream = append(stream, frame([]byte{echo, echo, echo, slow, later}[random.IntN(5)], payload)...)
			}

			conn := f.dial()
			var writer sync.WaitGroup
			defer writer.Wait()
			writer.Go(func() {
				for rest := stream; len(rest) > 0; {
					n, err := conn.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(20)))])
					if err != nil {
						t.Error(err)
						return
					}
					rest = rest[n:]
				}
			})
			f.expect(conn, stream)
		})
	}
}

func TestRequestsSentBeforeAHalfCloseAreAnswered(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		close(f.gate)
		conn := f.dial()
		stream := bytes.Join([][]byte{frame(later, []byte("1")), frame(slow, []byte("2")), frame(echo, []byte("3"))}, nil)
		f.send(conn, stream)
		f.check(conn.CloseWrite())
		f.expect(conn, stream)
		f.expectClosed(conn)
	})
}

func TestAParkedConnectionIsFreedWhenItsPeerLeaves(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		conn := f.dial()
		f.send(conn, frame(park, nil))
		<-f.entered
		f.check(conn.Close())
		f.eventually("it is closed", func() bool { return f.engine.Connections() == 0 })
	})
}

func TestShutdownSendsWhatIsOwed(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		parked, working, idle := f.dial(), f.dial(), f.dial()
		f.roundTrip(idle, frame(echo, nil))
		f.send(parked, frame(park, []byte("p")))
		f.send(working, frame(slow, []byte("s")))
		<-f.entered
		<-f.entered

		go f.shutdown()
		f.expectClosed(idle)
		f.expect(parked, frame(park, []byte("p")))
		close(f.gate)
		f.expect(working, frame(slow, []byte("s")))
		f.expectClosed(working)
		if conn, err := net.Dial("tcp", f.addr); err == nil {
			_ = conn.Close()
			t.Error("the port is still open")
		}
	})
}

func TestShutdownDoesNotWaitForeverOnAStalledReader(t *testing.T) {
	f := start(t, Options{})
	f.send(f.dial(), frame(amplify, make([]byte, 20<<10)))
	f.eventually("it is blocked", func() bool { return f.usedBytes() > 0 })
	f.shutdown()
	if n := f.engine.Connections(); n != 0 {
		t.Errorf("%d connections are open", n)
	}
}

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		good, bad := f.dial(), f.dial()
		f.send(bad, frame(crash, nil))
		f.expectClosed(bad)
		f.roundTrip(good, frame(echo, []byte("still here")))
		if !f.logged("internal error: a bug") {
			t.Error("the panic was not logged")
		}
	})
}

func TestIdleConnectionsAreClosedUnlessOwedAnAnswer(t *testing.T) {
	f := start(t, Options{IdleTimeout: 400 * time.Millisecond})
	parked := f.dial()
	f.send(parked, frame(park, nil))
	<-f.entered
	for range 2 { // by the second, the parked one is well past the timeout
		f.expectClosed(f.dial())
	}
	f.check(parked.CloseWrite())
	f.expect(parked, frame(park, nil))
}

func TestConnectionsBeyondTheLimitAreRefused(t *testing.T) {
	f := start(t, Options{MaxConnections: func() int { return 1 }})
	first := f.dial()
	f.roundTrip(first, frame(echo, nil))
	f.expectClosed(f.dial())
	if !f.logged("the limit of 1 connections is reached") {
		t.Error("the refusal was not logged")
	}
	f.check(first.Close())
	f.eventually("there is room", func() bool { return f.engine.Connections() == 0 })
	f.roundTrip(f.dial(), frame(echo, nil))
}

func TestATakenPortIsAnError(t *testing.T) {
	f := start(t, Options{})
	if _, err := Listen("tcp", f.addr); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("error = %v", err)
	}
}
