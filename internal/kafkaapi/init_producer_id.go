package kafkaapi

// InitProducerId, versions 0-5. From 3 a producer may send the id that it has;
// without a transactional id it gets a new one all the same.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) initProducerID(from *caller, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ProducerID, response.ProducerEpoch = -1, -1
	if request.TransactionalID != nil || (request.ProducerID == -1) != (request.ProducerEpoch == -1) {
		response.ErrorCode = int16(errcode.InvalidRequest)
		return response
	}
	id, err := s.broker.Cluster.NextProducerID(from.ctx)
	if err != nil {
		response.ErrorCode = int16(errcode.CoordinatorLoadInProgress) // the code that clients retry
		return response
	}
	response.ProducerID, response.ProducerEpoch = id, 0
	return response
}
