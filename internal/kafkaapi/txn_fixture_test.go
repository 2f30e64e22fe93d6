package kafkaapi_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// txnVersions are the request versions of one generation of clients.
type txnVersions struct {
	name                                        string
	init, add, addOffsets, produce, commit, end int16
}

var (
	oldestTxn  = txnVersions{"oldest", 0, 0, 0, 3, 0, 0}
	classicTxn = txnVersions{"classic", 4, 3, 4, 11, 4, 4}
	bumpingTxn = txnVersions{"version 2", 5, 3, 4, 13, 6, 5}
)

func (v txnVersions) bumps() bool { return v.end >= 5 }

// forTxnVersions runs a test with a new producer and topic for each generation of clients.
func forTxnVersions(t *testing.T, test func(p *wireProducer)) {
	broker := brokertest.Start(t)
	for _, versions := range []txnVersions{oldestTxn, classicTxn, bumpingTxn} {
		t.Run(versions.name, func(t *testing.T) { test(newWireProducer(t, broker, broker.CreateTopic(2), versions)) })
	}
}

// wireProducer is a transactional producer that writes to partition 0. Its
// wireGroup's id is its transactional id too.
type wireProducer struct {
	*wireGroup
	versions      txnVersions
	topic         brokertest.Topic
	timeoutMillis int32
	producerID    int64
	epoch         int16
	sequence      int32
}

func newWireProducer(t *testing.T, broker *brokertest.Broker, topic brokertest.Topic, versions txnVersions) *wireProducer {
	t.Helper()
	p := &wireProducer{wireGroup: newWireGroup(t, broker), versions: versions, topic: topic, timeoutMillis: 120_000}
	brokertest.Eventually(t, "the transaction coordinator is found", func() bool {
		return brokertest.Do[*kmsg.FindCoordinatorResponse](p.conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: p.id}).ErrorCode == 0
	})
	p.restart()
	return p
}

// settled repeats a request for as long as a client would.
func (p *wireProducer) settled(send func() int16) (code int16) {
	p.t.Helper()
	brokertest.Eventually(p.t, "the coordinator gives a final answer", func() bool {
		switch code = send(); errcode.Code(code) {
		case errcode.ConcurrentTransactions, errcode.CoordinatorLoadInProgress, errcode.CoordinatorNotAvailable, errcode.NotCoordinator, errcode.NotEnoughReplicas:
			return false
		default:
			return true
		}
	})
	return code
}

// twin returns a copy that will go its own way, such as a zombie.
func (p *wireProducer) twin() *wireProducer { return new(*p) }

func (p *wireProducer) initOnce(producerID int64, epoch int16) int16 {
	response := brokertest.Do[*kmsg.InitProducerIDResponse](p.conn, &kmsg.InitProducerIDRequest{
		Version: p.versions.init, TransactionalID: &p.id, TransactionTimeoutMillis: p.timeoutMillis, ProducerID: producerID, ProducerEpoch: epoch,
	})
	if response.ErrorCode == 0 {
		p.producerID, p.epoch, p.sequence = response.ProducerID, response.ProducerEpoch, 0
	}
	return response.ErrorCode
}

// restart is a new instance of the application.
func (p *wireProducer) restart() {
	p.t.Helper()
	p.wantCode("init", p.settled(func() int16 { return p.initOnce(-1, -1) }), errcode.None)
}

func (p *wireProducer) resume() int16 {
	return p.settled(func() int16 { return p.initOnce(p.producerID, p.epoch) })
}

func (p *wireProducer) addRequest(indexes ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		Version: p.versions.add, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic.Name, Partitions: indexes}},
	}
}

func (p *wireProducer) add(indexes ...int32) int16 {
	return p.settled(func() int16 {
		return brokertest.Do[*kmsg.AddPartitionsToTxnResponse](p.conn, p.addRequest(indexes...)).Topics[0].Partitions[0].ErrorCode
	})
}

func (p *wireProducer) addOffsets() int16 {
	return p.settled(func() int16 {
		return brokertest.Do[*kmsg.AddOffsetsToTxnResponse](p.conn, &kmsg.AddOffsetsToTxnRequest{
			Version: p.versions.addOffsets, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Group: p.id,
		}).ErrorCode
	})
}

