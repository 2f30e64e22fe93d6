package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/peer"
)

const (
	statusMethod = "status"
	// surveyTimeout is how long a silent broker holds up what can be done without it.
	surveyTimeout = 250 * time.Millisecond
)

// statusRequest says where the asker can be found, which may be news.
type statusRequest struct {
	Address string `json:"address"`
}

// status is what a broker says of itself. It answers from the start, before it has a cluster or runs raft.
type status struct {
	ClusterID   string  `json:"cluster_id"`
	Incarnation int64   `json:"incarnation"`
	Listed      []int32 `json:"listed"` // the ids in its --peers, in order
	Leaving     bool    `json:"leaving,omitempty"`
	// Leader is the raft leader that it is in touch with, or nobody.
	Leader        int32  `json:"leader"`
	LeaderAddress string `json:"leader_address,omitempty"`
	// AskerAddress is where it knows a live broker with the asker's id to be, if anywhere.
	AskerAddress string `json:"asker_address,omitempty"`

	// These are zero unless it runs raft.
	Server    raft.ServerID `json:"server,omitempty"`
	Term      uint64        `json:"term,omitempty"`
	LastTerm  uint64        `json:"last_term,omitempty"`
	LastIndex uint64        `json:"last_index,omitempty"`
}

func (c *Cluster) serveStatus(_ context.Context, from int32, request *statusRequest) (*status, error) {
	if from != c.self.ID {
		c.roster.learn(from, request.Address)
	}
	s := c.status()
	if image := c.Image(); image != nil && image.Live(from) {
		s.AskerAddress = image.Broker(from).ClusterAddr
	}
	return s, nil
}

func (c *Cluster) status() *status {
	s := &status{ClusterID: *c.clusterID.Load(), Incarnation: c.self.Incarnation, Listed: c.listed(), Leaving: c.session.leaving.Load(), Leader: nobody}
	q := c.running.Load()
	if q == nil {
		return s
	}
	s.Server, s.Term, s.LastIndex = q.transport.id, q.raft.CurrentTerm(), q.raft.LastIndex()
	var last raft.Log
	if q.store.GetLog(s.LastIndex, &last) == nil {
		s.LastTerm = last.Term
	}
	if s.Leader = c.liveLeader(); s.Leader == c.self.ID {
		s.LeaderAddress = c.self.ClusterAddr
	} else if s.Leader != nobody {
		s.LeaderAddress = c.roster.address(s.Leader)
	}
	return s
}

func (c *Cluster) listed() []int32 { return slices.Sorted(maps.Keys(c.roster.voters)) }

// statusAt asks whichever process has a node's id at one address.
func (c *Cluster) statusAt(ctx context.Context, node int32, address string) (*status, error) {
	return peer.Call[statusRequest, status](ctx, c.roster.peers, node, address, statusMethod, &statusRequest{Address: c.self.ClusterAddr})
}

// sighting is a broker's status, or why there is none.
type sighting struct {
	node int32
	*status
	err error
}

// survey has a sighting of each of the other voters, in order of id.
type survey []sighting

// survey asks those in --peers and those that raft knows as voters.
func (c *Cluster) survey(ctx context.Context, timeout time.Duration) survey {
	nodes := c.listed()
	if q := c.running.Load(); q != nil {
		for _, s := range voters(q.raft) {
			nodes = append(nodes, nodeOf(s.ID))
			c.roster.learn(nodeOf(s.ID), addressOf(s.Address))
		}
	}
	slices.Sort(nodes)
	nodes = without(slices.Compact(nodes), c.self.ID)

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	all := make(survey, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			s, err := callNode[statusRequest, status](ctx, c.roster, node, statusMethod, &statusRequest{Address: c.self.ClusterAddr})
			all[i] = sighting{node: node, status: s, err: err}
		})
	}
	asking.Wait()
	return all
}

// of returns an empty sighting for a node that was not asked.
func (all survey) of(node int32) sighting {
	if i := slices.IndexFunc(all, func(s sighting) bool { return s.node == node }); i >= 0 {
		return all[i]
	}
	return sighting{node: node}
}

// leader returns the leader of the newest term that anybody is in touch with, or nobody.
func (all survey) leader() (node int32, address string) {
	newest := &status{Leader: nobody}
	for _, s := range all {
		if s.status != nil && s.Leader != nobody && s.Term >= newest.Term {
			newest = s.status
		}
	}
	return newest.Leader, newest.LeaderAddress
}

// String describes each sighting for the log.
func (all survey) String() string {
	lines := make([]string, len(all))
	for i, s := range all {
		switch {
		case s.err != nil:
			lines[i] = s.err.Error()
		case s.ClusterID == "":
			lines[i] = fmt.Sprintf("node %d has an empty data directory, and so no vote", s.node)
		case s.Leader == nobody:
			lines[i] = fmt.Sprintf("node %d of cluster %s knows of no controller", s.node, s.ClusterID)
		default:
			lines[i] = fmt.Sprintf("node %d of cluster %s has node %d as its controller", s.node, s.ClusterID, s.Leader)
		}
	}
	return strings.Join(lines, "; ")
}

// reminder logs why a wait goes on: after a second, and then every ten.
type reminder struct{ due time.Time }

func newReminder() *reminder { return &reminder{due: time.Now().Add(time.Second)} }

func (r *reminder) isDue() bool {
	if time.Now().Before(r.due) {
		return false
	}
	r.due = time.Now().Add(10 * time.Second)
	return true
}
