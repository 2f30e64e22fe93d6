package group

import (
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var errUnstableOffset = errcode.New(errcode.UnstableOffsetCommit, "an open transaction has committed an offset for the partition")

// pendingOffset is an offset whose transaction is still open.
type pendingOffset struct {
	storedOffset
	// superseded is set once a later record for the partition has taken effect.
	// Compaction keeps the last record of a key, so the marker must not undo that one.
	superseded bool
	position   uint64 // orders the records of different transactions
}

// pendingOffsets are a group's pending offsets for one partition, by producer id.
type pendingOffsets = table[int64, pendingOffset]

// offsetKey names an offset among those of all groups.
type offsetKey struct {
	group *group
	TopicPartition
}

func (g *group) hasPending(partition TopicPartition) bool {
	_, exists := g.pending.entries[partition]
	return exists
}

// applyPending is apply for a record in a transactional batch.
func (r *offsetRecord) applyPending(m *machine, producerID int64) {
	g := m.ensureGroup(r.group)
	key := offsetKey{g, TopicPartition{strings.Clone(r.partition.Topic), r.partition.Partition}}
	m.dropPending(key, producerID)
	m.lastPosition++
	pending := pendingOffset{storedOffset: r.stored, position: m.lastPosition}
	pending.metadata = strings.Clone(pending.metadata)
	putNested(&g.pending, key.TopicPartition, producerID, pending)
	putNested(&m.transactions, producerID, key, struct{}{})
	m.charge(pendingOffsetBytes(key.Topic, pending.metadata))
}

func (m *machine) dropPending(key offsetKey, producerID int64) {
	if pending, exists := key.group.pending.get(key.TopicPartition).entries[producerID]; exists {
		removeNested(&key.group.pending, key.TopicPartition, producerID)
		removeNested(&m.transactions, producerID, key)
		m.charge(-pendingOffsetBytes(key.Topic, pending.metadata))
	}
}

// supersedePending is for a record that takes effect. It outranks the pending
// ones that came before its position in the log.
func (g *group) supersedePending(partition TopicPartition, position uint64) {
	byProducer := g.pending.get(partition).entries
	for producerID, pending := range byProducer {
		if pending.position <= position {
			pending.superseded = true
			byProducer[producerID] = pending
		}
	}
}

// endTransaction is the event for a marker that is in the log.
func (m *machine) endTransaction(producerID int64, commit bool) {
	for key := range m.transactions.get(producerID).entries {
		pending := key.group.pending.get(key.TopicPartition).entries[producerID]
		m.dropPending(key, producerID)
		if commit && !pending.superseded {
			m.setOffset(key.group, key.TopicPartition, pending.storedOffset)
			key.group.supersedePending(key.TopicPartition, pending.position)
		}
	}
}
