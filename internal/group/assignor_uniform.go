package group

import (
	"cmp"
	"container/heap"
	"slices"
)

// maxBalanceSteps bounds the search for lighter members, to about a quarter of
// a second. It takes hundreds of different subscriptions over tens of thousands
// of partitions to get there, and the assignment is then valid but less even.
const maxBalanceSteps = 20_000_000

// assignUniformly leaves partitions where they are as far as balance allows.
// In the end no member has a partition that a subscriber with two fewer could
// take. If all subscribe alike, no assignment as even moves fewer partitions.
func assignUniformly(p *problem) [][]PartitionID {
	b := &balancer{
		problem: p, shares: make([][]share, len(p.members)), loads: make([]int, len(p.members)),
		lightest: make([]loadHeap, len(p.audiences)),
	}
	free := b.keepPrevious()
	for member := range p.members {
		b.setLoad(member, len(b.shares[member]))
	}
	for _, s := range free {
		b.give(b.lightestFor(s.topic), s)
	}
	for moved := true; moved; {
		moved = b.levelOnce()
	}
	assigned := make([][]PartitionID, len(p.members))
	for member, shares := range b.shares {
		for _, s := range shares {
			assigned[member] = append(assigned[member], PartitionID{s.topic.id, s.partition})
		}
	}
	return assigned
}

type share struct {
	topic     *assignedTopic
	partition int32
}

type balancer struct {
	*problem
	shares   [][]share // by member; the last are the first to move
	loads    []int
	lightest []loadHeap // by audience
	steps    int
}

// keepPrevious gives members what they had and may still have, and returns the
// rest, with the topics that have the fewest takers first.
func (b *balancer) keepPrevious() (free []share) {
	topics, taken := map[[16]byte]*assignedTopic{}, map[share]bool{}
	for _, topic := range b.topics {
		topics[topic.id] = topic
	}
	for member, assignee := range b.members {
		for _, p := range assignee.previous {
			s := share{topics[p.TopicID], p.Partition}
			if s.topic != nil && p.Partition >= 0 && p.Partition < s.topic.partitionCount && !taken[s] && assignee.subscribesTo(s.topic) {
				taken[s], b.shares[member] = true, append(b.shares[member], s)
			}
		}
		// Interleaved, so that a newcomer gets some of every topic.
		slices.SortStableFunc(b.shares[member], func(x, y share) int { return cmp.Compare(x.partition, y.partition) })
	}
	takers := map[*assignedTopic]int{}
	for _, topic := range b.topics {
		for _, audience := range topic.audiences {
			takers[topic] += len(b.audiences[audience])
		}
	}
	for _, topic := range slices.SortedStableFunc(slices.Values(b.topics), func(x, y *assignedTopic) int { return takers[x] - takers[y] }) {
		for partition := range topic.partitionCount {
			if s := (share{topic, partition}); !taken[s] {
				free = append(free, s)
			}
		}
	}
	return free
}

func (a *assignee) subscribesTo(topic *assignedTopic) bool {
	return slices.ContainsFunc(a.audiences, func(audience int) bool {
		_, found := slices.BinarySearch(topic.audiences, audience)
		return found
	})
}

// levelOnce offers each partition to a lighter member, always from the heaviest
// member that has any left to offer, and reports whether one moved.
func (b *balancer) levelOnce() (moved bool) {
	var heaviest loadHeap
	unoffered := make([]int, len(b.members)) // how many at the front of each member's shares
	for member, load := range b.loads {
		unoffered[member] = load
		heap.Push(&heaviest, loaded{-load, member})
	}
	for len(heaviest) > 0 && b.steps < maxBalanceSteps {
		donor := heaviest[0].member
		if unoffered[donor] == 0 {
			heap.Pop(&heaviest)
			continue
		}
		unoffered[donor]--
		shares := b.shares[donor]
		s := shares[unoffered[donor]]
		if taker := b.lightestFor(s.topic); b.loads[taker]+1 < b.loads[donor] {
			shares[unoffered[donor]], b.shares[donor] = shares[len(shares)-1], shares[:len(shares)-1]
			b.setLoad(donor, b.loads[donor]-1)
			b.give(taker, s)
			heaviest[0].load, moved = -b.loads[donor], true
			heap.Fix(&heaviest, 0)
		}
	}
	return moved
}

func (b *balancer) give(member int, s share) {
	b.shares[member] = append(b.shares[member], s)
	b.setLoad(member, b.loads[member]+1)
}

// setLoad leaves the member's old entries in the heaps, for lightestFor to drop.
func (b *balancer) setLoad(member, load int) {
	b.loads[member] = load
	for _, audience := range b.members[member].audiences {
		heap.Push(&b.lightest[audience], loaded{load, member})
	}
	b.steps += 20 // a move costs far more than a look
}

// lightestFor returns the subscriber of a topic that has the fewest partitions.
func (b *balancer) lightestFor(topic *assignedTopic) int {
	audiences := topic.audiences
	if b.steps >= maxBalanceSteps {
		audiences = audiences[b.steps%len(audiences):][:1]
	}
	b.steps += len(audiences)
	var best loaded
	for i, audience := range audiences {
		h := &b.lightest[audience]
		for (*h)[0].load != b.loads[(*h)[0].member] {
			heap.Pop(h)
		}
		if i == 0 || (*h)[0].before(best) {
			best = (*h)[0]
		}
	}
	return best.member
}

type loaded struct{ load, member int }

func (l loaded) before(other loaded) bool {
	return l.load < other.load || (l.load == other.load && l.member < other.member)
}

type loadHeap []loaded

func (h *loadHeap) Len() int           { return len(*h) }
func (h *loadHeap) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }
func (h *loadHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *loadHeap) Push(value any) {
	entry, _ := value.(loaded)
	*h = append(*h, entry)
}

func (h *loadHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil // nobody reads it
}
