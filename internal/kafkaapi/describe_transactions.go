package kafkaapi

// DescribeTransactions, version 0. Unlike Kafka, a repeated id is answered once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

func (s *Server) describeTransactions(from *caller, request *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	ctx, cancel := from.within(manyTransactionsTimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range distinct(request.TransactionalIDs) {
		var found txn.Transaction
		err := from.Need(auth.Describe, auth.TransactionalID(id))
		if err == nil {
			found, err = s.broker.Transactions.Describe(ctx, id)
		}
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: int16(errcode.Of(err))}
		if err == nil {
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = found.State.String(), found.TimeoutMillis, found.StartMillis
			answer.ProducerID, answer.ProducerEpoch = found.Producer.ID, found.Producer.Epoch
			found.EachTopic(func(topic string, indexes []int32) {
				if from.May(auth.Describe, auth.Topic(topic)) {
					answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
				}
			})
		}
		response.TransactionStates = append(response.TransactionStates, answer)
	}
	return response
}
