package broker

import (
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/partition"
)

// apply brings the partitions and coordinators in line with a metadata image.
// Calls do not overlap.
func (b *Broker) apply(image *cluster.Image) {
	old := b.topics.Load()
	deleted, changed := old.changesUntil(image)
	next := &topicSet{image: image, byName: old.byName, byID: old.byID}
	if len(deleted)+len(changed) > 0 {
		next.byName, next.byID = cloned(old.byName), cloned(old.byID)
	}

	// Deletions come first, because a new topic may want the same directories.
	var deletedNames []string
	for _, topic := range deleted {
		for _, p := range topic.partitions {
			p.Delete()
		}
		delete(next.byName, topic.Name)
		delete(next.byID, topic.ID)
		deletedNames = append(deletedNames, topic.Name)
	}

	var opening errgroup.Group
	opening.SetLimit(diskParallelism)
	for _, described := range changed {
		topic := b.openTopic(described, old.byID[described.ID], &opening)
		next.byName[topic.Name], next.byID[topic.ID] = topic, topic
	}
	_ = opening.Wait() // a partition that fails to open is offline, not an error

	b.topics.Store(next)
	b.updateGroups(old, next, deletedNames, changed)
	b.updateTransactions(old, next)
}

func (s *topicSet) changesUntil(image *cluster.Image) (deleted []*Topic, changed []*cluster.Topic) {
	if s.image == nil {
		for topic := range image.Topics() {
			changed = append(changed, topic)
		}
		return nil, changed
	}
	for before, after := range image.ChangesSince(s.image) {
		if after == nil {
			deleted = append(deleted, s.byID[before.ID])
		} else {
			changed = append(changed, after)
		}
	}
	return deleted, changed
}

// openTopic reconfigures the partitions that previous has and opens the rest.
func (b *Broker) openTopic(described *cluster.Topic, previous *Topic, opening *errgroup.Group) *Topic {
	topic := &Topic{
		Topic: described, NameBytes: []byte(described.Name), internal: cluster.IsInternal(described.Name),
		partitions: make([]*partition.Partition, len(described.Partitions)),
	}
	for i, placed := range described.Partitions {
		if p, err := previous.Partition(int32(i)); err == nil {
			p.Configure(described.Config, placed.LeaderEpoch)
			topic.partitions[i] = p
			continue
		}
		opening.Go(func() error {
			id := partition.ID{Topic: described.Name, TopicID: described.ID, Index: int32(i)}
			topic.partitions[i] = b.store.Open(id, described.Config, placed.LeaderEpoch)
			return nil
		})
	}
	return topic
}

// cloned is maps.Clone, except that the result is never nil.
func cloned[K comparable](topics map[K]*Topic) map[K]*Topic {
	if topics == nil {
		return map[K]*Topic{}
	}
	return maps.Clone(topics)
}
