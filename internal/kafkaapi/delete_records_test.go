package kafkaapi_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// deleteRecordsOf names one partition once for each offset, and wants one answer.
func deleteRecordsOf(t *testing.T, conn *brokertest.Conn, version int16, topic string, index int32, offsets ...int64) (int64, errcode.Code) {
	t.Helper()
	asked := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for _, offset := range offsets {
		asked.Partitions = append(asked.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: index, Offset: offset})
	}
	request := &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{asked}}
	topics := brokertest.Do[*kmsg.DeleteRecordsResponse](conn, request).Topics
	if len(topics) != 1 || topics[0].Topic != topic || len(topics[0].Partitions) != 1 || topics[0].Partitions[0].Partition != index {
		t.Fatalf("answered %+v", topics)
	}
	return topics[0].Partitions[0].LowWatermark, errcode.Code(topics[0].Partitions[0].ErrorCode)
}

func TestDeleteRecordsMovesTheStartInsideABatch(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	conn.Append(topic, "a", "b")
	conn.Append(topic, "c", "d", "e")
	for version, c := range []struct {
		offsets []int64
		want    int64
	}{{[]int64{1}, 1}, {[]int64{4, 3}, 3}, {[]int64{2}, 3}} {
		if start, code := deleteRecordsOf(t, conn, int16(version), topic.Name, 0, c.offsets...); start != c.want || code != errcode.None {
			t.Fatalf("%+v: got %d, %v", c, start, code)
		}
	}
	if !brokertest.OnKafka() {
		b.Restart()
		conn = b.Dial()
	}
	if code := errcode.Code(conn.Fetch(topic, 2).ErrorCode); code != errcode.OffsetOutOfRange {
		t.Errorf("a fetch below the start got %v", code)
	}
	if fetched := conn.Fetch(topic, 3); fetched.LogStartOffset != 3 || !slices.Equal(conn.Values(fetched.RecordBatches), []string{"c", "d", "e"}) {
		t.Errorf("a fetch at the start got %+v", fetched)
	}
	for _, timestamp := range []int64{-2, 0} {
		if found := conn.ListOffset(topic, 7, timestamp); found.Offset != 3 {
			t.Errorf("timestamp %d gives %+v", timestamp, found)
		}
	}

	if start, code := deleteRecordsOf(t, conn, 2, topic.Name, 0, -1); start != 5 || code != errcode.None {
		t.Fatalf("deleting everything gave %d, %v", start, code)
	}
	if found := conn.ListOffset(topic, 7, 0); found.Offset != -1 || conn.Append(topic, "f") != 5 {
		t.Errorf("an emptied log has %+v, or lost its offsets", found)
	}
}

func TestDeleteRecordsRefusals(t *testing.T) {
	b := brokertest.Start(t)
	plain, conn := b.CreateTopic(2), b.Dial()
	compacted, both := b.CreateTopic(1, "cleanup.policy", "compact"), b.CreateTopic(1, "cleanup.policy", "compact,delete")
	forEver := b.CreateTopic(1, "cleanup.policy", "")
	conn.Append(plain, "a")
	brokertest.Eventually(t, "the offsets topic exists", func() bool {
		return brokertest.Do[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "any"}).ErrorCode == 0
	})
	for _, c := range []struct {
		topic         string
		index         int32
		offset, start int64
		want          errcode.Code
	}{
		{plain.Name, 0, 2, -1, errcode.OffsetOutOfRange},
		{plain.Name, 0, -2, -1, errcode.OffsetOutOfRange},
		{plain.Name, 1, -1, 0, errcode.None},
		{plain.Name, 2, 0, -1, errcode.UnknownTopicOrPartition},
		{"no-such-topic", 0, 0, -1, errcode.UnknownTopicOrPartition},
		{compacted.Name, 0, 9, -1, errcode.PolicyViolation},
		{both.Name, 0, 0, 0, errcode.None},
		{forEver.Name, 0, 0, 0, errcode.None},
		{"__consumer_offsets", 0, 0, -1, errcode.InvalidTopic},
	} {
		if start, code := deleteRecordsOf(t, conn, 2, c.topic, c.index, c.offset); start != c.start || code != c.want {
			t.Errorf("%+v: got %d, %v", c, start, code)
		}
	}
	if found := conn.ListOffset(plain, 7, -2); found.Offset != 0 {
		t.Errorf("a refusal moved the start to %d", found.Offset)
	}
}
