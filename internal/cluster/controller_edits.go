package cluster

import (
	"maps"
	"slices"
	"strings"
)

// edits gathers the changes that one decision makes to partitions.
type edits struct {
	im      *Image
	changed map[*Topic]map[int32]*Partition
	scratch edit // so that looking at a partition allocates nothing
}

func newEdits(im *Image) *edits {
	return &edits{im: im, changed: make(map[*Topic]map[int32]*Partition)}
}

// partition returns a partition with the changes so far.
func (e *edits) partition(t *Topic, index int32) *Partition {
	if p := e.changed[t][index]; p != nil {
		return p
	}
	return &t.Partitions[index]
}

// change lets alter, unless nil, edit a partition. It then settles the partition and raises its epochs.
func (e *edits) change(t *Topic, index int32, alter func(*edit)) {
	older, p := e.partition(t, index), &e.scratch
	*p = edit{Partition: *older, im: e.im, settings: t.Config, unclean: t.Config.UncleanElection}
	if alter != nil {
		alter(p)
	}
	p.settle()
	if !p.answered && alike(&p.Partition, older) {
		return
	}
	p.PartitionEpoch++
	// A removed replica deletes its log. Should it be added again, the leader must not recall how far it had got.
	if p.Leader != older.Leader || len(without(older.Replicas, p.Replicas...)) > 0 {
		p.LeaderEpoch++
	}
	if e.changed[t] == nil {
		e.changed[t] = make(map[int32]*Partition)
	}
	e.changed[t][index] = new(p.Partition)
}

func (e *edits) changeTopic(t *Topic, alter func(*edit)) {
	for i := range t.Partitions {
		e.change(t, int32(i), alter)
	}
}

func (e *edits) changeAll(alter func(*edit)) {
	for t := range e.im.Topics() {
		e.changeTopic(t, alter)
	}
}

// records returns the changes in order of topic and partition.
func (e *edits) records() (records []record) {
	for _, t := range slices.SortedFunc(maps.Keys(e.changed), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) }) {
		records = append(records, partitionsChanged(t.ID, e.changed[t])...)
	}
	return records
}

// find returns the topic of the partition that ref names.
func (e *edits) find(ref PartitionRef) (*Topic, error) {
	t, err := e.im.Find(Named(ref.Topic))
	if err == nil && !t.has(ref.Partition) {
		return nil, errUnknownPartition
	}
	return t, err
}
