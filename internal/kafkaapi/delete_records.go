package kafkaapi

// DeleteRecords, versions 0-2, which differ only in their encoding.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) deleteRecords(from *caller, request *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	// As in Kafka, a partition that is named twice is answered once, for its last mention.
	offsets := map[topicPartition]int64{}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			offsets[topicPartition{topic.Topic, asked.Partition}] = asked.Offset
		}
	}

	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range request.Topics {
		answer := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			key := topicPartition{topic.Topic, asked.Partition}
			if offset, unanswered := offsets[key]; unanswered {
				delete(offsets, key)
				startOffset, err := s.broker.DeleteRecords(from.ctx, key.topic, key.index, offset)
				if err != nil {
					startOffset = -1
				}
				answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{
					Partition: key.index, LowWatermark: startOffset, ErrorCode: int16(errcode.Of(err)),
				})
			}
		}
		if len(answer.Partitions) > 0 {
			response.Topics = append(response.Topics, answer)
		}
	}
	return response
}
