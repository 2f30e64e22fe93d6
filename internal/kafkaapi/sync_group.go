package kafkaapi

// SyncGroup, versions 0-5. Version 3 adds static members, and 5 the protocol
// type and name, in both directions.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) syncGroup(from *caller, request *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	response := kmsg.NewPtrSyncGroupResponse()
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		response.ErrorCode = int16(errcode.InconsistentGroupProtocol)
		return response
	}
	assignments := map[string][]byte{}
	for _, assigned := range request.GroupAssignment {
		assignments[assigned.MemberID] = assigned.MemberAssignment
	}
	result, err := from.Sync(from.ctx, &group.SyncRequest{
		Group:      request.Group,
		Identity:   group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation, ProtocolType: request.ProtocolType, Protocol: request.Protocol,
		Assignments: assignments,
	})
	response.ErrorCode = int16(errcode.Of(err))
	if err == nil {
		response.ProtocolType, response.Protocol, response.MemberAssignment = &result.ProtocolType, &result.Protocol, result.Assignment
	}
	return response
}
