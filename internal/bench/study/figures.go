package study

import (
	"fmt"
	"strconv"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/penstock-broker/penstock/internal/bench/chart"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// A figure is something that each run measures.
type figure struct {
	key, label string
	format     func(float64) string
	// better is 1 if more is better, -1 if less is, and 0 if it says nothing of the broker.
	better int
	of     func(*outcome) (value float64, measured bool)
}

func perSecond(key, label string, format func(float64) string, total func(*outcome) int64) figure {
	return figure{key, label, format, 1, func(o *outcome) (float64, bool) {
		return float64(total(o)) / o.Elapsed.Seconds(), total(o) > 0 && o.Elapsed > 0
	}}
}

// A latency is a histogram that each run fills.
type latency struct {
	key, label string
	of         func(*outcome) *hdrhistogram.Histogram
}

func (l latency) at(key, label string, percentile float64) figure {
	return figure{l.key + "_" + key + "_ns", l.label + " " + label, chart.Duration, -1, func(o *outcome) (float64, bool) {
		return float64(l.of(o).ValueAtPercentile(percentile)), l.of(o).TotalCount() > 0
	}}
}

func (l latency) p50() figure  { return l.at("p50", "p50", 50) }
func (l latency) p99() figure  { return l.at("p99", "p99", 99) }
func (l latency) p999() figure { return l.at("p999", "p99.9", 99.9) }
func (l latency) max() figure  { return l.at("max", "max", 100) }

var (
	acknowledgement = latency{"ack", "acknowledgement", func(o *outcome) *hdrhistogram.Histogram { return o.Latency }}
	delivery        = latency{"delivery", "delivery", func(o *outcome) *hdrhistogram.Histogram { return o.Delivery }}
	fetch           = latency{"fetch", "fetch", func(o *outcome) *hdrhistogram.Histogram { return o.FetchTime }}
	latencies       = []latency{acknowledgement, delivery, fetch}

	recordRate = perSecond("records_per_second", "records a second", chart.Count, func(o *outcome) int64 { return o.Records })
	byteRate   = perSecond("bytes_per_second", "MiB a second", func(bytes float64) string { return report.Number(bytes / (1 << 20)) },
		func(o *outcome) int64 { return o.Bytes })
	deliveryRate = perSecond("delivered_per_second", "records delivered a second", chart.Count, func(o *outcome) int64 { return o.Delivered })
	efficiency   = figure{"records_per_cpu_second", "records per broker CPU-second", chart.Count, 1, func(o *outcome) (float64, bool) {
		return float64(max(o.Records, o.Delivered)) / o.brokerCPU.Seconds(), o.brokerCPU > 0
	}}
	generatorBusy = figure{"generator_busy", "generator busy", func(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }, 0,
		func(o *outcome) (float64, bool) { return o.GeneratorBusy, true }}
	generatorLate = figure{"generator_late_p99_ns", "generator late, p99", chart.Duration, 0, func(o *outcome) (float64, bool) {
		return float64(o.Lateness.ValueAtPercentile(99)), o.Lateness.TotalCount() > 0
	}}

	figures = []figure{
		recordRate, byteRate, deliveryRate, efficiency,
		acknowledgement.p50(), acknowledgement.p99(), acknowledgement.p999(), acknowledgement.max(),
		delivery.p50(), delivery.p99(), delivery.p999(), delivery.max(),
		fetch.p50(), fetch.p99(), fetch.p999(), fetch.max(), generatorBusy, generatorLate,
	}
)

// rounded keeps two digits of a rate, which is at least 1.
func rounded(rate float64) float64 {
	rate, _ = strconv.ParseFloat(strconv.FormatFloat(max(rate, 1), 'e', 1, 64), 64)
	return rate
}

func atRate(rate float64) string {
	if rate == 0 {
		return "at full speed"
	}
	return "at " + chart.Count(rate) + " records a second"
}
