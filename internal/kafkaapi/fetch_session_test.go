package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func inSession(id, epoch int32, request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.SessionID, request.SessionEpoch = id, epoch
	return request
}

func TestASessionThatIsEmptiedAnswersTheRequestWithoutOne(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	w.appendToEach(1, "a")
	id := w.fetch(inSession(0, 0, w.topic.FetchRequest(12, 1))).SessionID
	request := inSession(id, 1, w.topic.FetchRequest(12, 0))
	request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: w.topic.Name, Partitions: []int32{0}}}
	answer := w.fetch(request)
	w.want("the session", answer.SessionID, 0)
	w.want("the records", w.summary(answer), "[0:[a]]")
}

func TestPartitionsTakeTurnsFromTheFirstIncrementalFetch(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 2)
	w.appendToEach(2, "a")
	fetchOne := func(id, epoch int32, offsets ...int64) *kmsg.FetchResponse {
		request := inSession(id, epoch, w.topic.FetchRequest(12, offsets...))
		request.MaxBytes = 1
		return w.fetch(request)
	}
	id := fetchOne(0, 0, 0, 0).SessionID
	w.want("the first turn", w.summary(fetchOne(id, 1)), "[0:[a]]")
	w.want("the second turn", w.summary(fetchOne(id, 2)), "[1:[a]]")
}

func TestASessionReportsOnlyWhatChanged(t *testing.T) {
	for _, version := range []int16{7, 12, 18} {
		w := newWireTopic(t, brokertest.Start(t), 3)
		opened := w.fetch(inSession(0, 0, w.topic.FetchRequest(version, 0, 0, 0)))
		w.want("the full answer", w.summary(opened), "[0:[] 1:[] 2:[]]")
		id := opened.SessionID
		if id == 0 {
			t.Fatal("no session was opened")
		}
		w.want("nothing new", w.summary(w.fetch(inSession(id, 1, w.topic.FetchRequest(version)))), "[]")
		w.appendToEach(2, "a")
		w.want("new records", w.summary(w.fetch(inSession(id, 2, w.topic.FetchRequest(version)))), "[0:[a] 1:[a]]")

		request := inSession(id, 3, w.topic.FetchRequest(version, 1))
		request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: w.topic.Name, TopicID: w.topic.ID, Partitions: []int32{1}}}
		w.want("one moved on and one forgotten", w.summary(w.fetch(request)), "[]")

		w.wantCode("a repeated epoch", w.fetch(inSession(id, 3, w.topic.FetchRequest(version))).ErrorCode, errcode.InvalidFetchSessionEpoch)
		w.want("the id after closing", w.fetch(inSession(id, -1, w.topic.FetchRequest(version, 1))).SessionID, 0)
		w.wantCode("a closed session", w.fetch(inSession(id, 4, w.topic.FetchRequest(version))).ErrorCode, errcode.FetchSessionIDNotFound)
	}
}

func TestASessionTakesItsPartitionsInTurn(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 2)
	id := w.fetch(inSession(0, 0, w.topic.FetchRequest(12, 0, 0))).SessionID
	w.appendToEach(2, "a")
	for epoch, want := range []string{"[0:[a] 1:[]]", "[1:[a]]", "[0:[a]]"} {
		request := inSession(id, int32(epoch+1), w.topic.FetchRequest(12))
		request.MaxBytes = 1
		w.want("the turn", w.summary(w.fetch(request)), want)
	}
}

func TestWithoutAFreeSlotAFetchGetsAFullAnswerAndNoSession(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, map[string]string{"max.incremental.fetch.session.cache.slots": "1"}), 2)
	open := func() *kmsg.FetchRequest { return inSession(0, 0, w.topic.FetchRequest(12, 0, 0)) }
	holder := w.broker.Dial()
	brokertest.Do[*kmsg.FetchResponse](holder, open())
	declined := w.fetch(open())
	w.want("declined", []any{declined.SessionID, w.summary(declined)}, "[0 [0:[] 1:[]]]")
	_ = holder.Close()
	brokertest.Eventually(t, "the slot is free", func() bool { return w.fetch(open()).SessionID != 0 })
}
