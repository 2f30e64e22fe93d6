package broker

import (
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/txn"
)

// A coordinator serves a partition of its topic for one leader epoch, and loads it afresh in the next.

// term is one broker's lead of a partition. The zero value is none.
type term struct {
	topicID cluster.TopicID
	epoch   int32
}

func (b *Broker) termIn(image *cluster.Image, topicName string, index int) term {
	if image == nil {
		return term{}
	}
	topic := image.Topic(topicName)
	if topic == nil || index >= len(topic.Partitions) || topic.Partitions[index].Leader != b.self.ID {
		return term{}
	}
	return term{topic.ID, topic.Partitions[index].LeaderEpoch}
}

// eachTermOnlyIn visits the partitions that this broker leads in one image, and not in the same term in the other.
func (b *Broker) eachTermOnlyIn(in *topicSet, other *cluster.Image, topicName string, visit func(topic *Topic, index int32)) {
	topic := in.byName[topicName]
	if topic == nil || other != nil && other.Topic(topicName) == topic.Topic {
		return
	}
	for i := range topic.partitions {
		if led := b.termIn(in.image, topicName, i); led != (term{}) && led != b.termIn(other, topicName, i) {
			visit(topic, int32(i))
		}
	}
}

func (b *Broker) resignCoordinators(old *topicSet, image *cluster.Image) {
	b.eachTermOnlyIn(old, image, txn.StateTopic, func(_ *Topic, index int32) { b.Transactions.Resign(index) })
	b.eachTermOnlyIn(old, image, group.OffsetsTopic, func(_ *Topic, index int32) { b.Groups.Resign(index) })
}

func (b *Broker) startCoordinators(old, next *topicSet) {
	b.eachTermOnlyIn(next, old.image, group.OffsetsTopic, func(topic *Topic, index int32) {
		b.Groups.Lead(index, int32(len(topic.partitions)), topic.partitions[index])
	})
	b.eachTermOnlyIn(next, old.image, txn.StateTopic, func(topic *Topic, index int32) {
		b.Transactions.Lead(index, int32(len(topic.partitions)), topic.partitions[index])
	})
}

// coordinatorIn returns the leader of the partition that holds a group or a transactional id.
func (b *Broker) coordinatorIn(topicName, key string) (cluster.Broker, error) {
	image := b.topics.Load().image
	topic := image.Topic(topicName)
	if topic == nil {
		return cluster.Broker{}, errcode.New(errcode.CoordinatorNotAvailable, "%s does not exist yet", topicName)
	}
	index := group.PartitionOf(key, int32(len(topic.Partitions)))
	leader, _ := leaderIn(image, topic, index)
	if leader == nil {
		return cluster.Broker{}, errcode.New(errcode.CoordinatorNotAvailable, "%s-%d has no leader", topicName, index)
	}
	return *leader, nil
}
