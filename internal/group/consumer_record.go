package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// consumerRecord is one part of a consumer group. Compaction keeps the last
// record of each key, so a load may meet a group's parts in any order, and a
// tombstone for a part that it has not met.
type consumerRecord struct {
	keyType int16
	group   string
	subject string        // a member id or a regular expression, if the key has one
	value   consumerValue // nil for a tombstone
}

// consumerValue is the value of a consumerRecord, after its version.
type consumerValue interface {
	appendTo(dst []byte) []byte
	readFrom(r *kbin.Reader) error
}

// consumerValueVersion is the only one. Later fields are tagged.
const consumerValueVersion = 0

func newConsumerValue(keyType int16) consumerValue {
	switch keyType {
	case epochKeyType:
		return new(epochValue)
	case profileKeyType:
		return new(consumerProfile)
	case assignmentKeyType:
		return new(assignmentValue)
	case targetKeyType:
		return new(partitionSet)
	case holdingKeyType:
		return new(holding)
	default:
		return new(matchesValue)
	}
}

func (r *consumerRecord) hasSubject() bool {
	return r.keyType != epochKeyType && r.keyType != assignmentKeyType
}

func (r *consumerRecord) appendKey(dst []byte) []byte {
	dst = kbin.AppendString(kbin.AppendInt16(dst, r.keyType), r.group)
	if r.hasSubject() {
		dst = kbin.AppendString(dst, r.subject)
	}
	return dst
}

func (r *consumerRecord) appendValue(dst []byte) []byte {
	if r.value == nil {
		return nil
	}
	return r.value.appendTo(kbin.AppendInt16(dst, consumerValueVersion))
}

func decodeConsumerRecord(keyBytes, valueBytes []byte) (record, error) {
	key := kbin.Reader{Src: keyBytes}
	r := &consumerRecord{keyType: key.Int16(), group: key.String()}
	if r.hasSubject() {
		r.subject = key.String()
	}
	if err := key.Complete(); err != nil || valueBytes == nil {
		return r, err
	}
	value := kbin.Reader{Src: valueBytes}
	if version := value.Int16(); version != consumerValueVersion {
		return nil, fmt.Errorf("value has version %d, and the newest known is %d", version, consumerValueVersion)
	}
	r.value = newConsumerValue(r.keyType)
	return r, errors.Join(r.value.readFrom(&value), value.Complete())
}

// apply keeps the value itself, which nothing may change afterwards.
func (r *consumerRecord) apply(m *machine) {
	if r.value == nil {
		if g := m.consumerGroupOf(r.group); g != nil {
			r.applyTombstone(g)
		}
		return
	}
	switch g := m.ensureConsumerGroup(r.group); value := r.value.(type) {
	case *epochValue:
		g.epochValue = *value
	case *assignmentValue:
		g.assignment = *value
	case *matchesValue:
		g.setMatches(r.subject, value)
	case *consumerProfile:
		g.setProfile(g.ensureMember(r.subject), *value)
	case *partitionSet:
		g.setTarget(g.ensureMember(r.subject), *value)
	case *holding:
		g.setHolding(g.ensureMember(r.subject), *value)
	}
}

func (r *consumerRecord) applyTombstone(g *consumerGroup) {
	switch mb := g.members.get(r.subject); {
	case r.keyType == epochKeyType:
		g.m.removeConsumerGroup(g)
	case r.keyType == assignmentKeyType:
		g.assignment = assignmentValue{epoch: firstEpoch}
	case r.keyType == patternKeyType:
		g.setMatches(r.subject, nil)
	case mb == nil:
	case r.keyType == profileKeyType:
		g.remove(mb)
	case r.keyType == targetKeyType:
		g.setTarget(mb, nil)
	case r.keyType == holdingKeyType:
		g.setHolding(mb, holding{})
	}
}

func (g *consumerGroup) record(keyType int16, subject string, value consumerValue) record {
	return &consumerRecord{keyType, g.id, subject, value}
}

// memberRecords stores all that there is to a member.
func (g *consumerGroup) memberRecords(mb *consumer) []record {
	return []record{
		g.record(profileKeyType, mb.id, new(mb.consumerProfile)),
		g.record(targetKeyType, mb.id, new(mb.target)),
		g.record(holdingKeyType, mb.id, new(mb.holding)),
	}
}

// memberTombstones are in the order that Kafka's loader insists on.
func (g *consumerGroup) memberTombstones(members ...*consumer) []record {
	var records []record
	for _, mb := range members {
		records = append(records, g.record(holdingKeyType, mb.id, nil), g.record(targetKeyType, mb.id, nil), g.record(profileKeyType, mb.id, nil))
	}
	return records
}

// tombstones remove the whole group, but not its offsets.
func (g *consumerGroup) tombstones() []record {
	records := g.memberTombstones(g.sortedMembers()...)
	for _, regex := range slices.Sorted(maps.Keys(g.patterns.entries)) {
		records = append(records, g.record(patternKeyType, regex, nil))
	}
	return append(records, g.record(assignmentKeyType, "", nil), g.record(epochKeyType, "", nil))
}
