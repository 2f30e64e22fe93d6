package kafkaapi

// UnregisterBroker, version 0.
//
// Unlike Kafka, Penstock refuses while the broker runs or holds replicas. A voter loses its vote.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) unregisterBroker(from *caller, request *kmsg.UnregisterBrokerRequest) *kmsg.UnregisterBrokerResponse {
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	err := from.Need(auth.Alter, auth.Cluster)
	if err == nil {
		err = s.broker.Cluster.Unregister(ctx, request.BrokerID)
	}
	return &kmsg.UnregisterBrokerResponse{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
}
