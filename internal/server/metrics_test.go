package server_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func awaitMetrics(t *testing.T, broker *brokertest.Broker, want map[string]int) {
	t.Helper()
	brokertest.AwaitMetrics(t, broker.Metrics, want)
}

func awaitAbove(t *testing.T, broker *brokertest.Broker, selector string, least float64) {
	t.Helper()
	brokertest.Eventually(t, fmt.Sprintf("%s is above %v", selector, least), func() bool {
		sum, _ := broker.Metrics().Sum(selector)
		return sum > least
	})
}

func commit(t *testing.T, client *kgo.Client, group string, offsets ...kadm.Offset) {
	t.Helper()
	if err := kadm.NewClient(client).CommitAllOffsets(t.Context(), group, kadm.OffsetsList(offsets).Offsets()); err != nil {
		t.Fatal(err)
	}
}

func TestMetricsTimeRequestsAndCountErrors(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	topic, conn, nativeConn := broker.CreateTopic(1), broker.Dial(), broker.DialNative()
	good := brokertest.Batch(batch.Options{}, "a")
	corrupt := append(batch.Batch{}, good...)
	corrupt[len(corrupt)-1]++

	conn.Produce(topic, good)
	conn.Produce(topic, corrupt)
	conn.Fetch(topic, 1000)
	conn.ListOffset(brokertest.Topic{Name: "missing"}, 1, -1)
	nativeConn.Open(1, topic.Name, 0)
	nativeConn.Produce(native.Produce{Handle: 1, Acks: native.AckLeader, Batch: good}, native.Produce{Handle: 1, Acks: native.AckLeader, Batch: corrupt})
	nativeConn.Try(native.OpTopicConfigs, &native.Name{Name: "missing"}, &native.Configs{})
	longPoll := topic.FetchRequest(12, 2)
	longPoll.MinBytes, longPoll.MaxWaitMillis = 1, 60
	brokertest.Do[*kmsg.FetchResponse](conn, longPoll)

	awaitMetrics(t, broker, map[string]int{
		`request_duration_seconds_count protocol="kafka" operation="Produce"`:                                2,
		`request_duration_seconds_count protocol="kafka" operation="Fetch"`:                                  2,
		`request_duration_seconds_count protocol="kafka" operation="CreateTopics"`:                           1,
		`request_duration_seconds_count protocol="native" operation="Produce"`:                               2,
		`request_duration_seconds_count protocol="native" operation="Open"`:                                  1,
		`request_duration_seconds_count protocol="native" operation="TopicConfigs"`:                          1,
		`request_errors_total protocol="kafka" operation="Produce" error="CORRUPT_MESSAGE"`:                  1,
		`request_errors_total protocol="kafka" operation="Fetch" error="OFFSET_OUT_OF_RANGE"`:                1,
		`request_errors_total protocol="kafka" operation="ListOffsets" error="UNKNOWN_TOPIC_OR_PARTITION"`:   1,
		`request_errors_total protocol="native" operation="Produce" error="CORRUPT_MESSAGE"`:                 1,
		`request_errors_total protocol="native" operation="TopicConfigs" error="UNKNOWN_TOPIC_OR_PARTITION"`: 1,
	})
	awaitAbove(t, broker, `request_duration_seconds_sum operation="Fetch"`, 0.059)
}

func TestMetricsFollowReactorsAndBudgets(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	const large = `budget="large_frames"`
	awaitMetrics(t, broker, map[string]int{"connections": 0, "budget_used_bytes": 0, "budget_exhausted": 0, "budget_limit_bytes " + large: 96 << 20})

	// The start of a Produce of 60 MiB. Two do not fit the budget.
	start := append(binary.BigEndian.AppendUint32(nil, 60<<20-4), 0, 0, 0, 9)
	start = append(start, make([]byte, 64<<10)...)
	first := broker.Dial()
	first.SendBytes(start)
	awaitMetrics(t, broker, map[string]int{"connections": 1, "budget_used_bytes " + large: 60 << 20, "budget_exhausted": 0})
	// The broker soon closes a stalled frame that is in the way, so a scrape may miss the wait.
	brokertest.Eventually(t, "a frame waits for the budget", func() bool {
		if exhausted, _ := broker.Metrics().Sum("budget_exhausted " + large); exhausted == 1 {
			return true
		}
		broker.Dial().SendBytes(start)
		return false
	})
	awaitAbove(t, broker, "reactor_busy_seconds_total", 0)
	awaitAbove(t, broker, "reactor_turn_duration_seconds_count", 1)
}

