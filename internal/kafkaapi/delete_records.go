package kafkaapi

// DeleteRecords, versions 0-2, which differ only in their encoding.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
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

	// All are begun before any is waited for, so that the followers work side by side.
	var waits []func(context.Context) (int64, error)
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range request.Topics {
		answer := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			key := topicPartition{topic.Topic, asked.Partition}
			if offset, unanswered := offsets[key]; unanswered {
				delete(offsets, key)
				var wait func(context.Context) (int64, error)
				err := from.Need(auth.Delete, auth.Topic(key.topic))
				if err == nil {
					wait, err = s.broker.DeleteRecords(from.ctx, key.topic, key.index, offset)
				}
				if err != nil {
					wait = func(context.Context) (int64, error) { return -1, err }
				}
				waits = append(waits, wait)
				answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: key.index})
			}
		}
		if len(answer.Partitions) > 0 {
			response.Topics = append(response.Topics, answer)
		}
	}

	ctx, cancel := from.within(request.TimeoutMillis)
	defer cancel()
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			lowOffset, err := waits[0](ctx)
			topic.Partitions[i].LowWatermark, topic.Partitions[i].ErrorCode, waits = lowOffset, int16(errcode.Of(err)), waits[1:]
		}
	}
	return response
}
