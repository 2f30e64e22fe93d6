package kafkaapi

// OffsetForLeaderEpoch, versions 2-4. Consumers use it after a leader change to
// check that what they read is still in the log.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
)

func (s *Server) offsetForLeaderEpoch(from *caller, request *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range request.Topics {
		answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		var denial error
		if !from.May(auth.ClusterAction, auth.Cluster) {
			denial = from.Need(auth.Describe, auth.Topic(topic.Topic))
		}
		for _, asked := range topic.Partitions {
			end := partition.EpochEnd{Epoch: -1, EndOffset: -1}
			p, err := s.broker.Leader(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch)
			if err = cmp.Or(denial, err); err == nil {
				end = p.EndOfEpoch(asked.LeaderEpoch)
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: int16(errcode.Of(err)),
				LeaderEpoch: end.Epoch, EndOffset: end.EndOffset,
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