func (p *wireProducer) records(transactional bool, values ...string) batch.Batch {
	return brokertest.Batch(batch.Options{
		Idempotent: true, Transactional: transactional, ProducerID: p.producerID, ProducerEpoch: p.epoch, BaseSequence: p.sequence,
	}, values...)
}

// produce sends a transactional batch without adding its partition.
func (p *wireProducer) produce(values ...string) int16 {
	request := p.topic.ProduceRequest(p.versions.produce, p.records(true, values...))
	request.TransactionID = &p.id
	code := p.settled(func() int16 {
		return brokertest.Do[*kmsg.ProduceResponse](p.conn, request).Topics[0].Partitions[0].ErrorCode
	})
	if code == 0 {
		p.sequence += int32(len(values))
	}
	return code
}

func (p *wireProducer) write(values ...string) {
	p.t.Helper()
	if !p.versions.bumps() {
		p.wantCode("add", p.add(0), errcode.None)
	}
	p.wantCode("produce", p.produce(values...), errcode.None)
}

func (p *wireProducer) end(commit bool) int16 {
	return p.settled(func() int16 {
		response := brokertest.Do[*kmsg.EndTxnResponse](p.conn, &kmsg.EndTxnRequest{
			Version: p.versions.end, TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Commit: commit,
		})
		if response.ErrorCode == 0 && p.versions.bumps() {
			p.producerID, p.epoch, p.sequence = response.ProducerID, response.ProducerEpoch, 0
		}
		return response.ErrorCode
	})
}

// finish ends the transaction and waits for its markers.
func (p *wireProducer) finish(commit bool) {
	p.t.Helper()
	p.wantCode("end", p.end(commit), errcode.None)
	p.awaitTransaction(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
}

func (p *wireProducer) transaction() (state kmsg.DescribeTransactionsResponseTransactionState) {
	p.settled(func() int16 {
		state = brokertest.Do[*kmsg.DescribeTransactionsResponse](p.conn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}}).TransactionStates[0]
		return state.ErrorCode
	})
	return state
}

func (p *wireProducer) awaitTransaction(state string) {
	p.t.Helper()
	brokertest.Eventually(p.t, "the transaction is "+state, func() bool { return p.transaction().State == state })
}

// fencedCode is what the coordinator tells this generation of a zombie.
func (p *wireProducer) fencedCode() errcode.Code {
	if p.versions == oldestTxn {
		return errcode.InvalidProducerEpoch
	}
	return errcode.ProducerFenced
}

func (p *wireProducer) committedFetch(offset int64) *kmsg.FetchRequest {
	request := p.topic.FetchRequest(12, offset)
	request.IsolationLevel = 1
	return request
}

// readCommitted describes a read_committed fetch of partition 0.
func (p *wireProducer) readCommitted(request *kmsg.FetchRequest) string {
	p.t.Helper()
	return p.summarize(brokertest.Do[*kmsg.FetchResponse](p.conn, request))
}

func (p *wireProducer) summarize(response *kmsg.FetchResponse) string {
	p.t.Helper()
	result := response.Topics[0].Partitions[0]
	p.wantCode("fetch", result.ErrorCode, errcode.None)
	aborted := []int64{}
	for _, transaction := range result.AbortedTransactions {
		aborted = append(aborted, transaction.FirstOffset)
	}
	return fmt.Sprintf("%v stable %d of %d, aborted from %v", p.conn.Values(result.RecordBatches), result.LastStableOffset, result.HighWatermark, aborted)
}

// wantCommitted waits because Kafka moves its offsets a moment after it answers.
func (p *wireProducer) wantCommitted(offset int64, want string) {
	p.t.Helper()
	var got string
	defer func() { p.want("read_committed", got, want) }()
	brokertest.Eventually(p.t, "the fetch is as expected", func() bool {
		got = p.readCommitted(p.committedFetch(offset))
		return got == want || !brokertest.OnKafka()
	})
}