func TestMetricsFollowStorage(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	topic, data := broker.CreateTopic(2, "flush.messages", "1"), brokertest.Batch(batch.Options{}, "a")
	awaitMetrics(t, broker, map[string]int{"sync_duration_seconds_count": 0, "log_size_bytes": 0})
	broker.Dial().Produce(topic, data)
	awaitMetrics(t, broker, map[string]int{
		"topics": 1, "leader_partitions": 2, "active_controller": 1, `cluster_brokers state="active"`: 1,
		"log_size_bytes": len(data), `topic_size_bytes topic="` + topic.Name + `"`: len(data),
	})
	awaitAbove(t, broker, "sync_duration_seconds_sum", 0)
	metrics := broker.Metrics()
	size, _ := metrics.Sum("disk_size_bytes")
	if available, _ := metrics.Sum("disk_available_bytes"); available <= 0 || available >= size {
		t.Errorf("%v of %v bytes are available", available, size)
	}

	broker.Stop()
	log := filepath.Join(broker.DataDir, topic.Name+"-0", "00000000000000000000.log")
	if err := errors.Join(os.Remove(log), os.Mkdir(log, 0o700)); err != nil {
		t.Fatal(err)
	}
	broker.Restart()
	awaitMetrics(t, broker, map[string]int{"offline_partitions": 1})
}

func TestMetricsFollowGroups(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	topic, conn, client := broker.CreateTopic(2), broker.Dial(), broker.Client()
	conn.Append(topic, "a", "b", "c", "d", "e")
	lag := `consumer_lag_records group="g" topic="` + topic.Name + `"`
	commit(t, client, "g", kadm.Offset{Topic: topic.Name, At: 2}, kadm.Offset{Topic: topic.Name, Partition: 1, At: 0})
	awaitMetrics(t, broker, map[string]int{lag: 3, `groups state="Empty"`: 1, "group_members": 0, "consumer_members": 0})
	awaitAbove(t, broker, `budget_used_bytes budget="groups"`, 0)
	conn.Append(topic, "f")
	awaitMetrics(t, broker, map[string]int{lag: 4})

	consumer := broker.Client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics(topic.Name), kgo.DisableAutoCommit())
	if err := errors.Join(consumer.PollFetches(t.Context()).Err(), consumer.CommitUncommittedOffsets(t.Context())); err != nil {
		t.Fatal(err)
	}
	awaitMetrics(t, broker, map[string]int{lag: 0, `groups state="Stable"`: 1, "groups": 1, "group_members": 1, `consumer_members group="g"`: 1})
}

func TestMetricsFollowTransactions(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	producer := broker.Client(kgo.TransactionalID("t"), kgo.DefaultProduceTopic(broker.CreateTopic(1).Name))
	if err := errors.Join(producer.BeginTransaction(), producer.ProduceSync(t.Context(), kgo.StringRecord("a")).FirstErr()); err != nil {
		t.Fatal(err)
	}
	awaitMetrics(t, broker, map[string]int{`transactional_ids state="Ongoing"`: 1})
	awaitAbove(t, broker, "oldest_open_transaction_seconds", 0.01)
	awaitAbove(t, broker, `budget_used_bytes budget="transactions"`, 0)
	if err := producer.EndTransaction(t.Context(), kgo.TryCommit); err != nil {
		t.Fatal(err)
	}
	awaitMetrics(t, broker, map[string]int{`transactional_ids state="CompleteCommit"`: 1, "transactional_ids": 1, "oldest_open_transaction_seconds": 0})
}

func TestClientsCannotMultiplyTheSeries(t *testing.T) {
	broker := brokertest.StartPenstock(t, map[string]string{"offsets.topic.num.partitions": "2"})
	conn, client := broker.Dial(), broker.Client()
	var offsets []kadm.Offset
	grow := func(topics int, groups ...string) (series int) {
		for range topics {
			topic := broker.CreateTopic(1)
			conn.Append(topic, "a")
			offsets = append(offsets, kadm.Offset{Topic: topic.Name})
		}
		for _, group := range groups {
			commit(t, client, group, offsets...)
		}
		awaitMetrics(t, broker, map[string]int{"consumer_lag_records": 500, "topics": len(offsets) + 1})
		metrics := broker.Metrics()
		for _, name := range []string{"topic_size_bytes", "consumer_lag_records"} {
			_, n := metrics.Sum(name)
			series += n
		}
		if lines := strings.Count(string(metrics), "\n"); lines > 1500 || len(metrics) > 400<<10 {
			t.Errorf("a scrape has %d lines and %d bytes", lines, len(metrics))
		}
		return series
	}
	// Names that are too long or no text must not fail the scrape, nor come out the same.
	long := strings.Repeat("é", 1500)
	before := grow(105, "\xfe", "\xff", "\"}\n\x1b", long+"1", long+"2")
	awaitMetrics(t, broker, map[string]int{"consumer_lag_omitted_pairs": 5*105 - 500})
	var more []string
	for i := range 100 {
		more = append(more, fmt.Sprint("group-", i))
	}
	if after := grow(15, more...); before != 600 || after != 600 {
		t.Errorf("%d series name a topic, and then %d", before, after)
	}
	awaitMetrics(t, broker, map[string]int{"groups": 105, "consumer_lag_omitted_pairs": 5*105 + 100*120 - 500})
}
