package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// definition is a metric. Its name and labels are promised for good.
type definition struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func define(kind prometheus.ValueType, name, help string, labels []string) definition {
	return definition{prometheus.NewDesc("penstock_"+name, help, labels, nil), kind}
}

func counter(name, help string, labels ...string) definition {
	return define(prometheus.CounterValue, name, help, labels)
}

func gauge(name, help string, labels ...string) definition {
	return define(prometheus.GaugeValue, name, help, labels)
}

func histogram(name, help string, labels ...string) definition {
	return define(prometheus.UntypedValue, name, help, labels)
}

// scrape takes the samples of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) value(d definition, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d.desc, d.kind, value, labels...)
}

func (s scrape) count(d definition, n int, labels ...string) { s.value(d, float64(n), labels...) }

func (s scrape) flag(d definition, set bool, labels ...string) {
	if set {
		s.value(d, 1, labels...)
	} else {
		s.value(d, 0, labels...)
	}
}

func (s scrape) histogram(d definition, snapshot *tally.Snapshot, labels ...string) {
	buckets := make(map[float64]uint64, len(tally.Bounds))
	var atMost uint64
	for i, bound := range tally.Bounds {
		atMost += snapshot.Counts[i]
		buckets[bound.Seconds()] = atMost
	}
	s <- prometheus.MustNewConstHistogram(d.desc, snapshot.Above(0), snapshot.SumSeconds, buckets, labels...)
}
