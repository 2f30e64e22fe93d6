package kafkaapi_test

import (
	"bytes"
	"os"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// BenchmarkTwoReactors shows whether reactors slow each other down. A lock or a cache line that both write would make
// separate partitions cost more than separate brokers. One partition shows what such sharing looks like.
func BenchmarkTwoReactors(b *testing.B) {
	// The restart leaves no connection, so the next two go to different reactors.
	start := func(b *testing.B) (*brokertest.Broker, brokertest.Topic) {
		broker := brokertest.StartPenstock(b, nil)
		topic := broker.CreateTopic(2)
		broker.Restart()
		return broker, topic
	}
	b.Run("separate brokers", func(b *testing.B) {
		first, firstTopic := start(b)
		second, secondTopic := start(b)
		flood(b, newFlooder(first, firstTopic, 0), newFlooder(second, secondTopic, 0))
	})
	b.Run("separate partitions", func(b *testing.B) {
		broker, topic := start(b)
		flood(b, newFlooder(broker, topic, 0), newFlooder(broker, topic, 1))
	})
	b.Run("one partition", func(b *testing.B) {
		broker, topic := start(b)
		flood(b, newFlooder(broker, topic, 0), newFlooder(broker, topic, 0))
	})
}

const burstRequests = 1000

// flooder sends bursts with acks=0, so that the client needs almost none of the CPUs.
type flooder struct {
	conn  *brokertest.Conn
	burst []byte
	last  *kmsg.ProduceRequest
}

func newFlooder(broker *brokertest.Broker, topic brokertest.Topic, index int32) flooder {
	last := topic.ProduceRequest(12, plainBatch(strings.Repeat("a", 100)))
	last.Topics[0].Partitions[0].Partition = index
	unanswered, conn := *last, broker.Dial()
	unanswered.Acks = 0
	brokertest.Do[*kmsg.ProduceResponse](conn, last) // creates the log
	return flooder{conn: conn, burst: bytes.Repeat(conn.Frames(&unanswered), burstRequests), last: last}
}

func flood(b *testing.B, flooders ...flooder) {
	bursts := (b.N + burstRequests - 1) / burstRequests
	cpuBefore, waitBefore := spent(b)
	b.ResetTimer()
	var senders sync.WaitGroup
	for _, f := range flooders {
		senders.Go(func() {
			for range bursts {
				if _, err := f.conn.Write(f.burst); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	senders.Wait()
	for _, f := range flooders {
		if got := brokertest.Do[*kmsg.ProduceResponse](f.conn, f.last).Topics[0].Partitions[0]; got.BaseOffset < int64(bursts*burstRequests) {
			b.Fatalf("the last batch is at offset %d with error %d, after %d bursts", got.BaseOffset, got.ErrorCode, bursts)
		}
	}
	b.StopTimer()
	cpu, wait := spent(b)
	requests := float64(len(flooders) * bursts * burstRequests)
	b.ReportMetric(float64(cpu-cpuBefore)/requests, "cpu-ns/request")
	b.ReportMetric(float64(wait-waitBefore)/requests, "lock-wait-ns/request")
}

func spent(b *testing.B) (cpu, lockWait time.Duration) {
	cpu, err := host.CPUTime(os.Getpid())
	if err != nil {
		b.Fatal(err)
	}
	samples := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(samples)
	return cpu, time.Duration(samples[0].Value.Float64() * float64(time.Second))
}
