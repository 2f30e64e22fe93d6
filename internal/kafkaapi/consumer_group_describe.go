package kafkaapi

// ConsumerGroupDescribe, versions 0-1. Version 1 adds each member's protocol. A
// classic group is GROUP_ID_NOT_FOUND, which sends admin clients on to
// DescribeGroups. Unlike Kafka, a repeated group is answered once.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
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
		description, err := broker.DescribeGroup(from.ctx, from.Caller, id, s.broker.Groups.DescribeConsumers)
		image := s.broker.Cluster.Image()
		if err == nil {
			if err = needToSeeAssignments(from, image, description.Members); err != nil {
				description = group.ConsumerDescription{}
			}
		}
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

// needToSeeAssignments refuses the whole group, as Kafka does, if the caller may not describe one of its topics.
func needToSeeAssignments(from *caller, image *cluster.Image, members []group.ConsumerMember) error {
	var permit broker.Permit
	for i := range members {
		for id := range group.ByTopic(slices.Concat(members[i].Assignment, members[i].Target)) {
			if topic := image.TopicByID(id); topic != nil {
				if err := from.NeedOnTopic(auth.Describe, topic.Name, &permit); err != nil {
					return err
				}
			}
		}
	}
	return nil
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
