// Package study is "penstock bench": repeated and checked runs of one workload on one endpoint, and their report.
package study

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
)

// cleanUpTimeout bounds the removal of a topic, which goes ahead after an interrupt too.
const cleanUpTimeout = time.Minute

// Plan says what to measure.
type Plan struct {
	Scenario load.Scenario
	At       load.Endpoint
	// Topic, if set, exists and is left in place. Otherwise each run makes a topic and removes it.
	Topic            string
	Runs             int
	Duration, WarmUp time.Duration
	MaxBytes         int64 // that a run writes
	Threads          int
	// Sweep follows the runs at full speed with runs at rising rates.
	Sweep bool
	// PID, if set, is the broker's process on this machine.
	PID int
	// Progress is told what is going on, with the records a second so far, or 0.
	Progress func(step string, recordsPerSecond float64)
}

// sweepSteps are parts of the rate at full speed. Under a schedule a broker may do a little better than that.
var sweepSteps = []float64{0.02, 0.1, 0.25, 0.5, 0.7, 0.85, 1, 1.2}

// Conduct makes the runs. With an error it still returns the points that were complete, if there are any.
func Conduct(ctx context.Context, plan Plan) (*Report, error) {
	s := &study{Plan: plan, report: newReport(&plan)}
	err := s.conduct(ctx)
	if len(s.report.Points) == 0 {
		return nil, err
	}
	s.report.conclude(plan.Sweep)
	return s.report, err
}

type study struct {
	Plan
	report *Report
}

func (s *study) conduct(ctx context.Context) error {
	rate := s.Scenario.Traffic.Rate
	if s.Sweep {
		rate = 0
	}
	if s.WarmUp > 0 {
		if _, err := s.run(ctx, "warming up", rate, s.WarmUp); err != nil {
			return err
		}
	}
	if err := s.measure(ctx, rate); err != nil || !s.Sweep {
		return err
	}
	fullSpeed := s.report.Points[0].Figures[recordRate.key].Median
	for _, part := range sweepSteps {
		if err := s.measure(ctx, rounded(part*fullSpeed)); err != nil || !s.report.Points[len(s.report.Points)-1].Sustained {
			return err
		}
	}
	return nil
}

func (s *study) measure(ctx context.Context, rate float64) error {
	var runs []outcome
	for i := range s.Runs {
		got, err := s.run(ctx, fmt.Sprintf("run %d of %d %s", i+1, s.Runs, atRate(rate)), rate, s.Duration)
		if err != nil {
			return err
		}
		runs = append(runs, got)
	}
	s.report.addPoint(rate, runs)
	return nil
}

// outcome is one run that has passed its checks.
type outcome struct {
	load.Result
	brokerCPU   time.Duration
	outOfSync   bool
	cutByVolume bool
}

func (s *study) run(ctx context.Context, step string, rate float64, duration time.Duration) (got outcome, err error) {
	traffic := s.Scenario.Traffic
	traffic.Rate = rate
	w := load.New(cmp.Or(s.Topic, "penstock-bench-"+strings.ToLower(rand.Text()[:12])), traffic)
	defer func() {
		cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if cleanErr := w.Delete(cleaning); cleanErr != nil && err != nil {
			err = fmt.Errorf("%s; and then: %w", err.Error(), cleanErr) // so that an interrupt does not hide it
		} else {
			err = cmp.Or(err, cleanErr)
		}
	}()
	s.Progress(step+": preparing", 0)
	if err := s.prepare(ctx, w); err != nil {
		return got, err
	}
	s.report.Traffic.Partitions, s.report.Traffic.Connections = w.Traffic().Partitions, w.Traffic().Connections
	closeIdle, err := w.OpenIdle(ctx)
	defer closeIdle()
	if err != nil {
		return got, err
	}
	run := load.Run{Duration: duration, Threads: s.Threads, Progress: func(elapsed time.Duration, records int64) {
		s.Progress(fmt.Sprintf("%s: %.1f s", step, elapsed.Seconds()), float64(records)/elapsed.Seconds())
	}}
	drive := w.Fetch
	if !s.Scenario.CatchUp {
		drive, run.Bytes = w.Produce, s.MaxBytes
	}
	before, beforeErr := s.brokerCPU()
	got.Result, err = drive(ctx, run)
	after, afterErr := s.brokerCPU()
	if err := cmp.Or(err, errors.Join(beforeErr, afterErr)); err != nil {
		return got, err
	}
	got.brokerCPU, got.cutByVolume = after-before, run.Bytes > 0 && got.Elapsed < duration/2
	s.Progress(step+": reading back", 0)
	if err := w.Verify(ctx); err != nil {
		return got, err
	}
	inSync, err := w.InSync(ctx)
	got.outOfSync = !inSync
	return got, err
}

func (s *study) prepare(ctx context.Context, w *load.Workload) error {
	open := w.Create
	if s.Topic != "" {
		open = w.Use
	}
	if err := open(ctx, s.At); err != nil {
		return err
	}
	if err := w.Prime(ctx); err != nil || !s.Scenario.CatchUp {
		return err
	}
	if _, err := w.Produce(ctx, load.Run{Bytes: s.MaxBytes, Duration: s.Duration, Threads: s.Threads}); err != nil {
		return err
	}
	return w.Verify(ctx)
}

func (s *study) brokerCPU() (time.Duration, error) {
	if s.PID == 0 {
		return 0, nil
	}
	return host.CPUTime(s.PID)
}
