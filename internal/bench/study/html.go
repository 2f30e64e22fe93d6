package study

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/penstock-broker/penstock/internal/bench/chart"
)

//go:embed report.html
var pageSource string

// WriteHTML writes a page that runs no script and loads nothing.
func (r *Report) WriteHTML(to io.Writer) error {
	page, err := template.New("report").Parse(pageSource)
	if err != nil {
		return err
	}
	var charts []template.HTML
	for _, svg := range []string{r.throughputChart(), r.percentileChart(), r.runsChart()} {
		if svg != "" {
			charts = append(charts, template.HTML(svg)) //nolint:gosec // package chart escapes its text
		}
	}
	return page.Execute(to, struct {
		*Report
		Charts []template.HTML
	}{r, charts})
}

func (r *Report) percentileChart() string {
	var series []chart.Series
	add := func(name string, curve []Quantile) {
		s := chart.Series{Name: name}
		for _, q := range curve {
			s.Points = append(s.Points, chart.Point{X: chart.Tail(q.Percentile), Y: float64(q.Latency)})
		}
		if curve != nil {
			series = append(series, s)
		}
	}
	if len(r.Points) == 1 {
		for _, l := range latencies {
			add(l.label, r.Points[0].Curves[l.key])
		}
		return chart.Lines("Latency by percentile", chart.Percentiles, chart.Latencies, series)
	}
	l := r.Points[1].headline()
	for _, p := range r.Points[1:] {
		add(chart.Count(p.Rate)+"/s", p.Curves[l.key])
	}
	return chart.Lines("Latency of "+l.label+" by percentile, at each rate", chart.Percentiles, chart.Latencies, series)
}

func (r *Report) throughputChart() string {
	if len(r.Points) == 1 {
		return ""
	}
	l := r.Points[1].headline()
	var series []chart.Series
	for _, f := range []figure{l.p50(), l.p99(), l.p999()} {
		s := chart.Series{Name: strings.TrimPrefix(f.label, l.label+" ")}
		for _, p := range r.Points[1:] {
			s.Points = append(s.Points, chart.Point{X: p.Figures[recordRate.key].Median, Y: p.Figures[f.key].Median})
		}
		series = append(series, s)
	}
	return chart.Lines("Latency of "+l.label+" against throughput", chart.Axis{Label: recordRate.label, Format: chart.Count}, chart.Latencies, series)
}

// runsChart shows how steady the throughput was at full speed.
func (r *Report) runsChart() string {
	if r.Points[0].Rate > 0 {
		return ""
	}
	var groups []chart.Group
	for i, rate := range r.Points[0].Figures[recordRate.key].Runs {
		groups = append(groups, chart.Group{Label: "run " + chart.Count(float64(i+1)), Values: []float64{rate}})
	}
	return chart.Bars("Throughput at full speed", chart.Axis{Label: recordRate.label, Format: chart.Count}, []string{r.Scenario}, groups)
}
