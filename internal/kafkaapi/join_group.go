package kafkaapi

// JoinGroup, versions 0-9. Version 1 adds the rebalance timeout, 4 makes a new
// member fetch its id first, 5 adds static members, 7 sends no protocol as null
// rather than "", and 9 can tell a returning leader to skip the assignment.

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) joinGroup(from *caller, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	result, err := from.Join(from.ctx, joinRequest(from, request))
	response := kmsg.NewPtrJoinGroupResponse()
	response.MemberID = result.MemberID
	if err != nil {
		response.ErrorCode, response.Generation = int16(errcode.Of(err)), group.NoGeneration
		return response
	}
	response.Generation, response.LeaderID, response.SkipAssignment = result.Generation, result.LeaderID, result.SkipAssignment
	response.ProtocolType, response.Protocol = &result.ProtocolType, &result.Protocol
	for _, member := range result.Members {
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
			MemberID: member.MemberID, InstanceID: member.InstanceID, ProtocolMetadata: member.Metadata,
		})
	}
	return response
}

func joinRequest(from *caller, request *kmsg.JoinGroupRequest) *group.JoinRequest {
	join := &group.JoinRequest{
		Group:    request.Group,
		Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		ClientID: from.clientID, ClientHost: from.Host,
		SessionTimeout:    time.Duration(request.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      request.ProtocolType,
		Protocols:         make([]group.Protocol, len(request.Protocols)),
		RequireMemberID:   request.Version >= 4,
		CanSkipAssignment: request.Version >= 9,
	}
	if request.Version == 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	for i, protocol := range request.Protocols {
		join.Protocols[i] = group.Protocol{Name: protocol.Name, Metadata: protocol.Metadata}
	}
	return join
}
