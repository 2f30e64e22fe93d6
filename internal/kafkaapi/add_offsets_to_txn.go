package kafkaapi

// AddOffsetsToTxn, versions 0-4. It adds the group's partition of the offsets
// topic, which TxnOffsetCommit does by itself from its version 5.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) addOffsetsToTxn(from *caller, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	if denial := cmp.Or(from.Need(auth.Write, auth.TransactionalID(request.TransactionalID)), from.Need(auth.Read, auth.Group(request.Group))); denial != nil {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: int16(errcode.Of(denial))}
	}
	errs := s.broker.Transactions.AddPartitions(from.ctx, &txn.AddRequest{
		ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Partitions: []txn.TopicPartition{s.broker.OffsetsPartition(request.Group)},
	})
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencingCode(errs[0], request.Version >= producerFencedVersion)}
}
