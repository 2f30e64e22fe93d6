package kafkaapi

// DescribeGroups, versions 0-6. Version 3 adds authorized operations and 4
// static members. A missing group is Dead, and from 6 also GROUP_ID_NOT_FOUND.
// So is a consumer group, which ConsumerGroupDescribe describes.
// Unlike Kafka, a repeated group is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) describeGroups(from *caller, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	response := kmsg.NewPtrDescribeGroupsResponse()
	ids := distinct(request.Groups)
	response.Groups = make([]kmsg.DescribeGroupsResponseGroup, len(ids))
	for i, id := range ids {
		description, err := from.DescribeGroup(from.ctx, id)
		if errcode.Of(err) == errcode.GroupIDNotFound {
			description.State = group.Dead
			if request.Version < 6 {
				err = nil
			}
		}
		answer := wireDescription(&description)
		answer.Group, answer.ErrorCode, answer.ErrorMessage = id, int16(errcode.Of(err)), errcode.MessageOf(err)
		if err == nil && request.IncludeAuthorizedOperations {
			answer.AuthorizedOperations = from.Operations(auth.Group(id))
		}
		response.Groups[i] = answer
	}
	return response
}

func wireDescription(description *group.Description) kmsg.DescribeGroupsResponseGroup {
	answer := kmsg.NewDescribeGroupsResponseGroup()
	answer.State, answer.ProtocolType, answer.Protocol = string(description.State), description.ProtocolType, description.Protocol
	for _, member := range description.Members {
		answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID, ClientHost: member.ClientHost,
			ProtocolMetadata: member.Metadata, MemberAssignment: member.Assignment,
		})
	}
	return answer
}
