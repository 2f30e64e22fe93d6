package netloop

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// seat is what a connection counts towards, from the moment that it is accepted. An adopted one has the zero value.
type seat struct {
	listener *listener
	from     netip.Addr // invalid on a Unix socket
}

// seats counts an engine's connections.
type seats struct {
	total atomic.Int64

	mu     sync.Mutex
	byAddr map[netip.Addr]int
}

func (s *seats) take(taken seat)  { s.add(taken, 1) }
func (s *seats) leave(taken seat) { s.add(taken, -1) }

func (s *seats) add(to seat, change int) {
	if to.listener != nil {
		to.listener.connections.Add(int64(change))
	}
	if to.from.IsValid() {
		s.mu.Lock()
		if s.byAddr[to.from] += change; s.byAddr[to.from] == 0 {
			delete(s.byAddr, to.from)
		}
		s.mu.Unlock()
	}
	s.total.Add(int64(change))
}

func (s *seats) takenFrom(addr netip.Addr) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byAddr[addr]
}

func (l *listener) seatFor(peer net.Addr) seat {
	wanted := seat{listener: l}
	if tcp, ok := peer.(*net.TCPAddr); ok {
		wanted.from = tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	return wanted
}

// refusal is asked only on the loop that accepts, so no two connections can be given the last seat.
func (e *Engine) refusal(fd int, wanted seat) error {
	if limit := ask(e.options.MaxConnections); limit > 0 && e.Connections() >= limit {
		return fmt.Errorf("the limit of %d connections is reached", limit)
	}
	if l := wanted.listener; l.MaxConnections != nil {
		if limit := l.MaxConnections(); limit > 0 && int(l.connections.Load()) >= limit {
			return fmt.Errorf("the limit of %d connections to %s is reached", limit, l.addr)
		}
	}
	if limitFor := e.options.MaxConnectionsFrom; limitFor != nil && wanted.from.IsValid() {
		if limit := limitFor(wanted.from); e.seats.takenFrom(wanted.from) >= limit {
			return fmt.Errorf("the limit of %d connections from %s is reached", limit, wanted.from)
		}
	}
	// The kernel hands out the lowest free descriptor, so fd says how many are in use.
	if limit, known := descriptorLimit(); known && uint64(fd)+spareDescriptors(limit) >= limit {
		return fmt.Errorf("too many open files: %d of %d descriptors are in use and the rest are kept for storage; raise the limit (ulimit -n)", fd, limit)
	}
	return nil
}

// ask returns 0 for no limit, which Kafka writes as the largest int32.
func ask(limit func() int) int {
	if limit != nil {
		if n := limit(); n > 0 && n < math.MaxInt32 {
			return n
		}
	}
	return 0
}

// pace spreads new connections to a rate, and lets a second's worth through at once.
type pace struct {
	// paidUntil is when the connections so far would have been accepted at exactly that rate.
	paidUntil time.Duration
}

func (p *pace) delay(perSecond int, now time.Duration) time.Duration {
	if perSecond == 0 {
		return 0
	}
	return p.paidUntil + time.Second/time.Duration(perSecond) - time.Second - now
}

func (p *pace) count(perSecond int, now time.Duration) {
	if perSecond > 0 {
		p.paidUntil = max(p.paidUntil, now) + time.Second/time.Duration(perSecond)
	}
}

// delay is how long the next connection must stay in the backlog, if it is positive.
func (l *listener) delay() time.Duration {
	e, now := l.loop.engine, monotonicNow()
	if l.tls != nil && e.handshakes.full() {
		return crowdedRetryDelay
	}
	return max(e.pace.delay(ask(e.options.MaxCreationRate), now), l.pace.delay(ask(l.MaxCreationRate), now))
}

func (l *listener) countNew() {
	e, now := l.loop.engine, monotonicNow()
	e.pace.count(ask(e.options.MaxCreationRate), now)
	l.pace.count(ask(l.MaxCreationRate), now)
}

// mayDelay reports whether connections have to be accepted one by one.
func (l *listener) mayDelay() bool {
	return l.tls != nil || ask(l.loop.engine.options.MaxCreationRate) > 0 || ask(l.MaxCreationRate) > 0
}
