package load

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// exercise makes two runs, and holds what the generator counted against what another client finds.
func exercise(t *testing.T, w *Workload, admin *kadm.Client) {
	t.Helper()
	closeIdle, err := w.OpenIdle(t.Context())
	defer closeIdle()
	must(t, err)
	must(t, w.Prime(t.Context()))
	stored := func() (records int64) {
		must(t, w.Verify(t.Context()))
		ends, err := admin.ListEndOffsets(t.Context(), w.topic)
		must(t, err)
		ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
		return records
	}
	for threads := 1; threads <= 2; threads++ {
		before := stored()
		got, err := w.Produce(t.Context(), Run{Duration: 30 * time.Millisecond, Bytes: 1 << 20, Threads: threads})
		must(t, err)
		batches, traffic := got.Records/int64(w.traffic.RecordsPerBatch), &w.traffic
		if added := stored() - before; got.Records != added || added == 0 || got.Delivered != added*int64(traffic.Consumers) {
			t.Errorf("%d records were counted, %d delivered and %d stored", got.Records, got.Delivered, added)
		}
		if traffic.Acks != AcksNone && got.Latency.TotalCount() != batches {
			t.Errorf("%d latencies for %d batches", got.Latency.TotalCount(), batches)
		}
		if traffic.Rate > 0 && (got.Records != int64(traffic.Rate*0.03) || got.Delivery.TotalCount() != batches*int64(traffic.Consumers)) {
			t.Errorf("%d records, with %d times of delivery", got.Records, got.Delivery.TotalCount())
		}
	}
}

func TestEveryKindOfTrafficIsCountedAndReadBack(t *testing.T) {
	cluster := brokertest.StartCluster(t, 3, nil)
	b, admin := cluster.Broker(1), kadm.NewClient(cluster.Client())
	for name, change := range map[string]func(*Traffic){
		"plain":             func(*Traffic) {},
		"many partitions":   func(t *Traffic) { t.Partitions = 17 },
		"shared partitions": func(t *Traffic) { t.Partitions, t.Connections, t.Consumers = 2, 5, 1 },
		"acks=1":            func(t *Traffic) { t.Acks, t.Replicas = AcksLeader, 3 },
		"acks=0":            func(t *Traffic) { t.Acks, t.Consumers = AcksNone, 1 },
		"zstd":              func(t *Traffic) { t.Compression, t.IdleConnections = "zstd", 5 },
		"at a rate":         func(t *Traffic) { t.Rate, t.Consumers, t.Partitions, t.Replicas = 10_000, 3, 7, 2 },
		"synced":            func(t *Traffic) { t.Partitions, t.Settings = 9, map[string]string{"flush.messages": "1"} },
		"rewritten": func(t *Traffic) {
			t.Partitions, t.Settings = 1, map[string]string{"compression.type": "snappy", "message.timestamp.type": "LogAppendTime"}
		},
	} {
		for _, at := range []Endpoint{{Addr: b.KafkaAddr}, {Addr: b.NativeSocket, Native: true}} {
			t.Run(fmt.Sprint(name, " native=", at.Native), func(t *testing.T) {
				w := New(brokertest.UniqueName("load"), shape(100, 10, 3, 4).with(change))
				must(t, w.Create(t.Context(), at))
				exercise(t, w, admin)
				must(t, w.Delete(t.Context()))
			})
		}
	}
}

func TestTheOldestVersionsWork(t *testing.T) {
	b := brokertest.Start(t)
	w := New(brokertest.UniqueName("load"), mixed)
	must(t, w.Create(t.Context(), Endpoint{Addr: b.KafkaAddr}))
	oldest := &kafkaDialect{w, map[kmsg.Key]int16{}}
	for key, spoken := range kafkaVersions {
		oldest.versions[key] = spoken.oldest
	}
	w.dialect = oldest
	exercise(t, w, kadm.NewClient(b.Client()))
	must(t, w.Delete(t.Context()))
}

func TestOnlyItsOwnTopicIsRemoved(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	topic, conn := b.CreateTopic(1), b.Dial()
	conn.Append(topic, "theirs")
	for _, at := range []Endpoint{{Addr: b.KafkaAddr}, {Addr: b.NativeAddr, Native: true}} {
		clashing := New(topic.Name, tiny)
		wantError(t, clashing.Create(t.Context(), at), "TOPIC_ALREADY_EXISTS")
		must(t, clashing.Delete(t.Context()))

		guest := New(topic.Name, mixed)
		must(t, guest.Use(t.Context(), at))
		exercise(t, guest, kadm.NewClient(b.Client()))
		conn.Append(topic, "an intruder")
		wantError(t, guest.Verify(t.Context()), "but what was written to it ends at")
		must(t, guest.Delete(t.Context()))
	}
	conn.Append(topic, "still there")
}

func TestAReaderBesideKeepsToItsPace(t *testing.T) {
	at := Endpoint{Addr: brokertest.StartPenstock(t, nil).KafkaAddr}
	old, w := New("old", shape(1024, 15, 1, 5)), New("new", tiny.with(func(t *Traffic) { t.Rate = 100 }))
	must(t, old.Create(t.Context(), at))
	must(t, w.Create(t.Context(), at))
	_, err := old.Produce(t.Context(), Run{Bytes: 8 << 20})
	must(t, err)
	brokertest.Eventually(t, "a run lasts until the first answer", func() bool {
		got, err := w.Produce(t.Context(), Run{Duration: 200 * time.Millisecond, Beside: old, BesideBytesPerSecond: 1000})
		if must(t, err); got.BesideBytes > partitionMaxBytes || got.Records != 20 {
			t.Errorf("%d bytes were read beside %d records", got.BesideBytes, got.Records)
		}
		return got.BesideBytes > 0
	})
}
