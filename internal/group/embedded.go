package group

// The bytes that classic members of protocol type "consumer" exchange. The
// coordinator reads them only to convert a group and to protect offsets.

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// newestEmbeddedVersion is that of subscriptions and assignments alike. Later
// ones can only add fields at the end.
const newestEmbeddedVersion = 3

type subscription = kmsg.ConsumerMemberMetadata

func decodeSubscription(metadata []byte) (*subscription, error) {
	s := new(subscription)
	if err := s.ReadFrom(metadata); err != nil {
		return nil, err
	}
	if s.Version < 0 {
		return nil, errors.New("its version is negative")
	}
	return s, nil
}

// subscription reads the member's metadata for a protocol, or for its favourite if it lacks that one.
func (p *profile) subscription(protocol string) (*subscription, error) {
	i := max(0, slices.IndexFunc(p.protocols, func(supported Protocol) bool { return supported.Name == protocol }))
	return decodeSubscription(p.protocols[i].Metadata)
}

// appendExisting adds the partitions that a topic has, by its id.
func (m *machine) appendExisting(to []PartitionID, topic string, numbers []int32) []PartitionID {
	id, partitionCount := m.topics(topic)
	for _, number := range numbers {
		if number >= 0 && number < partitionCount {
			to = append(to, PartitionID{id, number})
		}
	}
	return to
}

// ownedPartitions is never nil: a member that lists none has given them all up before joining.
func (m *machine) ownedPartitions(s *subscription) []PartitionID {
	owned := []PartitionID{}
	for _, topic := range s.OwnedPartitions {
		owned = m.appendExisting(owned, topic.Topic, topic.Partitions)
	}
	return owned
}

func (m *machine) decodeAssignment(encoded []byte) (partitionSet, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(encoded); err != nil {
		return nil, err
	}
	if len(assignment.UserData) > 0 {
		return nil, errors.New("a custom assignor's user data would be lost")
	}
	var partitions []PartitionID
	for _, topic := range assignment.Topics {
		partitions = m.appendExisting(partitions, topic.Topic, topic.Partitions)
	}
	return newPartitionSet(partitions), nil
}

// encodeAssignment writes what a member may keep, in the version of its subscription.
func (g *consumerGroup) encodeAssignment(mb *consumer) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	if mb.classic != nil {
		version, _ := leadingInt16(mb.classic.protocols[0].Metadata)
		assignment.Version = min(version, newestEmbeddedVersion)
	}
	names := map[[16]byte]string{}
	for _, name := range g.subscription(mb) {
		id, _ := g.m.topics(name)
		names[id] = name
	}
	for id, numbers := range ByTopic(mb.assigned.partitionSet) {
		if name, exists := names[id]; exists {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: numbers})
		}
	}
	return assignment.AppendTo(nil)
}
