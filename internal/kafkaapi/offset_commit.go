package kafkaapi

// OffsetCommit, versions 2-10. Up to 4 the client may choose the retention.
// Version 6 adds the leader epoch, 7 static members, 9 member epochs and
// GROUP_ID_NOT_FOUND, and 10 names topics by id. Unlike Kafka, which lists
// unknown topics first, the answer keeps the order of the request.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

// brokerRetention leaves the retention of offsets to the broker.
const brokerRetention = -1

func (s *Server) offsetCommit(from *caller, request *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	errs := from.Commit(from.ctx, commitRequest(s.broker.Cluster.Image(), request))
	response := kmsg.NewPtrOffsetCommitResponse()
	response.Topics = make([]kmsg.OffsetCommitResponseTopic, len(request.Topics))
	for i, topic := range request.Topics {
		partitions := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		for j, partition := range topic.Partitions {
			partitions[j].Partition, partitions[j].ErrorCode = partition.Partition, int16(commitCode(errs[j], request.Version, topic.TopicID))
		}
		errs = errs[len(partitions):]
		response.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions}
	}
	return response
}

func commitRequest(image *cluster.Image, request *kmsg.OffsetCommitRequest) *group.CommitRequest {
	commit := &group.CommitRequest{
		Group:      request.Group,
		Identity:   group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation, PredatesMemberEpochs: request.Version < 9,
	}
	if request.Version <= 4 && request.RetentionTimeMillis != brokerRetention {
		commit.RetentionMillis = &request.RetentionTimeMillis
	}
	for _, topic := range request.Topics {
		name := topicName(image, topic.Topic, topic.TopicID)
		for _, partition := range topic.Partitions {
			offset := group.Offset{
				TopicPartition: group.TopicPartition{Topic: name, Partition: partition.Partition},
				TopicID:        topic.TopicID, Offset: partition.Offset, LeaderEpoch: partition.LeaderEpoch,
			}
			if partition.Metadata != nil {
				offset.Metadata = *partition.Metadata
			}
			commit.Offsets = append(commit.Offsets, offset)
		}
	}
	return commit
}

// topicName is for a request that has either a name or an id. An unknown id has the empty name.
func topicName(image *cluster.Image, name string, id cluster.TopicID) string {
	if topic := image.TopicByID(id); topic != nil {
		return topic.Name
	}
	return name
}

func commitCode(err error, version int16, topicID cluster.TopicID) errcode.Code {
	code := errcode.Of(err)
	switch {
	case code == errcode.GroupIDNotFound && version < 9:
		return errcode.IllegalGeneration
	case code == errcode.UnknownTopicOrPartition && version >= 10 && topicID == cluster.TopicID{}:
		return errcode.UnknownTopicID
	}
	return code
}
