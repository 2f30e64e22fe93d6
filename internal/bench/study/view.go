package study

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/bench/chart"
)

// Table is rows of cells, of which the first is the heading.
type Table [][]string

// Heading describes in a few lines what was measured.
func (r *Report) Heading() []string {
	t := &r.Traffic
	shape := []string{fmt.Sprintf("%d B records, %d a batch, compression %s, acks=%s; %s, %s with %d in flight",
		t.RecordBytes, t.RecordsPerBatch, t.Compression, t.Acks, counted(t.Partitions, "partition"), counted(t.Connections, "connection"), t.InFlight)}
	for _, extra := range []struct {
		count int
		noun  string
	}{{t.Replicas, "replica"}, {t.Consumers, "consumer"}, {t.IdleConnections, "idle connection"}} {
		if extra.count > 0 {
			shape = append(shape, counted(extra.count, extra.noun))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		shape = append(shape, name+"="+t.Settings[name])
	}
	runs := fmt.Sprintf("%s of up to %v", counted(len(r.Points[0].Figures[generatorBusy.key].Runs), "run"), r.Duration)
	if r.Points[0].Rate > 0 {
		runs += " " + atRate(r.Points[0].Rate)
	} else if len(r.Points) > 1 {
		runs += " at each rate"
	}
	title := fmt.Sprintf("%s, over the %s protocol at %s", r.Scenario, r.Protocol, r.Broker)
	if r.TLS {
		title += ", with TLS"
	}
	if r.SASL != "" {
		title += ", logged in by " + r.SASL
	}
	return []string{title, strings.Join(shape, ", "), runs + "; every record was read back and checked"}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Table has the figures of the one point, or a line for each point of a sweep.
func (r *Report) Table() Table {
	if len(r.Points) > 1 {
		return r.sweepTable()
	}
	t := Table{{"FIGURE", "MEDIAN", "LOWEST", "HIGHEST"}}
	for _, f := range figures {
		if s, measured := r.Points[0].Figures[f.key]; measured {
			t = append(t, []string{f.label, f.format(s.Median), f.format(s.Min), f.format(s.Max)})
		}
	}
	return t
}

func (r *Report) sweepTable() Table {
	l := r.Points[1].headline()
	t := Table{{"OFFERED/S", "RECORDS/S", "MiB/S", strings.ToUpper(l.key) + "-P50", "P99", "P99.9", "GENERATOR", "NOTE"}}
	for _, p := range slices.Concat(r.Points[1:], r.Points[:1]) {
		row, note := []string{chart.Count(p.Rate)}, ""
		switch {
		case p.Rate == 0:
			row[0], note = "-", "full speed"
		case !p.Sustained:
			note = "not sustained"
		case r.KneeRate != nil && *r.KneeRate == p.Rate:
			note = "knee"
		}
		for _, f := range []figure{recordRate, byteRate, l.p50(), l.p99(), l.p999(), generatorBusy} {
			if s, measured := p.Figures[f.key]; measured {
				row = append(row, f.format(s.Median))
			} else {
				row = append(row, "-")
			}
		}
		t = append(t, append(row, note))
	}
	return t
}
