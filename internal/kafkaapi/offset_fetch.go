package kafkaapi

// OffsetFetch, versions 1-10. Version 2 adds the top-level error and null for
// all topics, 5 the leader epoch, 7 RequireStable, 8 many groups at once, 9 the
// member and its epoch, and 10 names topics by id.
// Unlike Kafka, a group's second entry gets INVALID_REQUEST, as does an
// entry that repeats partitions until they are most of the answer's metadata.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

type (
	offsetsOfTopic     = kmsg.OffsetFetchResponseGroupTopic
	offsetsOfPartition = kmsg.OffsetFetchResponseGroupTopicPartition
)

var errRepeatedGroup = errcode.New(errcode.InvalidRequest, "the request names the group twice")

func (s *Server) offsetFetch(from *caller, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	if request.Version < 8 {
		return s.offsetFetchOfOneGroup(from, request)
	}
	response := kmsg.NewPtrOffsetFetchResponse()
	response.Groups = make([]kmsg.OffsetFetchResponseGroup, len(request.Groups))
	seen := map[string]bool{}
	for i, asked := range request.Groups {
		answer, err := &response.Groups[i], errRepeatedGroup
		if !seen[asked.Group] {
			seen[asked.Group] = true
			answer.Topics, err = s.committedOffsets(from, &asked, request)
		}
		answer.Group, answer.ErrorCode = asked.Group, int16(errcode.Of(err))
	}
	return response
}

// offsetFetchOfOneGroup translates to and from the layout of later versions.
func (s *Server) offsetFetchOfOneGroup(from *caller, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := &kmsg.OffsetFetchRequestGroup{Group: request.Group}
	if request.Topics != nil || request.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, topic := range request.Topics {
		asked.Topics[i].Topic, asked.Topics[i].Partitions = topic.Topic, topic.Partitions
	}
	topics, err := s.committedOffsets(from, asked, request)
	response := kmsg.NewPtrOffsetFetchResponse()
	response.ErrorCode = int16(errcode.Of(err))
	if err != nil && request.Version < 2 {
		for i := range asked.Topics {
			topics = append(topics, refuseOffsets(&asked.Topics[i], errcode.Of(err)))
		}
	}
	for _, topic := range topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, partition := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(partition)
		}
		response.Topics = append(response.Topics, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return response
}

func (s *Server) committedOffsets(from *caller, asked *kmsg.OffsetFetchRequestGroup, request *kmsg.OffsetFetchRequest) ([]offsetsOfTopic, error) {
	image := s.broker.Cluster.Image()
	fetch := &group.FetchRequest{Group: asked.Group, All: asked.Topics == nil, RequireStable: request.RequireStable}
	if request.Version >= 9 && (asked.MemberID != nil || asked.MemberEpoch >= 0) {
		fetch.Member = &group.MemberAtEpoch{Epoch: asked.MemberEpoch}
		if asked.MemberID != nil {
			fetch.Member.MemberID = *asked.MemberID
		}
	}
	for _, topic := range asked.Topics {
		name := topicName(image, topic.Topic, topic.TopicID)
		for _, partition := range topic.Partitions {
			fetch.Partitions = append(fetch.Partitions, group.TopicPartition{Topic: name, Partition: partition})
		}
	}
	offsets, err := from.FetchOffsets(from.ctx, fetch)
	if err != nil || fetch.All {
		return groupByTopic(offsets), err
	}
	topics := make([]offsetsOfTopic, len(asked.Topics))
	for i, topic := range asked.Topics {
		count := len(topic.Partitions)
		if request.Version >= 10 && image.TopicByID(topic.TopicID) == nil {
			topics[i] = refuseOffsets(&topic, errcode.UnknownTopicID)
		} else {
			topics[i] = offsetsOfTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: wireOffsets(offsets[:count])}
		}
		offsets = offsets[count:]
	}
	return topics, nil
}

// groupByTopic takes offsets that are sorted by topic.
func groupByTopic(offsets []group.Offset) []offsetsOfTopic {
	var topics []offsetsOfTopic
	for len(offsets) > 0 {
		first, count := offsets[0], 1
		for count < len(offsets) && offsets[count].Topic == first.Topic {
			count++
		}
		topics = append(topics, offsetsOfTopic{Topic: first.Topic, TopicID: first.TopicID, Partitions: wireOffsets(offsets[:count])})
		offsets = offsets[count:]
	}
	return topics
}

func wireOffsets(offsets []group.Offset) []offsetsOfPartition {
	partitions := make([]offsetsOfPartition, len(offsets))
	for i := range offsets {
		o := &offsets[i]
		partitions[i] = offsetsOfPartition{
			Partition: o.Partition, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata, ErrorCode: int16(errcode.Of(o.Err)),
		}
	}
	return partitions
}

func refuseOffsets(asked *kmsg.OffsetFetchRequestGroupTopic, code errcode.Code) offsetsOfTopic {
	partitions := make([]offsetsOfPartition, len(asked.Partitions))
	noMetadata := new("")
	for i, partition := range asked.Partitions {
		partitions[i] = offsetsOfPartition{
			Partition: partition, Offset: group.NoOffset, LeaderEpoch: group.NoLeaderEpoch, Metadata: noMetadata, ErrorCode: int16(code),
		}
	}
	return offsetsOfTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: partitions}
}
