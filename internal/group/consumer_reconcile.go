package group

import (
	"reflect"
	"slices"
)

// reconcile moves a member one stage towards its target.
func (g *consumerGroup) reconcile(mb *consumer, owned []PartitionID, resubscribed bool, done func(error)) {
	// A member that does not say what it owns is taken to own all that it was given.
	ownsAnyOf := func(partitions partitionSet) bool {
		return len(partitions) > 0 && (owned == nil || slices.ContainsFunc(owned, partitions.has))
	}
	stillRevoking := ownsAnyOf(mb.revoking.partitionSet)
	if !resubscribed && (stillRevoking || (mb.progress == reconciled && mb.epoch == g.assignment.epoch)) {
		done(nil)
		return
	}
	wanted := g.wanted(mb)
	kept, surplus := mb.assigned.split(wanted.has)
	if stillRevoking {
		surplus = newPartitionSet(surplus, mb.revoking.partitionSet)
	}
	// As in Kafka, any step ends the forgiveness of the epoch before.
	next := holding{epoch: mb.epoch, previousEpoch: mb.epoch}
	if ownsAnyOf(surplus) {
		next.progress, next.assigned, next.revoking = unrevoked, mb.grant(kept, mb.epoch), mb.grant(surplus, mb.epoch)
	} else {
		available, awaited := wanted.split(func(p PartitionID) bool { return g.isAvailableTo(mb, p) })
		if len(awaited) > 0 {
			next.progress = unreleased
		}
		next.epoch = g.assignment.epoch
		// What it has just let go of and gets back is a new grant.
		next.assigned = (&holding{assigned: mb.assigned}).grant(available, next.epoch)
	}
	if reflect.DeepEqual(&next, &mb.holding) {
		done(nil)
		return
	}
	g.m.storeAndApply([]record{g.record(holdingKeyType, mb.id, &next)}, done)
}

// wanted is the member's target, less the topics that it has since left or that are gone.
func (g *consumerGroup) wanted(mb *consumer) partitionSet {
	subscribed := map[[16]byte]bool{}
	for _, name := range g.subscription(mb) {
		id, _ := g.m.topics(name)
		subscribed[id] = true
	}
	wanted, _ := mb.target.split(func(p PartitionID) bool { return subscribed[p.TopicID] })
	return wanted
}

// subscription lists the member's topics, perhaps with repeats.
func (g *consumerGroup) subscription(mb *consumer) []string {
	return slices.Concat(mb.topics, g.patterns.get(mb.regex).topics())
}

// isAvailableTo is the one rule that keeps a partition from having two owners.
func (g *consumerGroup) isAvailableTo(mb *consumer, p PartitionID) bool {
	holders := g.holders.get(p)
	return holders == 0 || mb.assigned.has(p) || (holders == 1 && mb.revoking.has(p))
}
