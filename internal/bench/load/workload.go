package load

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Endpoint is a server to drive.
type Endpoint struct {
	// Addr is any broker of a cluster: HOST:PORT or, with Native, unix:PATH.
	Addr   string
	Native bool
	// TLS is nil for plaintext. Without a ServerName, each broker must have a certificate for its host.
	TLS  *tls.Config
	SASL SASL
	// Canned marks a server that gives every request the same answer: see CannedProduce and CannedFetch.
	Canned bool
}

// Workload is some traffic on one topic. It remembers what it has written, so it may make several runs.
type Workload struct {
	topic   string
	traffic Traffic
	cycles  [][]batch.Batch // by writer

	// These are set by Create or Use.
	at         Endpoint
	dialect    dialect
	created    bool
	writers    []*writer
	partitions []partition
}

// writer is a producing connection, in all runs. Request n takes the nth batch of its cycle to the nth of its
// partitions, going round both.
type writer struct {
	index      int
	addr       string
	partitions []int32
	cycle      []batch.Batch
	sent       int64
	sentBefore int64 // the present run
}

type partition struct {
	leader      string
	firstOffset int64 // of the workload's records
	shares      []share
}

// share is one writer's part in a partition, which is at this turn of the writer's round.
type share struct {
	*writer
	turn int64
}

// batches returns how many of a writer's first requests went to the partition.
func (s share) batches(requests int64) int64 {
	round := int64(len(s.partitions))
	return (requests + round - 1 - s.turn) / round
}

// request returns the number of the writer's request that brought the partition its nth batch from that writer.
func (s share) request(n int64) int64 { return n*int64(len(s.partitions)) + s.turn }

func (w *writer) batchOf(request int64) batch.Batch { return w.cycle[request%int64(len(w.cycle))] }

func (w *writer) partitionOf(request int64) (turn int, index int32) {
	turn = int(request % int64(len(w.partitions)))
	return turn, w.partitions[turn]
}

// New returns a workload for traffic that has passed its Check.
func New(topic string, traffic Traffic) *Workload { return &Workload{topic: topic, traffic: traffic} }

// Topic returns the name of the workload's topic.
func (w *Workload) Topic() string { return w.topic }

// Traffic returns the traffic, with the numbers of partitions and connections that the topic has led to.
func (w *Workload) Traffic() Traffic { return w.traffic }

// cycleOf returns a writer's batches, whose values are the same in every workload.
func (w *Workload) cycleOf(writer int) []batch.Batch {
	codec, _ := batch.ParseCompression(w.traffic.Compression)
	for len(w.cycles) <= writer {
		var seed [32]byte
		binary.BigEndian.PutUint64(seed[:], uint64(len(w.cycles)))
		random := rand.NewChaCha8(seed)
		record := batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, w.traffic.RecordBytes)}
		cycle := make([]batch.Batch, w.traffic.cycleLength())
		for i := range cycle {
			var builder batch.Builder
			for range w.traffic.RecordsPerBatch {
				fill(record.Value, random, codec != batch.None)
				builder.Add(&record)
			}
			cycle[i] = builder.Finish(batch.Options{Compression: codec})
		}
		w.cycles = append(w.cycles, cycle)
	}
	return w.cycles[writer]
}

// fill makes a value of random bytes or, for a compressor, of JSON with random fields.
func fill(value []byte, random *rand.ChaCha8, compressible bool) {
	if !compressible {
		_, _ = random.Read(value) // never fails
		return
	}
	for rest := value; len(rest) > 0; {
		n := random.Uint64()
		status := []string{"created", "paid", "shipped", "returned"}[n&3]
		rest = rest[copy(rest, fmt.Sprintf(`{"order":"%08x","customer":%d,"status":%q,"amount":%d.%02d,"currency":"EUR"}`,
			uint32(n>>32), n>>2&0xffff, status, n>>18&0x1ff, n%100)):]
	}
}

// layOut gives each connection its partitions, all of one leader, and as evenly as that allows.
func (w *Workload) layOut(leaders []string) {
	w.partitions, w.writers = make([]partition, len(leaders)), nil
	led := map[string][]int32{}
	var order []string
	for index, leader := range leaders {
		if w.partitions[index].leader = leader; led[leader] == nil {
			order = append(order, leader)
		}
		led[leader] = append(led[leader], int32(index))
	}
	count := max(w.traffic.Connections, len(order))
	serving := map[string][]*writer{}
	for turn := 0; len(w.writers) < count; turn++ {
		leader := order[turn%len(order)]
		if count >= len(leaders) {
			leader = leaders[turn%len(leaders)]
		} else if len(serving[leader]) == len(led[leader]) {
			continue
		}
		added := &writer{index: len(w.writers), addr: leader, cycle: w.cycleOf(len(w.writers))}
		w.writers, serving[leader] = append(w.writers, added), append(serving[leader], added)
	}
	for leader, writers := range serving {
		for i := range max(len(writers), len(led[leader])) {
			to, index := writers[i%len(writers)], led[leader][i%len(led[leader])]
			w.partitions[index].shares = append(w.partitions[index].shares, share{to, int64(len(to.partitions))})
			to.partitions = append(to.partitions, index)
		}
	}
	w.traffic.Partitions, w.traffic.Connections = len(leaders), count
}

// endOffset returns where a partition ends once all that has been sent is in it. No writer may be running.
func (w *Workload) endOffset(index int32) int64 {
	p := &w.partitions[index]
	end := p.firstOffset
	for _, s := range p.shares {
		end += s.batches(s.sent) * int64(w.traffic.RecordsPerBatch)
	}
	return end
}

// byLeader returns the partitions of each leader.
func (w *Workload) byLeader() map[string][]int32 {
	led := map[string][]int32{}
	for index, p := range w.partitions {
		led[p.leader] = append(led[p.leader], int32(index))
	}
	return led
}
