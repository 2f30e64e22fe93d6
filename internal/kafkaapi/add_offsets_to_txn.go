package kafkaapi

// AddOffsetsToTxn, versions 0-4. It adds the group's partition of the offsets
// topic, which TxnOffsetCommit does by itself from its version 5.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) addOffsetsToTxn(from *caller, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	errs := s.broker.Transactions.AddPartitions(from.ctx, &txn.AddRequest{
		ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Partitions: []txn.TopicPartition{s.broker.OffsetsPartition(request.Group)},
	})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencingCode(errs[0], request.Version >= producerFencedVersion)}
}
