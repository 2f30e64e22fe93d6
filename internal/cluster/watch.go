package cluster

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/peer"
)

// Silence proves little on a busy machine, so its timeouts are long. But when a
// connection breaks and the next is refused, or another process answers it, the
// broker is dead. This file acts on such evidence at once.
const (
	// inquiryTime is how long a broken connection is looked into. A dying process may still accept one for a moment.
	inquiryTime = time.Second
	// watchInterval is how often a follower checks that it still hears from its leader.
	watchInterval = 250 * time.Millisecond
	// electionTime is how long an election is left to finish. It doubles with each one that fails.
	electionTime = 300 * time.Millisecond
)

// lead is what this broker knows of the raft leader, beyond what raft does.
type lead struct {
	// changed fires when the answer of leader may have.
	changed signal
	// broken fires when a connection to another broker does, and breaks counts those.
	broken signal
	breaks atomic.Uint64
	// deadTerm is the last term whose leader was found to be gone.
	deadTerm atomic.Uint64
	// rumour is the leader that others speak of, if raft knows of none.
	rumour atomic.Pointer[int32]
}

func (l *lead) noteBreak(int32) {
	l.breaks.Add(1)
	l.broken.fire()
}

// liveLeader returns the leader that raft is in touch with, or nobody.
func (c *Cluster) liveLeader() int32 {
	q := c.running.Load()
	if q == nil {
		return nobody
	}
	address, id := q.raft.LeaderWithID()
	switch {
	case id == q.transport.id:
		return c.self.ID
	case id == "" || q.raft.CurrentTerm() == c.lead.deadTerm.Load() || time.Since(q.raft.LastContact()) > c.settings.QuorumTimeout:
		return nobody
	}
	c.roster.learn(nodeOf(id), addressOf(address))
	return nodeOf(id)
}

// leader returns where to send a change, or nobody. A broker that has yet to
// join, or has moved, hears nothing from raft and must go by what others say.
func (c *Cluster) leader() int32 {
	if live := c.liveLeader(); live != nobody {
		return live
	}
	if rumour := c.lead.rumour.Load(); rumour != nil {
		return *rumour
	}
	return nobody
}

// ControllerID returns the controller, or this broker while there is none: any broker takes requests for it.
func (c *Cluster) ControllerID() int32 {
	if live := c.liveLeader(); c.Image().Broker(live).Active() {
		return live
	}
	return c.self.ID
}

// IsController reports whether this broker leads the metadata quorum.
func (c *Cluster) IsController() bool { return c.quorum.raft.State() == raft.Leader }

func (c *Cluster) believe(all survey) {
	node, address := all.leader()
	if node == c.self.ID { // an earlier run of this broker, or another with its id
		node = nobody
	}
	c.roster.learn(node, address)
	if old := c.lead.rumour.Swap(&node); (old == nil || *old != node) && c.liveLeader() == nobody {
		c.lead.changed.fire()
	}
}

// watchLeader looks for the leader whenever this broker has none or has reason to doubt it.
func (c *Cluster) watchLeader() {
	var (
		breaks     uint64
		doubtUntil time.Time
		rounds     int
		bid        = candidacy{term: c.quorum.raft.CurrentTerm()}
		remind     = newReminder()
	)
	for c.life.Err() == nil {
		wake, cancel := either(c.lead.broken.next(), c.lead.changed.next())
		if now := c.lead.breaks.Load(); now != breaks {
			breaks, doubtUntil = now, time.Now().Add(inquiryTime)
		}
		term, leader, wait := c.quorum.raft.CurrentTerm(), c.liveLeader(), watchInterval
		bid.observe(term)
		if leader == c.self.ID || leader != nobody && time.Now().After(doubtUntil) {
			c.lead.rumour.Store(nil)
			rounds, bid.failures, remind = 0, 0, newReminder()
		} else {
			_, named := c.quorum.raft.LeaderWithID()
			all := c.survey(c.life, surveyTimeout)
			if c.judgeLeader(all, named, term) {
				doubtUntil = time.Time{}
			}
			c.believe(all)
			if c.liveLeader() == nobody {
				c.considerStanding(all, &bid)
				if c.Epoch() != 0 && remind.isDue() {
					c.logger.Warn("there is no controller; that takes a majority of the voters", "others", all)
				}
			}
			wait = backoff(rounds)
			rounds++
		}
		pause(c.life, wake, wait)
		cancel()
	}
}

