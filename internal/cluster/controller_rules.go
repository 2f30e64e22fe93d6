package cluster

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/config"
)

// edit is a partition on its way to its next state. Its lists are shared with
// images, so they are replaced and never modified.
//
// The rules keep one promise, that of KIP-966: each replica in ISR or Eligible
// holds every committed record, unless it has stopped uncleanly and not yet said so.
type edit struct {
	Partition
	im       *Image
	settings *config.Topic
	// unclean allows a leader that may lack committed records.
	unclean bool
	// answered makes a new partition epoch even if nothing else changes.
	answered bool
}

func (p *edit) active(id int32) bool { return p.im.Broker(id).Active() }

// settle makes the changes that the states of the brokers call for.
func (p *edit) settle() {
	p.dropInactive()
	if p.Leader == NoLeader {
		p.elect()
	}
	p.finishReassignment()
	if len(p.ISR) >= p.MinInSync(p.settings) {
		// The high watermark may move again, and leave these behind.
		p.Eligible, p.LastKnownEligible = nil, nil
	}
}

func (p *edit) dropInactive() {
	isr := keep(p.ISR, p.active)
	if len(isr) == len(p.ISR) {
		return
	}
	if len(isr) == 0 && p.mayLeadAlone(p.im.Broker(p.Leader)) {
		isr = keep(p.ISR, func(id int32) bool { return id == p.Leader })
	}
	p.setISR(isr)
}

// mayLeadAlone reports whether an inactive leader stays, when nobody in the ISR can take over.
func (p *edit) mayLeadAlone(leader *Broker) bool {
	// Leaving a sole replica in place spares a lone broker two changes to every partition at each start.
	return leader != nil && (!leader.Fenced || leader.Starting && len(p.Replicas) == 1)
}

// setISR makes those who leave eligible. They stay so only if the ISR ends up too small.
func (p *edit) setISR(isr []int32) {
	p.Eligible = p.inReplicaOrder(without(slices.Concat(p.Eligible, p.ISR), isr...))
	p.ISR = p.inReplicaOrder(isr)
	p.LastKnownEligible, p.Wiped = without(p.LastKnownEligible, isr...), without(p.Wiped, isr...)
	if p.Leader != NoLeader && !slices.Contains(isr, p.Leader) {
		p.Leader, p.LastLeader = NoLeader, p.Leader
	}
}

func (p *edit) inReplicaOrder(ids []int32) []int32 {
	return keep(p.Replicas, func(id int32) bool { return slices.Contains(ids, id) })
}

// distrust takes note that a replica may have lost the end of its log.
func (p *edit) distrust(id int32) {
	if len(p.Replicas) == 1 || !slices.Contains(p.ISR, id) && !slices.Contains(p.Eligible, id) {
		return
	}
	p.setISR(without(p.ISR, id))
	p.Eligible = without(p.Eligible, id)
	p.LastKnownEligible = p.inReplicaOrder(slices.Concat(p.LastKnownEligible, []int32{id}))
}

// noteWiped takes note that a replica has lost its whole log.
func (p *edit) noteWiped(id int32) {
	if len(p.Replicas) == 1 || !slices.Contains(p.Replicas, id) {
		return
	}
	p.distrust(id)
	p.LastKnownEligible = without(p.LastKnownEligible, id)
	p.Wiped = slices.Concat(without(p.Wiped, id), []int32{id})
}

// elect finds a leader for a partition that has none, if the rules allow one.
func (p *edit) elect() {
	if len(p.ISR) > 0 {
		p.lead(p.inReplicaOrder(p.ISR)[0])
		return
	}
	if id := p.firstActive(p.safestCandidates()); id != NoLeader {
		p.setISR([]int32{id})
		p.lead(id)
		return
	}
	if !p.unclean {
		return
	}
	if id := p.firstActive(slices.Concat(p.lastLeader(), p.LastKnownEligible, without(p.Replicas, p.Wiped...), p.Wiped)); id != NoLeader {
		p.setISR([]int32{id})
		p.lead(id)
		// The others will cut their logs to match the new leader's.
		p.Eligible, p.LastKnownEligible = nil, nil
	}
}

// safestCandidates returns those who may lead when the ISR is empty, the best
// first. If none of them is active, the partition waits rather than take a worse one.
func (p *edit) safestCandidates() []int32 {
	switch {
	case slices.Contains(p.Eligible, p.LastLeader):
		// It also has the records that were not yet committed.
		return slices.Concat([]int32{p.LastLeader}, p.Eligible)
	case len(p.Eligible) > 0:
		return p.Eligible
	case len(p.lastLeader()) > 0:
		return p.lastLeader()
	case len(p.LastKnownEligible) > 0:
		return p.LastKnownEligible
	case len(p.Wiped) == len(p.Replicas):
		// Only the first to be wiped can have copied anything since.
		return p.Wiped[:1]
	}
	return nil
}

// lastLeader returns the last leader, unless it has lost its log since.
func (p *edit) lastLeader() []int32 {
	return without(p.inReplicaOrder([]int32{p.LastLeader}), p.Wiped...)
}

func (p *edit) firstActive(ids []int32) int32 {
	if i := slices.IndexFunc(ids, p.active); i >= 0 {
		return ids[i]
	}
	return NoLeader
}

func (p *edit) lead(id int32) { p.Leader, p.LastLeader = id, 0 }

// takeProposal answers the leader's proposal, which bears the current epochs.
// A refusal raises the partition epoch too, so that no delayed copy is accepted later.
func (p *edit) takeProposal(members []Member) {
	p.answered = true
	if !slices.ContainsFunc(members, func(m Member) bool { return m.ID == p.Leader }) {
		if slices.ContainsFunc(without(p.ISR, p.Leader), p.active) {
			p.distrust(p.Leader)
		}
		return
	}
	isr := make([]int32, len(members))
	for i, m := range members {
		if !slices.Contains(p.ISR, m.ID) && !p.mayJoin(m) {
			return
		}
		isr[i] = m.ID
	}
	p.setISR(isr)
}

// mayJoin refuses a broker that has started again since it caught up, as it may have lost what it fetched.
func (p *edit) mayJoin(m Member) bool {
	return slices.Contains(p.Replicas, m.ID) && p.active(m.ID) && p.im.Broker(m.ID).Epoch == m.Epoch
}
