package group

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// PartitionID names a partition by its topic's id, which tells a topic from an
// earlier one of the same name.
type PartitionID struct {
	TopicID   [16]byte
	Partition int32
}

func comparePartitionIDs(a, b PartitionID) int {
	return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Partition, b.Partition))
}

// partitionSet is sorted, has no repeats, and never changes once made.
type partitionSet []PartitionID

func newPartitionSet(partitions ...[]PartitionID) partitionSet {
	set := slices.Concat(partitions...)
	slices.SortFunc(set, comparePartitionIDs)
	return exact(slices.Compact(set))
}

// exact copies a slice into no more room than the memory ceiling is told of.
func exact[S ~[]E, E any](s S) S {
	if len(s) == 0 {
		return nil
	}
	return slices.Clone(s)
}

func (s partitionSet) has(p PartitionID) bool {
	_, found := slices.BinarySearchFunc(s, p, comparePartitionIDs)
	return found
}

// split returns the partitions that pass a test, and the rest.
func (s partitionSet) split(test func(PartitionID) bool) (passed, rest partitionSet) {
	for _, p := range s {
		if test(p) {
			passed = append(passed, p)
		} else {
			rest = append(rest, p)
		}
	}
	return exact(passed), exact(rest)
}

// ByTopic yields each topic's id and partition numbers from a list that is sorted by topic.
func ByTopic(partitions []PartitionID) iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		var numbers []int32
		for i, p := range partitions {
			numbers = append(numbers, p.Partition)
			if i+1 < len(partitions) && partitions[i+1].TopicID == p.TopicID {
				continue
			}
			if !yield(p.TopicID, numbers) {
				return
			}
			numbers = nil
		}
	}
}
