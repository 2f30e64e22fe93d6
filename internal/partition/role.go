package partition

import (
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
)

// ErrNotLeader is fixed, so that a request naming thousands of partitions allocates nothing for them.
var ErrNotLeader = errcode.New(errcode.NotLeaderOrFollower, "this broker does not lead the partition")

// role is the partition's placement as readers see it without a lock. It never changes.
type role struct {
	replica.Placement
	leading          bool
	epochStartOffset int64 // 0 on a follower
	// ended is the last epoch that this broker led before this one, and how much it committed.
	ended EpochEnd
}

var unplaced = role{Placement: replica.Placement{Leader: -1, LeaderEpoch: -1}, ended: EpochEnd{Epoch: -1}}

var clockBase = time.Now()

// Now reads the clock that replicas go by.
func Now() time.Duration { return time.Since(clockBase) }

// Place applies the topic's settings and the controller's placement. In an
// earlier leader epoch nothing is appended or cut once it has returned.
func (p *Partition) Place(settings *config.Topic, placement replica.Placement) {
	defer p.wakeAll()
	p.files.RLock()
	defer p.files.RUnlock()
	if log := p.log.Load(); p.settings.Swap(settings) != settings && log != nil {
		log.SetOptions(logOptions(settings))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.role.Load()
	next := &role{Placement: placement, ended: previous.ended}
	if previous.leading && previous.LeaderEpoch != placement.LeaderEpoch {
		next.ended = EpochEnd{Epoch: previous.LeaderEpoch, EndOffset: p.HighWatermark()}
		for producerID := range p.applicants {
			p.voidAdmissions(producerID) // their markers may go to another leader
		}
	}
	p.replica.Place(placement, p.bounds(), Now())
	if next.leading = p.replica.Leading(); next.leading {
		next.epochStartOffset = p.replica.EpochStartOffset()
	}
	p.role.Store(next)
	p.commit()
}

// bounds is the log as the replica machine sees it. The caller holds mu.
func (p *Partition) bounds() replica.Log {
	return replica.Log{StartOffset: p.StartOffset(), EndOffset: p.EndOffset(), DurableOffset: p.durableOffset.Load(), Epochs: &p.state.epochs}
}

// Placement returns the controller's last word on the partition. It must not be modified.
func (p *Partition) Placement() *replica.Placement { return &p.role.Load().Placement }

// Settings returns those of the partition's topic.
func (p *Partition) Settings() *config.Topic { return p.settings.Load() }

// LeaderEpoch returns the current leader epoch.
func (p *Partition) LeaderEpoch() int32 { return p.role.Load().LeaderEpoch }

// Leading reports whether this broker is the leader.
func (p *Partition) Leading() bool { return p.role.Load().leading }

// CheckLeader reports whether this broker leads the partition for a client that
// believes in the given leader epoch. An epoch of -1 skips that comparison.
func (p *Partition) CheckLeader(clientEpoch int32) error {
	current := p.role.Load()
	if err := p.checkEpoch(current, clientEpoch); err != nil || current.leading {
		return err
	}
	return ErrNotLeader
}

// CheckReplica is CheckLeader for a client that a follower may serve too.
func (p *Partition) CheckReplica(clientEpoch int32) error {
	return p.checkEpoch(p.role.Load(), clientEpoch)
}

func (p *Partition) checkEpoch(current *role, clientEpoch int32) error {
	if err := p.Err(); err != nil {
		return err
	}
	switch epoch := current.LeaderEpoch; {
	case clientEpoch == -1 || clientEpoch == epoch:
		return nil
	case clientEpoch < epoch:
		return errcode.New(errcode.FencedLeaderEpoch, "leader epoch %d of %s has ended; it is now %d", clientEpoch, p.ID, epoch)
	default:
		return errcode.New(errcode.UnknownLeaderEpoch, "leader epoch %d of %s is ahead of this broker's %d", clientEpoch, p.ID, epoch)
	}
}
