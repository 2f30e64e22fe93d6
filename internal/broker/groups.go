package broker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (b *Broker) newGroupCoordinator(logger *slog.Logger) *group.Coordinator {
	return group.New(group.Options{
		Settings: b.Settings.Groups, Logger: logger, Topics: b.describeForGroups,
		Guarded:       b.policy.Enabled,
		TopicNames:    func() []string { return slices.Collect(maps.Keys(b.topics.Load().byName)) },
		GroupSettings: func(groupID string) config.Group { return b.Cluster.Image().GroupSettings(groupID) },
	})
}

// GroupCoordinator returns the broker that coordinates a group. The first call
// creates the offsets topic.
func (b *Broker) GroupCoordinator(ctx context.Context, groupID string) (cluster.Broker, error) {
	settings := b.Settings.Groups
	_, err := b.Cluster.EnsureInternalTopic(ctx, group.OffsetsTopic, settings.OffsetsTopicPartitions, settings.OffsetsTopicReplicas, map[string]string{
		"cleanup.policy":   "compact",
		"compression.type": "producer",
		"segment.bytes":    strconv.Itoa(settings.OffsetsTopicSegmentBytes),
	})
	if err != nil {
		return cluster.Broker{}, errcode.New(errcode.CoordinatorNotAvailable, "cannot create %s: %v", group.OffsetsTopic, err)
	}
	return b.coordinatorIn(group.OffsetsTopic, groupID)
}

func (b *Broker) describeForGroups(name string) (id [16]byte, partitionCount int32) {
	if topic := b.topics.Load().byName[name]; topic != nil {
		return topic.ID, int32(len(topic.partitions))
	}
	return id, 0
}

// tellGroups tells the coordinator of the topics that were created, grown or deleted.
func (b *Broker) tellGroups(deletedNames []string, changed []*cluster.Topic, old *topicSet) {
	b.Groups.TopicsDeleted(deletedNames)
	changedNames := slices.Clone(deletedNames)
	for _, topic := range changed {
		if before := old.byID[topic.ID]; before == nil || len(before.partitions) != len(topic.Partitions) {
			changedNames = append(changedNames, topic.Name)
		}
	}
	b.Groups.TopicsChanged(changedNames)
}
