package cluster

import (
	"context"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/peer"
)

// patientSettings rule out every timeout, so that whatever happens in a test happens on evidence.
var patientSettings = map[string]string{
	"controller.quorum.fetch.timeout.ms": "3600000", "broker.session.timeout.ms": "3600000", "broker.heartbeat.interval.ms": "600000",
}

// node is the metadata side of a broker, on a real port and directory.
type node struct {
	*Cluster // nil while it is down
	t        *testing.T
	id       int32
	path     string
	voters   map[int32]string
	given    map[string]string
	peers    *peer.Node
	log      syncedText
}

type syncedText struct {
	sync.Mutex
	text strings.Builder
}

func (s *syncedText) Write(line []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.text.Write(line)
}

func (s *syncedText) String() string {
	s.Lock()
	defer s.Unlock()
	return s.text.String()
}

func startThree(t *testing.T, settings map[string]string) []*node {
	t.Helper()
	nodes, voters := make([]*node, 3), map[int32]string{}
	for i := range nodes {
		address, err := harness.FreeAddr()
		must(t, err)
		n := &node{t: t, id: int32(i + 1), path: t.TempDir(), voters: voters, given: settings}
		nodes[i], voters[n.id] = n, address
		t.Cleanup(func() {
			if n.kill(); t.Failed() {
				t.Logf("the log of node %d:\n%s", n.id, &n.log)
			}
		})
	}
	startAll(t, nodes...)
	return nodes
}

// startAll returns once each of the nodes sees all of them as active.
func startAll(t *testing.T, nodes ...*node) {
	t.Helper()
	errs := make([]error, len(nodes))
	var starting sync.WaitGroup
	for i, n := range nodes {
		starting.Go(func() { errs[i] = n.start() })
	}
	starting.Wait()
	for _, err := range errs {
		must(t, err)
	}
	for _, n := range nodes {
		for _, other := range nodes {
			n.await("the others are active", func(im *Image) bool { return im.Broker(other.id).Active() })
		}
	}
}

func (n *node) start() error {
	given := map[string]string{"node.id": strconv.Itoa(int(n.id))}
	maps.Copy(given, n.given)
	settings, err := config.ParseForCluster(given, len(n.voters))
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(&n.log, nil))
	if n.peers, err = peer.Listen(peer.Options{NodeID: n.id, Listen: n.voters[n.id], Logger: logger}); err != nil {
		return err
	}
	dir, err := datadir.OpenForCluster(n.path, n.id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	n.Cluster, err = Open(ctx, Options{
		Dir: dir, Settings: settings, Self: Broker{ID: n.id, Endpoints: []Endpoint{{Host: "localhost", Port: 9092}}, ClusterAddr: n.voters[n.id]},
		Logger: logger, Peers: n.peers, Voters: n.voters,
	})
	if err != nil {
		_ = dir.Close()
		return err
	}
	return n.Activate(ctx)
}

// kill ends a node without a word to the others.
func (n *node) kill() {
	if n.peers != nil {
		must(n.t, n.peers.Close())
	}
	if n.Cluster != nil {
		must(n.t, n.stop())
		must(n.t, n.dir.Close())
	}
	n.Cluster, n.peers = nil, nil
}

func (n *node) await(what string, holds func(*Image) bool) {
	n.t.Helper()
	eventually(n.t, what, func() bool { return holds(n.Image()) })
}

// splitController waits for a controller, and returns it and the other running nodes.
func splitController(t *testing.T, nodes []*node) (controller *node, others []*node) {
	t.Helper()
	eventually(t, "there is a controller", func() bool {
		controller, others = nil, nil
		for _, n := range nodes {
			if n.Cluster != nil && n.IsController() {
				controller = n
			} else if n.Cluster != nil {
				others = append(others, n)
			}
		}
		return controller != nil
	})
	return controller, others
}

// placedOn is a topic of one partition with the given replicas, its leader first.
func placedOn(name string, replicas ...*node) NewTopic {
	var ids []int32
	for _, n := range replicas {
		ids = append(ids, n.id)
	}
	return NewTopic{Name: name, Partitions: UseDefault, ReplicationFactor: UseDefault, Assignments: []Assignment{{Replicas: ids}}}
}

func partitionOf(im *Image, topic string) Partition {
	if t := im.Topic(topic); t != nil {
		return t.Partitions[0]
	}
	return Partition{Leader: NoLeader}
}
