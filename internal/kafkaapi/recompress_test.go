package kafkaapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestTopicStoresBatchesInItsOwnCodec(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	for stored, name := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		topic := b.CreateTopic(1, "compression.type", name)
		for sent := batch.None; sent <= batch.Zstd; sent++ {
			for _, valueBytes := range []int{10, 300_000} { // on the reactor, and off it
				values := []string{"first", strings.Repeat("x", valueBytes)}
				result := conn.Produce(topic, brokertest.Batch(batch.Options{Compression: sent}, values...))
				fetched := batch.Batch(conn.Fetch(topic, result.BaseOffset).RecordBatches)
				if result.ErrorCode != 0 || fetched.Compression() != batch.Compression(stored) || !slices.Equal(conn.Values(fetched), values) {
					t.Fatalf("%d bytes of %v to %s: %+v", valueBytes, sent, name, result)
				}
			}
		}
	}
}

func TestRecompressedBatchMustFitAsSentAndAsStored(t *testing.T) {
	b := brokertest.Start(t)
	conn, value := b.Dial(), strings.Repeat("x", 2000)
	for stored, sent := range map[string]batch.Compression{"uncompressed": batch.LZ4, "gzip": batch.None} {
		topic := b.CreateTopic(1, "compression.type", stored, "max.message.bytes", "1000")
		result := conn.Produce(topic, brokertest.Batch(batch.Options{Compression: sent}, value))
		if errcode.Code(result.ErrorCode) != errcode.MessageTooLarge || conn.Append(topic, "fits") != 0 {
			t.Errorf("%v to %s: %+v", sent, stored, result)
		}
	}
	// segment.bytes holds only for what is stored.
	value = strings.Repeat("x", 5<<20)
	for stored, want := range map[string]errcode.Code{"uncompressed": errcode.RecordListTooLarge, "lz4": errcode.None} {
		topic := b.CreateTopic(1, "compression.type", stored, "max.message.bytes", "9000000", "segment.bytes", "1048576")
		sent := map[string]batch.Compression{"uncompressed": batch.Zstd}[stored]
		if result := conn.Produce(topic, brokertest.Batch(batch.Options{Compression: sent}, value)); errcode.Code(result.ErrorCode) != want {
			t.Errorf("%v to %s: %+v", sent, stored, result)
		}
	}
}

func TestRecompressionStartsLiveAndKeepsIdempotenceAndAppendTime(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1, "message.timestamp.type", "LogAppendTime"), b.Dial()
	conn.Append(topic, "before")
	altered := brokertest.Do[*kmsg.IncrementalAlterConfigsResponse](conn, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic.Name,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "compression.type", Value: new("zstd")}},
		}},
	})
	if altered.Resources[0].ErrorCode != 0 {
		t.Fatalf("%+v", altered)
	}
	brokertest.Eventually(t, "batches are stored as zstd", func() bool {
		return batch.Batch(conn.Fetch(topic, conn.Append(topic, "after")).RecordBatches).Compression() == batch.Zstd
	})

	// The request is older than zstd, which matters only for what a client sends.
	request := topic.ProduceRequest(5, brokertest.Batch(batch.Options{Idempotent: true, ProducerID: 1 << 40}, "once"))
	first := brokertest.Do[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0]
	again := brokertest.Do[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0]
	stored := batch.Batch(conn.Fetch(topic, first.BaseOffset).RecordBatches)
	if first.ErrorCode != 0 || again.BaseOffset != first.BaseOffset || len(conn.Values(stored)) != 1 || !stored.LogAppendTime() || stored.MaxTimestamp() != first.LogAppendTime {
		t.Fatalf("answered %+v and then %+v", first, again)
	}
	if old := brokertest.Do[*kmsg.FetchResponse](conn, topic.FetchRequest(9, 0)).Topics[0].Partitions[0]; old.ErrorCode != 0 {
		t.Errorf("a fetch older than zstd got error %d", old.ErrorCode)
	}
}
