package kafkaapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestEveryProduceVersionIsReadByEveryFetchVersion(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	var written []string
	for version := int16(3); version <= kafka.ProduceMaxVersion; version++ {
		value := fmt.Sprint("v", version)
		result := w.produce(w.topic.ProduceRequest(version, plainBatch(value)))[0]
		w.want(value, []int64{int64(result.ErrorCode), result.BaseOffset, result.LogAppendTime}, []int{0, len(written), -1})
		written = append(written, value)
	}
	for version := int16(kafka.FetchMinVersion); version <= kafka.FetchMaxVersion; version++ {
		got := w.fetch(w.topic.FetchRequest(version, 0)).Topics[0].Partitions[0]
		w.want(fmt.Sprint("fetch v", version), w.Values(got.RecordBatches), written)
		w.want("high watermark, last stable offset and preferred replica",
			[]int64{got.HighWatermark, got.LastStableOffset, int64(got.PreferredReadReplica)}, []int{len(written), len(written), -1})
	}
}

func TestBatchesAreStoredAsSentButForTheirStamp(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		// The large one inflates off the reactor.
		for _, valueBytes := range []int{10, 300_000} {
			sent := brokertest.Batch(batch.Options{Compression: codec}, strings.Repeat("a", valueBytes), strings.Repeat("b", valueBytes))
			result := w.Produce(w.topic, sent)
			w.wantCode(codec.String(), result.ErrorCode, errcode.None)
			sent.Stamp(result.BaseOffset, 0)
			if got := w.Fetch(w.topic, result.BaseOffset).RecordBatches; !slices.Equal(got, sent) {
				t.Errorf("%v: the stored batch differs from the one sent", codec)
			}
		}
	}
}

func TestBadBatchesAreRefusedAndLeaveTheLogUntouched(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1, "max.message.bytes", "5000")
	good, gzipped := plainBatch("a", "b"), brokertest.Batch(batch.Options{Compression: batch.Gzip}, "a", "b")
	flipped := slices.Clone(good)
	flipped[len(flipped)-2] ^= 1
	for _, c := range []struct {
		name    string
		version int16
		data    []byte
		want    errcode.Code
	}{
		{"two batches", 9, slices.Concat(good, good), errcode.InvalidRecord},
		{"no batch", 9, []byte{}, errcode.InvalidRecord},
		{"a flipped bit", 9, flipped, errcode.CorruptMessage},
		{"a base offset", 9, altered(good, func(b *kmsg.RecordBatch) { b.FirstOffset = 7 }), errcode.InvalidRecord},
		{"a control batch", 9, altered(good, func(b *kmsg.RecordBatch) { b.Attributes |= 0x20 }), errcode.InvalidRecord},
		{"a count against the offset delta", 9, altered(good, func(b *kmsg.RecordBatch) { b.NumRecords++ }), errcode.InvalidRecord},
		{"fewer records than counted", 9, altered(good, func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }), errcode.InvalidRecord},
		{"more compressed records than counted", 9, altered(gzipped, func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), errcode.InvalidRecord},
		{"zstd before its version", 6, brokertest.Batch(batch.Options{Compression: batch.Zstd}, "a"), errcode.UnsupportedCompressionType},
		{"over max.message.bytes", 9, plainBatch(strings.Repeat("a", 5000)), errcode.MessageTooLarge},
		{"a timestamp of tomorrow", 9, batchAtTimes(batch.LZ4, time.Now().Add(24*time.Hour).UnixMilli()), errcode.InvalidTimestamp},
	} {
		result := w.produce(w.topic.ProduceRequest(c.version, c.data))[0]
		w.want(c.name, []any{errcode.Code(result.ErrorCode), result.BaseOffset}, []any{c.want, -1})
	}
	w.want("the offset of the next good batch", w.Append(w.topic, "good"), 0)
	w.want("the log", w.Values(w.Fetch(w.topic, 0).RecordBatches), []string{"good"})
}

func TestABatchThatInflatesPastTheCapIsRefused(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
	bomb := brokertest.Batch(batch.Options{Compression: batch.Zstd}, string(make([]byte, 65<<20)))
	result := w.Produce(w.topic, bomb)
	w.wantCode("produce", result.ErrorCode, errcode.MessageTooLarge)
	w.want("the message names the cause", strings.Contains(*result.ErrorMessage, "inflates"), true)
	w.want("end offset", w.endOffset(), 0)
}

func TestACompactedTopicNamesTheRecordWithoutAKey(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1, "cleanup.policy", "compact")
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("k")})
	builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli()})
	result := w.Produce(w.topic, builder.Finish(batch.Options{}))
	w.wantCode("produce", result.ErrorCode, errcode.InvalidRecord)
	if len(result.ErrorRecords) != 1 || result.ErrorRecords[0].RelativeOffset != 1 {
		t.Errorf("the records blamed are %+v, want the second", result.ErrorRecords)
	}
}

