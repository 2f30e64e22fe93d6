package kafkaapi_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// longPoll makes a fetch wait for longer than a test does, so only a wake-up can answer it.
func longPoll(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.MaxWaitMillis = int32(2 * brokertest.Timeout.Milliseconds())
	return request
}

func TestFetchNeverSendsNullRecords(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	for _, offset := range []int64{0, 5} {
		w.Send(w.topic.FetchRequest(11, offset))
		if frame := w.ReceiveFrame(); !bytes.HasSuffix(frame, make([]byte, 4)) {
			t.Errorf("from offset %d the records have length % x, want 0", offset, frame[len(frame)-4:])
		}
	}
}

func TestFetchLimitsAreSoftForTheFirstBatchOnly(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 3)
	w.appendToEach(3, "a", "b")
	w.appendToEach(3, "c")
	firstBytes := int32(len(plainBatch("a", "b")))

	request := w.topic.FetchRequest(12, 3, 1, 0)
	request.MaxBytes = 1
	w.want("a limit of one byte", w.summary(w.fetch(request)), "[0:[] 1:[a b] 2:[]]")

	request = w.topic.FetchRequest(12, 0, 0, 0)
	for i, maxBytes := range []int32{1, firstBytes - 1, firstBytes + 1} {
		request.Topics[0].Partitions[i].PartitionMaxBytes = maxBytes
	}
	w.want("limits for each partition", w.summary(w.fetch(request)), "[0:[a b] 1:[] 2:[a b]]")
}

func TestFetchOutsideTheLogIsOutOfRange(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 3)
	w.appendToEach(3, "a")
	w.want("fetch", w.summary(w.fetch(w.topic.FetchRequest(12, -1, 1, 2))), "[0:OFFSET_OUT_OF_RANGE 1:[] 2:OFFSET_OUT_OF_RANGE]")
}

func TestALongPollIsWokenByTheAppendAndHoldsItsPlace(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 2)
	fetch, behind := longPoll(w.topic.FetchRequest(12, 0, 0)), w.topic.ProduceRequest(9, plainBatch("behind"))
	fetch.MinBytes = int32(2 * len(plainBatch("a")))
	w.Send(fetch, behind)

	other := w.broker.Dial()
	other.Append(w.topic, "a")
	second := w.topic.ProduceRequest(9, plainBatch("b"))
	second.Topics[0].Partitions[0].Partition = 1
	brokertest.Do[*kmsg.ProduceResponse](other, second)

	w.want("the fetch", w.summary(brokertest.Receive[*kmsg.FetchResponse](w.Conn, fetch)), "[0:[a] 1:[b]]")
	w.want("the offset of the request behind it", brokertest.Receive[*kmsg.ProduceResponse](w.Conn, behind).Topics[0].Partitions[0].BaseOffset, 1)
}

func TestALongPollEndsWithoutRecords(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 2)
	w.want("with an error", w.summary(w.fetch(longPoll(w.topic.FetchRequest(12, 0, 9)))), "[0:[] 1:OFFSET_OUT_OF_RANGE]")
	w.want("with no partition", w.summary(w.fetch(longPoll(w.topic.FetchRequest(12)))), "[]")
	brief := w.topic.FetchRequest(12, 0)
	brief.MaxWaitMillis = 20
	w.want("at its deadline", w.summary(w.fetch(brief)), "[0:[]]")
}

func TestALongPollEndsWhenItsTopicIsDeletedOrTheBrokerStops(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	deleted, kept := newWireTopic(t, broker, 1), newWireTopic(t, broker, 1)
	park := func(w *wireTopic) *kmsg.FetchRequest {
		// Both arrive in one read, so the second is parked when the first is answered.
		first, second := w.topic.FetchRequest(12, 0), longPoll(w.topic.FetchRequest(12, 0))
		w.Send(first, second)
		w.ReceiveFrame()
		return second
	}
	onDeleted, onKept := park(deleted), park(kept)
	askDeleteTopics(broker.Dial(), 6, kmsg.DeleteTopicsRequestTopic{TopicID: deleted.topic.ID})
	deleted.want("after deletion", deleted.summary(brokertest.Receive[*kmsg.FetchResponse](deleted.Conn, onDeleted)), "[0:UNKNOWN_TOPIC_OR_PARTITION]")
	broker.Stop()
	kept.want("at shutdown", kept.summary(brokertest.Receive[*kmsg.FetchResponse](kept.Conn, onKept)), "[0:[]]")
}

func TestFetchCrossesSegmentsAndRestarts(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1, "segment.bytes", "1048576")
	var written []string
	for i := range 12 {
		written = append(written, fmt.Sprint(i, strings.Repeat("x", 300_000)))
		w.Append(w.topic, written[i])
	}
	w.restart()
	for offset := 0; offset < len(written); {
		values := w.Values(w.Fetch(w.topic, int64(offset)).RecordBatches)
		if len(values) == 0 || strings.Join(values, "") != strings.Join(written[offset:offset+len(values)], "") {
			t.Fatalf("the %d records from offset %d are not those written", len(values), offset)
		}
		offset += len(values)
	}
}

func TestRetentionMovesTheStartAndKeepsTheOffsets(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, map[string]string{"log.retention.check.interval.ms": "10"}), 1, "retention.ms", "60000")
	w.Produce(w.topic, batchAtTimes(0, 1000, 2000))
	brokertest.Eventually(t, "the old records expire", func() bool { return w.ListOffset(w.topic, 7, -2).Offset == 2 })
	w.wantCode("fetch", w.Fetch(w.topic, 1).ErrorCode, errcode.OffsetOutOfRange)
	w.restart()
	w.want("the next offset", w.Append(w.topic, "fresh"), 2)
	w.want("the log start", w.Fetch(w.topic, 2).LogStartOffset, 2)
}
