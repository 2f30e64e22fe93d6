package kafkaapi

// TxnOffsetCommit, versions 0-6. Version 2 adds the leader epoch, 3 the group
// member, and 4 TRANSACTION_ABORTABLE. From 5 it adds the offsets to the
// transaction itself, and 6 names topics by id. Unlike Kafka, the answer keeps
// the order of the request.

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/txn"
)

const txnCommitTopicIDVersion = 6

func (s *Server) txnOffsetCommit(from *caller, request *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := &group.CommitRequest{Group: request.Group, Generation: request.Generation}
	commit.MemberID, commit.InstanceID = request.MemberID, request.InstanceID

	// Unknown partitions are left out, so that they alone cannot open a transaction.
	image, response := s.broker.Cluster.Image(), kmsg.NewPtrTxnOffsetCommitResponse()
	denial := cmp.Or(from.Need(auth.Write, auth.TransactionalID(request.TransactionalID)), from.Need(auth.Read, auth.Group(request.Group)))
	var codes []*int16 // of commit.Offsets
	for _, topic := range request.Topics {
		known, unknownCode := image.Topic(topic.Topic), errcode.UnknownTopicOrPartition
		if request.Version >= txnCommitTopicIDVersion {
			if known = image.TopicByID(topic.TopicID); known == nil {
				unknownCode = errcode.UnknownTopicID
			}
		}
		refusal := denial
		if refusal == nil && unknownCode != errcode.UnknownTopicID {
			refusal = from.Need(auth.Read, auth.Topic(topicName(image, topic.Topic, topic.TopicID)))
		}
		if refusal != nil {
			known, unknownCode = nil, errcode.Of(refusal)
		}
		results := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for i, sent := range topic.Partitions {
			results[i].Partition, results[i].ErrorCode = sent.Partition, int16(unknownCode)
			if known != nil && sent.Partition >= 0 && int(sent.Partition) < len(known.Partitions) {
				commit.Offsets, codes = append(commit.Offsets, pendingOffset(known, &sent)), append(codes, &results[i].ErrorCode)
			}
		}
		response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results})
	}
	if len(codes) == 0 {
		return response
	}
	writer := broker.Writer{
		TransactionalID: request.TransactionalID, Bumps: request.Version >= 5,
		Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
	}
	for i, err := range s.broker.CommitInTransaction(from.ctx, writer, commit) {
		*codes[i] = int16(txnCommitCode(err, request.Version))
	}
	return response
}

func pendingOffset(topic *cluster.Topic, sent *kmsg.TxnOffsetCommitRequestTopicPartition) group.Offset {
	offset := group.Offset{TopicID: topic.ID, Offset: sent.Offset, LeaderEpoch: sent.LeaderEpoch}
	offset.Topic, offset.Partition = topic.Name, sent.Partition
	if sent.Metadata != nil {
		offset.Metadata = *sent.Metadata
	}
	return offset
}

func txnCommitCode(err error, version int16) errcode.Code {
	switch code := admissionCode(err, version >= 4); {
	case (code == errcode.GroupIDNotFound || code == errcode.StaleMemberEpoch) && version < txnCommitTopicIDVersion:
		return errcode.IllegalGeneration
	case code == errcode.NotEnoughReplicas, code == errcode.CoordinatorLoadInProgress && version < 2:
		return errcode.CoordinatorNotAvailable
	case code == errcode.ConcurrentTransactions && version < 5:
		return errcode.CoordinatorNotAvailable
	default:
		return code
	}
}
