package main

import (
	"github.com/penstock-broker/penstock/internal/bench/chart"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// ratioChart draws the first figure of each row that is one of throughput, as a multiple of Kafka's.
func ratioChart(s *report.Section) string {
	var groups []chart.Group
	for _, row := range s.Rows {
		first, group := row.Figures[0], chart.Group{Label: row.Name}
		if first.Unit != recordRate.Unit && first.Unit != byteRate.Unit {
			continue
		}
		for _, name := range s.Contenders {
			group.Values = append(group.Values, first.ByContender[name].Median/first.ByContender[kafkaName].Median)
		}
		groups = append(groups, group)
	}
	times := chart.Axis{Label: "per broker CPU-second; durable is per second", Format: func(ratio float64) string { return chart.Count(ratio) + "×" }}
	return chart.Bars("Throughput as a multiple of Apache Kafka's", times, s.Contenders, groups)
}

// percentileChart draws the latencies of the first row.
func percentileChart(s *report.Section) string {
	percentiles := map[report.Metric]float64{p50: 50, p90: 90, p99: 99, p999: 99.9}
	var series []chart.Series
	for _, name := range s.Contenders {
		line := chart.Series{Name: name}
		for _, f := range s.Rows[0].Figures {
			if percentile, is := percentiles[f.Metric]; is {
				line.Points = append(line.Points, chart.Point{X: chart.Tail(percentile), Y: f.ByContender[name].Median * 1e3})
			}
		}
		series = append(series, line)
	}
	return chart.Lines("Producer to consumer at 20,000 records a second", chart.Percentiles, chart.Latencies, series)
}
