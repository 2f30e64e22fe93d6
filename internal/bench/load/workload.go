// Package load drives a server over the Kafka wire protocol as cheaply as it can, and checks every answer.
//
// One thread runs every connection from one epoll loop, with request frames built beforehand. Connection i writes to
// and reads from partition i. Its batches repeat in a known cycle, so the bytes at any offset are known too.
package load

import (
	"math/rand/v2"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Traffic is the shape of a load. Every number but Interval must be positive.
type Traffic struct {
	RecordBytes     int  // size of a record's value; records have no key
	RecordsPerBatch int  // a Produce request carries one batch
	Connections     int  // also the number of partitions
	InFlight        int  // unanswered Produce requests on each connection
	SendSingly      bool // one system call for each request, not one for all that the window has room for
	// Interval, if set, is the time from one Produce request to the next, whatever has become of the last. The
	// connections take turns. Otherwise each answer releases a request.
	Interval time.Duration
}

// Endpoint is a server to drive.
type Endpoint struct {
	Addr string
	// Leaders, in a cluster, are the brokers that lead the partitions in turn. Addr is one of them.
	Leaders []string
	// Canned marks a server that gives every request the same answer: see CannedProduce and CannedFetch.
	Canned bool
}

func (e Endpoint) leaderOf(partition int) string {
	if len(e.Leaders) == 0 {
		return e.Addr
	}
	return e.Leaders[partition%len(e.Leaders)]
}

// Limit ends a run: no request is sent once either bound is reached. Zero is no bound.
type Limit struct {
	Duration time.Duration
	Bytes    int64 // of record values
}

// Result is what a run did. It counts answered requests only, and a run ends with none unanswered.
type Result struct {
	Records      int64
	Bytes        int64 // of record values
	RequestBytes int64 // on the wire
	Elapsed      time.Duration
	Latency      *hdrhistogram.Histogram // nanoseconds from when a request was due, or first tried, to its whole answer
	Partitions   []int64                 // Records, by partition
}

// Workload holds the batches of one topic.
type Workload struct {
	topic   string
	traffic Traffic
	cycles  [][]batch.Batch // by partition; the nth batch of a partition is cycle[n % len(cycle)]
	primed  int             // batches in each partition before the run: none, or one cycle
}

// New builds the batches, from random bytes that are the same in every run.
func New(topic string, traffic Traffic) *Workload {
	w := &Workload{topic: topic, traffic: traffic, cycles: make([][]batch.Batch, traffic.Connections)}
	random := rand.NewChaCha8([32]byte{})
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, traffic.RecordBytes)}
	for partition := range w.cycles {
		for range traffic.InFlight {
			var builder batch.Builder
			for range traffic.RecordsPerBatch {
				_, _ = random.Read(record.Value) // never fails
				builder.Add(&record)
			}
			w.cycles[partition] = append(w.cycles[partition], builder.Finish(batch.Options{}))
		}
	}
	return w
}

// Topic returns the name of the workload's topic.
func (w *Workload) Topic() string { return w.topic }

// Partitions returns how many partitions the topic has.
func (w *Workload) Partitions() int { return w.traffic.Connections }
