package broker

import (
	"iter"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
)

// These are fixed values, so that a request naming thousands of missing
// partitions allocates nothing for them.
var (
	errUnknownPartition = errcode.New(errcode.UnknownTopicOrPartition, "this broker has no such topic or partition")
	errInternalTopic    = errcode.New(errcode.InvalidTopic, "clients cannot write to an internal topic")
)

// Topic is a topic and those of its partitions that this broker has. It never changes. Its methods
// accept a nil receiver, which is a topic that does not exist.
type Topic struct {
	*cluster.Topic
	// NameBytes is Name for encoders. It must not be modified.
	NameBytes []byte

	internal   bool
	partitions []*partition.Partition // nil where this broker is no replica
}

// topicSet is the open topics as of one metadata image.
type topicSet struct {
	image  *cluster.Image // nil before the first
	byName map[string]*Topic
	byID   map[cluster.TopicID]*Topic
}

// TopicByName returns a topic, or nil. It neither blocks nor allocates.
func (b *Broker) TopicByName(name []byte) *Topic { return b.topics.Load().byName[string(name)] }

// TopicByID is TopicByName for a topic id.
func (b *Broker) TopicByID(id cluster.TopicID) *Topic { return b.topics.Load().byID[id] }

// Partition returns this broker's replica of a partition, which may be a follower.
func (t *Topic) Partition(index int32) (*partition.Partition, error) {
	if t == nil || index < 0 || int(index) >= len(t.partitions) {
		return nil, errUnknownPartition
	}
	if p := t.partitions[index]; p != nil {
		return p, nil
	}
	return nil, partition.ErrNotLeader
}

// Writable returns a partition that a client may append to.
func (t *Topic) Writable(index int32) (*partition.Partition, error) {
	p, err := t.Partition(index)
	switch {
	case err != nil:
		return nil, err
	case t.internal:
		return nil, errInternalTopic
	case !p.Leading():
		return nil, partition.ErrNotLeader
	}
	return p, nil
}

// Leader returns a partition that this broker leads in the epoch that a client
// believes in. An epoch of -1 matches any.
func (b *Broker) Leader(topic string, index, clientEpoch int32) (*partition.Partition, error) {
	p, err := b.topics.Load().byName[topic].Partition(index)
	if err != nil {
		return nil, err
	}
	return p, p.CheckLeader(clientEpoch)
}

// LeaderOf returns the broker that leads a partition, or nil if none that is
// running does, and the leader epoch. It is never behind the partitions' own errors.
func (b *Broker) LeaderOf(topicID cluster.TopicID, index int32) (*cluster.Broker, int32) {
	image := b.newest.Load()
	return leaderIn(image, image.TopicByID(topicID), index)
}

func leaderIn(image *cluster.Image, topic *cluster.Topic, index int32) (*cluster.Broker, int32) {
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return nil, -1
	}
	placed := &topic.Partitions[index]
	if leader := image.Broker(placed.Leader); leader != nil && !leader.Fenced {
		return leader, placed.LeaderEpoch
	}
	return nil, placed.LeaderEpoch
}

// Partitions yields every replica on this broker.
func (b *Broker) Partitions() iter.Seq[*partition.Partition] {
	return func(yield func(*partition.Partition) bool) {
		for _, topic := range b.topics.Load().byID {
			for _, p := range topic.partitions {
				if p != nil && !yield(p) {
					return
				}
			}
		}
	}
}
