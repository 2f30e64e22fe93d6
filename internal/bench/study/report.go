package study

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/penstock-broker/penstock/internal/bench/chart"
	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

const (
	// formatVersion is raised when the meaning of a JSON field changes.
	formatVersion = 1

	// A rate is sustained if the median run kept up with this part of it.
	sustainedPart = 0.97
	// Past the knee, p99 is more than kneeFactor times the lowest of the sweep.
	kneeFactor = 10
	// A generator is the limit if it is this busy, or if its own lateness is this part of the p99.
	busyGenerator = 0.9
	latePart      = 0.5
)

// Report is what a study found. docs/bench.md describes its JSON.
type Report struct {
	Version   int           `json:"version"`
	Scenario  string        `json:"scenario"`
	Protocol  string        `json:"protocol"`
	TLS       bool          `json:"tls"`
	SASL      string        `json:"sasl_mechanism"`
	Broker    string        `json:"broker"`
	Start     time.Time     `json:"start"`
	Duration  time.Duration `json:"duration_ns"`
	Generator Generator     `json:"generator"`
	Traffic   load.Traffic  `json:"traffic"`
	CatchUp   bool          `json:"catch_up"`
	Points    []Point       `json:"points"`
	KneeRate  *float64      `json:"knee_rate"`
	Warnings  []string      `json:"warnings"`
}

// Generator is the machine that made the load.
type Generator struct {
	Hardware string `json:"hardware"`
	Kernel   string `json:"kernel"`
	Threads  int    `json:"threads"`
}

// Point is the runs at one rate, which is 0 for full speed.
type Point struct {
	Rate      float64                   `json:"rate"`
	Sustained bool                      `json:"sustained"`
	Figures   map[string]report.Summary `json:"figures"`
	// Curves are of all runs together.
	Curves map[string][]Quantile `json:"curves"`
}

// Quantile is a point of a latency curve.
type Quantile struct {
	Percentile float64       `json:"percentile"`
	Latency    time.Duration `json:"latency_ns"`
}

func newReport(plan *Plan) *Report {
	r := &Report{
		Version: formatVersion, Scenario: plan.Scenario.Name, Protocol: "kafka", Broker: plan.At.Addr, Start: time.Now().UTC().Truncate(time.Second),
		Duration: plan.Duration, Generator: Generator{Threads: plan.Threads}, Traffic: plan.Scenario.Traffic, CatchUp: plan.Scenario.CatchUp,
		TLS: plan.At.TLS != nil, SASL: plan.At.SASL.Mechanism, Warnings: []string{},
	}
	if plan.At.Native {
		r.Protocol = "native"
	}
	if plan.Sweep {
		r.Traffic.Rate = 0
	}
	if r.Traffic.Settings == nil {
		r.Traffic.Settings = map[string]string{}
	}
	// A machine that does not describe itself can still make load.
	r.Generator.Hardware, _ = host.Hardware()
	r.Generator.Kernel, _ = host.Kernel()
	return r
}

func (r *Report) addPoint(rate float64, runs []outcome) {
	p := Point{Rate: rate, Figures: map[string]report.Summary{}, Curves: map[string][]Quantile{}}
	for _, f := range figures {
		var values []float64
		for i := range runs {
			if value, measured := f.of(&runs[i]); measured {
				values = append(values, value)
			}
		}
		if len(values) > 0 {
			p.Figures[f.key] = report.Summarize(values)
		}
	}
	for _, l := range latencies {
		all := hdrhistogram.Import(l.of(&runs[0]).Export())
		for i := range runs[1:] {
			all.Merge(l.of(&runs[1+i]))
		}
		if all.TotalCount() > 0 {
			p.Curves[l.key] = curveOf(all)
		}
	}
	p.Sustained = p.Figures[recordRate.key].Median >= sustainedPart*rate && !slices.ContainsFunc(runs, func(o outcome) bool { return o.GaveUp })
	r.Points = append(r.Points, p)
	if slices.ContainsFunc(runs, func(o outcome) bool { return o.outOfSync }) {
		r.warn("A replica was out of sync after a run %s, so the others had less to wait for.", atRate(rate))
	}
	if slices.ContainsFunc(runs, func(o outcome) bool { return o.cutByVolume }) {
		r.warn("A run %s reached --max-bytes in under half of --duration.", atRate(rate))
	}
}

// curveOf has four points for each power of ten, as far as ten values are left beyond the last.
func curveOf(h *hdrhistogram.Histogram) (curve []Quantile) {
	for step := 0.0; step == 0 || math.Pow(10, step/4+1) <= float64(h.TotalCount()); step++ {
		percentile := 100 - 100/math.Pow(10, step/4)
		curve = append(curve, Quantile{percentile, time.Duration(max(h.ValueAtPercentile(percentile), h.Min()))})
	}
	return curve
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// headline is the latency that matters most: to a consumer, if there is one.
func (p *Point) headline() latency {
	if p.Curves[delivery.key] != nil {
		return delivery
	}
	return acknowledgement
}

func (p *Point) p99() float64 { return p.Figures[p.headline().p99().key].Median }

// conclude finds the knee, and what should make a reader doubt the figures.
func (r *Report) conclude(swept bool) {
	var busy, late []string
	for _, p := range r.Points {
		rate := strings.TrimSuffix(strings.TrimPrefix(atRate(p.Rate), "at "), " records a second")
		if p.Figures[generatorBusy.key].Median >= busyGenerator {
			busy = append(busy, rate)
		} else if lateness := p.Figures[generatorLate.key].Median; p.p99() > 0 && lateness >= latePart*p.p99() {
			late = append(late, rate)
		}
		if !p.Sustained && !swept {
			r.warn("The rate was not sustained: %s of %s records a second got through, and the latencies are those of a growing queue.",
				chart.Count(p.Figures[recordRate.key].Median), rate)
		}
	}
	if busy != nil {
		r.warn("The generator may be the limit: a thread of it was over %.0f%% busy at %s. Raise --threads, or give it more CPUs.", 100*busyGenerator, strings.Join(busy, ", "))
	}
	if late != nil {
		r.warn("The generator's own lateness is over half of the p99 at %s. Give it CPUs of its own, on a quiet machine.", strings.Join(late, ", "))
	}
	if swept {
		r.KneeRate = knee(r.Points[1:])
	}
}

// knee returns the highest rate that was sustained without a far longer tail, if there is one.
func knee(steps []Point) (rate *float64) {
	lowest := math.Inf(1)
	for _, p := range steps {
		lowest = min(lowest, p.p99())
	}
	for _, p := range steps {
		if p.Sustained && p.p99() <= kneeFactor*lowest {
			rate = &p.Rate
		}
	}
	return rate
}

// maxReportBytes is far above any report, and stops a wrong file from being read whole.
const maxReportBytes = 16 << 20

// Read parses a report's JSON.
func Read(from io.Reader) (*Report, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxReportBytes))
	if err != nil {
		return nil, err
	}
	var r Report
	switch err := json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &r); {
	case err != nil:
		return nil, fmt.Errorf("it is not the output of 'penstock bench --json': %w", err)
	case r.Version > formatVersion:
		return nil, fmt.Errorf("its format is version %d, and this program reads up to %d", r.Version, formatVersion)
	case r.Version < 1 || len(r.Points) == 0:
		return nil, errors.New("it is not the output of 'penstock bench --json': it has no version or no points")
	}
	return &r, nil
}