func TestOnePartitionOfAProduceFailsAlone(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 2)
	bad := altered(plainBatch("b"), func(b *kmsg.RecordBatch) { b.FirstOffset = 1 })
	var codes []errcode.Code
	for _, result := range w.produce(w.topic.ProduceRequest(9, bad, plainBatch("a"), plainBatch("c"))) {
		codes = append(codes, errcode.Code(result.ErrorCode))
	}
	w.want("errors", codes, []errcode.Code{errcode.InvalidRecord, errcode.None, errcode.UnknownTopicOrPartition})
	w.want("the logs", w.summary(w.fetch(w.topic.FetchRequest(12, 0, 0))), "[0:[] 1:[a]]")
}

func TestProduceAndFetchCreateNoTopic(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	missing := brokertest.Topic{Name: brokertest.UniqueName("missing"), ID: [16]byte{9, 9, 9}}
	for version, want := range map[int16]errcode.Code{12: errcode.UnknownTopicOrPartition, 13: errcode.UnknownTopicID} {
		w.wantCode("produce", w.produce(missing.ProduceRequest(version, plainBatch("a")))[0].ErrorCode, want)
		w.wantCode("fetch", w.fetch(missing.FetchRequest(version, 0)).Topics[0].Partitions[0].ErrorCode, want)
	}
	w.want("the topic is listed", topicIsListed(w.Conn, missing.Name), false)
}

func TestAcks(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	withAcks := func(acks int16, data []byte) *kmsg.ProduceRequest {
		request := w.topic.ProduceRequest(9, data)
		request.Acks = acks
		return request
	}
	w.wantCode("acks=2", w.produce(withAcks(2, plainBatch("never")))[0].ErrorCode, errcode.InvalidRequiredAcks)
	w.Send(withAcks(0, plainBatch("unanswered")))
	w.want("the offset after acks=0", w.produce(withAcks(1, plainBatch("answered")))[0].BaseOffset, 1)

	w.Send(withAcks(0, altered(plainBatch("bad"), func(b *kmsg.RecordBatch) { b.FirstOffset = 1 })))
	w.ExpectClosed()
}

func TestTheLargestTimestampIsTakenFromTheRecords(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	now := time.Now().UnixMilli()
	for _, codec := range []batch.Compression{batch.None, batch.Snappy} {
		sent := altered(batchAtTimes(codec, now, now+50, now+10), func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })
		stored := batch.Batch(w.Fetch(w.topic, w.Produce(w.topic, sent).BaseOffset).RecordBatches)
		w.want("largest timestamp and checksum", []any{stored.MaxTimestamp(), stored.CRCValid()}, []any{now + 50, true})
	}
}

func TestLogAppendTimeIsStampedAndReturned(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1, "message.timestamp.type", "LogAppendTime")
	before := time.Now().UnixMilli()
	result := w.Produce(w.topic, batchAtTimes(batch.None, 5, 6))
	w.wantCode("produce", result.ErrorCode, errcode.None)
	if result.LogAppendTime < before || result.LogAppendTime > time.Now().UnixMilli() {
		t.Errorf("the append time %d is not the time of the request, %d", result.LogAppendTime, before)
	}
	stored := batch.Batch(w.Fetch(w.topic, 0).RecordBatches)
	w.want("stored", []any{stored.LogAppendTime(), stored.MaxTimestamp(), stored.CRCValid()}, []any{true, result.LogAppendTime, true})
}

func TestALoneReplicaMeetsAnyMinimumInSync(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1, "min.insync.replicas", "2")
	w.wantCode("produce", w.Produce(w.topic, plainBatch("a")).ErrorCode, errcode.None)
}

func TestClientsCannotWriteToTheOffsetsTopic(t *testing.T) {
	broker := brokertest.Start(t)
	newWireGroup(t, broker)
	w := newWireTopic(t, broker, 1)
	request := brokertest.Topic{Name: "__consumer_offsets"}.ProduceRequest(9, plainBatch("a"))
	w.wantCode("produce", w.produce(request)[0].ErrorCode, errcode.InvalidTopic)
}

func TestPipelinedRequestsKeepTheirOrderBehindSyncs(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1, "flush.messages", "1")
	const count = 200
	var requests []kmsg.Request
	for i := range count {
		requests = append(requests, w.topic.ProduceRequest(9, plainBatch(fmt.Sprint(i))))
	}
	fetch := w.topic.FetchRequest(12, count-1)
	w.Send(append(requests, fetch)...)
	for i, request := range requests {
		w.want("offset", brokertest.Receive[*kmsg.ProduceResponse](w.Conn, request).Topics[0].Partitions[0].BaseOffset, i)
	}
	w.want("the fetch behind them", w.summary(brokertest.Receive[*kmsg.FetchResponse](w.Conn, fetch)), "[0:[199]]")
}
