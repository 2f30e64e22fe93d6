package kafkaapi

// AddPartitionsToTxn, versions 0-5. Clients send up to 3. From 4 it is a
// partition leader's request, for many transactions, and may only verify.

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

const addPartitionsBatchVersion = 4

var (
	errNoSuchPartition = errcode.New(errcode.UnknownTopicOrPartition, "there is no such topic or partition")
	errNotAttempted    = errcode.New(errcode.OperationNotAttempted, "another partition of the request was refused")
)

func (s *Server) addPartitionsToTxn(from *caller, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	ctx, cancel := from.within(manyTransactionsTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	if request.Version >= addPartitionsBatchVersion {
		if denial := from.Need(auth.ClusterAction, auth.Cluster); denial != nil {
			response.ErrorCode = int16(errcode.Of(denial))
			return response
		}
	}
	for _, asked := range request.Transactions {
		response.Transactions = append(response.Transactions, s.addToTransaction(ctx, from, request.Version, &asked))
	}
	if request.Version >= addPartitionsBatchVersion {
		return response
	}

	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch}
	for _, topic := range request.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range s.addToTransaction(ctx, from, request.Version, &only).Topics {
		answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, result := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(result))
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

// additionDenial is for the versions that producers send. The later ones need a right on the cluster instead.
func additionDenial(from *caller, version int16, transactionalID, topic string) error {
	if version >= addPartitionsBatchVersion {
		return nil
	}
	return cmp.Or(from.Need(auth.Write, auth.TransactionalID(transactionalID)), from.Need(auth.Write, auth.Topic(topic)))
}

func (s *Server) addToTransaction(ctx context.Context, from *caller, version int16, asked *kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	request := &txn.AddRequest{
		ID: asked.TransactionalID, Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch},
		VerifyOnly: asked.VerifyOnly, Bumps: version >= addPartitionsBatchVersion,
	}
	var errs []error
	allValid, seen := true, map[txn.TopicPartition]bool{}
	for _, topic := range asked.Topics {
		found, denial := s.broker.Cluster.Image().Topic(topic.Topic), additionDenial(from, version, asked.TransactionalID, topic.Topic)
		for _, index := range topic.Partitions {
			p, err := txn.TopicPartition{Topic: topic.Topic, Partition: index}, errNotAttempted
			if seen[p] {
				continue
			}
			if denial != nil {
				allValid, err = false, denial
			} else if found == nil || index < 0 || int(index) >= len(found.Partitions) {
				allValid, err = false, errNoSuchPartition
			}
			seen[p], request.Partitions, errs = true, append(request.Partitions, p), append(errs, err)
		}
	}
	if allValid {
		errs = s.broker.Transactions.AddPartitions(ctx, request)
	}

	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for i, p := range request.Partitions {
		if i == 0 || p.Topic != request.Partitions[i-1].Topic {
			answer.Topics = append(answer.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: p.Topic})
		}
		topic := &answer.Topics[len(answer.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
			Partition: p.Partition, ErrorCode: fencingCode(errs[i], version >= producerFencedVersion),
		})
	}
	return answer
}
