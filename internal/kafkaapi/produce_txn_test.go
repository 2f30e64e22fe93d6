package kafkaapi_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestAWriteOutsideItsTransactionIsRefused(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		want := map[txnVersions]errcode.Code{
			oldestTxn: errcode.InvalidTxnState, classicTxn: errcode.TransactionAbortable, bumpingTxn: errcode.InvalidProducerEpoch,
		}[p.versions]
		if !p.versions.bumps() {
			p.wantCode("before the transaction", p.produce("early"), want)
			p.wantCode("add another partition", p.add(1), errcode.None)
			p.wantCode("beside the transaction", p.produce("astray"), want)
		}
		p.write("a")
		late := p.twin()
		p.finish(false)
		p.wantCode("after the marker", late.produce("late"), want)
		p.wantCommitted(0, "[a] stable 2 of 2, aborted from [0]")
	})
}

func TestTransactionalWritesKeepTheRulesOfIdempotence(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		retry := p.twin()
		p.write("a")
		p.wantCode("a duplicate", retry.produce("a"), errcode.None)
		retry.sequence++
		p.wantCode("a gap", retry.produce("c"), errcode.OutOfOrderSequenceNumber)
		p.wantCode("a plain batch inside the transaction", p.conn.Produce(p.topic, p.records(false, "b")).ErrorCode, errcode.InvalidTxnState)
		p.wantCode("no transactional id", p.conn.Produce(p.topic, p.records(true, "b")).ErrorCode, errcode.TransactionalIDAuthorizationFailed)
		p.finish(true)
		p.wantCommitted(0, "[a] stable 2 of 2, aborted from []")

		// An unknown producer may have lost its state to expiry, but not if each transaction starts at 0.
		stranger := newWireProducer(p.t, p.broker, p.topic, p.versions)
		stranger.sequence = 5
		p.wantCode("add", stranger.add(0), errcode.None)
		p.wantCode("an unknown producer", stranger.produce("d"), map[bool]errcode.Code{true: errcode.OutOfOrderSequenceNumber}[p.versions.bumps()])
	})
}

func TestOneProduceAddsAllItsPartitions(t *testing.T) {
	broker := brokertest.Start(t)
	p := newWireProducer(t, broker, broker.CreateTopic(2), bumpingTxn)
	request := p.topic.ProduceRequest(12, p.records(true, "a"), p.records(true, "b"), p.records(true, "c"))
	request.TransactionID = &p.id
	codes := map[int32]errcode.Code{}
	for _, result := range brokertest.Do[*kmsg.ProduceResponse](p.conn, request).Topics[0].Partitions {
		codes[result.Partition] = errcode.Code(result.ErrorCode)
	}
	p.want("codes", codes, "map[0:NONE 1:NONE 2:UNKNOWN_TOPIC_OR_PARTITION]")
	p.want("partitions", slices.Sorted(slices.Values(p.transaction().Topics[0].Partitions)), []int32{0, 1})
}

func TestAddPartitionsToTxnAddsAllOrNone(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		codes := map[int32]errcode.Code{}
		for _, result := range brokertest.Do[*kmsg.AddPartitionsToTxnResponse](p.conn, p.addRequest(0, 2)).Topics[0].Partitions {
			codes[result.Partition] = errcode.Code(result.ErrorCode)
		}
		p.want("codes", codes, "map[0:OPERATION_NOT_ATTEMPTED 2:UNKNOWN_TOPIC_OR_PARTITION]")
		p.want("state", p.transaction().State, "Empty")
	})
}

func TestALeaderMayAddOrVerifyPartitions(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(2)
	for version := int16(4); version <= 5; version++ {
		p := newWireProducer(t, broker, topic, classicTxn)
		ask := func(verifyOnly bool, indexes ...int32) string {
			response := brokertest.Do[*kmsg.AddPartitionsToTxnResponse](p.conn, &kmsg.AddPartitionsToTxnRequest{
				Version: version, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
					TransactionalID: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, VerifyOnly: verifyOnly,
					Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic.Name, Partitions: indexes}},
				}},
			})
			codes := map[int32]errcode.Code{}
			for _, result := range response.Transactions[0].Topics[0].Partitions {
				codes[result.Partition] = errcode.Code(result.ErrorCode)
			}
			return fmt.Sprint(codes)
		}
		p.want("add", ask(false, 1), "map[1:NONE]")
		p.want("verify", ask(true, 0, 1), "map[0:TRANSACTION_ABORTABLE 1:NONE]")
		p.want("partitions", p.transaction().Topics[0].Partitions, []int32{1})
	}
}

func TestAWriteIsRetriedWhileThereIsNoCoordinator(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	p := &wireProducer{wireGroup: newWireGroup(t, broker), topic: broker.CreateTopic(1)}
	for _, version := range []int16{3, 12} {
		request := p.topic.ProduceRequest(version, p.records(true, "a"))
		request.TransactionID = &p.id
		p.wantCode("produce", brokertest.Do[*kmsg.ProduceResponse](p.conn, request).Topics[0].Partitions[0].ErrorCode, errcode.NotEnoughReplicas)
	}
}

func TestVerificationCanBeTurnedOffForClassicProducers(t *testing.T) {
	broker := brokertest.StartPenstock(t, map[string]string{"transaction.partition.verification.enable": "false"})
	p := newWireProducer(t, broker, broker.CreateTopic(1), classicTxn)
	p.wantCode("produce", p.produce("hanging"), errcode.None)
	p.wantCommitted(0, "[] stable 0 of 1, aborted from []")
	p.producerID, p.sequence = -1, 0
	p.wantCode("produce without a producer", p.produce("lost"), errcode.InvalidTxnState)
}

func TestReadCommittedStopsAtTheFirstOpenTransaction(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		other := newWireProducer(p.t, p.broker, p.topic, p.versions)
		p.conn.Append(p.topic, "plain")
		p.write("p1")
		other.write("o1")
		p.write("p2")
		p.wantCommitted(0, "[plain] stable 1 of 4, aborted from []")
		p.wantCommitted(3, "[] stable 1 of 4, aborted from []")
		p.want("read_uncommitted", p.readCommitted(p.topic.FetchRequest(12, 0)), "[plain p1 o1 p2] stable 1 of 4, aborted from []")
		for level, want := range []int64{4, 1} {
			request := p.topic.ListOffsetsRequest(7, 0, -1)
			request.IsolationLevel = int8(level)
			p.want("latest", brokertest.Do[*kmsg.ListOffsetsResponse](p.conn, request).Topics[0].Partitions[0].Offset, want)
		}

		p.finish(false)
		p.wantCommitted(0, "[plain p1] stable 2 of 5, aborted from [1]")
		other.finish(true)
		p.wantCommitted(3, "[p2] stable 6 of 6, aborted from [1]")
		p.wantCommitted(5, "[] stable 6 of 6, aborted from []")
	})
}

func TestAMarkerWakesAParkedReadCommittedFetch(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		p.write("a")
		consumer, request := p.broker.Dial().For(p.t), p.committedFetch(0)
		request.MaxWaitMillis = 600_000
		consumer.Send(request)
		p.write("b")
		p.finish(true)
		p.want("fetch", p.summarize(brokertest.Receive[*kmsg.FetchResponse](consumer, request)), "[a b] stable 3 of 3, aborted from []")
	})
}
