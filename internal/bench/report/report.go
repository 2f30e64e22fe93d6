// Package report turns measurements into medians and verdicts, and writes them as text, JSON and Markdown.
// It knows nothing of what was measured.
package report

import (
	"encoding/json"
	"io"
)

// formatVersion is raised when the meaning of a JSON field changes.
const formatVersion = 1

// Section is a table of workloads that the same contenders ran.
type Section struct {
	Name       string   `json:"name"`
	Facts      []Fact   `json:"facts"`
	Contenders []string `json:"contenders"`
	Rows       []Row    `json:"rows"`
}

// Fact is one condition of the measurement, such as the kernel's version.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Row is the outcome of one workload.
type Row struct {
	Name     string    `json:"name"`
	Workload string    `json:"workload"`
	Figures  []Figure  `json:"figures"`
	Verdicts []Verdict `json:"verdicts"`
	Notes    []string  `json:"notes,omitempty"`
}

// Metric is something measured.
type Metric struct {
	Name string `json:"metric"`
	Unit string `json:"unit"`
}

// String gives the name and the unit.
func (m Metric) String() string { return m.Name + ", " + m.Unit }

// Figure is one metric of every contender that ran.
type Figure struct {
	Metric
	ByContender map[string]Summary `json:"contenders"`
}

// Sample is what one run of one contender measured.
type Sample map[Metric]float64

// NewRow summarizes each contender's samples and judges the targets. It shows the given metrics, in that order.
func NewRow(name, workload string, metrics []Metric, targets []Target, samples map[string][]Sample) Row {
	row := Row{Name: name, Workload: workload}
	for _, metric := range metrics {
		row.Figures = append(row.Figures, newFigure(metric, samples))
	}
	for _, target := range targets {
		row.Verdicts = append(row.Verdicts, target.judge(newFigure(target.Metric, samples)))
	}
	return row
}

func newFigure(metric Metric, samples map[string][]Sample) Figure {
	figure := Figure{Metric: metric, ByContender: map[string]Summary{}}
	for contender, runs := range samples {
		var values []float64
		for _, run := range runs {
			if value, ok := run[metric]; ok {
				values = append(values, value)
			}
		}
		if len(values) > 0 {
			figure.ByContender[contender] = Summarize(values)
		}
	}
	return figure
}

// WriteJSON writes the sections with the value of every run.
func WriteJSON(w io.Writer, sections []Section) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Version  int       `json:"version"`
		Sections []Section `json:"sections"`
	}{formatVersion, sections})
}
