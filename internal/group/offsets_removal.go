package group

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	errNonEmptyGroup = errcode.New(errcode.NonEmptyGroup, "the group has members")
	errSubscribed    = errcode.New(errcode.GroupSubscribedToTopic, "the group's members are subscribed to the topic")
)

func (g *group) isEmpty() bool {
	if g.consumer != nil {
		return g.consumer.members.size() == 0
	}
	return g.classic.state == Empty
}

// subscribedTo returns a test of whether members may be reading a topic, or nil
// if they are of a protocol that does not say.
func (g *group) subscribedTo() func(topic string) bool {
	topics := map[string]bool{}
	add := func(names []string) {
		for _, name := range names {
			topics[name] = true
		}
	}
	switch {
	case g.isEmpty():
	case g.consumer != nil:
		add(slices.Collect(maps.Keys(g.consumer.subscribers.entries)))
		for _, p := range g.consumer.patterns.entries {
			if p.matches == nil {
				return everyTopic
			}
			add(p.topics())
		}
	case g.classic.protocolType != consumerType:
		return nil
	default:
		for _, mb := range g.classic.members.entries {
			s, err := mb.subscription(g.classic.protocol)
			if err != nil {
				return everyTopic
			}
			add(s.Topics)
		}
	}
	return func(topic string) bool { return topics[topic] }
}

// offsetTombstones remove offsets, pending ones too. They are sorted and have no repeats.
func (g *group) offsetTombstones(partitions []TopicPartition) []record {
	slices.SortFunc(partitions, compareTopicPartitions)
	var records []record
	for _, partition := range slices.Compact(partitions) {
		records = append(records, &offsetRecord{group: g.id, partition: partition, tombstone: true})
	}
	return records
}

// tombstones remove an empty group once its offsets are gone.
func (g *group) tombstones() []record {
	if g.consumer != nil {
		return g.consumer.tombstones()
	}
	return []record{&classicRecord{group: g.id}}
}

// deleteGroup removes an empty group with all its offsets. Those of an open
// transaction go too, so that its commit does not bring the group back.
func (m *machine) deleteGroup(to ticket, groupID string) {
	switch g := m.groups.get(groupID); {
	case g == nil:
		m.answer(to, nil, groupNotFound(groupID))
	case !g.isEmpty():
		m.answer(to, nil, errNonEmptyGroup)
	default:
		partitions := slices.AppendSeq(slices.Collect(maps.Keys(g.offsets.entries)), maps.Keys(g.pending.entries))
		m.storeInBatches(append(g.offsetTombstones(partitions), g.tombstones()...), func(err error) { m.answer(to, nil, err) })
	}
}

// deleteOffsets answers with one error or nil for each partition.
func (m *machine) deleteOffsets(to ticket, groupID string, partitions []TopicPartition) {
	g := m.groups.get(groupID)
	if g == nil {
		m.answer(to, nil, groupNotFound(groupID))
		return
	}
	subscribed := g.subscribedTo()
	if subscribed == nil {
		m.answer(to, nil, errNonEmptyGroup)
		return
	}
	errs := make([]error, len(partitions))
	var doomed []TopicPartition
	for i, partition := range partitions {
		_, stored := g.offsets.entries[partition]
		switch _, errs[i] = m.resolveTopic(&Offset{TopicPartition: partition}); {
		case errs[i] != nil:
		case subscribed(partition.Topic):
			errs[i] = errSubscribed
		case stored || g.hasPending(partition):
			doomed = append(doomed, partition)
		}
	}
	m.storeInBatches(g.offsetTombstones(doomed), func(err error) { m.answer(to, errs, err) })
}

// expireRegularly removes old offsets, and groups that have nothing left. What
// cannot be stored waits for the next round.
func (m *machine) expireRegularly() {
	m.after(&m.expiry, m.settings.OffsetsRetentionCheckInterval, func() {
		m.expireRegularly()
		var records []record
		for _, g := range m.sortedGroups() {
			expired := m.expiredOffsets(g)
			records = append(records, g.offsetTombstones(expired)...)
			if g.isEmpty() && len(expired) == g.offsets.size() && g.pending.size() == 0 && g.classic.pending.size() == 0 {
				records = append(records, g.tombstones()...)
			}
		}
		m.storeInBatches(records, func(err error) {
			if err == nil && len(records) > 0 {
				m.notify(slog.LevelInfo, "removed expired offsets and groups", "tombstones", len(records))
			}
		})
	})
}

// expiredOffsets applies offsets.retention.minutes to the topics that no member
// reads. It counts from the commit, or from when the last member left if that was later.
func (m *machine) expiredOffsets(g *group) (expired []TopicPartition) {
	emptySinceMillis := noTimestamp
	switch {
	case !g.isEmpty() && g.consumer == nil && g.classic.state != Stable:
		return nil // the subscriptions are in flux
	case !g.isEmpty():
	case g.consumer != nil:
		emptySinceMillis = g.consumer.assignment.millis
	case g.classic.protocolType != "":
		emptySinceMillis = g.classic.stateSinceMillis
	}
	nowMillis := m.now.UnixMilli()
	for partition, offset := range g.offsets.entries {
		atMillis := offset.expireMillis
		if atMillis == noTimestamp {
			atMillis = max(offset.commitMillis, emptySinceMillis) + m.settings.OffsetsRetention.Milliseconds()
		}
		if nowMillis >= atMillis && !g.hasPending(partition) {
			expired = append(expired, partition)
		}
	}
	if len(expired) == 0 {
		return nil
	}
	subscribed := g.subscribedTo()
	return slices.DeleteFunc(expired, func(p TopicPartition) bool { return subscribed == nil || subscribed(p.Topic) })
}
