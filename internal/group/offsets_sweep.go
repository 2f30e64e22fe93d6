package group

import "slices"

// tombstoneBatchBytes keeps each batch of tombstones well under the default
// max.message.bytes, however many offsets a topic had.
const tombstoneBatchBytes = 256 << 10

// tombstoneOverheadBytes covers a tombstone's framing and its key's numbers.
const tombstoneOverheadBytes = 32

func everyTopic(string) bool { return true }

// outlivedTopic reports whether the topic that the offset was committed for is
// gone, even if another has taken its name. Reads hide such an offset, so it
// does not matter to clients how late its tombstone is.
func (m *machine) outlivedTopic(topic string, offset *storedOffset) bool {
	id, partitionCount := m.topics(topic)
	return partitionCount == 0 || id != offset.topicID
}

// adoptTopicIDs ties offsets whose record had no topic id to today's topic.
func (m *machine) adoptTopicIDs(g *group) {
	for partition, offset := range g.offsets.entries {
		if offset.topicID == [16]byte{} {
			offset.topicID, _ = m.topics(partition.Topic)
			g.offsets.put(partition, offset)
		}
	}
}

// sweepOffsets removes the offsets that have outlived one of the suspect topics.
func (m *machine) sweepOffsets(suspect func(topic string) bool) {
	var tombstones []*offsetRecord
	for _, g := range m.sortedGroups() {
		first := len(tombstones)
		for partition, offset := range g.offsets.entries {
			if suspect(partition.Topic) && m.outlivedTopic(partition.Topic, &offset) {
				tombstones = append(tombstones, &offsetRecord{group: g.id, partition: partition, tombstone: true})
			}
		}
		slices.SortFunc(tombstones[first:], func(a, b *offsetRecord) int {
			return compareTopicPartitions(a.partition, b.partition)
		})
	}
	m.storeTombstones(tombstones, func(err error) {
		if err != nil {
			m.after(&m.sweep, retryDelay, func() { m.sweepOffsets(everyTopic) })
		}
	})
}

// storeTombstones writes one batch after another, and stops at the first failure.
func (m *machine) storeTombstones(tombstones []*offsetRecord, done func(error)) {
	if len(tombstones) == 0 {
		done(nil)
		return
	}
	var records []record
	for size := 0; size < tombstoneBatchBytes && len(tombstones) > 0; tombstones = tombstones[1:] {
		next := tombstones[0]
		records = append(records, next)
		size += tombstoneOverheadBytes + len(next.group) + len(next.partition.Topic)
	}
	m.storeAndApply(records, func(err error) {
		if err != nil {
			done(err)
			return
		}
		m.storeTombstones(tombstones, done)
	})
}
