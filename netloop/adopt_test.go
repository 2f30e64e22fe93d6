package netloop

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

// wrapped hides a socket, as TLS does.
type wrapped struct{ net.Conn }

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

func TestAnAdoptedConnectionIsServedUntilShutdown(t *testing.T) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"a socket":  func(c net.Conn) net.Conn { return c },
		"any other": func(c net.Conn) net.Conn { return wrapped{c} },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Options{MaxConnections: func() int { return 1 }})
			open := func(c *Conn) Handler { return &testHandler{fixture: f, conn: c, timer: c.NewTimer(func() {})} }
			var far net.Conn
			for range 2 {
				var near net.Conn
				near, far = f.socketPair()
				f.check(f.engine.Adopt(wrap(near), open))
			}
			sent := frame(echo, bytes.Repeat([]byte("x"), 1<<20))
			_, err := far.Write(sent)
			f.check(err)
			got := make([]byte, len(sent))
			if _, err := io.ReadFull(far, got); err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("the echo differs: %v", err)
			}

			f.shutdown()
			near, late := f.socketPair()
			if err := f.engine.Adopt(wrap(near), open); !errors.Is(err, net.ErrClosed) {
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
