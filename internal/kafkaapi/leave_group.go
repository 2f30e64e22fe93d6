package kafkaapi

// LeaveGroup, versions 0-5. Below 3 it names one member, whose error is the
// response's. From 3 it names many, by member id or instance id.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) leaveGroup(from *caller, request *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	leavers := []group.Identity{{MemberID: request.MemberID}}
	if request.Version >= 3 {
		leavers = make([]group.Identity, len(request.Members))
		for i, member := range request.Members {
			leavers[i] = group.Identity{MemberID: member.MemberID, InstanceID: member.InstanceID}
		}
	}
	errs, err := from.Leave(from.ctx, request.Group, leavers)
	response := kmsg.NewPtrLeaveGroupResponse()
	if request.Version < 3 {
		err = cmp.Or(err, cmp.Or(errs...))
	}
	response.ErrorCode = int16(errcode.Of(err))
	response.Members = make([]kmsg.LeaveGroupResponseMember, len(errs))
	for i, who := range leavers[:len(errs)] {
		response.Members[i] = kmsg.LeaveGroupResponseMember{
			MemberID: who.MemberID, InstanceID: who.InstanceID, ErrorCode: int16(errcode.Of(errs[i])),
		}
	}
	return response
}
