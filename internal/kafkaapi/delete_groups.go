package kafkaapi

// DeleteGroups, versions 0-3. Version 3 adds an error message. A repeated group
// is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) deleteGroups(from *caller, request *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	response := kmsg.NewPtrDeleteGroupsResponse()
	for _, id := range distinct(request.Groups) {
		err := from.Need(auth.Delete, auth.Group(id))
		if err == nil {
			err = s.broker.Groups.Delete(from.ctx, id)
		}
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{
			Group: id, ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}
