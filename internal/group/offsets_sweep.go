package group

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
// It spares one that a transaction may be replacing for a new topic of that name.
func (m *machine) sweepOffsets(suspect func(topic string) bool) {
	var tombstones []record
	for _, g := range m.sortedGroups() {
		var outlived []TopicPartition
		for partition, offset := range g.offsets.entries {
			if suspect(partition.Topic) && m.outlivedTopic(partition.Topic, &offset) && !g.hasPending(partition) {
				outlived = append(outlived, partition)
			}
		}
		tombstones = append(tombstones, g.offsetTombstones(outlived)...)
	}
	m.storeInBatches(tombstones, func(err error) {
		if err != nil {
			m.after(&m.sweep, retryDelay, func() { m.sweepOffsets(everyTopic) })
		}
	})
}
