package replication

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/netloop"
)

// The delay before another dial, or another fetch after a refusal, doubles within these.
const (
	minRetryDelay = 2 * time.Millisecond
	maxRetryDelay = 500 * time.Millisecond
)

// link keeps a connection to a leader for as long as there are partitions to copy from it.
type link struct {
	route
	service *Service
	ctx     context.Context
	stop    context.CancelFunc
	redial  chan struct{} // news that makes another dial worth trying at once

	mu         sync.Mutex
	partitions map[*partition.Partition]bool // all true
	// changes is what the connection has yet to hear: whether each partition is wanted.
	changes map[*partition.Partition]bool
	changed *netloop.Task // nil between connections
}

func newLink(s *Service, to route) *link {
	l := &link{route: to, service: s, redial: make(chan struct{}, 1), partitions: map[*partition.Partition]bool{}}
	l.ctx, l.stop = context.WithCancel(s.ctx)
	return l
}

// set adds, renews or removes a partition, and returns how many are left.
func (l *link) set(p *partition.Partition, wanted bool) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wanted {
		l.partitions[p] = true
	} else {
		delete(l.partitions, p)
	}
	if l.changed != nil {
		l.changes[p] = wanted
		l.changed.Post()
	} else {
		select {
		case l.redial <- struct{}{}:
		default:
		}
	}
	return len(l.partitions)
}

// attach has a new connection's task posted on each change, starting with all partitions. Nil detaches it.
func (l *link) attach(changed *netloop.Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed, l.changes = changed, nil; changed != nil {
		l.changes = maps.Clone(l.partitions)
		changed.Post()
	}
}

func (l *link) takeChanges() map[*partition.Partition]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := l.changes
	l.changes = map[*partition.Partition]bool{}
	return changes
}

func (l *link) run() {
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		began := time.Now()
		err := l.connect()
		if l.ctx.Err() != nil {
			return
		}
		if err == nil && time.Since(began) > maxRetryDelay {
			delay = minRetryDelay
		} else if err != nil && delay == maxRetryDelay && !errors.Is(err, net.ErrClosed) {
			l.service.Logger.Warn("cannot reach a leader to copy from", "leader", l.leader, "cause", err)
		}
		select {
		case <-l.ctx.Done():
			return
		case <-l.redial:
		case <-time.After(delay):
		}
	}
}

// connect returns once the connection has ended.
func (l *link) connect() error {
	s := l.service
	leader := s.Broker.Registered(l.leader)
	if leader == nil {
		return errors.New("it is not registered")
	}
	ctx, cancel := context.WithTimeout(l.ctx, s.Broker.Settings.Replication.SessionTimeout)
	defer cancel()
	conn, err := s.Broker.Peers.DialStream(ctx, leader.ID, leader.ClusterAddr, channel)
	if err != nil {
		return err
	}
	closed := make(chan struct{})
	if err := s.Engine.Adopt(conn, func(c *netloop.Conn) netloop.Handler { return newCopier(l, c, closed) }); err != nil {
		return err
	}
	<-closed
	return nil
}
