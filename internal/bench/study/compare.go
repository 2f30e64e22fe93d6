package study

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/bench/chart"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// Comparison is report B against report A.
type Comparison struct {
	Ratios   []Ratio  `json:"ratios"`
	Warnings []string `json:"warnings"`
}

// Ratio is B's median over A's. Lowest and Highest are over every pair of their runs.
type Ratio struct {
	Rate    float64        `json:"rate"`
	Figure  string         `json:"figure"`
	A       report.Summary `json:"a"`
	B       report.Summary `json:"b"`
	Ratio   float64        `json:"ratio"`
	Lowest  float64        `json:"lowest"`
	Highest float64        `json:"highest"`
	// Better is "a", "b", or empty if the runs do not settle it.
	Better string `json:"better"`

	of figure
}

// minRuns on each side are needed before runs that do not overlap mean anything.
const minRuns = 3

var kneeRate = figure{key: "knee_rate", label: "knee, records a second", format: chart.Count, better: 1}

// Compare sets the figures that two reports have at the same rate side by side.
func Compare(a, b *Report) (*Comparison, error) {
	c := &Comparison{Warnings: []string{}}
	for _, ours := range a.Points {
		at := slices.IndexFunc(b.Points, func(p Point) bool { return p.Rate == ours.Rate })
		for _, f := range figures {
			if at >= 0 && f.better != 0 {
				c.add(ours.Rate, f, ours.Figures[f.key], b.Points[at].Figures[f.key])
			}
		}
	}
	if len(c.Ratios) == 0 {
		return nil, errors.New("the reports have no figure at the same rate")
	}
	if first := c.Ratios[0]; min(len(first.A.Runs), len(first.B.Runs)) < minRuns {
		c.Warnings = append(c.Warnings, fmt.Sprintf("With fewer than %d runs on each side, the spread is not known.", minRuns))
	}
	if a.KneeRate != nil && b.KneeRate != nil {
		c.add(0, kneeRate, report.Summarize([]float64{*a.KneeRate}), report.Summarize([]float64{*b.KneeRate}))
	}
	if differing := differences(a, b); differing != nil {
		c.Warnings = append(c.Warnings, "The workloads differ: "+strings.Join(differing, "; ")+".")
	}
	for i, r := range []*Report{a, b} {
		for _, warning := range r.Warnings {
			c.Warnings = append(c.Warnings, fmt.Sprintf("%c: %s", 'A'+i, warning))
		}
	}
	return c, nil
}

func (c *Comparison) add(rate float64, f figure, a, b report.Summary) {
	if min(a.Min, a.Median, a.Max, b.Min) <= 0 {
		return
	}
	r := Ratio{Rate: rate, Figure: f.key, A: a, B: b, Ratio: b.Median / a.Median, Lowest: b.Min / a.Max, Highest: b.Max / a.Min, of: f}
	switch {
	case min(len(a.Runs), len(b.Runs)) < minRuns, r.Lowest <= 1 && r.Highest >= 1, r.Ratio > sustainedPart && 1/r.Ratio > sustainedPart:
	case (r.Ratio > 1) == (f.better > 0):
		r.Better = "b"
	default:
		r.Better = "a"
	}
	c.Ratios = append(c.Ratios, r)
}

func differences(a, b *Report) (differing []string) {
	if a.CatchUp != b.CatchUp {
		differing = append(differing, "one reads and the other writes")
	}
	if a.TLS != b.TLS {
		differing = append(differing, "only one has TLS")
	}
	ours, theirs := reflect.ValueOf(a.Traffic), reflect.ValueOf(b.Traffic)
	for i := range ours.NumField() {
		if x, y := fmt.Sprint(ours.Field(i)), fmt.Sprint(theirs.Field(i)); x != y {
			differing = append(differing, fmt.Sprintf("%s is %s and %s", ours.Type().Field(i).Tag.Get("json"), x, y))
		}
	}
	return differing
}

// Table has a line for each ratio.
func (c *Comparison) Table() Table {
	t := Table{{"FIGURE", "A", "B", "B/A", "SPREAD", "BETTER"}}
	several := slices.ContainsFunc(c.Ratios, func(r Ratio) bool { return r.Rate != c.Ratios[0].Rate })
	for _, r := range c.Ratios {
		label := r.of.label
		if several && r.Figure != kneeRate.key {
			label += " " + atRate(r.Rate)
		}
		t = append(t, []string{
			label, r.of.format(r.A.Median), r.of.format(r.B.Median), report.Number(r.Ratio) + "×",
			report.Number(r.Lowest) + "–" + report.Number(r.Highest), strings.ToUpper(r.Better),
		})
	}
	return t
}
