package group

// The values of a consumer group's records, in Kafka's flexible encoding: lengths
// are varints, and each structure ends with its tagged fields. Only tag 0 is in use.

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// epochValue is Kafka's ConsumerGroupMetadataValue.
type epochValue struct {
	epoch int32
	hash  int64 // of all that the assignment depends on
}

func (v *epochValue) appendTo(dst []byte) []byte {
	return appendTaggedInt64(kbin.AppendInt32(dst, v.epoch), v.hash)
}

func (v *epochValue) readFrom(r *kbin.Reader) error {
	v.epoch, v.hash = r.Int32(), readTagged(r).Int64()
	return nil
}

// assignmentValue is Kafka's ConsumerGroupTargetAssignmentMetadataValue.
type assignmentValue struct {
	epoch int32
	// millis is when the targets were worked out, or when the last member left.
	millis int64
}

func (v *assignmentValue) appendTo(dst []byte) []byte {
	return appendTaggedInt64(kbin.AppendInt32(dst, v.epoch), v.millis)
}

func (v *assignmentValue) readFrom(r *kbin.Reader) error {
	v.epoch, v.millis = r.Int32(), readTagged(r).Int64()
	return nil
}

// matchesValue is Kafka's ConsumerGroupRegularExpressionValue.
type matchesValue struct {
	topics []string // sorted, without repeats
	millis int64
}

func (v *matchesValue) appendTo(dst []byte) []byte {
	// A metadata version of 0 asks whoever loads the record to match again.
	dst = kbin.AppendInt64(appendStrings(dst, v.topics), 0)
	return appendTagged(kbin.AppendInt64(dst, v.millis), nil)
}

func (v *matchesValue) readFrom(r *kbin.Reader) error {
	v.topics, _, v.millis = readStringSet(r), r.Int64(), r.Int64()
	readTagged(r)
	return nil
}

// appendTo writes Kafka's ConsumerGroupMemberMetadataValue.
func (p *consumerProfile) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactNullableString(dst, p.instanceID)
	dst = kbin.AppendCompactNullableString(dst, p.rackID)
	dst = kbin.AppendCompactString(dst, p.clientID)
	dst = kbin.AppendCompactString(dst, p.clientHost)
	dst = appendStrings(dst, p.topics)
	dst = kbin.AppendCompactString(dst, p.regex)
	dst = kbin.AppendInt32(dst, p.rebalanceTimeoutMillis)
	dst = kbin.AppendCompactNullableString(dst, p.assignor)
	if p.classic == nil {
		return appendTagged(dst, nil)
	}
	classic := kbin.AppendInt32([]byte{1}, p.classic.sessionTimeoutMillis) // 1 is "not null"
	classic = kbin.AppendCompactArrayLen(classic, len(p.classic.protocols))
	for _, protocol := range p.classic.protocols {
		classic = appendTagged(kbin.AppendCompactBytes(kbin.AppendCompactString(classic, protocol.Name), protocol.Metadata), nil)
	}
	return appendTagged(dst, appendTagged(classic, nil))
}

func (p *consumerProfile) readFrom(r *kbin.Reader) error {
	p.instanceID, p.rackID = r.CompactNullableString(), r.CompactNullableString()
	p.clientID, p.clientHost, p.topics = r.CompactString(), r.CompactString(), readStringSet(r)
	if regex := r.CompactNullableString(); regex != nil {
		p.regex = *regex
	}
	p.rebalanceTimeoutMillis, p.assignor = r.Int32(), r.CompactNullableString()
	classic := readTagged(r)
	if classic.Int8() <= 0 {
		return nil
	}
	p.classic = &classicProfile{sessionTimeoutMillis: classic.Int32()}
	var protocols []Protocol
	for range classic.CompactArrayLen() {
		protocols = append(protocols, Protocol{classic.CompactString(), classic.CompactBytes()})
		readTagged(classic)
	}
	if p.classic.protocols = cloneDistinct(protocols); len(protocols) == 0 {
		return errors.New("a classic member has no protocol")
	}
	return classic.Complete()
}

