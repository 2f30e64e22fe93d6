package kafkaapi

// The transactional part of Produce. TRANSACTION_ABORTABLE comes in version 11,
// and from 12 a write adds its partition to the transaction.

import (
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

const (
	produceAbortableVersion = 11
	produceBumpsVersion     = 12
)

var errNoTransactionalID = errcode.New(errcode.TransactionalIDAuthorizationFailed, "the batch is transactional, and the request has no transactional id")

func isTransactional(records []byte) bool {
	return len(records) >= batch.HeaderBytes && batch.Batch(records).Magic() == 2 && batch.Batch(records).Transactional()
}

// transactionDenial returns why the client may not write under the request's transactional id, or nil.
func (c *connection) transactionDenial(request *kafka.ProduceRequest) error {
	if c.caller.Unrestricted() || !slices.ContainsFunc(request.Partitions, func(sent kafka.ProducePartition) bool { return isTransactional(sent.Records) }) {
		return nil
	}
	if request.TransactionalID == nil {
		return errNoTransactionalID
	}
	return c.caller.Need(auth.Write, auth.TransactionalID(string(request.TransactionalID)))
}

// admissions is the coordinator's word on a request's batches, by their place in it.
type admissions map[int]*broker.Write

// admitAll checks the batches that answer has no result for yet, off the loop.
// A request has one producer: the batches of any other are not admitted.
func (c *connection) admitAll(request *kafka.ProduceRequest, answer *produceAnswer) (release func()) {
	s := c.server
	if request.TransactionalID == nil || request.Acks < -1 || request.Acks > 1 {
		return func() {}
	}
	writer := broker.Writer{TransactionalID: string(request.TransactionalID), Bumps: answer.version >= produceBumpsVersion}
	topics := topicResolver{broker: s.broker, byID: answer.version >= topicIDVersion}
	var writes []*broker.Write
	answer.admissions = admissions{}
	for i := len(answer.response.Partitions); i < len(request.Partitions); i++ {
		sent := &request.Partitions[i]
		topics.resolve(&sent.Topic)
		p, err := topics.topic.Writable(sent.Index)
		if err != nil || !isTransactional(sent.Records) || c.writeDenial(answer, &topics) != nil {
			continue
		}
		b := batch.Batch(sent.Records)
		if producer := (txn.Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}); len(writes) == 0 || producer == writer.Producer {
			write := &broker.Write{Partition: p, FirstSequence: b.BaseSequence()}
			writer.Producer, writes, answer.admissions[i] = producer, append(writes, write), write
		}
	}
	return s.broker.Admit(s.ctx, writer, writes)
}

// transactionRefusal returns why the request's batch at index i may not be appended, or nil.
func (a *produceAnswer) transactionRefusal(request *kafka.ProduceRequest, i int) error {
	if request.TransactionalID == nil {
		if isTransactional(request.Partitions[i].Records) {
			return errNoTransactionalID
		}
		return nil
	}
	write := a.admissions[i]
	if write == nil || write.Err == nil {
		return nil
	}
	code := admissionCode(write.Err, a.version >= produceAbortableVersion)
	// Producers do not look for a coordinator when a write fails, but they all retry this.
	if coordinatorUnavailable(write.Err) || (code == errcode.ConcurrentTransactions && a.version < produceBumpsVersion) {
		code = errcode.NotEnoughReplicas
	}
	return &errcode.Error{Code: code, Message: *errcode.MessageOf(write.Err)}
}
