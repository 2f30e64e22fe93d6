package cluster

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxReturnsPerTick is how many leaders return to their preferred replicas at
// once, so that clients are not all sent for metadata together. It is Kafka's number.
const maxReturnsPerTick = 1000

var (
	errUnknownPartition = errcode.New(errcode.UnknownTopicOrPartition, "the topic has no such partition")
	errPreferredLeads   = errcode.New(errcode.ElectionNotNeeded, "the preferred replica leads already")
	errHasLeader        = errcode.New(errcode.ElectionNotNeeded, "the partition has a leader")
	errPreferredLags    = errcode.New(errcode.PreferredLeaderNotAvailable, "the preferred replica is not in sync")
	errNoReplicaRuns    = errcode.New(errcode.EligibleLeadersNotAvailable, "no replica of the partition is running")
)

// ChangeISR takes the proposals of the broker from. The image is the only
// answer: those with an old epoch are passed over, and the rest get a new partition epoch.
func (c *Controller) ChangeISR(im *Image, from int32, changes []ISRChange) []Record {
	edits := newEdits(im)
	for _, change := range changes {
		t := im.TopicByID(change.Topic)
		if t == nil || !t.has(change.Partition) {
			continue
		}
		p := edits.partition(t, change.Partition)
		if p.Leader == from && p.LeaderEpoch == change.LeaderEpoch && p.PartitionEpoch == change.PartitionEpoch {
			edits.change(t, change.Partition, func(p *edit) { p.takeProposal(change.ISR) })
		}
	}
	return edits.records()
}

// Elect holds the elections that an operator asks for.
func (c *Controller) Elect(im *Image, e Election) (results []PartitionResult, _ []Record) {
	refs := e.Partitions
	if e.All {
		refs = im.partitionRefs()
	}
	edits, elect := newEdits(im), (*edit).electPreferred
	if e.Unclean {
		elect = (*edit).electAny
	}
	for _, ref := range refs {
		t, err := edits.find(ref)
		if err == nil {
			edits.change(t, ref.Partition, func(p *edit) { err = elect(p) })
		}
		if !e.All || errcode.Of(err) != errcode.ElectionNotNeeded {
			results = append(results, PartitionResult{ref, err})
		}
	}
	return results, edits.records()
}

func (im *Image) partitionRefs() []PartitionRef {
	refs := make([]PartitionRef, 0, im.usage.partitions)
	for _, t := range im.SortedTopics() {
		for i := range t.Partitions {
			refs = append(refs, PartitionRef{t.Name, int32(i)})
		}
	}
	return refs
}

func (p *edit) electPreferred() error {
	switch preferred := p.Replicas[0]; {
	case p.Leader == preferred:
		return errPreferredLeads
	case !slices.Contains(p.ISR, preferred) || !p.active(preferred):
		return errPreferredLags
	default:
		p.lead(preferred)
		return nil
	}
}

func (p *edit) electAny() error {
	if p.Leader != NoLeader {
		return errHasLeader
	}
	p.unclean = true
	if p.settle(); p.Leader == NoLeader {
		return errNoReplicaRuns
	}
	return nil
}

// returnToPreferred moves some leaders to their preferred replicas, and says whether those were the last that can move.
func returnToPreferred(im *Image) (_ []record, done bool) {
	edits, count := newEdits(im), 0
	elect := func(p *edit) {
		if count < maxReturnsPerTick && p.electPreferred() == nil {
			count++
		}
	}
	for _, t := range im.SortedTopics() {
		edits.changeTopic(t, elect)
	}
	return edits.records(), count < maxReturnsPerTick
}
