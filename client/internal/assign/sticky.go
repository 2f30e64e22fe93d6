package assign

import (
	"cmp"
	"slices"
)

// disputed is the owner of a partition that two members claim in one generation.
const disputed = -1

// assignSticky leaves partitions with their owners as far as balance allows. A
// partition that changes hands goes to nobody in this round: its owner gives it
// up and joins again, and the next round hands it on.
func (g *group) assignSticky() {
	owners := g.owners()
	var free []Partition
	for _, topic := range g.topics {
		for partition := range g.partitionCounts[topic] {
			p := Partition{topic, partition}
			if owner, owned := owners[p]; owned && owner != disputed && g.subscribes(owner, topic) {
				g.shares[owner] = append(g.shares[owner], p)
			} else {
				free = append(free, p)
			}
		}
	}
	// Partitions with few possible homes choose first.
	slices.SortStableFunc(free, func(a, b Partition) int {
		return cmp.Compare(len(g.subscribers[a.Topic]), len(g.subscribers[b.Topic]))
	})
	for _, p := range free {
		member := g.leastLoaded(p.Topic)
		g.shares[member] = append(g.shares[member], p)
	}
	for moved := true; moved; {
		moved = g.moveOne()
	}
	for member := range g.shares {
		g.shares[member] = slices.DeleteFunc(g.shares[member], func(p Partition) bool {
			owner, owned := owners[p]
			return owned && owner != member
		})
	}
}

// owners believes, of several claims to a partition, the one from the latest generation.
func (g *group) owners() map[Partition]int {
	owners, generations := map[Partition]int{}, map[Partition]int32{}
	for i, member := range g.members {
		for _, p := range member.Owned {
			switch latest, claimed := generations[p]; {
			case !claimed || member.Generation > latest:
				owners[p], generations[p] = i, member.Generation
			case member.Generation == latest && owners[p] != i:
				owners[p] = disputed
			}
		}
	}
	return owners
}

func (g *group) leastLoaded(topic string) int {
	return slices.MinFunc(g.subscribers[topic], g.byLoad)
}

func (g *group) byLoad(a, b int) int { return cmp.Compare(len(g.shares[a]), len(g.shares[b])) }

// moveOne takes a partition from the busiest member that has one to spare for
// a member with two fewer. Every move lowers the sum of squared loads, so moves run out.
func (g *group) moveOne() bool {
	members := make([]int, len(g.members))
	for i := range members {
		members[i] = i
	}
	slices.SortStableFunc(members, g.byLoad)
	for _, from := range slices.Backward(members) {
		share, tried := g.shares[from], ""
		// What a member was given last goes first, since it does not own that yet.
		for i, p := range slices.Backward(share) {
			if p.Topic == tried {
				continue
			}
			tried = p.Topic
			if to := g.leastLoaded(p.Topic); len(g.shares[to])+1 < len(share) {
				g.shares[from], g.shares[to] = slices.Delete(share, i, i+1), append(g.shares[to], p)
				return true
			}
		}
	}
	return false
}
