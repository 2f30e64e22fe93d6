// Package assign shares partitions among the members of a consumer group, and
// encodes subscriptions and assignments as Kafka's consumer protocol does, so
// that any client may lead a mixed group.
package assign

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ProtocolType is what consumers call themselves when they join a group.
const ProtocolType = "consumer"

// protocolVersion is the first to carry the generation of the owned partitions.
const protocolVersion = 2

// Partition names a partition.
type Partition struct {
	Topic     string
	Partition int32
}

func compare(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Subscription is what a member tells the leader.
type Subscription struct {
	Topics []string
	// Owned is what the member still reads, as assigned in Generation.
	Owned      []Partition
	Generation int32
}

// Encode returns the member's metadata for the named assignor.
func (s Subscription) Encode(assignor string) []byte {
	metadata := kmsg.ConsumerMemberMetadata{Version: protocolVersion, Topics: s.Topics, Generation: s.Generation}
	if assignor == CooperativeSticky {
		// Java clients before 3.4 look for the generation here.
		metadata.UserData = binary.BigEndian.AppendUint32(nil, uint32(s.Generation))
	}
	eachTopic(s.Owned, func(topic string, partitions []int32) {
		metadata.OwnedPartitions = append(metadata.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: partitions})
	})
	return metadata.AppendTo(nil)
}

// DecodeSubscription reads a member's metadata of any version.
func DecodeSubscription(data []byte) (Subscription, error) {
	var metadata kmsg.ConsumerMemberMetadata
	if err := metadata.ReadFrom(data); err != nil {
		return Subscription{}, fmt.Errorf("malformed subscription: %w", err)
	}
	s := Subscription{Topics: metadata.Topics, Generation: metadata.Generation}
	if metadata.Version < protocolVersion && len(metadata.UserData) == 4 {
		s.Generation = int32(binary.BigEndian.Uint32(metadata.UserData))
	}
	for _, owned := range metadata.OwnedPartitions {
		s.Owned = appendTopic(s.Owned, owned.Topic, owned.Partitions)
	}
	return s, nil
}

// EncodeAssignment returns what the leader sends to the owner of partitions.
func EncodeAssignment(partitions []Partition) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Version: protocolVersion}
	eachTopic(partitions, func(topic string, partitions []int32) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
	})
	return assignment.AppendTo(nil)
}

// DecodeAssignment returns the partitions in order. No bytes at all are an empty assignment.
func DecodeAssignment(data []byte) ([]Partition, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil {
		return nil, fmt.Errorf("malformed assignment: %w", err)
	}
	var partitions []Partition
	for _, assigned := range assignment.Topics {
		partitions = appendTopic(partitions, assigned.Topic, assigned.Partitions)
	}
	slices.SortFunc(partitions, compare)
	return slices.Compact(partitions), nil
}

func appendTopic(dst []Partition, topic string, partitions []int32) []Partition {
	for _, partition := range partitions {
		dst = append(dst, Partition{topic, partition})
	}
	return dst
}

func eachTopic(partitions []Partition, visit func(topic string, partitions []int32)) {
	sorted := slices.SortedFunc(slices.Values(partitions), compare)
	var run []int32
	for i, p := range sorted {
		run = append(run, p.Partition)
		if i+1 == len(sorted) || sorted[i+1].Topic != p.Topic {
			visit(p.Topic, run)
			run = nil
		}
	}
}
