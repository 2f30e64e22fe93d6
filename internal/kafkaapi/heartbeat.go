package kafkaapi

// Heartbeat, versions 0-4. Version 3 adds static members.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) heartbeat(from *caller, request *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	err := from.Heartbeat(from.ctx, &group.HeartbeatRequest{
		Group:      request.Group,
		Identity:   group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation,
	})
	response := kmsg.NewPtrHeartbeatResponse()
	response.ErrorCode = int16(errcode.Of(err))
	return response
}