// appendTo writes Kafka's ConsumerGroupTargetAssignmentMemberValue.
func (s *partitionSet) appendTo(dst []byte) []byte {
	return appendTagged(appendGrants(dst, grants{partitionSet: *s}), nil)
}

func (s *partitionSet) readFrom(r *kbin.Reader) error {
	*s = readGrants(r, 0).partitionSet
	readTagged(r)
	return nil
}

// appendTo writes Kafka's ConsumerGroupCurrentMemberAssignmentValue.
func (h *holding) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, h.epoch), h.previousEpoch)
	dst = kbin.AppendInt8(dst, int8(h.progress))
	return appendTagged(appendGrants(appendGrants(dst, h.assigned), h.revoking), nil)
}

func (h *holding) readFrom(r *kbin.Reader) error {
	h.epoch, h.previousEpoch, h.progress = r.Int32(), r.Int32(), progress(r.Int8())
	h.assigned, h.revoking = readGrants(r, max(h.epoch, 0)), readGrants(r, max(h.epoch, 0))
	readTagged(r)
	return nil
}

// appendGrants writes partitions by topic, with their epochs in tag 0 if they have any.
func appendGrants(dst []byte, g grants) []byte {
	var topics []byte
	topicCount := 0
	for id, numbers := range ByTopic(g.partitionSet) {
		var epochs []byte
		if g.epochs != nil {
			epochs, g.epochs = appendInt32s(nil, g.epochs[:len(numbers)]), g.epochs[len(numbers):]
		}
		topics = appendTagged(appendInt32s(kbin.AppendUuid(topics, id), numbers), epochs)
		topicCount++
	}
	return append(kbin.AppendCompactArrayLen(dst, topicCount), topics...)
}

// readGrants gives fallbackEpoch to partitions that were stored without one.
func readGrants(r *kbin.Reader, fallbackEpoch int32) grants {
	var partitions []PartitionID
	epochOf := map[PartitionID]int32{}
	for range r.CompactArrayLen() {
		id, numbers, epochs := r.Uuid(), readInt32s(r), readInt32s(readTagged(r))
		for i, number := range numbers {
			p := PartitionID{id, number}
			partitions, epochOf[p] = append(partitions, p), fallbackEpoch
			if i < len(epochs) {
				epochOf[p] = epochs[i]
			}
		}
	}
	g := new(holding).grant(newPartitionSet(partitions), fallbackEpoch)
	for i, p := range g.partitionSet {
		g.epochs[i] = epochOf[p]
	}
	return g
}

func appendInt32s(dst []byte, numbers []int32) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(numbers))
	for _, number := range numbers {
		dst = kbin.AppendInt32(dst, number)
	}
	return dst
}

func readInt32s(r *kbin.Reader) (numbers []int32) {
	for range r.CompactArrayLen() {
		numbers = append(numbers, r.Int32())
	}
	return numbers
}

func appendStrings(dst []byte, texts []string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(texts))
	for _, text := range texts {
		dst = kbin.AppendCompactString(dst, text)
	}
	return dst
}

func readStringSet(r *kbin.Reader) []string {
	var texts []string
	for range r.CompactArrayLen() {
		texts = append(texts, r.CompactString())
	}
	slices.Sort(texts)
	return exact(slices.Compact(texts))
}

// appendTagged ends a structure, with field as its tag 0 unless that is nil.
func appendTagged(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

func appendTaggedInt64(dst []byte, value int64) []byte {
	if value == 0 {
		return appendTagged(dst, nil)
	}
	return appendTagged(dst, kbin.AppendInt64(nil, value))
}

// readTagged reads the end of a structure and returns a reader of its tag 0,
// which gives zeros if there is none.
func readTagged(r *kbin.Reader) *kbin.Reader {
	field := new(kbin.Reader)
	for left := r.Uvarint(); left > 0 && r.Ok(); left-- {
		if tag, data := r.Uvarint(), r.Span(int(r.Uvarint())); tag == 0 {
			field.Src = data
		}
	}
	return field
}
