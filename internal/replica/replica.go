// Package replica holds the rules by which the copies of one partition stay in
// step: the high watermark, the in-sync set and truncation by leader epoch.
//
// It is a plain state machine. The caller owns the log, the network and the
// clock, and carries out what the machine decides.
package replica

import (
	"slices"
	"time"
)

// Placement is the controller's word on a partition.
type Placement struct {
	Leader, LeaderEpoch, PartitionEpoch int32
	Replicas, ISR                       []int32
	// MinInSync is min.insync.replicas, capped at the number of replicas.
	MinInSync int
	// HasEligible is set while a replica outside the ISR may be elected because
	// it has all that is committed.
	HasEligible bool
}

// Short reports whether too few replicas are in sync to commit anything.
func (p *Placement) Short() bool { return len(p.ISR) < p.MinInSync || p.HasEligible }

// Log is the local log at one moment.
type Log struct {
	StartOffset, EndOffset int64
	// DurableOffset trails EndOffset while a sync that flush.messages asks for is due.
	DurableOffset int64
	Epochs        *Epochs
}

// Replica is one broker's part in a partition. Times are from any monotonic clock.
type Replica struct {
	self      int32
	placement Placement
	// highWatermark falls only when an unclean election cuts the log below it.
	highWatermark int64

	// The rest is the leader's.
	epochStartOffset int64
	followers        []follower
	proposal         *Proposal // until the partition epoch rises
}

// New returns a replica that neither leads nor follows until it is placed.
// highWatermark is any offset below which the log is known to be committed.
func New(self int32, highWatermark int64) Replica {
	return Replica{self: self, highWatermark: highWatermark, placement: Placement{Leader: -1, LeaderEpoch: -1, PartitionEpoch: -1}}
}

// Leading reports whether this broker is the leader.
func (r *Replica) Leading() bool { return r.placement.Leader == r.self }

// HighWatermark returns the offset below which records are committed.
func (r *Replica) HighWatermark() int64 { return r.highWatermark }

// EpochStartOffset returns where the leader's log ended when it was elected. Until
// the high watermark gets there, an earlier leader may have shown a higher one.
func (r *Replica) EpochStartOffset() int64 { return r.epochStartOffset }

// Place takes the newest placement. The caller must not change its slices.
func (r *Replica) Place(next Placement, log Log, now time.Duration) {
	newEpoch := next.LeaderEpoch != r.placement.LeaderEpoch || next.Leader != r.placement.Leader
	if newEpoch || next.PartitionEpoch != r.placement.PartitionEpoch {
		r.proposal = nil
	}
	if newEpoch {
		r.followers, r.epochStartOffset = nil, log.EndOffset
	}
	if r.placement = next; !r.Leading() {
		log.Epochs.DropFrom(log.EndOffset)
		return
	}
	log.Epochs.Begin(next.LeaderEpoch, log.EndOffset)

	r.followers = slices.DeleteFunc(r.followers, func(f follower) bool { return !slices.Contains(next.Replicas, f.id) })
	for _, id := range next.Replicas {
		if id == r.self {
			continue
		}
		f := r.follower(id)
		if f == nil {
			r.followers = append(r.followers, follower{id: id, brokerEpoch: -1, startOffset: -1, endOffset: -1, leaderEndOffset: -1, caughtUpAt: now})
			f = &r.followers[len(r.followers)-1]
		}
		switch inSync := slices.Contains(next.ISR, id); {
		case inSync:
			f.standing = inISR
		case f.standing != proposed || r.proposal == nil:
			f.standing = outside
		}
	}
	r.Advance(log.DurableOffset)
}
