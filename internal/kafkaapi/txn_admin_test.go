package kafkaapi_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (p *wireProducer) describeProducers(topic string, index int32) kmsg.DescribeProducersResponseTopicPartition {
	return brokertest.Do[*kmsg.DescribeProducersResponse](p.conn, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{index}}},
	}).Topics[0].Partitions[0]
}

func (p *wireProducer) writeMarker(version int16, index int32, marker kmsg.WriteTxnMarkersRequestMarker) int16 {
	marker.ProducerID, marker.Topics = p.producerID, []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.topic.Name, Partitions: []int32{index}}}
	return brokertest.Do[*kmsg.WriteTxnMarkersResponse](p.conn, &kmsg.WriteTxnMarkersRequest{
		Version: version, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker},
	}).Markers[0].Topics[0].Partitions[0].ErrorCode
}

func TestDescribeProducersShowsOpenTransactions(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		described := func() []any {
			state := p.describeProducers(p.topic.Name, 0).ActiveProducers[0]
			return []any{state.ProducerID, state.ProducerEpoch, state.LastSequence, state.CurrentTxnStartOffset, state.CoordinatorEpoch >= 0, state.LastTimestamp > 0}
		}
		p.conn.Append(p.topic, "plain")
		p.write("a", "b")
		p.want("open", described(), []any{p.producerID, p.epoch, 1, 1, false, true})
		p.finish(true)
		p.want("ended", described(), []any{p.producerID, p.epoch, p.sequence - 1, -1, true, true})

		p.wantCode("no partition", p.describeProducers(p.topic.Name, 2).ErrorCode, errcode.UnknownTopicOrPartition)
		p.wantCode("a bad name", p.describeProducers("no spaces", 0).ErrorCode, errcode.InvalidTopic)
	})
}

func TestAnOperatorCanAbortAHangingTransaction(t *testing.T) {
	broker := brokertest.Start(t)
	for version := int16(1); version <= 2; version++ {
		p := newWireProducer(t, broker, broker.CreateTopic(1), classicTxn)
		p.restart()
		p.write("a")
		abort := kmsg.WriteTxnMarkersRequestMarker{ProducerEpoch: p.epoch - 1}
		p.wantCode("an old epoch", p.writeMarker(version, 0, abort), errcode.InvalidProducerEpoch)
		abort.ProducerEpoch = p.epoch
		p.wantCode("no partition", p.writeMarker(version, 1, abort), errcode.UnknownTopicOrPartition)
		if version >= 2 {
			bumped := abort
			bumped.TransactionVersion = 2
			p.wantCode("the marker of the transaction before", p.writeMarker(version, 0, bumped), errcode.InvalidProducerEpoch)
		}
		p.wantCode("abort", p.writeMarker(version, 0, abort), errcode.None)
		abort.CoordinatorEpoch = -1
		p.wantCode("an old coordinator", p.writeMarker(version, 0, abort), errcode.TransactionCoordinatorFenced)
		p.wantCommitted(0, "[a] stable 2 of 2, aborted from [0]")
	}
}

func TestDescribeTransactionsFollowsTheState(t *testing.T) {
	forTxnVersions(t, func(p *wireProducer) {
		described := func() []any {
			state := p.transaction()
			return []any{state.State, state.ProducerID, state.ProducerEpoch, state.TimeoutMillis, state.StartTimestamp > 0, len(state.Topics)}
		}
		p.want("new", described(), []any{"Empty", p.producerID, 0, 120_000, false, 0})
		p.write("a")
		p.want("open", described(), []any{"Ongoing", p.producerID, 0, 120_000, true, 1})
		p.finish(true)
		p.want("ended", described(), []any{"CompleteCommit", p.producerID, p.epoch, 120_000, true, 0})

		p.id = brokertest.UniqueName("missing")
		p.wantCode("an unknown id", p.transaction().ErrorCode, errcode.TransactionalIDNotFound)
		p.id = ""
		p.wantCode("an empty id", p.transaction().ErrorCode, errcode.InvalidRequest)
	})
}

func TestListTransactionsFilters(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	idle, open := newWireProducer(t, broker, topic, classicTxn), newWireProducer(t, broker, topic, classicTxn)
	open.write("a")
	tests := map[string]struct {
		change func(*kmsg.ListTransactionsRequest)
		want   string
	}{
		"both":          {func(r *kmsg.ListTransactionsRequest) { r.Version = 0 }, "[NONE [] [Empty Ongoing]]"},
		"producer":      {func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{idle.producerID} }, "[NONE [] [Empty]]"},
		"state":         {func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Dead"} }, "[NONE [] [Ongoing]]"},
		"unknown state": {func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"ongoing"} }, "[NONE [ongoing] []]"},
		"duration":      {func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 3_600_000 }, "[NONE [] [Empty]]"},
		"pattern": {func(r *kmsg.ListTransactionsRequest) {
			r.TransactionalIDPattern = new("g|" + regexp.QuoteMeta(open.id))
		}, "[NONE [] [Ongoing]]"},
		"part of an id": {func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("group") }, "[NONE [] []]"},
		"bad pattern":   {func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("(") }, "[INVALID_REGULAR_EXPRESSION [] []]"},
	}
	for name, test := range tests {
		request := &kmsg.ListTransactionsRequest{Version: 2, ProducerIDFilters: []int64{open.producerID, idle.producerID}, DurationFilterMillis: -1}
		test.change(request)
		response := brokertest.Do[*kmsg.ListTransactionsResponse](open.conn, request)
		var states []string
		for _, listed := range response.TransactionStates {
			states = append(states, listed.TransactionState)
		}
		slices.Sort(states)
		open.want(name, []any{errcode.Code(response.ErrorCode), response.UnknownStateFilters, states}, test.want)
	}
}
