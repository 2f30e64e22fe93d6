package partition

import (
	"context"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// In these, an error means that the batch's fate cannot be known here. Each
// loads its offset before the role: in another epoch that offset may be of
// another leader's records.

// Durable reports whether a batch may be acknowledged under acks=1: it is in
// the leader's log, and synced if the topic asks for that.
func (p *Partition) Durable(a *Appended) (bool, error) {
	durableOffset := p.durableOffset.Load()
	if current := p.role.Load(); current.LeaderEpoch != a.leaderEpoch {
		return current.outlived(a)
	}
	if durableOffset >= a.EndOffset {
		return true, nil
	}
	return false, p.Err()
}

// Committed reports whether a batch may be acknowledged under acks=all.
func (p *Partition) Committed(a *Appended) (bool, error) {
	highWatermark := p.HighWatermark()
	switch current := p.role.Load(); {
	case current.LeaderEpoch != a.leaderEpoch:
		return current.outlived(a)
	case highWatermark >= a.EndOffset:
		return true, nil
	case current.Short():
		return false, p.tooFewInSync(errcode.NotEnoughReplicasAfterAppend, current)
	default:
		return false, p.Err()
	}
}

// Acknowledged is Committed if all, and otherwise Durable.
func (p *Partition) Acknowledged(a *Appended, all bool) (bool, error) {
	if all {
		return p.Committed(a)
	}
	return p.Durable(a)
}

// outlived judges a batch whose leader epoch is over.
func (r *role) outlived(a *Appended) (bool, error) {
	if r.ended.Epoch == a.leaderEpoch && r.ended.EndOffset >= a.EndOffset {
		return true, nil
	}
	return false, ErrNotLeader
}

func (p *Partition) tooFewInSync(code errcode.Code, current *role) error {
	return errcode.New(code, "%s has %d replicas in sync and needs %d (min.insync.replicas)", p.ID, len(current.ISR), max(current.MinInSync, len(current.ISR)+1))
}

// Await blocks until Committed(a).
func (p *Partition) Await(ctx context.Context, a Appended) error {
	return p.await(ctx, func() (bool, error) { return p.Committed(&a) })
}

// AwaitCommitted is Await for an offset of the current leader epoch.
func (p *Partition) AwaitCommitted(ctx context.Context, endOffset int64) error {
	current := p.role.Load()
	if !current.leading {
		return ErrNotLeader
	}
	return p.Await(ctx, Appended{EndOffset: endOffset, leaderEpoch: current.LeaderEpoch})
}
