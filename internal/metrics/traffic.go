// Package metrics counts what the broker does and presents it to Prometheus.
package metrics

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// replicaProtocol is spoken between brokers. Its bytes are reported apart, so
// that a sum over protocols is what clients sent and received.
const replicaProtocol = "replica"

// Traffic is the counters of all protocols. The zero value is ready.
type Traffic struct {
	mu        sync.Mutex
	protocols []protocol
}

type protocol struct {
	name       string
	operations map[int]string
	reactors   []Counters
}

// AddProtocol returns the counters for each reactor. operations names the
// requests that are reported.
func (t *Traffic) AddProtocol(name string, operations map[int]string, reactors int) []Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	added := protocol{name, operations, make([]Counters, reactors)}
	t.protocols = append(t.protocols, added)
	return added.reactors
}

var (
	requests        = counter("requests_total", "Requests received.", "protocol", "operation")
	requestErrors   = counter("request_errors_total", "Error codes in answers, one for each partition or other part that failed.", "protocol", "operation", "error")
	requestDuration = histogram("request_duration_seconds", "Time from reading a request to answering it, waits and long polls included.", "protocol", "operation")
	producedBytes   = counter("produced_bytes_total", "Bytes of batches accepted from producers.", "protocol")
	fetchedBytes    = counter("fetched_bytes_total", "Bytes of batches queued for consumers, by sendfile or by copy.", "protocol", "method")
)

func (t *Traffic) collect(out scrape) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.protocols {
		for number, name := range p.operations {
			p.collectOperation(out, number, name)
		}
		received := p.sum(func(c *Counters) *atomic.Uint64 { return &c.ProducedBytes })
		bySendfile := p.sum(func(c *Counters) *atomic.Uint64 { return &c.SendfileBytes })
		byCopy := p.sum(func(c *Counters) *atomic.Uint64 { return &c.CopiedBytes })
		if p.name == replicaProtocol {
			out.value(replicatedBytes, received, "in")
			out.value(replicatedBytes, bySendfile+byCopy, "out")
			continue
		}
		out.value(producedBytes, received, p.name)
		out.value(fetchedBytes, bySendfile, p.name, "sendfile")
		out.value(fetchedBytes, byCopy, p.name, "copy")
	}
}

// collectOperation leaves out the latency and errors that there have never been, which would be most of the series.
func (p *protocol) collectOperation(out scrape, number int, name string) {
	out.value(requests, p.sum(func(c *Counters) *atomic.Uint64 { return &c.Requests[number] }), p.name, name)

	var latency tally.Snapshot
	var errors [maxCodes]uint64
	for i := range p.reactors {
		latency.Add(&p.reactors[i].Latency[number])
		for code := range errors {
			errors[code] += p.reactors[i].errors[number][code].Load()
		}
	}
	if latency.Above(0) > 0 {
		out.histogram(requestDuration, &latency, p.name, name)
	}
	// By name, since codes that have none share that of UnknownServerError.
	byName := map[string]uint64{}
	for code, count := range errors {
		if count > 0 {
			byName[cmp.Or(errcode.Code(code), errcode.UnknownServerError).String()] += count
		}
	}
	for errorName, count := range byName {
		out.value(requestErrors, float64(count), p.name, name, errorName)
	}
}

func (p *protocol) sum(counter func(*Counters) *atomic.Uint64) float64 {
	var total uint64
	for i := range p.reactors {
		total += counter(&p.reactors[i]).Load()
	}
	return float64(total)
}
