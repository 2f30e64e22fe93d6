package kafkaapi

// InitProducerId, versions 0-5. From 3 a producer may send the id that it has;
// without a transactional id it gets a new one all the same. PRODUCER_FENCED
// comes in 4.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) initProducerID(from *caller, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	producer, err := s.newProducer(from, request)
	return &kmsg.InitProducerIDResponse{ErrorCode: fencingCode(err, request.Version >= 4), ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
}

func (s *Server) newProducer(from *caller, request *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	if (request.ProducerID == -1) != (request.ProducerEpoch == -1) {
		return txn.NoProducer, errcode.New(errcode.InvalidRequest, "a producer id and its epoch go together")
	}
	if request.TransactionalID != nil {
		if err := from.Need(auth.Write, auth.TransactionalID(*request.TransactionalID)); err != nil {
			return txn.NoProducer, err
		}
		return s.broker.Transactions.InitProducer(from.ctx, &txn.InitRequest{
			ID: *request.TransactionalID, TimeoutMillis: request.TransactionTimeoutMillis,
			Current: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		})
	}
	id, err := from.NewProducerID(from.ctx)
	if err != nil {
		return txn.NoProducer, err
	}
	return txn.Producer{ID: id}, nil
}
