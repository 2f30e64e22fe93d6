package kafkaapi

// ListGroups, versions 0-5. Version 4 adds the state and a filter on it, and 5
// the same for the group's type.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) listGroups(from *caller, request *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	groups, err := from.ListGroups(from.ctx, &group.ListRequest{States: request.StatesFilter, Types: request.TypesFilter})
	response := kmsg.NewPtrListGroupsResponse()
	response.ErrorCode = int16(errcode.Of(err))
	response.Groups = make([]kmsg.ListGroupsResponseGroup, len(groups))
	for i, g := range groups {
		response.Groups[i] = kmsg.ListGroupsResponseGroup{Group: g.Group, ProtocolType: g.ProtocolType, GroupState: string(g.State), GroupType: g.Type}
	}
	return response
}
