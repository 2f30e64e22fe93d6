package kafkaapi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// describeBatches gives one line for each batch of partition 0.
func describeBatches(conn *brokertest.Conn, topic brokertest.Topic, endOffset int64) (lines []string) {
	for offset := int64(0); offset < endOffset; {
		rest := batch.Batch(conn.Fetch(topic, offset).RecordBatches)
		for ; len(rest) > 0; offset, rest = rest.LastOffset()+1, rest[rest.Size():] {
			lines = append(lines, fmt.Sprintf("%d-%d %v %q horizon=%v",
				rest.BaseOffset(), rest.LastOffset(), rest.Compression(), conn.Values(rest[:rest.Size()]), rest.DeleteHorizon() > 0))
		}
	}
	return lines
}

func TestCompactedTopicOnTheWire(t *testing.T) {
	var b *brokertest.Broker
	if brokertest.OnKafka() {
		b = brokertest.Start(t)
	} else {
		b = brokertest.StartPenstock(t, map[string]string{"log.cleaner.backoff.ms": "10"})
	}
	topic, conn := b.CreateTopic(1, "cleanup.policy", "compact", "segment.ms", "600000", "min.cleanable.dirty.ratio", "0"), b.Dial()
	send := func(at time.Time, options batch.Options, pairs ...string) {
		var builder batch.Builder
		for _, pair := range pairs {
			record := batch.Record{Timestamp: at.UnixMilli(), Key: []byte(pair[:1])}
			if len(pair) > 1 {
				record.Value = []byte(pair)
			}
			builder.Add(&record)
		}
		if result := conn.Produce(topic, builder.Finish(options)); result.ErrorCode != 0 {
			t.Fatalf("%+v", result)
		}
	}
	now := time.Now()
	send(now, batch.Options{}, "a1", "b1")
	send(now, batch.Options{Compression: batch.Gzip, Idempotent: true, ProducerID: 1 << 41}, "a2", "c1")
	send(now, batch.Options{Compression: batch.LZ4}, "a3", "d1", "b2")
	send(now, batch.Options{Compression: batch.Zstd}, "b3", "c")
	send(now, batch.Options{}, "a4")
	send(now.Add(20*time.Minute), batch.Options{}, "a5") // starts a segment

	want := []string{
		`2-3 none [] horizon=false`, `4-6 lz4 ["d1"] horizon=false`, `7-8 zstd ["b3" ""] horizon=true`,
		`9-9 none ["a4"] horizon=false`, `10-10 none ["a5"] horizon=false`,
	}
	brokertest.Eventually(t, "the topic is compacted", func() bool { return len(describeBatches(conn, topic, 11)) == len(want) })
	if got := describeBatches(conn, topic, 11); !slices.Equal(got, want) {
		t.Fatalf("the log is\n%s", strings.Join(got, "\n"))
	}
	if start, first := conn.ListOffset(topic, 7, -2), conn.ListOffset(topic, 7, 0); start.Offset != 0 || first.Offset != 5 {
		t.Errorf("the log starts at %d and its first record is at %d", start.Offset, first.Offset)
	}
}

func TestOffsetsTopicStaysSmallAndLoadsWhileItIsCleaned(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{
		"log.cleaner.backoff.ms": "10", "offsets.topic.num.partitions": "1", "offsets.topic.segment.bytes": "1048576",
	})
	topic, metadata := b.CreateTopic(8), strings.Repeat("m", 4000)
	for round := range int64(4) {
		conn := b.Dial()
		brokertest.Do[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "any"})
		commit := kmsg.OffsetCommitRequestTopic{Topic: topic.Name}
		for index := range int32(8) {
			commit.Partitions = append(commit.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: index, Offset: round, Metadata: &metadata})
		}
		for range 100 { // 3 MB
			request := &kmsg.OffsetCommitRequest{Version: 7, Group: fmt.Sprint("group", round), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{commit}}
			brokertest.Eventually(t, "the commit is taken", func() bool {
				return brokertest.Do[*kmsg.OffsetCommitResponse](conn, request).Topics[0].Partitions[0].ErrorCode == 0
			})
		}
		b.Restart()
	}
	brokertest.Eventually(t, "the offsets topic has shrunk", func() bool {
		paths, _ := filepath.Glob(filepath.Join(b.DataDir, "__consumer_offsets-0", "*.log"))
		var sizeBytes int64
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				sizeBytes += info.Size()
			}
		}
		return sizeBytes > 0 && sizeBytes < 2<<20
	})
	b.Restart()
	conn := b.Dial()
	for round := range int64(4) {
		var fetched *kmsg.OffsetFetchResponse
		brokertest.Eventually(t, "the groups are loaded", func() bool {
			fetched = brokertest.Do[*kmsg.OffsetFetchResponse](conn, &kmsg.OffsetFetchRequest{Version: 7, Group: fmt.Sprint("group", round)})
			return fetched.ErrorCode == 0
		})
		if len(fetched.Topics) != 1 || len(fetched.Topics[0].Partitions) != 8 || fetched.Topics[0].Partitions[7].Offset != round {
			t.Fatalf("group%d has %.200v", round, fetched.Topics)
		}
	}
}
