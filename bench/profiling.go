package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
	profile "github.com/penstock-broker/penstock/internal/profile/report"
)

const (
	unmarkedName = "unmarked"
	profiledName = "profiled"

	// profilingSlices makes the runs many and short, since the differences are smaller than the machine's drift.
	profilingSlices = 8
)

var sampleEvery = report.Metric{Name: "one request timed in", Unit: "requests"}

// profilingSection compares a broker with one that has no markers, and with one that is being profiled.
func profilingSection() section {
	entrants := []entrant{
		brokerEntrant(unmarkedName, 1, prepareUnmarked), penstockEntrant(1), brokerEntrant(profiledName, 1, prepareProfiled),
	}
	return section{name: "profiling", entrants: entrants, scenarios: []scenario{
		profilingCost(load.Small), profilingCost(load.Singly),
	}}
}

func prepareUnmarked(ctx context.Context, v *venue, count int) (*broker, error) {
	binary := filepath.Join(v.dataDir, "penstock-unmarked")
	if err := harness.BuildPenstockAt(ctx, binary, "-tags", "nomarkers"); err != nil {
		return nil, err
	}
	return withoutFacts(penstockFrom(binary, v, count))
}

func prepareProfiled(ctx context.Context, v *venue, count int) (*broker, error) {
	return withoutFacts(preparePenstock(ctx, v, count))
}

// withoutFacts leaves it to the plain Penstock to name the build.
func withoutFacts(b *broker, err error) (*broker, error) {
	if err == nil {
		b.setup = nil
	}
	return b, err
}

func profilingCost(of load.Scenario) scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		if t.name == profiledName && os.Geteuid() != 0 {
			return nil, nil
		}
		w := load.New(t.topic, of.Traffic)
		s, err := t.contender.stageProduce(ctx, w, true)
		if err != nil {
			return nil, err
		}
		s.deferral = 0 // the figures are of the time under load
		drive := func() (load.Result, error) {
			return w.Produce(ctx, load.Run{Duration: t.duration / profilingSlices, Bytes: t.maxMiB * mebibyte})
		}
		if t.name != profiledName {
			return t.perform(ctx, s, drive)
		}
		return t.performProfiled(ctx, s, drive)
	}
	return scenario{
		name: "profile-" + of.Name, workload: of.About, metrics: []report.Metric{recordRate, serverBusy, sampleEvery}, slices: profilingSlices, run: run,
		targets: []report.Target{
			versus(recordRate, report.AtLeast, 0.99, unmarkedName),
			{Metric: recordRate, Contender: profiledName, Bound: report.AtLeast, Limit: 0.95, Against: penstockName},
		},
	}
}

// performProfiled has "penstock profile" attached throughout, on the server's CPU.
func (t *trial) performProfiled(ctx context.Context, s *stage, drive func() (load.Result, error)) (report.Sample, error) {
	pid := strconv.Itoa(s.pids[0])
	p, err := attachProfiler(slices.Concat(t.pin, []string{"/proc/" + pid + "/exe", "profile", "--pid", pid, "--duration", "0", "--json"}))
	if err != nil {
		return nil, err
	}
	defer p.Kill()
	// It comes off before the records are read back, which would count as requests.
	var seen *profile.Report
	verify := s.verify
	s.verify = func(ctx context.Context, result load.Result) (err error) {
		if seen, err = p.detach(ctx); err != nil {
			return err
		}
		return verify(ctx, result)
	}
	sample, err := t.perform(ctx, s, drive)
	if err == nil {
		sample[sampleEvery] = float64(seen.Method.SampleEvery)
	}
	return sample, err
}

type profiler struct {
	*harness.Child
	output bytes.Buffer
}

// attachProfiler returns once the probes are in place.
func attachProfiler(command []string) (*profiler, error) {
	notices, into, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer notices.Close()
	p, cmd := &profiler{}, harness.Command(command...)
	cmd.Stdout, cmd.Stderr = &p.output, into
	p.Child, err = harness.StartChild(cmd)
	if err := errors.Join(err, into.Close()); err != nil {
		return nil, err
	}
	if first, _ := bufio.NewReader(notices).ReadString('\n'); !strings.Contains(first, "profiling process") {
		p.Kill()
		return nil, fmt.Errorf("the profiler did not attach in full: %s", first)
	}
	return p, nil
}

func (p *profiler) detach(ctx context.Context) (*profile.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, detachTime)
	defer cancel()
	p.Signal(syscall.SIGINT)
	if _, err := p.Wait(ctx); err != nil {
		return nil, err
	}
	var seen profile.Report
	if err := json.Unmarshal(p.output.Bytes(), &seen); err != nil {
		return nil, fmt.Errorf("read the profile: %w", err)
	}
	if !slices.ContainsFunc(seen.Operations, func(op profile.Operation) bool { return op.Name == "Produce" }) {
		return nil, errors.New("the profiler timed no Produce request")
	}
	return &seen, nil
}
