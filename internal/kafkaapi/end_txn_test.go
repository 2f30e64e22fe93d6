package kafkaapi_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestEndTxnInEveryState(t *testing.T) {
	const fenced, illegal = "PRODUCER_FENCED", "INVALID_TXN_STATE"
	// The columns are abort and commit with the epoch before the current one,
	// and then with the current one. A success is shown by what it leads to.
	tests := []struct {
		versions txnVersions
		state    string
		want     [4]string
	}{
		{classicTxn, "Empty", [4]string{fenced, fenced, illegal, illegal}},
		{classicTxn, "Ongoing", [4]string{fenced, fenced, "CompleteAbort +0", "CompleteCommit +0"}},
		{classicTxn, "CompleteAbort", [4]string{fenced, fenced, "CompleteAbort +0", illegal}},
		{classicTxn, "CompleteCommit", [4]string{fenced, fenced, illegal, "CompleteCommit +0"}},
		{bumpingTxn, "Empty", [4]string{fenced, fenced, "CompleteAbort +1", illegal}},
		{bumpingTxn, "Ongoing", [4]string{fenced, fenced, "CompleteAbort +1", "CompleteCommit +1"}},
		{bumpingTxn, "CompleteAbort", [4]string{"CompleteAbort +0", illegal, "CompleteAbort +1", illegal}},
		{bumpingTxn, "CompleteCommit", [4]string{illegal, "CompleteCommit +0", "CompleteAbort +1", illegal}},
	}
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	for _, test := range tests {
		for column, want := range test.want {
			behind, commit := column < 2, column%2 == 1
			t.Run(fmt.Sprintf("%s/%s/behind=%t/commit=%t", test.versions.name, test.state, behind, commit), func(t *testing.T) {
				p := newWireProducer(t, broker, topic, test.versions)
				p.restart()
				if test.state != "Empty" {
					p.write("a")
				}
				if test.state == "CompleteAbort" || test.state == "CompleteCommit" {
					p.finish(test.state == "CompleteCommit")
				}
				before := p.transaction()
				if behind {
					p.epoch--
				}
				if code := errcode.Code(p.end(commit)); code != errcode.None {
					p.want("answer", code, want)
					p.want("the transaction after a refusal", p.transaction(), before)
					return
				}
				p.awaitTransaction(map[bool]string{true: "CompleteCommit", false: "CompleteAbort"}[commit])
				after := p.transaction()
				p.want("outcome", fmt.Sprintf("%s %+d", after.State, after.ProducerEpoch-before.ProducerEpoch), want)
				p.want("the producer's epoch", p.epoch, after.ProducerEpoch)
			})
		}
	}
}

func TestTheCoordinatorRefusesStrangers(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		p.write("a")
		before := p.transaction()
		otherProducer, otherID, ahead := p.twin(), p.twin(), p.twin()
		otherProducer.producerID += 1 << 40
		otherID.wireGroup = newWireGroup(p.t, p.broker)
		ahead.epoch += 5
		for stranger, want := range map[*wireProducer]errcode.Code{
			otherProducer: errcode.InvalidProducerIDMapping, otherID: errcode.InvalidProducerIDMapping, ahead: p.fencedCode(),
		} {
			p.wantCode("add", stranger.add(1), want)
			p.wantCode("add offsets", stranger.addOffsets(), want)
			p.wantCode("end", stranger.end(true), want)
		}
		otherProducer.sequence, ahead.sequence = 0, 0
		p.wantCode("produce as another", otherProducer.produce("b"), errcode.InvalidProducerIDMapping)
		p.wantCode("produce in a later epoch", ahead.produce("b"), errcode.InvalidProducerEpoch)
		p.want("the transaction", p.transaction(), before)

		otherID.id = ""
		p.wantCode("add without an id", otherID.add(1), errcode.InvalidRequest)
		p.wantCode("end without an id", otherID.end(true), errcode.InvalidRequest)
	})
}

func TestALateEndTxnCannotEndTheNextTransaction(t *testing.T) {
	broker := brokertest.Start(t)
	p := newWireProducer(t, broker, broker.CreateTopic(1), bumpingTxn)
	p.write("a")
	late := p.twin()
	p.finish(true)
	p.write("b")
	p.wantCode("the late commit", late.end(true), errcode.ProducerFenced)
	p.finish(false)
	p.wantCommitted(0, "[a b] stable 4 of 4, aborted from [2]")
}

func TestATransactionThatTimesOutIsAbortedAndItsProducerCanResume(t *testing.T) {
	var broker *brokertest.Broker
	if brokertest.OnKafka() {
		broker = brokertest.Start(t)
	} else {
		broker = brokertest.StartPenstock(t, map[string]string{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "5"})
	}
	for _, versions := range []txnVersions{classicTxn, bumpingTxn} {
		p := newWireProducer(t, broker, broker.CreateTopic(1), versions)
		p.timeoutMillis = 1
		p.restart()
		p.wantCode("add", p.add(0), errcode.None)
		p.awaitTransaction("CompleteAbort")
		p.want("epoch", p.transaction().ProducerEpoch, p.epoch+1)
		p.wantCode("produce", p.produce("late"), errcode.InvalidProducerEpoch)
		// To version 2 this looks like the retry of an abort, with the wrong outcome.
		p.wantCode("commit", p.end(true), map[bool]errcode.Code{false: errcode.ProducerFenced, true: errcode.InvalidTxnState}[versions.bumps()])

		p.timeoutMillis = 120_000
		p.wantCode("resume", p.resume(), errcode.None)
		p.write("a")
		p.finish(true)
		p.wantCommitted(0, "[a] stable 3 of 3, aborted from []")
	}
}

func TestTransactionsSurviveARestart(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	p := newWireProducer(t, broker, broker.CreateTopic(1), bumpingTxn)
	p.write("aborted")
	p.finish(false)
	p.write("open")
	p.wantCode("commit offset", p.commitOffset(7), errcode.None)
	before := p.transaction()

	broker.Restart()
	p.connect()
	p.want("the transaction", p.transaction(), before)
	p.wantCommitted(0, "[aborted] stable 2 of 3, aborted from [0]")
	p.write("more")
	p.finish(true)
	p.wantCommitted(0, "[aborted open more] stable 5 of 5, aborted from [0]")
	p.want("offset", p.stableOffset(), "7 NONE")
}

func TestATransactionCompletesWhenOneOfItsTopicsIsDeleted(t *testing.T) {
	broker := brokertest.Start(t)
	p := newWireProducer(t, broker, broker.CreateTopic(1), bumpingTxn)
	p.write("kept")
	other := p.twin()
	other.topic, other.sequence = broker.CreateTopic(1), 0
	other.write("gone")
	deleted := brokertest.Do[*kmsg.DeleteTopicsResponse](p.conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{other.topic.Name}, TimeoutMillis: 30_000})
	p.wantCode("delete", deleted.Topics[0].ErrorCode, errcode.None)
	p.finish(true)
	p.wantCommitted(0, "[kept] stable 2 of 2, aborted from []")
}
