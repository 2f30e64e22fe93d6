package replica

import (
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// joinPatience is how long the high watermark waits for a follower that has nearly caught up.
const joinPatience = time.Second

// standing says whether the high watermark waits for a follower: for all but outside.
type standing uint8

const (
	outside standing = iota
	// closing has kept up with the leader for one fetch. Under steady writes it
	// would never reach a high watermark that did not wait for it.
	closing
	// proposed may be in the ISR at the controller already, and so be elected.
	proposed
	inISR
)

// follower is what the leader knows of another replica in its epoch. Offsets are -1 until it fetches.
type follower struct {
	id                     int32
	standing               standing
	brokerEpoch            int64
	startOffset, endOffset int64
	// caughtUpAt is the last time at which the leader had no more than the follower has now.
	caughtUpAt time.Duration
	// leaderEndOffset is where the leader's log ended at fetchedAt.
	leaderEndOffset int64
	fetchedAt       time.Duration
}

// Position is how far a follower has come.
type Position struct {
	LeaderEpoch            int32 // that it follows
	StartOffset, EndOffset int64
	LastEpoch              int32 // of its last record, or -1
}

// Fetch asks for the records after a position, and vouches for those before it.
type Fetch struct {
	Position
	Member
	// Active says that the leader's metadata has the broker running, in that epoch.
	Active bool
}

// Member is a broker in one of its lives. An epoch of -1 stands for any.
type Member struct {
	ID          int32
	BrokerEpoch int64
}

// Proposal asks the controller for another ISR. One without the leader is its resignation.
type Proposal struct {
	LeaderEpoch, PartitionEpoch int32
	ISR                         []Member
}

var (
	errNotLeader    = errcode.New(errcode.NotLeaderOrFollower, "this broker does not lead the partition")
	errNotAReplica  = errcode.New(errcode.NotLeaderOrFollower, "the broker that fetches is not a replica of the partition")
	errFencedEpoch  = errcode.New(errcode.FencedLeaderEpoch, "the follower's leader epoch has ended")
	errUnknownEpoch = errcode.New(errcode.UnknownLeaderEpoch, "the follower's leader epoch is ahead of this broker's")
	errStaleBroker  = errcode.New(errcode.StaleBrokerEpoch, "the follower has restarted since it sent this fetch")
)

func (r *Replica) follower(id int32) *follower {
	for i := range r.followers {
		if r.followers[i].id == id {
			return &r.followers[i]
		}
	}
	return nil
}

// Fetched judges a follower's fetch. With neither an error nor a mismatch, the
// follower's log is a prefix of the leader's, and it may be sent the records
// after it and the high watermark. Look at Proposal afterwards.
func (r *Replica) Fetched(fetch Fetch, log Log, now time.Duration) (*Mismatch, error) {
	f := r.follower(fetch.ID)
	switch {
	case fetch.LeaderEpoch < r.placement.LeaderEpoch:
		return nil, errFencedEpoch
	case fetch.LeaderEpoch > r.placement.LeaderEpoch:
		return nil, errUnknownEpoch
	case !r.Leading():
		return nil, errNotLeader
	case f == nil:
		return nil, errNotAReplica
	case fetch.BrokerEpoch < f.brokerEpoch:
		return nil, errStaleBroker
	}
	if mismatch := compare(fetch.Position, log); mismatch != nil {
		return mismatch, nil
	}

	keepsUp := f.leaderEndOffset >= 0 && fetch.EndOffset >= f.leaderEndOffset
	if fetch.EndOffset >= log.EndOffset {
		f.caughtUpAt = now
	} else if keepsUp {
		f.caughtUpAt = max(f.caughtUpAt, f.fetchedAt)
	}
	f.brokerEpoch, f.startOffset, f.endOffset = fetch.BrokerEpoch, fetch.StartOffset, fetch.EndOffset
	f.leaderEndOffset, f.fetchedAt = log.EndOffset, now
	if f.standing < proposed && fetch.Active && !r.admit(f) && keepsUp && now-f.caughtUpAt < joinPatience {
		f.standing = closing
	}
	r.Advance(log.DurableOffset)
	return nil, nil
}

// admit proposes a follower for the ISR if it has everything that may be
// committed. What an earlier leader committed lies below the epoch's start.
func (r *Replica) admit(f *follower) bool {
	if r.proposal != nil || f.endOffset < max(r.highWatermark, r.epochStartOffset) {
		return false
	}
	r.propose(func(int32) bool { return true })
	r.proposal.ISR = append(r.proposal.ISR, Member{f.id, f.brokerEpoch})
	f.standing, f.caughtUpAt = proposed, max(f.caughtUpAt, f.fetchedAt)
	return true
}

func (r *Replica) propose(keep func(id int32) bool) {
	r.proposal = &Proposal{LeaderEpoch: r.placement.LeaderEpoch, PartitionEpoch: r.placement.PartitionEpoch}
	for _, id := range r.placement.ISR {
		if keep(id) {
			r.proposal.ISR = append(r.proposal.ISR, Member{id, -1})
		}
	}
}

// Advance moves the leader's high watermark as far as every replica that could be elected has come.
func (r *Replica) Advance(durableOffset int64) {
	if !r.Leading() || r.placement.Short() {
		return
	}
	committed := durableOffset
	for i := range r.followers {
		if f := &r.followers[i]; f.standing != outside {
			committed = min(committed, f.endOffset)
		}
	}
	r.highWatermark = max(r.highWatermark, committed)
}

// Review proposes to drop the followers that have lagged for maxLag, or else to
// admit one that has caught up. Call it several times in that period, and after
// Place. active is as in Fetch.
func (r *Replica) Review(log Log, now, maxLag time.Duration, active func(Member) bool) {
	var lagging []int32
	for i := range r.followers {
		f := &r.followers[i]
		if f.endOffset >= log.EndOffset {
			f.caughtUpAt = now // it has no reason to fetch again
		}
		if f.standing == inISR && now-f.caughtUpAt > maxLag {
			lagging = append(lagging, f.id)
		}
	}
	if len(lagging) > 0 && r.proposal == nil {
		r.propose(func(id int32) bool { return !slices.Contains(lagging, id) })
	}
	for i := range r.followers {
		f := &r.followers[i]
		if f.standing >= proposed {
			continue
		}
		if alive := active(Member{f.id, f.brokerEpoch}); !alive || now-f.caughtUpAt > min(joinPatience, maxLag) {
			f.standing = outside
		} else {
			r.admit(f)
		}
	}
	r.Advance(log.DurableOffset)
}

// Resign proposes that another replica lead, for a leader whose log has failed.
func (r *Replica) Resign() {
	if r.Leading() && r.proposal == nil && len(r.placement.ISR) > 1 {
		r.propose(func(id int32) bool { return id != r.self })
	}
}

// Proposal returns what to send to the controller, or nil. It is the same
// pointer until a placement settles it, and may be sent any number of times.
func (r *Replica) Proposal() *Proposal { return r.proposal }

// Progress is what the leader knows of a follower. Offsets are -1 until it has fetched in this epoch.
type Progress struct {
	ID                     int32
	StartOffset, EndOffset int64
	InSync                 bool
	// HoldsCommits is also set for one that is about to be in sync.
	HoldsCommits bool
}

// Followers yields each follower of a leader.
func (r *Replica) Followers(yield func(Progress) bool) {
	for i := range r.followers {
		if f := &r.followers[i]; !yield(Progress{f.id, f.startOffset, f.endOffset, f.standing == inISR, f.standing != outside}) {
			return
		}
	}
}
