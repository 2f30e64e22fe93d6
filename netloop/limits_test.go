package netloop

import (
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"
)

func (f *fixture) dialFrom(ip string) net.Conn {
	f.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}).Dial("tcp", f.addr)
	f.check(err)
	f.check(conn.SetDeadline(time.Now().Add(patience)))
	f.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestEachAddressHasItsOwnLimit(t *testing.T) {
	var limit atomic.Int64
	limit.Store(1)
	f := start(t, Options{MaxConnectionsFrom: func(from netip.Addr) int {
		if from == netip.MustParseAddr("127.0.0.3") {
			return 0
		}
		return int(limit.Load())
	}})
	first := f.dialFrom("127.0.0.1")
	f.roundTrip(first, frame(echo, nil))
	f.expectClosed(f.dialFrom("127.0.0.1"))
	f.awaitLine("the limit of 1 connections from 127.0.0.1 is reached")
	f.roundTrip(f.dialFrom("127.0.0.2"), frame(echo, nil))
	f.expectClosed(f.dialFrom("127.0.0.3"))

	f.send(first, frame(crash, nil))
	f.expectClosed(first)
	f.roundTrip(f.dialFrom("127.0.0.1"), frame(echo, nil))
	limit.Store(2)
	f.roundTrip(f.dialFrom("127.0.0.1"), frame(echo, nil))
}

func TestAListenersLimitSparesTheOthers(t *testing.T) {
	f := start(t, Options{})
	limited := f.listen()
	limited.MaxConnections = func() int { return 1 }
	f.check(f.engine.Serve(limited, f.open))
	f.roundTrip(f.dial(), frame(echo, nil))
	f.roundTrip(f.dialTCP(limited.Addr().String()), frame(echo, nil))
	f.expectClosed(f.dialTCP(limited.Addr().String()))
	f.awaitLine("the limit of 1 connections to " + limited.Addr().String())
	f.roundTrip(f.dial(), frame(echo, nil))
}

func TestAConnectionCountsDuringItsHandshake(t *testing.T) {
	f := startTLS(t, Options{MaxConnections: func() int { return 1 }})
	silent := f.dialTCP(f.addr)
	f.expectClosed(f.dialTCP(f.addr))
	f.awaitLine("the limit of 1 connections is reached")
	f.check(silent.CloseWrite())
	f.expectClosed(silent)
	f.roundTrip(f.dial(), frame(echo, nil))
}

func TestConnectionsBeyondTheRateWaitAndAreServed(t *testing.T) {
	const perSecond, beyond = 40, 10
	rate := func() int { return perSecond }
	for name, c := range map[string]struct{ engine, listener func() int }{"engine": {engine: rate}, "listener": {listener: rate}} {
		t.Run(name, func(t *testing.T) {
			f := startEngine(t, Options{MaxCreationRate: c.engine})
			listener := f.listen()
			listener.MaxCreationRate = c.listener
			var conns []net.Conn
			for range perSecond + beyond {
				conns = append(conns, f.dialTCP(listener.Addr().String()))
			}
			began := time.Now()
			f.check(f.engine.Serve(listener, f.open))
			for _, conn := range conns {
				f.roundTrip(conn, frame(echo, nil))
			}
			if took := time.Since(began); took < beyond*time.Second/perSecond {
				t.Errorf("all were accepted within %v", took)
			}
		})
	}
}
