package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

// Quorum is the raft group as its leader sees it. Offsets count entries, so each is the index of the last one.
type Quorum struct {
	Leader, Epoch     int32
	HighWatermark     int64
	Voters, Observers []QuorumMember // in order of id
}

// QuorumMember is one broker's part in raft.
type QuorumMember struct {
	ID           int32
	DirectoryID  [16]byte
	Address      string // empty for a lone broker
	LogEndOffset int64  // -1 if it has not answered this leader
	// These are zero if it has not answered this leader, or never had all of its log.
	LastFetch, LastCaughtUp time.Time
}

// DescribeQuorum asks the controller about raft.
func (c *Cluster) DescribeQuorum(ctx context.Context) (*Quorum, error) {
	return describingQuorum.ask(ctx, c, &none{})
}

var describingQuorum = &operation[none, Quorum]{
	method: "describe_quorum",
	run: func(o *office, _ *none) (*Quorum, error) {
		q := &Quorum{Leader: o.self.ID, Epoch: int32(o.term), HighWatermark: int64(o.quorum.raft.CommitIndex())}
		byNode := func(a, b raft.Server) int { return cmp.Compare(nodeOf(a.ID), nodeOf(b.ID)) }
		for _, s := range slices.SortedFunc(slices.Values(servers(o.quorum.raft)), byNode) {
			if s.Suffrage == raft.Voter {
				q.Voters = append(q.Voters, o.describe(s))
			} else {
				q.Observers = append(q.Observers, o.describe(s))
			}
		}
		return q, nil
	},
}

func (o *office) describe(s raft.Server) QuorumMember {
	f := o.quorum.transport.followers.get(s.ID, o.term)
	if now := time.Now(); s.ID == o.quorum.transport.id {
		f = follower{matchIndex: o.quorum.raft.LastIndex(), lastAnswer: now, lastAtTheEnd: now}
	}
	_, text, _ := strings.Cut(string(s.ID), "/")
	var directory storedID
	_ = directory.UnmarshalText([]byte(text)) // it stays zero if penstock.json was given an id of another form
	return QuorumMember{
		ID: nodeOf(s.ID), DirectoryID: directory, Address: addressOf(s.Address),
		LogEndOffset: cmp.Or(int64(f.matchIndex), -1), LastFetch: f.lastAnswer, LastCaughtUp: f.lastAtTheEnd,
	}
}
