package main

import (
	"context"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

const (
	mebibyte = 1 << 20

	// idleTime lets a new broker finish starting before its memory is read.
	idleTime = 2 * time.Second
)

var (
	recordsPerCPU   = report.Metric{Name: "records per CPU-second", Unit: "thousands"}
	recordRate      = report.Metric{Name: "records per second", Unit: "thousands"}
	bytesPerCPU     = report.Metric{Name: "bytes per CPU-second", Unit: "MiB"}
	byteRate        = report.Metric{Name: "bytes per second", Unit: "MiB"}
	deliveredPerCPU = report.Metric{Name: "records delivered per CPU-second", Unit: "thousands"}
	serverBusy      = report.Metric{Name: "server's core busy", Unit: "%"}
	p50             = report.Metric{Name: "p50", Unit: "µs"}
	p90             = report.Metric{Name: "p90", Unit: "µs"}
	p99             = report.Metric{Name: "p99", Unit: "µs"}
	p999            = report.Metric{Name: "p99.9", Unit: "µs"}
	meanLatency     = report.Metric{Name: "mean", Unit: "µs"}
	startTime       = report.Metric{Name: "start to first Metadata answer", Unit: "ms"}
	idleMemory      = report.Metric{Name: "idle memory", Unit: "MiB"}
	// bytesPerProcessCPU leaves out the writeback, which a warm-up does not wait for.
	bytesPerProcessCPU = report.Metric{Name: "bytes per CPU-second of the process alone", Unit: "MiB"}
)

// A scenario is a row of the results.
type scenario struct {
	name, workload string
	metrics        []report.Metric // the first is shown as progress
	targets        []report.Target
	cold           bool          // has no warm-up
	maxWarmUp      time.Duration // if set, a bound of its own
	slices         int           // if set, it makes that many short runs in place of each one
	maxRuns        int           // if set, a bound for runs that are long
	// run measures one contender once. It returns no sample if the scenario does not apply to that contender.
	run func(ctx context.Context, t *trial) (report.Sample, error)
}

func (s scenario) with(targets ...report.Target) scenario {
	s.targets = targets
	return s
}

func (s scenario) warmingUpFor(longest time.Duration) scenario {
	s.maxWarmUp = longest
	return s
}

// bareRole is what the bare server does in a scenario that writes.
type bareRole int

const (
	bareAnswers bareRole = iota
	bareStores
	bareSitsOut
)

// produce is a scenario that writes. At a fixed rate it runs twice as long, or there are too few requests for a p99.
func produce(of load.Scenario, role bareRole, metrics ...report.Metric) scenario {
	lastWrittenBytes := map[contender]int64{} // in its previous run, or its warm-up
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		if t.name == bareName && role == bareSitsOut {
			return nil, nil
		}
		w := load.New(t.topic, of.Traffic)
		s, err := t.contender.stageProduce(ctx, w, role == bareStores)
		if err != nil {
			return nil, err
		}
		bounds := load.Run{Duration: t.duration, Bytes: t.maxMiB * mebibyte}
		if of.Traffic.Rate > 0 {
			bounds.Duration *= 2
		}
		s.touchBytes = int(lastWrittenBytes[t.contender] * 3 / 2) // with room for a faster run and space prepared ahead
		return t.perform(ctx, s, func() (load.Result, error) {
			result, err := w.Produce(ctx, bounds)
			lastWrittenBytes[t.contender] = result.RequestBytes * int64(len(s.pids))
			return result, err
		})
	}
	return scenario{name: of.Name, workload: of.About, metrics: metrics, run: run}
}

func catchUp() scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		w := load.New(t.topic, load.CatchUp.Traffic)
		s, err := t.contender.stageFetch(ctx, w, t.maxMiB*mebibyte)
		if err != nil {
			return nil, err
		}
		// Writing the log is not part of this measurement, and reading it defers nothing.
		if _, err := t.settle(ctx, s); err != nil {
			return nil, err
		}
		s.deferral = 0
		return t.perform(ctx, s, func() (load.Result, error) { return w.Fetch(ctx, load.Run{Duration: t.duration}) })
	}
	return scenario{name: load.CatchUp.Name, workload: load.CatchUp.About, metrics: []report.Metric{bytesPerCPU, byteRate}, run: run}
}

// onFreshBroker gives each run a broker that has done nothing else.
func onFreshBroker(run func(context.Context, *trial, *broker) (report.Sample, error)) func(context.Context, *trial) (report.Sample, error) {
	return func(ctx context.Context, t *trial) (report.Sample, error) {
		b, ok := t.contender.(*broker)
		if !ok {
			return nil, nil
		}
		fresh, err := b.startAnother(ctx)
		defer fresh.close()
		if err != nil {
			return nil, err
		}
		return run(ctx, t, fresh)
	}
}

func firstStart() scenario {
	run := onFreshBroker(func(ctx context.Context, _ *trial, b *broker) (report.Sample, error) {
		if err := sleep(ctx, idleTime); err != nil {
			return nil, err
		}
		residentBytes, err := host.ResidentBytes(b.nodes[0].PID())
		return report.Sample{startTime: b.nodes[0].StartupTime.Seconds() * 1e3, idleMemory: float64(residentBytes) / mebibyte}, err
	})
	return scenario{name: "start", workload: "First start", metrics: []report.Metric{startTime, idleMemory}, cold: true, run: run}
}
