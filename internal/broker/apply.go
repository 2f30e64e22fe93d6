package broker

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/replica"
)

// imageChanged is the cluster's OnChange. Recovering the logs can take long and
// this broker may be the controller, so until Open is done it only keeps the image.
func (b *Broker) imageChanged(image *cluster.Image) {
	b.applying.Lock()
	defer b.applying.Unlock()
	if b.postponed = image; b.opened {
		b.apply(image)
	}
}

// applyFirst opens the partitions of the image that the broker starts with, and catches up.
func (b *Broker) applyFirst(image *cluster.Image) {
	b.apply(image)
	b.applying.Lock()
	defer b.applying.Unlock()
	if b.opened = true; b.postponed != nil {
		b.apply(b.postponed)
	}
}

// WatchPlacements calls placed with every replica on this broker, and from then
// on with those that have been placed anew or have gone. It must not block.
func (b *Broker) WatchPlacements(placed func([]*partition.Partition)) {
	b.applying.Lock()
	defer b.applying.Unlock()
	b.placed = placed
	placed(slices.Collect(b.Partitions()))
}

// apply brings the partitions and coordinators in line with a metadata image.
// Calls do not overlap.
func (b *Broker) apply(image *cluster.Image) {
	b.lives.follow(image)
	b.newest.Store(image)
	old := b.topics.Load()
	deleted, changed := old.changesUntil(image)
	next := &topicSet{image: image, byName: old.byName, byID: old.byID}
	if len(deleted)+len(changed) > 0 {
		next.byName, next.byID = cloned(old.byName), cloned(old.byID)
	}
	// A coordinator must not write to a log that has had another leader since it was loaded.
	b.resignCoordinators(old, image)

	// Deletions come first, because a new topic may want the same directories.
	var deletedNames []string
	for _, topic := range deleted {
		for _, p := range topic.partitions {
			if p != nil {
				p.Delete()
			}
		}
		delete(next.byName, topic.Name)
		delete(next.byID, topic.ID)
		deletedNames = append(deletedNames, topic.Name)
	}

	var disk errgroup.Group
	disk.SetLimit(diskParallelism)
	for _, described := range changed {
		topic := b.placeTopic(described, old.byID[described.ID], &disk)
		next.byName[topic.Name], next.byID[topic.ID] = topic, topic
	}
	_ = disk.Wait() // a partition that fails to open is offline, not an error

	b.topics.Store(next)
	if old.image != nil && old.image.ACLs != image.ACLs {
		for p := range b.Partitions() {
			p.WakeReaders() // so that a subscription ends with its right
		}
	}
	b.tellGroups(deletedNames, changed, old)
	b.startCoordinators(old, next)
	if b.placed != nil {
		b.placed(affected(old, next, deleted, changed))
		b.reviewer.reviewAll()
	}
}

// affected lists the replicas that an image has added, removed or changed.
func affected(old, next *topicSet, deleted []*Topic, changed []*cluster.Topic) (partitions []*partition.Partition) {
	for _, topic := range deleted {
		partitions = append(partitions, topic.partitions...)
	}
	for _, described := range changed {
		before := old.byID[described.ID]
		for i, p := range next.byID[described.ID].partitions {
			if was, _ := before.Partition(int32(i)); was != p || p != nil && !before.placesAlike(described, i) {
				partitions = append(partitions, cmp.Or(p, was))
			}
		}
	}
	return slices.DeleteFunc(partitions, func(p *partition.Partition) bool { return p == nil })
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

// placeTopic opens the replicas that previous lacks, places those that it has,
// and discards those that have moved away.
func (b *Broker) placeTopic(described *cluster.Topic, previous *Topic, disk *errgroup.Group) *Topic {
	topic := &Topic{
		Topic: described, NameBytes: []byte(described.Name), internal: cluster.IsInternal(described.Name),
		partitions: make([]*partition.Partition, len(described.Partitions)),
	}
	for i := range described.Partitions {
		p, _ := previous.Partition(int32(i))
		switch here := slices.Contains(described.Partitions[i].Replicas, b.self.ID); {
		case p != nil && here:
			if topic.partitions[i] = p; !previous.placesAlike(described, i) {
				b.place(p, described)
			}
		case p != nil:
			disk.Go(func() error {
				p.Discard()
				return nil
			})
		case here:
			disk.Go(func() error {
				id := partition.ID{Topic: described.Name, TopicID: described.ID, Index: int32(i)}
				topic.partitions[i] = b.store.Open(id, described.Config, placementOf(described, id.Index))
				return nil
			})
		}
	}
	return topic
}

func (t *Topic) placesAlike(described *cluster.Topic, index int) bool {
	before, after := &t.Partitions[index], &described.Partitions[index]
	return t.Config == described.Config && before.PartitionEpoch == after.PartitionEpoch && before.LeaderEpoch == after.LeaderEpoch
}

func (b *Broker) place(p *partition.Partition, described *cluster.Topic) {
	before, led := p.Placement(), p.Leading()
	p.Place(described.Config, placementOf(described, p.ID.Index))
	if led && p.Leading() {
		b.isrChanges.count(before.ISR, p.Placement().ISR)
	}
}

func placementOf(topic *cluster.Topic, index int32) replica.Placement {
	placed := &topic.Partitions[index]
	return replica.Placement{
		Leader: placed.Leader, LeaderEpoch: placed.LeaderEpoch, PartitionEpoch: placed.PartitionEpoch,
		Replicas: placed.Replicas, ISR: placed.ISR,
		MinInSync: placed.MinInSync(topic.Config), HasEligible: len(placed.Eligible) > 0,
	}
}

// keeps reports whether image has a replica of a partition on this broker.
func (b *Broker) keeps(image *cluster.Image, id partition.ID) bool {
	topic := image.TopicByID(id.TopicID)
	return topic != nil && int(id.Index) < len(topic.Partitions) && slices.Contains(topic.Partitions[id.Index].Replicas, b.self.ID)
}

// cloned is maps.Clone, except that the result is never nil.
func cloned[K comparable](topics map[K]*Topic) map[K]*Topic {
	if topics == nil {
		return map[K]*Topic{}
	}
	return maps.Clone(topics)
}
