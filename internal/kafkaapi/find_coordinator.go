package kafkaapi

// FindCoordinator, versions 0-6. Version 1 adds the key type, and 4 asks for
// many keys at once. Unlike Kafka, the request that creates an internal topic
// waits for it and succeeds, and a repeated key is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	groupKeyType       = 0
	transactionKeyType = 1
)

// The code is one that clients do not retry, so they fail with this message.
var errUnknownKeyType = errcode.New(errcode.InvalidRequest, "this broker coordinates consumer groups and transactions, not share groups")

func (s *Server) findCoordinator(from *caller, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	response := kmsg.NewPtrFindCoordinatorResponse()
	if request.Version < 4 {
		found := s.coordinatorOf(from, request.CoordinatorType, request.CoordinatorKey)
		response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
		response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
		return response
	}
	for _, key := range distinct(request.CoordinatorKeys) {
		response.Coordinators = append(response.Coordinators, s.coordinatorOf(from, request.CoordinatorType, key))
	}
	return response
}

func (s *Server) coordinatorOf(from *caller, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	var node cluster.Broker
	err := errUnknownKeyType
	switch keyType {
	case groupKeyType:
		node, err = from.GroupCoordinator(from.ctx, key)
	case transactionKeyType:
		if err = from.Need(auth.Describe, auth.TransactionalID(key)); err == nil {
			node, err = s.broker.TransactionCoordinator(from.ctx, key)
		}
	}
	at, listens := node.KafkaEndpoint(from.Entrance.Listener)
	if err == nil && !listens {
		err = errcode.New(errcode.CoordinatorNotAvailable, "the coordinator, broker %d, has no listener %s", node.ID, from.Entrance.Listener)
	}
	if err != nil {
		node.ID, at = -1, cluster.Endpoint{Port: -1}
	}
	return kmsg.FindCoordinatorResponseCoordinator{
		Key: key, NodeID: node.ID, Host: at.Host, Port: at.Port,
		ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
	}
}
