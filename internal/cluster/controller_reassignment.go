package cluster

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	errNotReassigning = errcode.New(errcode.NoReassignmentInProgress, "the partition is not being reassigned")
	errUncleanCancel  = errcode.New(errcode.InvalidReplicaAssignment, "only new replicas are in sync, so cancelling would take an unclean election")
)

// Reassign starts, redirects or cancels reassignments, and gives a result for
// each. A partition has its old and its new replicas until the new are in sync.
func (c *Controller) Reassign(im *Image, moves []Reassignment) ([]PartitionResult, []Record) {
	edits, results := newEdits(im), make([]PartitionResult, len(moves))
	for i, move := range moves {
		t, err := edits.find(move.PartitionRef)
		if err == nil {
			edits.change(t, move.Partition, func(p *edit) { err = p.reassign(move) })
		}
		results[i] = PartitionResult{move.PartitionRef, err}
	}
	return results, edits.records()
}

func (p *edit) reassign(move Reassignment) error {
	original, target := without(p.Replicas, p.Adding...), slices.Clone(move.Replicas)
	switch {
	case target != nil:
		if err := checkReplicas(p.im, move.Partition, target); err != nil {
			return err
		}
		if move.KeepFactor && len(target) != len(original) {
			return errcode.New(errcode.InvalidReplicationFactor, "the replication factor would change from %d to %d", len(original), len(target))
		}
	case !p.Reassigning():
		return errNotReassigning
	case len(p.ISR) > 0 && len(without(p.ISR, p.Adding...)) == 0 && !p.unclean:
		return errUncleanCancel
	default:
		target = original
	}
	// A new replica that is no longer wanted goes at once, unless the partition has come to rely on it.
	relied := slices.Concat(original, p.ISR, p.Eligible, p.LastKnownEligible)
	p.Adding, p.Removing = without(target, original...), without(p.inReplicaOrder(relied), target...)
	p.setReplicas(slices.Concat(target, p.Removing))
	return nil
}

// finishReassignment drops the old replicas once the new ones are in sync, and enough would be left in sync.
func (p *edit) finishReassignment() {
	if !p.Reassigning() || len(without(p.Adding, p.ISR...)) > 0 {
		return
	}
	target, isr := p.Target(), without(p.ISR, p.Removing...)
	if len(p.Removing) > 0 && len(isr) < min(p.settings.MinInSyncReplicas, len(target)) {
		return
	}
	p.Adding, p.Removing = nil, nil
	p.setReplicas(target)
	if p.Leader != NoLeader && !slices.Contains(target, p.Leader) {
		p.lead(p.ISR[0])
	}
}

func (p *edit) setReplicas(replicas []int32) {
	p.Replicas = replicas
	p.ISR, p.Eligible, p.LastKnownEligible = p.inReplicaOrder(p.ISR), p.inReplicaOrder(p.Eligible), p.inReplicaOrder(p.LastKnownEligible)
	p.Wiped = keep(p.Wiped, func(id int32) bool { return slices.Contains(replicas, id) })
}
