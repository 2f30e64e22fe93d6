package kafkaapi

// DescribeProducers, version 0. Unlike Kafka, a repeated partition is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) describeProducers(from *caller, request *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	response, seen := kmsg.NewPtrDescribeProducersResponse(), map[topicPartition]bool{}
	for _, topic := range request.Topics {
		answer, nameErr := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}, cluster.CheckTopicName(topic.Topic)
		for _, index := range topic.Partitions {
			if asked := (topicPartition{topic.Topic, index}); !seen[asked] {
				seen[asked] = true
				producers, err := producersOf(from, asked)
				if nameErr != nil {
					err = nameErr
				}
				answer.Partitions = append(answer.Partitions, kmsg.DescribeProducersResponseTopicPartition{
					Partition: index, ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err), ActiveProducers: producers,
				})
			}
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func producersOf(from *caller, asked topicPartition) (producers []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	p, err := from.Leader(auth.Read, asked.topic, asked.index, -1)
	if err != nil {
		return nil, err
	}
	for _, state := range p.Producers() {
		producers = append(producers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: state.ID, ProducerEpoch: int32(state.Epoch), LastSequence: state.LastSequence, LastTimestamp: state.LastTimestampMillis,
			CoordinatorEpoch: state.CoordinatorEpoch, CurrentTxnStartOffset: state.TransactionOffset,
		})
	}
	return producers, nil
}
