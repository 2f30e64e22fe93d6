package assign

import (
	"cmp"
	"maps"
	"slices"
)

// The assignors, by the names that every Kafka client knows them by.
const (
	Range             = "range"
	RoundRobin        = "roundrobin"
	CooperativeSticky = "cooperative-sticky"
)

var assignors = map[string]func(*group){
	Range:             (*group).assignRanges,
	RoundRobin:        (*group).assignInTurn,
	CooperativeSticky: (*group).assignSticky,
}

// Known reports whether name is an assignor of this package.
func Known(name string) bool { return assignors[name] != nil }

// Member is a member of a group as its leader sees it.
type Member struct {
	ID         string
	InstanceID string // empty unless the member is static
	Subscription
}

// group is the input and outcome of one assignment. Members go by their index.
type group struct {
	members         []Member
	topics          []string // that exist and have a subscriber, in order
	partitionCounts map[string]int32
	subscribers     map[string][]int // by topic, in order
	shares          [][]Partition
}

// Assign returns the partitions of each member, by member id. The assignor must be Known.
func Assign(assignor string, members []Member, partitionCounts map[string]int32) map[string][]Partition {
	g := group{
		members:         slices.SortedFunc(slices.Values(members), staticFirst),
		partitionCounts: partitionCounts,
		subscribers:     map[string][]int{},
		shares:          make([][]Partition, len(members)),
	}
	for i, member := range g.members {
		for _, topic := range member.Topics {
			if partitionCounts[topic] > 0 && !g.subscribes(i, topic) {
				g.subscribers[topic] = append(g.subscribers[topic], i)
			}
		}
	}
	g.topics = slices.Sorted(maps.Keys(g.subscribers))
	assignors[assignor](&g)

	shares := make(map[string][]Partition, len(members))
	for i, member := range g.members {
		slices.SortFunc(g.shares[i], compare)
		shares[member.ID] = g.shares[i]
	}
	return shares
}

// staticFirst orders static members by instance id, which outlasts a restart as a member id does not.
func staticFirst(a, b Member) int {
	if (a.InstanceID == "") != (b.InstanceID == "") {
		return cmp.Compare(b.InstanceID, a.InstanceID)
	}
	return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.ID, b.ID))
}

func (g *group) subscribes(member int, topic string) bool {
	_, found := slices.BinarySearch(g.subscribers[topic], member)
	return found
}

// assignRanges cuts each topic into consecutive ranges. The first subscribers get one partition more.
func (g *group) assignRanges() {
	for _, topic := range g.topics {
		subscribers, count := g.subscribers[topic], int(g.partitionCounts[topic])
		var next int32
		for rank, member := range subscribers {
			for range (count + len(subscribers) - 1 - rank) / len(subscribers) {
				g.shares[member] = append(g.shares[member], Partition{topic, next})
				next++
			}
		}
	}
}

// assignInTurn deals the partitions of all topics round the members, passing over those that do not subscribe.
func (g *group) assignInTurn() {
	turn := 0
	for _, topic := range g.topics {
		subscribers := g.subscribers[topic]
		for partition := range g.partitionCounts[topic] {
			rank, _ := slices.BinarySearch(subscribers, turn)
			member := subscribers[rank%len(subscribers)]
			g.shares[member] = append(g.shares[member], Partition{topic, partition})
			turn = member + 1
		}
	}
}
