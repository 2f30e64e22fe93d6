package main

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// wideDurations gives the background sync time for several passes over all partitions.
const wideDurations = 3

var (
	narrowRate       = report.Metric{Name: "records per second on 16", Unit: "thousands"}
	rateKept         = report.Metric{Name: "part of the rate on 16", Unit: "%"}
	anonymousMemory  = report.Metric{Name: "anonymous memory", Unit: "MiB"}
	stopTime         = report.Metric{Name: "SIGTERM to exit", Unit: "ms"}
	restartTime      = report.Metric{Name: "restart", Unit: "ms"}
	recoveryTime     = report.Metric{Name: "restart after kill -9", Unit: "ms"}
	connectionMemory = report.Metric{Name: "memory of each", Unit: "KiB"}
)

// scaleSection compares Penstock with itself.
func scaleSection() section {
	return section{name: "scale", entrants: []entrant{penstockEntrant(1), epollEntrant()}, scenarios: []scenario{
		scenario{
			name: load.Wide.Name, workload: "10,000 partitions, all written", cold: true, run: onFreshBroker(manyPartitions),
			metrics: []report.Metric{rateKept, recordRate, narrowRate, anonymousMemory, restartTime, recoveryTime, stopTime},
		}.with(
			versus(rateKept, report.AtLeast, 70, ""), versus(anonymousMemory, report.AtMost, 256, ""),
			versus(restartTime, report.AtMost, 2000, ""), versus(recoveryTime, report.AtMost, 2000, ""),
		),
		scenario{
			name: load.Idle.Name, workload: "10,000 idle connections", cold: true, run: onFreshBroker(idleConnections),
			metrics: []report.Metric{connectionMemory, p99Rise, p99, p99Alone},
		}.with(versus(connectionMemory, report.AtMost, 16, ""), versus(p99Rise, report.AtMost, 1.1, "")),
	}}
}

func manyPartitions(ctx context.Context, t *trial, b *broker) (report.Sample, error) {
	node, sample := b.nodes[0], report.Sample{}
	var peakBytes int64
	bounds := load.Run{Duration: wideDurations * t.duration, Progress: func(time.Duration, int64) {
		held, _ := host.AnonymousBytes(node.PID()) // a broker that has gone fails the run
		peakBytes = max(peakBytes, held)
	}}
	rateOf := func(w *load.Workload) (float64, error) {
		s, err := b.stageProduce(ctx, w, true)
		if err != nil {
			return 0, err
		}
		s.deferral, s.touchBytes = 0, int(t.maxMiB*mebibyte)
		stopProfile, err := t.startProfile(ctx, node.PID())
		if err != nil {
			return 0, err
		}
		result, _, err := t.meter(ctx, s, func() (load.Result, error) { return w.Produce(ctx, bounds) })
		return float64(result.Records) / 1e3 / result.Elapsed.Seconds(), errors.Join(err, stopProfile())
	}
	narrow, wide := load.New(t.topic+"narrow", load.Small.Traffic), load.New(t.topic, load.Wide.Traffic)
	var err error
	if sample[narrowRate], err = rateOf(narrow); err != nil {
		return nil, err
	}
	if err := errors.Join(narrow.Verify(ctx), b.remove(ctx, narrow)); err != nil {
		return nil, err
	}
	if sample[recordRate], err = rateOf(wide); err != nil {
		return nil, err
	}
	sample[rateKept], sample[anonymousMemory] = 100*sample[recordRate]/sample[narrowRate], float64(peakBytes)/mebibyte

	for _, step := range []struct {
		metric report.Metric
		take   func() error
	}{
		{stopTime, node.Stop},
		{restartTime, func() error { return node.Restart(ctx) }},
		{take: func() error { return wide.Prime(ctx) }}, // so that every log has an unsynced end
		{recoveryTime, func() error { return node.Restart(ctx) }},
		{take: func() error { return wide.Verify(ctx) }},
	} {
		began := time.Now()
		if err := step.take(); err != nil {
			return nil, err
		}
		sample[step.metric] = time.Since(began).Seconds() * 1e3
	}
	return sample, nil
}

// idleConnections measures before, beside and after them, so that the machine's drift cancels.
func idleConnections(ctx context.Context, t *trial, b *broker) (report.Sample, error) {
	w, bounds, pid := load.New(t.topic, load.Idle.Traffic), load.Run{Duration: t.duration}, b.nodes[0].PID()
	if _, err := b.stageProduce(ctx, w, true); err != nil {
		return nil, err
	}
	_, warmErr := w.Produce(ctx, bounds)
	alone, aloneErr := w.Produce(ctx, bounds)
	withoutBytes, withoutErr := host.AnonymousBytes(pid)
	closeIdle, idleErr := w.OpenIdle(ctx)
	beside, besideErr := w.Produce(ctx, load.Run{Duration: 2 * t.duration})
	withBytes, withErr := host.AnonymousBytes(pid)
	closeIdle()
	closingErr := sleep(ctx, t.duration/2)
	after, afterErr := w.Produce(ctx, bounds)
	if err := errors.Join(warmErr, aloneErr, withoutErr, idleErr, besideErr, withErr, closingErr, afterErr, w.Verify(ctx)); err != nil {
		return nil, err
	}
	alone.Latency.Merge(after.Latency)
	sample := tailRise(newSample(alone, usage{}), newSample(beside, usage{}))
	sample[connectionMemory] = float64(withBytes-withoutBytes) / 1024 / float64(load.Idle.Traffic.IdleConnections)
	return sample, nil
}