// judgeLeader notes whether the leader of term is gone, and reports whether the survey could tell.
// Raft must have named it before the survey, which might otherwise have met it as a candidate.
func (c *Cluster) judgeLeader(all survey, id raft.ServerID, term uint64) bool {
	if id == "" || c.quorum.raft.CurrentTerm() != term {
		return false
	}
	switch s := all.of(nodeOf(id)); {
	case s.status != nil && s.Leader == s.node:
		c.lead.deadTerm.Store(0)
	case s.status != nil || peer.IsAbsent(s.err):
		if c.lead.deadTerm.Swap(term) != term {
			c.lead.changed.fire()
		}
	default:
		return false
	}
	return true
}

// candidacy keeps this broker from breaking into an election that is under way.
type candidacy struct {
	term      uint64
	termSince time.Time
	failures  int
}

func (b *candidacy) observe(term uint64) {
	if term != b.term {
		b.term, b.termSince = term, time.Now()
	}
}

// considerStanding starts an election if a majority has no leader and this broker has the
// best log among them. All go by that rule, so they do not split the vote. If it finds no
// candidate, raft's own timers still do.
func (c *Cluster) considerStanding(all survey, bid *candidacy) {
	own := c.status()
	bid.observe(own.Term)
	// A term that had a leader has no election under way.
	if own.Term != c.lead.deadTerm.Load() && time.Since(bid.termSince) < electionTime<<min(bid.failures, 4) || !c.quorum.votes() {
		return
	}
	electorate, support, newestTerm := voters(c.quorum.raft), 1, own.Term
	for _, voter := range electorate {
		s := all.of(nodeOf(voter.ID))
		if s.status == nil || s.Server != voter.ID || s.Leader != nobody {
			continue
		}
		if cmp.Or(cmp.Compare(s.LastTerm, own.LastTerm), cmp.Compare(s.LastIndex, own.LastIndex), cmp.Compare(c.self.ID, s.node)) > 0 {
			return
		}
		support, newestTerm = support+1, max(newestTerm, s.Term)
	}
	if support > len(electorate)/2 && c.quorum.raft.State() != raft.Leader {
		c.lead.deadTerm.Store(0)
		c.quorum.stand(c.life, newestTerm)
		bid.termSince = time.Now()
		bid.failures++
	}
}

// watchBrokers has dead brokers fenced for as long as this one is the controller.
// It looks at all of them when it starts and whenever a connection breaks.
func (c *Cluster) watchBrokers(tenure context.Context) {
	for tenure.Err() == nil {
		round, cancel := either(tenure, c.lead.broken.next())
		var inquiries sync.WaitGroup
		for _, b := range c.machine.latest().Brokers {
			if b.Incarnation != c.self.Incarnation && (!b.Fenced || b.Starting) {
				inquiries.Go(func() {
					if c.inquire(round, &b) == dead {
						_ = c.declareDead(tenure, &b) // or else its session runs out
					}
				})
			}
		}
		<-round.Done()
		inquiries.Wait()
		cancel()
	}
}

type finding int

const (
	silent finding = iota
	alive
	dead
)

// inquire finds out whether the process that registered as b still runs.
func (c *Cluster) inquire(ctx context.Context, b *Broker) finding {
	if b.ID == c.self.ID && b.DirectoryID == c.self.DirectoryID && b.Incarnation != c.self.Incarnation {
		return dead // this process holds the lock on its directory
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryTime)
	defer cancel()
	for failures := 0; ; failures++ {
		s, err := c.statusAt(ctx, b.ID, b.ClusterAddr)
		switch {
		case err == nil && s.Incarnation == b.Incarnation:
			return alive
		case err == nil || peer.IsAbsent(err):
			return dead
		case !pause(ctx, ctx, backoff(failures)):
			return silent
		}
	}
}

func (c *Cluster) declareDead(ctx context.Context, b *Broker) error {
	return c.submit(ctx, true, func(o *office) error { return o.commitAll(o.controller.Dead(o.image(), b.ID, b.Epoch)) })
}
