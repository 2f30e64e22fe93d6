// Package metrics counts what the broker does and presents it to Prometheus.
package metrics

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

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
	requestsDesc = prometheus.NewDesc("penstock_requests_total",
		"Requests received.", []string{"protocol", "operation"}, nil)
	producedDesc = prometheus.NewDesc("penstock_produced_bytes_total",
		"Bytes of record batches accepted from producers.", []string{"protocol"}, nil)
	fetchedDesc = prometheus.NewDesc("penstock_fetched_bytes_total",
		"Bytes of record batches queued for consumers, by sendfile or by copy.", []string{"protocol", "method"}, nil)
)

// Describe implements prometheus.Collector.
func (t *Traffic) Describe(out chan<- *prometheus.Desc) {
	out <- requestsDesc
	out <- producedDesc
	out <- fetchedDesc
}

// Collect implements prometheus.Collector.
func (t *Traffic) Collect(out chan<- prometheus.Metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.protocols {
		report := func(desc *prometheus.Desc, counter func(*Counters) *atomic.Uint64, labels ...string) {
			var total uint64
			for i := range p.reactors {
				total += counter(&p.reactors[i]).Load()
			}
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(total), append([]string{p.name}, labels...)...)
		}
		for number, name := range p.operations {
			report(requestsDesc, func(c *Counters) *atomic.Uint64 { return &c.Requests[number] }, name)
		}
		report(producedDesc, func(c *Counters) *atomic.Uint64 { return &c.ProducedBytes })
		report(fetchedDesc, func(c *Counters) *atomic.Uint64 { return &c.SendfileBytes }, "sendfile")
		report(fetchedDesc, func(c *Counters) *atomic.Uint64 { return &c.CopiedBytes }, "copy")
	}
}
