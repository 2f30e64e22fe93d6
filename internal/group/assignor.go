package group

import (
	"cmp"
	"slices"
)

// assignors are the values of group.consumer.assignors. Each returns the
// partitions of each member, and gives every partition to exactly one of its
// topic's subscribers.
var assignors = map[string]func(*problem) [][]PartitionID{
	"uniform": assignUniformly,
	"range":   assignRanges,
}

// problem is an assignor's input. Members with the same list of topics, or the
// same regular expression, form an audience, which keeps the work for a group
// that agrees on its topics from growing with members times topics.
type problem struct {
	members   []assignee       // in order of member id
	audiences [][]int          // of indexes into members, ascending
	topics    []*assignedTopic // in order of name
}

type assignee struct {
	instanceID *string
	audiences  []int
	previous   partitionSet // its last target, which need no longer be valid
}

type assignedTopic struct {
	id             [16]byte
	partitionCount int32
	audiences      []int // ascending, and at least one
}

func (p *problem) partitionCount() (sum int) {
	for _, topic := range p.topics {
		sum += int(topic.partitionCount)
	}
	return sum
}

// assignRanges cuts each topic into runs for its subscribers, so that topics of
// equal size and subscribers are cut alike. Static members come first, by
// instance id, which keeps their runs across restarts.
func assignRanges(p *problem) [][]PartitionID {
	inOrder := func(a, b int) int {
		switch x, y := p.members[a].instanceID, p.members[b].instanceID; {
		case x != nil && y != nil:
			return cmp.Or(cmp.Compare(*x, *y), a-b)
		case x != nil:
			return -1
		case y != nil:
			return 1
		}
		return a - b
	}
	sorted := make([][]int, len(p.audiences))
	for i, audience := range p.audiences {
		sorted[i] = slices.SortedFunc(slices.Values(audience), inOrder)
	}
	assigned := make([][]PartitionID, len(p.members))
	for _, topic := range p.topics {
		var takers []int
		for _, audience := range topic.audiences { // those beyond the partition count would get nothing
			takers = append(takers, sorted[audience][:min(len(sorted[audience]), int(topic.partitionCount))]...)
		}
		slices.SortFunc(takers, inOrder)
		takers = slices.Compact(takers)
		next := int32(0)
		for i, member := range takers {
			left := int32(len(takers) - i)
			for range (topic.partitionCount - next + left - 1) / left {
				assigned[member] = append(assigned[member], PartitionID{topic.id, next})
				next++
			}
		}
	}
	return assigned
}
