package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// producer is idempotent, and transactional if it has a name.
type producer struct {
	name  string
	id    int64
	epoch int16
}

func initProducerID(transactionalID *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: transactionalID, TransactionTimeoutMillis: longMillis, ProducerID: -1, ProducerEpoch: -1}
}

func (s session) idempotentProducer() producer {
	given := ask[*kmsg.InitProducerIDResponse](s, initProducerID(nil))
	return producer{id: given.ProducerID, epoch: given.ProducerEpoch}
}

func (s session) transactionalProducer(base string) producer {
	given := ask[*kmsg.InitProducerIDResponse](s, initProducerID(new(s.name(base))))
	return producer{s.name(base), given.ProducerID, given.ProducerEpoch}
}

// resume asks for a new epoch, as a producer does after an error.
func (p producer) resume() *kmsg.InitProducerIDRequest {
	request := initProducerID(&p.name)
	request.ProducerID, request.ProducerEpoch = p.id, p.epoch
	return request
}

func (p producer) batch(sequence int32, records []batch.Record) []byte {
	return build(batch.Options{Idempotent: true, ProducerID: p.id, ProducerEpoch: p.epoch, BaseSequence: sequence, Transactional: p.name != ""}, records)
}

func (p producer) produce(t topic, partition, sequence int32, records []batch.Record) *kmsg.ProduceRequest {
	request := t.produce(partition, p.batch(sequence, records))
	request.TransactionID = &p.name
	return request
}

func (p producer) addPartitions(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	}
}

func (p producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p producer) commitOffset(group string, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	committed := kmsg.TxnOffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, Metadata: new("in a transaction")}
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, Group: group, ProducerID: p.id, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{committed}}},
	}
}

func (p producer) end(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

// finish ends the transaction and takes the epoch that KIP-890 gives for the next.
func (p *producer) finish(s session, commit bool) {
	if ended := ask[*kmsg.EndTxnResponse](s, p.end(commit)); ended.ErrorCode == 0 && ended.Version >= 5 {
		p.id, p.epoch = ended.ProducerID, ended.ProducerEpoch
	}
}

func (p producer) marker(t topic, partition int32, commit bool, coordinatorEpoch int32) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: commit, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: []int32{partition}}},
	}}}
}

// explicitTransactions keeps to the versions in which a client adds its partitions itself.
func (s session) explicitTransactions() {
	s.limit(kmsg.Produce, 0, 11)
	s.limit(kmsg.AddPartitionsToTxn, 0, 3)
	s.limit(kmsg.TxnOffsetCommit, 0, 4)
	s.limit(kmsg.EndTxn, 0, 4)
}

// implicitTransactions keeps to the versions of KIP-890's second protocol.
func (s session) implicitTransactions() {
	s.since(kmsg.Produce, 12)
	s.since(kmsg.TxnOffsetCommit, 5)
	s.since(kmsg.EndTxn, 5)
}
