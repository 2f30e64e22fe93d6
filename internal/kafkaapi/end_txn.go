package kafkaapi

// EndTxn, versions 0-5. Version 5 ends the producer's epoch and returns the
// next. Unlike Kafka, the answer waits briefly for the markers.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) endTxn(from *caller, request *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	if denial := from.Need(auth.Write, auth.TransactionalID(request.TransactionalID)); denial != nil {
		return &kmsg.EndTxnResponse{ErrorCode: int16(errcode.Of(denial)), ProducerID: txn.NoProducer.ID, ProducerEpoch: txn.NoProducer.Epoch}
	}
	next, err := s.broker.Transactions.End(from.ctx, &txn.EndRequest{
		ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Commit: request.Commit, Bumps: request.Version >= 5,
	})
	return &kmsg.EndTxnResponse{ErrorCode: fencingCode(err, request.Version >= producerFencedVersion), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
