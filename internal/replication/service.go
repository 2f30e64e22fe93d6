// Package replication copies partitions between brokers. Followers fetch over
// the cluster port, and both ends of each connection run on a reactor. The
// rules are those of package replica.
package replication

import (
	"context"
	"log/slog"
	"net"
	"sync"

	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/outbound"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/ratelog"
	"github.com/penstock-broker/penstock/netloop"
)

const (
	channel = "replica"
	// maxCuts is how many logs are shortened at once. Each is a thread that waits for the disk.
	maxCuts = 16
)

// Options are the arguments of Start.
type Options struct {
	Broker  *broker.Broker
	Engine  *netloop.Engine
	Traffic *metrics.Traffic
	Logger  *slog.Logger
}

// Service is a broker's part in replication, as leader and as follower.
type Service struct {
	Options
	brokerEpoch int64
	counters    []metrics.Counters // by reactor
	senders     []*outbound.Sender

	sending, receiving throttle
	cutting            chan struct{}

	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	mu     sync.Mutex
	links  map[route]*link
	linkOf map[*partition.Partition]*link
}

// route is one of the connections to a leader.
type route struct {
	leader int32
	lane   int
}

// Start serves followers, and follows the leaders of this broker's other replicas.
// For a lone broker it returns nil.
func Start(o Options) *Service {
	if o.Broker.Peers == nil {
		return nil
	}
	o.Logger = ratelog.Wrap(o.Logger)
	s := &Service{Options: o, brokerEpoch: o.Broker.Cluster.Epoch(), cutting: make(chan struct{}, maxCuts), links: map[route]*link{}, linkOf: map[*partition.Partition]*link{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.counters = o.Traffic.AddProtocol("replica", map[int]string{int(fetchRequest): "Fetch"}, o.Engine.Reactors())
	for i := range s.counters {
		s.senders = append(s.senders, outbound.NewSender(&s.counters[i]))
	}
	o.Broker.Peers.HandleStream(channel, func(from int32, conn net.Conn) {
		// The follower dials again.
		_ = o.Engine.Adopt(conn, func(c *netloop.Conn) netloop.Handler { return newFeeder(s, c, from) })
	})
	o.Broker.WatchPlacements(s.placed)
	return s
}

// Close waits for work off the reactors. Shut the engine down first. It accepts a nil receiver.
func (s *Service) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.background.Wait()
}

// placed moves each partition to the link of its leader.
func (s *Service) placed(partitions []*partition.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	for _, p := range partitions {
		was, next := s.linkOf[p], s.linkFor(p)
		if next != nil {
			s.linkOf[p] = next
			next.set(p, true)
		} else {
			delete(s.linkOf, p)
		}
		if was != nil && was != next && was.set(p, false) == 0 {
			was.stop()
			delete(s.links, was.route)
		}
	}
}

// linkFor returns nil for a partition that has nobody to follow.
func (s *Service) linkFor(p *partition.Partition) *link {
	leader := p.Placement().Leader
	if leader < 0 || p.Leading() || p.Err() != nil {
		return nil
	}
	to := route{leader, (int(p.ID.TopicID[15]) + int(p.ID.Index)) % s.Broker.Settings.Replication.Fetchers}
	l := s.links[to]
	if l == nil {
		l = newLink(s, to)
		s.links[to] = l
		s.background.Go(l.run)
	}
	return l
}
