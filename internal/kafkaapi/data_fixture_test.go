package kafkaapi_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// wireTopic is a new topic and a connection to its broker.
type wireTopic struct {
	*brokertest.Conn
	t      *testing.T
	broker *brokertest.Broker
	topic  brokertest.Topic
}

func newWireTopic(t *testing.T, broker *brokertest.Broker, partitions int32, configs ...string) *wireTopic {
	t.Helper()
	return &wireTopic{Conn: broker.Dial().For(t), t: t, broker: broker, topic: broker.CreateTopic(partitions, configs...)}
}

func (w *wireTopic) restart() {
	w.t.Helper()
	w.broker.Restart()
	w.Conn = w.broker.Dial()
}

func (w *wireTopic) wantCode(what string, got int16, want errcode.Code) {
	w.t.Helper()
	if errcode.Code(got) != want {
		w.t.Fatalf("%s: got %v, want %v", what, errcode.Code(got), want)
	}
}

// want compares values by how they print.
func (w *wireTopic) want(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *wireTopic) endOffset() int64 { return w.ListOffset(w.topic, 1, -1).Offset }

func (w *wireTopic) produce(request *kmsg.ProduceRequest) []kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	// Kafka answers in the order of a hash table.
	results := brokertest.Do[*kmsg.ProduceResponse](w.Conn, request).Topics[0].Partitions
	slices.SortFunc(results, func(a, b kmsg.ProduceResponseTopicPartition) int { return int(a.Partition - b.Partition) })
	return results
}

// appendToEach writes one batch of values to each of the first partitions.
func (w *wireTopic) appendToEach(partitions int, values ...string) {
	w.t.Helper()
	for _, result := range w.produce(w.topic.ProduceRequest(9, slices.Repeat([][]byte{plainBatch(values...)}, partitions)...)) {
		w.wantCode("produce", result.ErrorCode, errcode.None)
	}
}

func (w *wireTopic) fetch(request *kmsg.FetchRequest) *kmsg.FetchResponse {
	w.t.Helper()
	return brokertest.Do[*kmsg.FetchResponse](w.Conn, request)
}

// summary lists each partition of an answer as index:values or index:error.
func (w *wireTopic) summary(response *kmsg.FetchResponse) (lines []string) {
	w.t.Helper()
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				lines = append(lines, fmt.Sprint(p.Partition, ":", errcode.Code(p.ErrorCode)))
			} else {
				lines = append(lines, fmt.Sprint(p.Partition, ":", w.Values(p.RecordBatches)))
			}
		}
	}
	return lines
}

func plainBatch(values ...string) batch.Batch { return brokertest.Batch(batch.Options{}, values...) }

func batchAtTimes(compression batch.Compression, timestamps ...int64) batch.Batch {
	var builder batch.Builder
	for _, timestamp := range timestamps {
		builder.Add(&batch.Record{Timestamp: timestamp, Value: fmt.Append(nil, timestamp)})
	}
	return builder.Finish(batch.Options{Compression: compression})
}

// altered returns a batch with its header changed and its checksum made right again.
func altered(original batch.Batch, change func(*kmsg.RecordBatch)) batch.Batch {
	const checksumAt, checkedFrom = 17, 21
	var header kmsg.RecordBatch
	if err := header.ReadFrom(original); err != nil {
		panic(err)
	}
	change(&header)
	out := header.AppendTo(nil)
	binary.BigEndian.PutUint32(out[checksumAt:], crc32.Checksum(out[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}
