package cluster

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Growth asks for more partitions in a topic.
type Growth struct {
	Topic string
	Count int32 // of all its partitions afterwards
	// Replicas, unless nil, places each new partition by hand, its leader first.
	Replicas [][]int32
}

// planGrowth decides which partitions to add.
func planGrowth(im *Image, growths []Growth) []decision {
	before := im.usage.partitions
	nameOf := func(g *Growth) string { return g.Topic }
	return decideEach(im, growths, nameOf, func(im *Image, g *Growth) (*record, error) {
		t, err := im.Find(Named(g.Topic))
		if err != nil {
			return nil, err
		}
		added, err := newPartitions(im, t, g, im.usage.partitions-before)
		if err != nil {
			return nil, err
		}
		return &record{PartitionsAdded: &growthRecord{Topic: t.ID, From: len(t.Partitions), Partitions: runsOf(added)}}, nil
	})
}

func newPartitions(im *Image, t *Topic, g *Growth, addedByRequest int) ([]Partition, error) {
	count, factor := int(g.Count)-len(t.Partitions), len(t.Partitions[0].Target())
	switch {
	case count == 0:
		// Kafka's wording, which scripts search for.
		return nil, errcode.New(errcode.InvalidPartitions, "Topic already has %d partition(s).", g.Count)
	case count < 0:
		return nil, errcode.New(errcode.InvalidPartitions, "%s has %d partitions, and a topic cannot lose any", t.Name, len(t.Partitions))
	case IsInternal(t.Name):
		return nil, errcode.New(errcode.InvalidRequest, "the broker finds its own state in %s by the partition count, so that cannot change", t.Name)
	case g.Replicas != nil && len(g.Replicas) != count:
		return nil, errcode.New(errcode.InvalidReplicaAssignment, "%d partitions are to be added, but %d are assigned", count, len(g.Replicas))
	case addedByRequest+count > maxPartitionsPerRequest:
		return nil, tooManyForOneRequest(int64(addedByRequest + count))
	}
	if err := im.checkPartitionCeiling(count); err != nil {
		return nil, err
	}
	if g.Replicas == nil {
		return placePartitions(im, t.Partitions, count, factor)
	}
	added := make([]Partition, count)
	for i, replicas := range g.Replicas {
		var err error
		if added[i], err = assignedPartition(im, int32(len(t.Partitions)+i), replicas, factor); err != nil {
			return nil, err
		}
	}
	return added, nil
}

// addPartitions changes a draft as r says, unless it already has.
func (im *Image) addPartitions(r *growthRecord) {
	if t := im.TopicByID(r.Topic); t != nil && len(t.Partitions) == r.From {
		next := *t
		next.Partitions = slices.Concat(t.Partitions, r.Partitions.expand())
		im.put(&next)
	}
}
