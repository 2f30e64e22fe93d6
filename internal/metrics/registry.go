package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// Gauges reads the broker's present state.
type Gauges struct {
	Connections, Topics, Partitions, OfflinePartitions func() int
}

// NewRegistry returns every metric that the broker serves.
func NewRegistry(traffic *Traffic, gauges Gauges) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		traffic,
		gauge("penstock_connections", "Open client connections.", gauges.Connections),
		gauge("penstock_topics", "Topics, internal ones included.", gauges.Topics),
		gauge("penstock_partitions", "Partitions on this broker.", gauges.Partitions),
		gauge("penstock_offline_partitions", "Partitions out of service after a storage failure.", gauges.OfflinePartitions),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

func gauge(name, help string, read func() int) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
}
