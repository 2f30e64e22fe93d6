package netloop

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/tlswire"
)

func (f *fixture) socketPair() (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	defer listener.Close()
	far, err = net.Dial("tcp", listener.Addr().String())
	f.check(err)
	f.Cleanup(func() { _ = far.Close() })
	f.check(far.SetDeadline(time.Now().Add(patience)))
	near, err = listener.Accept()
	f.check(err)
	return near, far
}

// tlsPair has shaken hands at both ends.
func (f *fixture) tlsPair() (near, far net.Conn) {
	server, client := tlsConfigs(f.T)
	near, far = f.socketPair()
	near, far = tls.Client(tlswire.New(near, nil), client), tls.Server(far, server)
	done := make(chan error)
	go func() { done <- far.(*tls.Conn).Handshake() }()
	f.check(errors.Join(near.(*tls.Conn).Handshake(), <-done))
	return near, far
}

func TestOnlySocketsAreAdopted(t *testing.T) {
	f := start(t, Options{})
	near, far := net.Pipe()
	if err := f.engine.Adopt(near, f.open); err == nil {
		t.Error("a pipe was adopted")
	}
	f.expectClosed(far)
}

func TestAnAdoptedConnectionIsServedUntilShutdown(t *testing.T) {
	for name, pair := range map[string]func(*fixture) (near, far net.Conn){"plaintext": (*fixture).socketPair, "TLS": (*fixture).tlsPair} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Options{MaxConnections: func() int { return 1 }})
			var far net.Conn
			for range 2 {
				var near net.Conn
				near, far = pair(f)
				f.check(f.engine.Adopt(near, f.open))
			}
			sent := frame(echo, bytes.Repeat([]byte("x"), 1<<20))
			_, err := far.Write(sent)
			f.check(err)
			got := make([]byte, len(sent))
			if _, err := io.ReadFull(far, got); err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("the echo differs: %v", err)
			}

			f.shutdown()
			near, late := pair(f)
			if err := f.engine.Adopt(near, f.open); !errors.Is(err, net.ErrClosed) {
				t.Errorf("after the shutdown Adopt gave %v", err)
			}
			for _, conn := range []net.Conn{far, late} {
				if _, err := conn.Read(got); !errors.Is(err, io.EOF) {
					t.Errorf("the connection was not closed: %v", err)
				}
			}
		})
	}
}
