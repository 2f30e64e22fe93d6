package kafkaapi

// ConsumerGroupDescribe, versions 0-1. Version 1 adds each member's protocol. A
// classic group is GROUP_ID_NOT_FOUND, which sends admin clients on to
// DescribeGroups. Unlike Kafka, a repeated group is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

// The values of a member's type.
const (
	classicMemberType  = 0
	consumerMemberType = 1
)

func (s *Server) consumerGroupDescribe(from *caller, request *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	response := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range distinct(request.Groups) {
		description, err := from.DescribeConsumers(from.ctx, id)
		image := s.broker.Cluster.Image()
		answer := kmsg.NewConsumerGroupDescribeResponseGroup()
		answer.Group, answer.ErrorCode, answer.ErrorMessage = id, int16(errcode.Of(err)), errcode.MessageOf(err)
		answer.State, answer.AssignorName = string(description.State), description.Assignor
		answer.Epoch, answer.AssignmentEpoch = description.Epoch, description.AssignmentEpoch
		for i := range description.Members {
			answer.Members = append(answer.Members, wireConsumer(image, &description.Members[i]))
		}
		if err == nil && request.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = from.Operations(auth.Group(id))
		}
		response.Groups = append(response.Groups, answer)
	}
	return response
}

func wireConsumer(image *cluster.Image, member *group.ConsumerMember) kmsg.ConsumerGroupDescribeResponseGroupMember {
	described := kmsg.ConsumerGroupDescribeResponseGroupMember{
		MemberID: member.MemberID, InstanceID: member.InstanceID, RackID: member.RackID, MemberEpoch: member.Epoch,
		ClientID: member.ClientID, ClientHost: member.ClientHost, SubscribedTopics: member.Topics, SubscribedTopicRegex: &member.Regex,
		Assignment: wireAssignment(image, member.Assignment), TargetAssignment: wireAssignment(image, member.Target),
		MemberType: consumerMemberType,
	}
	if member.Classic {
		described.MemberType = classicMemberType
	}
	return described
}

// wireAssignment leaves deleted topics out.
func wireAssignment(image *cluster.Image, partitions []group.PartitionID) kmsg.Assignment {
	var assignment kmsg.Assignment
	for id, numbers := range group.ByTopic(partitions) {
		if topic := image.TopicByID(id); topic != nil {
			assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: topic.Name, Partitions: numbers})
		}
	}
	return assignment
}
