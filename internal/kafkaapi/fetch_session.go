package kafkaapi

import (
	"bytes"
	"slices"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/partition"
)

type targetKey struct {
	name  string
	id    [16]byte
	index int32
}

// fetchTarget is one partition of a session.
type fetchTarget struct {
	targetKey
	topic kafka.Topic // the key's name and id, as the codec wants them

	// What the client asked for.
	offset      int64
	maxBytes    int
	leaderEpoch int32
	lastEpoch   int32 // of the record before offset, or -1
	wanted      bool  // false marks it for removal

	// What the client was last told.
	sentHighWatermark, sentStartOffset int64

	mayRead broker.Permit

	// The fetch in progress.
	partition           *partition.Partition // nil if there is none; err says why
	err                 error
	topicID             [16]byte
	readFrom            int32 // a follower that the client is sent to, or -1
	fetched             partition.Fetched
	diverged            *partition.EpochEnd // set in place of records
	watch               partition.Watch
	listed, gaveRecords bool
}

// fetchSession is a list of partitions to read. A client that uses no session
// gets one with id 0, so that its steady fetches reuse their targets too.
type fetchSession struct {
	id, nextEpoch int32
	byID          bool
	targets       []*fetchTarget // in the order that they are served
	index         map[targetKey]*fetchTarget
	spare         []*fetchTarget // scratch for reordering

	stateBytes, chargedBytes int
	overBudget               bool
}

// replace makes the session exactly the given partitions, in their order.
func (s *fetchSession) replace(partitions []kafka.FetchPartition) {
	previous := s.targets
	for _, target := range previous {
		target.wanted = false
	}
	s.targets = s.spare[:0]
	s.update(partitions)
	for _, target := range previous {
		if !target.wanted {
			s.drop(target)
		}
	}
	clear(previous)
	s.spare = previous
}

// update adds partitions at the back, or changes those that are there. Of a
// partition named twice, the last mention counts.
func (s *fetchSession) update(partitions []kafka.FetchPartition) {
	var target *fetchTarget
	for i := range partitions {
		asked := &partitions[i]
		target = s.targetFor(asked, target)
		target.offset, target.maxBytes, target.leaderEpoch = asked.FetchOffset, int(asked.MaxBytes), asked.CurrentLeaderEpoch
		target.lastEpoch = asked.LastFetchedEpoch
		if !target.wanted {
			target.wanted = true
			s.targets = append(s.targets, target)
		}
	}
}

// targetFor finds or makes a target. A new one shares its neighbour's name if it can.
func (s *fetchSession) targetFor(asked *kafka.FetchPartition, neighbour *fetchTarget) *fetchTarget {
	if known := s.index[targetKey{string(asked.Topic.Name), asked.Topic.ID, asked.Index}]; known != nil {
		return known
	}
	target := &fetchTarget{sentHighWatermark: -1, sentStartOffset: -1}
	if neighbour != nil && bytes.Equal(neighbour.topic.Name, asked.Topic.Name) {
		target.name, target.topic.Name = neighbour.name, neighbour.topic.Name
	} else {
		target.name, target.topic.Name = string(asked.Topic.Name), bytes.Clone(asked.Topic.Name)
	}
	target.id, target.topic.ID, target.index = asked.Topic.ID, asked.Topic.ID, asked.Index
	if s.index == nil {
		s.index = map[targetKey]*fetchTarget{}
	}
	s.index[target.targetKey] = target
	s.stateBytes += target.stateBytes()
	return target
}

func (t *fetchTarget) stateBytes() int { return targetBytes + 2*len(t.name) }

func (s *fetchSession) drop(target *fetchTarget) {
	target.wanted = false
	delete(s.index, target.targetKey)
	s.stateBytes -= target.stateBytes()
}

func (s *fetchSession) forget(partitions []kafka.ForgottenPartition) {
	if len(partitions) == 0 {
		return
	}
	for i := range partitions {
		named := &partitions[i]
		if target := s.index[targetKey{string(named.Topic.Name), named.Topic.ID, named.Index}]; target != nil {
			s.drop(target)
		}
	}
	s.targets = slices.DeleteFunc(s.targets, func(target *fetchTarget) bool { return !target.wanted })
}

// rotate moves the partitions that gave records to the back, so that a busy
// one cannot use up every answer's size limit.
func (s *fetchSession) rotate() {
	front, back := s.targets[:0], s.spare[:0]
	for _, target := range s.targets {
		if target.listed && target.gaveRecords {
			back = append(back, target)
		} else {
			front = append(front, target)
		}
	}
	copy(s.targets[len(front):], back)
	clear(back)
	s.spare = back
}

// shrink frees the lists and index of a session that used to be much wider,
// since the budget counts only what it holds now.
func (s *fetchSession) shrink() {
	if max(cap(s.targets), cap(s.spare)) <= 4*len(s.targets)+64 {
		return
	}
	s.targets, s.spare = slices.Clone(s.targets), nil
	s.index = make(map[targetKey]*fetchTarget, len(s.targets))
	for _, target := range s.targets {
		s.index[target.targetKey] = target
	}
}
