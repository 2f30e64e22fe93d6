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
	recordsPerCPU        = report.Metric{Name: "records per CPU-second", Unit: "thousands"}
	recordsPerProcessCPU = report.Metric{Name: "records per CPU-second of the process alone", Unit: "thousands"}
	recordRate           = report.Metric{Name: "records per second", Unit: "thousands"}
	bytesPerCPU          = report.Metric{Name: "bytes per CPU-second", Unit: "MiB"}
	bytesPerProcessCPU   = report.Metric{Name: "bytes per CPU-second of the process alone", Unit: "MiB"}
	byteRate             = report.Metric{Name: "bytes per second", Unit: "MiB"}
	serverBusy           = report.Metric{Name: "server's core busy", Unit: "%"}
	p50                  = report.Metric{Name: "p50", Unit: "µs"}
	p99                  = report.Metric{Name: "p99", Unit: "µs"}
	p999                 = report.Metric{Name: "p99.9", Unit: "µs"}
	startTime            = report.Metric{Name: "start to first Metadata answer", Unit: "ms"}
	idleMemory           = report.Metric{Name: "idle memory", Unit: "MiB"}
)

// A scenario is a row of the results.
type scenario struct {
	name, workload string
	metrics        []report.Metric // the first is shown as progress
	targets        []report.Target
	cold           bool          // has no warm-up
	maxWarmUp      time.Duration // if set, a bound of its own
	slices         int           // if set, it makes that many short runs in place of each one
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

func fixedRate(name, workload string, traffic load.Traffic) scenario {
	return scenario{name: name, workload: workload, metrics: []report.Metric{p99, p50, p999, recordRate, serverBusy}, run: produce(traffic, false)}
}

func roundTrip(name, workload string, traffic load.Traffic) scenario {
	return scenario{name: name, workload: workload, metrics: []report.Metric{p50, p99, p999}, run: produce(traffic, false)}
}

func smallProduce(name, workload string, traffic load.Traffic) scenario {
	metrics := []report.Metric{recordsPerCPU, recordsPerProcessCPU, recordRate, serverBusy, p99}
	return scenario{name: name, workload: workload, metrics: metrics, run: produce(traffic, false)}
}

func batchProduce(name, workload string, traffic load.Traffic) scenario {
	metrics := []report.Metric{bytesPerCPU, bytesPerProcessCPU, byteRate, serverBusy}
	return scenario{name: name, workload: workload, metrics: metrics, run: produce(traffic, true)}
}

func produce(traffic load.Traffic, bareStores bool) func(context.Context, *trial) (report.Sample, error) {
	lastWrittenBytes := map[contender]int64{} // in its previous run, or its warm-up
	return func(ctx context.Context, t *trial) (report.Sample, error) {
		w := load.New(t.topic, traffic)
		s, err := t.contender.stageProduce(ctx, w, bareStores)
		if err != nil {
			return nil, err
		}
		limit := load.Limit{Duration: t.duration, Bytes: t.maxMiB * mebibyte}
		if traffic.Interval > 0 {
			limit.Duration *= 2 // or there are too few requests for a p99
		}
		s.touchBytes = int(lastWrittenBytes[t.contender] * 3 / 2) // with room for a faster run and space prepared ahead
		return t.perform(ctx, s, func() (load.Result, error) {
			result, err := w.Produce(ctx, s.Endpoint, limit)
			lastWrittenBytes[t.contender] = result.RequestBytes * int64(len(s.pids))
			return result, err
		})
	}
}

func catchUpFetch(name, workload string, traffic load.Traffic) scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		w := load.New(t.topic, traffic)
		s, err := t.contender.stageFetch(ctx, w, t.maxMiB*mebibyte)
		if err != nil {
			return nil, err
		}
		// Writing the log is not part of this measurement, and reading it defers nothing.
		if _, err := t.settle(ctx, s); err != nil {
			return nil, err
		}
		s.deferral = 0
		limit := load.Limit{Duration: t.duration}
		return t.perform(ctx, s, func() (load.Result, error) { return w.Fetch(ctx, s.Endpoint, s.endOffsets, limit) })
	}
	return scenario{name: name, workload: workload, metrics: []report.Metric{bytesPerCPU, byteRate, serverBusy}, run: run}
}

func firstStart(name, workload string) scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		b, ok := t.contender.(*broker)
		if !ok {
			return nil, nil
		}
		fresh, err := b.startAnother(ctx)
		if err != nil {
			return nil, err
		}
		defer fresh.close()
		process := fresh.nodes[0]
		if err := sleep(ctx, idleTime); err != nil {
			return nil, err
		}
		residentBytes, err := host.ResidentBytes(process.PID())
		return report.Sample{startTime: process.StartupTime.Seconds() * 1e3, idleMemory: float64(residentBytes) / mebibyte}, err
	}
	return scenario{name: name, workload: workload, metrics: []report.Metric{startTime, idleMemory}, cold: true, run: run}
}
