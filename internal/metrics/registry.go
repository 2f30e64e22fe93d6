package metrics

import (
	"context"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/txn"
)

// Sources is what a scrape reads. None may wait for a reactor.
type Sources struct {
	Traffic     *Traffic
	Connections func() int
	Loops       []*tally.Loop
	Budgets     func() []tally.Budget

	Partitions func() iter.Seq[*partition.Partition]
	Disk       func() (partition.Disk, error)
	Syncs      *tally.Histogram

	Groups       func() []group.Stats
	Transactions func() txn.Stats
	// HighWatermarks asks the partitions' leaders, and gives -1 where it learns nothing.
	HighWatermarks func(context.Context, []txn.TopicPartition) []int64

	NodeID       int32
	Image        func() *cluster.Image
	IsController func() bool
	Replication  func() Replication

	Access func() Access
	// Certificates gives the expiry of each port that has TLS, by its name.
	Certificates func() map[string]time.Time
}

// NewRegistry returns every metric that the broker serves.
func NewRegistry(sources Sources) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		&collector{Sources: sources},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

type collector struct {
	Sources
	survey survey
}

// Describe implements prometheus.Collector. It describes nothing, as describing by a scrape would call other brokers.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.Traffic.collect(out)
	c.collectReactors(out)
	c.collectStorage(out)
	c.collectCluster(out)
	c.collectCoordinators(out)
	c.collectAccess(out)
}
