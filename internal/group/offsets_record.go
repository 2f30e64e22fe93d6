package group

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Versions of an offset's value. Only the older has an expiry time, and only
// the newer has the leader epoch and the topic id.
const (
	expiringOffsetVersion = 1
	offsetVersion         = 4
)

// offsetRecord sets or removes one committed offset.
type offsetRecord struct {
	group     string
	partition TopicPartition
	stored    storedOffset
	tombstone bool
}

func (r *offsetRecord) appendKey(dst []byte) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetKeyType, Group: r.group, Topic: r.partition.Topic, Partition: r.partition.Partition}
	return key.AppendTo(dst)
}

func (r *offsetRecord) appendValue(dst []byte) []byte {
	if r.tombstone {
		return nil
	}
	s := &r.stored
	value := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: s.offset, LeaderEpoch: s.leaderEpoch, Metadata: s.metadata,
		CommitTimestamp: s.commitMillis, ExpireTimestamp: s.expireMillis, TopicID: s.topicID,
	}
	if s.expireMillis != noTimestamp {
		value.Version = expiringOffsetVersion
	}
	return value.AppendTo(dst)
}

func decodeOffsetRecord(keyBytes, valueBytes []byte) (record, error) {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(keyBytes); err != nil {
		return nil, err
	}
	r := &offsetRecord{group: key.Group, partition: TopicPartition{key.Topic, key.Partition}, tombstone: valueBytes == nil}
	if r.tombstone {
		return r, nil
	}
	var value kmsg.OffsetCommitValue
	if err := decodeValue(&value, valueBytes, offsetVersion); err != nil {
		return nil, err
	}
	r.stored = storedOffset{
		topicID: value.TopicID, offset: value.Offset, leaderEpoch: NoLeaderEpoch, metadata: value.Metadata,
		commitMillis: value.CommitTimestamp, expireMillis: noTimestamp,
	}
	if value.Version >= 3 {
		r.stored.leaderEpoch = value.LeaderEpoch
	}
	if value.Version == expiringOffsetVersion {
		r.stored.expireMillis = value.ExpireTimestamp
	}
	return r, nil
}

func (r *offsetRecord) apply(m *machine) {
	if r.tombstone && m.groups.get(r.group) == nil {
		return
	}
	g := m.ensureGroup(r.group)
	if !r.tombstone {
		m.setOffset(g, r.partition, r.stored)
		g.supersedePending(r.partition, m.lastPosition)
		return
	}
	for producerID := range g.pending.get(r.partition).entries {
		m.dropPending(offsetKey{g, r.partition}, producerID)
	}
	if old, exists := g.offsets.entries[r.partition]; exists {
		m.charge(-offsetBytes(r.partition.Topic, old.metadata))
		g.offsets.remove(r.partition)
	}
}

func (m *machine) setOffset(g *group, partition TopicPartition, stored storedOffset) {
	if old, exists := g.offsets.entries[partition]; exists {
		m.charge(-offsetBytes(partition.Topic, old.metadata))
	}
	stored.metadata = strings.Clone(stored.metadata)
	g.offsets.put(TopicPartition{strings.Clone(partition.Topic), partition.Partition}, stored)
	m.charge(offsetBytes(partition.Topic, stored.metadata))
}
