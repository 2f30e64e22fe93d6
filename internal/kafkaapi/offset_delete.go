package kafkaapi

// OffsetDelete, version 0. Unlike Kafka, which lists unknown topics first, the
// answer keeps the order of the request.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) offsetDelete(from *caller, request *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	var partitions []group.TopicPartition
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, group.TopicPartition{Topic: topic.Topic, Partition: partition.Partition})
		}
	}
	errs, err := from.DeleteOffsets(from.ctx, request.Group, partitions)
	response := &kmsg.OffsetDeleteResponse{ErrorCode: int16(errcode.Of(err))}
	if err != nil {
		return response
	}
	for _, topic := range request.Topics {
		answer := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for i, partition := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{
				Partition: partition.Partition, ErrorCode: int16(errcode.Of(errs[i])),
			})
		}
		errs = errs[len(topic.Partitions):]
		response.Topics = append(response.Topics, answer)
	}
	return response
}
