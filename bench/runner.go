package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/report"
)

// A runner takes one section's contenders through its scenarios.
type runner struct {
	*venue
	section    section
	contenders []contender // in the order of section.entrants
	progress   io.Writer
	began      time.Time
	trials     int
}

func newRunner(ctx context.Context, s section, v *venue, progress io.Writer) (*runner, error) {
	r := &runner{venue: v, section: s, progress: progress, began: time.Now()}
	for _, e := range s.entrants {
		r.say("preparing %s", e.name)
		c, err := e.prepare(ctx, v)
		if err != nil {
			return nil, fmt.Errorf("prepare %s: %w", e.name, err)
		}
		r.contenders = append(r.contenders, c)
	}
	return r, nil
}

func (r *runner) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.progress, "%4.0fs  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *runner) run(ctx context.Context, facts []report.Fact) (report.Section, error) {
	result := report.Section{Name: r.section.name, Facts: slices.Clone(facts)}
	for i, c := range r.contenders {
		defer c.close()
		result.Contenders = append(result.Contenders, r.section.entrants[i].name)
		result.Facts = append(result.Facts, c.facts()...)
	}
	for i, s := range r.section.scenarios {
		row, err := r.runScenario(ctx, s, i)
		if err != nil {
			return result, err
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

// runScenario makes rounds of one run of each contender. Each round starts one contender later than the last.
func (r *runner) runScenario(ctx context.Context, s scenario, first int) (report.Row, error) {
	var notes []string
	for turn := range r.contenders {
		note, err := r.warmUp(ctx, s, (first+turn)%len(r.contenders))
		if err != nil {
			return report.Row{}, err
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	samples := map[string][]report.Sample{}
	rounds := min(r.runs, cmp.Or(s.maxRuns, r.runs)) * max(s.slices, 1)
	for round := range rounds {
		for turn := range r.contenders {
			who := (first + round + turn) % len(r.contenders)
			name := r.section.entrants[who].name
			sample, err := r.try(ctx, s, who, &trial{label: fmt.Sprintf("%s-%s-%d", s.name, name, round+1)})
			if err != nil {
				return report.Row{}, err
			}
			samples[name] = append(samples[name], sample)
		}
	}
	row := report.NewRow(s.name, s.workload, s.metrics, s.targets, samples)
	if row.Notes = notes; s.slices > 0 {
		row.Notes = append(row.Notes, fmt.Sprintf("%d runs each, of %v", rounds, r.duration/time.Duration(s.slices)))
	} else if rounds != r.runs {
		row.Notes = append(row.Notes, fmt.Sprintf("%d runs each", rounds))
	}
	return row, nil
}

// try completes a trial that has its label, and makes the run.
func (r *runner) try(ctx context.Context, s scenario, who int, t *trial) (report.Sample, error) {
	r.trials++
	t.venue, t.contender, t.topic = r.venue, r.contenders[who], fmt.Sprintf("bench%05d", r.trials)
	t.name = r.section.entrants[who].name
	sample, err := s.run(ctx, t)
	if err != nil {
		if b, ok := t.contender.(interface{ lastWords() string }); ok && ctx.Err() == nil {
			r.say("the broker's output ends:\n%s", b.lastWords())
		}
		return nil, fmt.Errorf("%s: %w", t.label, err)
	}
	if sample == nil {
		return nil, nil
	}
	headline := fmt.Sprintf("%-34s %s: %s", t.label, s.metrics[0], report.Number(sample[s.metrics[0]]))
	if t.contender.compilesItself() && !s.cold {
		headline += fmt.Sprintf(" (compiler %.1f%%)", sample[compilerShare])
	}
	r.say("%s", headline)
	return sample, nil
}

// warmUp makes one unrecorded run or, for a contender that compiles itself, as many as it takes. The note says how
// that went.
func (r *runner) warmUp(ctx context.Context, s scenario, who int) (note string, err error) {
	if s.cold || r.maxWarmUp == 0 {
		return "", nil
	}
	name := r.section.entrants[who].name
	var history []report.Sample
	for began := time.Now(); time.Since(began) < min(r.maxWarmUp, cmp.Or(s.maxWarmUp, r.maxWarmUp)); {
		sample, err := r.try(ctx, s, who, &trial{label: fmt.Sprintf("%s-%s warm-up", s.name, name), warming: true})
		if err != nil || !r.contenders[who].compilesItself() {
			return "", err
		}
		if history = append(history, sample); warm(history) {
			return fmt.Sprintf("%s stopped improving after %d warm-up runs", name, len(history)), nil
		}
	}
	return fmt.Sprintf("%s was STILL IMPROVING after %d warm-up runs", name, len(history)), nil
}

const (
	warmGain          = 1.03 // a smaller gain over the best earlier run is noise
	warmCompilerShare = 3    // percent; a busy compiler can hold the figures level for many runs
)

// warm reports whether the latest run shows no gain, and neither it nor the one before a compiler at work.
func warm(history []report.Sample) bool {
	latest, best := history[len(history)-1], 0.0
	for _, earlier := range history[:len(history)-1] {
		best = max(best, earlier[bytesPerProcessCPU])
	}
	return latest[bytesPerProcessCPU] <= best*warmGain && max(latest[compilerShare], history[max(len(history)-2, 0)][compilerShare]) <= warmCompilerShare
}
