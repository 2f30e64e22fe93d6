package kafkaapi

// ConsumerGroupHeartbeat, versions 0-1 (KIP-848). From 1 the client chooses its
// member id and may subscribe by regular expression. Unlike Kafka, a static
// member may repeat its own join.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) consumerGroupHeartbeat(from *caller, request *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	result, err := from.ConsumerHeartbeat(from.ctx, &group.ConsumerHeartbeatRequest{
		Group:       request.Group,
		Identity:    group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		MemberEpoch: request.MemberEpoch, ClientID: from.clientID, ClientHost: from.Host,
		RebalanceTimeoutMillis: request.RebalanceTimeoutMillis, RackID: request.RackID, Assignor: request.ServerAssignor,
		Topics: request.SubscribedTopicNames, Regex: request.SubscribedTopicRegex, Owned: ownedPartitions(request),
		ChoosesMemberID: request.Version >= 1,
	})
	response := &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
	if err != nil {
		return response
	}
	response.MemberID, response.MemberEpoch, response.HeartbeatIntervalMillis = &result.MemberID, result.MemberEpoch, result.HeartbeatIntervalMillis
	if result.HasAssignment {
		response.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for id, partitions := range group.ByTopic(result.Assignment) {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: id, Partitions: partitions})
		}
	}
	return response
}

// ownedPartitions keeps null, which is "unchanged", apart from empty. A join
// must have an empty list, and one with a topic of no partitions is refused like null.
func ownedPartitions(request *kmsg.ConsumerGroupHeartbeatRequest) []group.PartitionID {
	if request.Topics == nil || request.MemberEpoch == 0 && len(request.Topics) > 0 {
		return nil
	}
	owned := []group.PartitionID{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			owned = append(owned, group.PartitionID{TopicID: topic.TopicID, Partition: partition})
		}
	}
	return owned
}
