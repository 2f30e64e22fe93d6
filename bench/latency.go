package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

const (
	// deliveryDurations makes a run of delivery 60 s by default, and coldDurations each half of a cold one 6 s.
	deliveryDurations = 40
	coldDurations     = 4
	deliveryRuns      = 3

	coldBytesPerSecond = 50 * mebibyte
)

var (
	p99Alone = report.Metric{Name: "p99 without them", Unit: "µs"}
	p99Rise  = report.Metric{Name: "p99 with them over p99 without", Unit: "times"}
	coldRate = report.Metric{Name: "read cold per second", Unit: "MiB"}
)

// latencySection has brokers of its own, because retention would otherwise wait five minutes for its turn.
func latencySection() section {
	retaining := func(e entrant) entrant {
		return e.under(func(o *options) {
			for _, settings := range []*map[string]string{&o.penstockSettings, &o.kafkaSettings} {
				*settings = maps.Clone(*settings)
				(*settings)["log.retention.check.interval.ms"] = "5000"
			}
		})
	}
	entrants := []entrant{retaining(penstockEntrant(1)), retaining(epollEntrant()), retaining(kafkaEntrant(1)), bareEntrant}
	return section{name: "latency", entrants: entrants, chart: percentileChart, scenarios: []scenario{
		steadyDelivery().with(beatsKafka(p50, report.AtMost, 0.333), beatsKafka(p99, report.AtMost, 0.2), beatsKafka(p999, report.AtMost, 0.1)),
		besideColdReader().with(versus(p99Rise, report.AtMost, 2, "")),
	}}
}

func steadyDelivery() scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		w := load.New(t.topic, load.Delivery.Traffic)
		s, err := t.contender.stageProduce(ctx, w, false)
		if err != nil {
			return nil, err
		}
		bounds := load.Run{Duration: deliveryDurations * t.duration}
		if s.deferral, s.touchBytes = 0, 128*mebibyte; t.warming {
			bounds.Duration = 2 * t.duration
		}
		return t.perform(ctx, s, func() (load.Result, error) {
			result, err := w.Produce(ctx, bounds)
			if b, isBroker := t.contender.(*broker); isBroker && err == nil && result.Bytes > 100*mebibyte {
				err = checkRetention(b, t.topic)
			}
			return result, err
		})
	}
	return scenario{
		name: load.Delivery.Name, workload: load.Delivery.About + ", across rolls and retention",
		metrics: []report.Metric{p50, p90, p99, p999, serverBusy}, maxRuns: deliveryRuns, run: run,
	}
}

func checkRetention(b *broker, topic string) error {
	dir := filepath.Join(b.nodes[0].DataDir, topic+"-0")
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, "00000000000000000000.log")); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("retention has removed no segment during the run")
	}
	return nil
}

func besideColdReader() scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		b, isBroker := t.contender.(*broker)
		if !isBroker {
			return nil, nil
		}
		bounds := load.Run{Duration: coldDurations * t.duration, BesideBytesPerSecond: coldBytesPerSecond}
		traffic := load.CatchUp.Traffic
		traffic.Partitions, traffic.Connections = 1, 1
		old, w := load.New(t.topic+"old", traffic), load.New(t.topic, load.Delivery.Traffic)
		if _, err := b.stageFetch(ctx, old, int64(1.2*bounds.Duration.Seconds()*coldBytesPerSecond)); err != nil {
			return nil, err
		}
		s, err := b.stageProduce(ctx, w, true)
		if err := errors.Join(err, host.SyncFilesystem(b.dir), host.TouchMemory(64*mebibyte)); err != nil {
			return nil, err
		}
		alone, err := w.Produce(ctx, bounds)
		if err != nil {
			return nil, err
		}
		bounds.Beside = old
		stopProfile, err := t.startProfile(ctx, s.pids[0])
		if err != nil {
			return nil, err
		}
		beside, err := whileCold(b, old, func() (load.Result, error) { return w.Produce(ctx, bounds) })
		if err := errors.Join(err, stopProfile(), s.verify(ctx, beside), b.remove(ctx, old)); err != nil {
			return nil, err
		}
		sample := tailRise(newSample(alone, usage{}), newSample(beside, usage{}))
		sample[coldRate] = float64(beside.BesideBytes) / mebibyte / beside.Elapsed.Seconds()
		return sample, s.clear(ctx)
	}
	return scenario{
		name: "cold", workload: "The same beside cold reads from disk", cold: true,
		metrics: []report.Metric{p99Rise, p99, p99Alone, coldRate}, run: run,
	}
}

// tailRise compares the p99 of a run that something disturbs with that of one on its own.
func tailRise(alone, disturbed report.Sample) report.Sample {
	return report.Sample{p99: disturbed[p99], p99Alone: alone[p99], p99Rise: disturbed[p99] / alone[p99]}
}

// whileCold drops a topic from the page cache before a run, and checks that the broker then read it from the disk.
func whileCold(b *broker, old *load.Workload, run func() (load.Result, error)) (load.Result, error) {
	node := b.nodes[0]
	before, err := host.DiskReadBytes(node.PID())
	if err := errors.Join(err, host.Evict(filepath.Join(node.DataDir, old.Topic()+"-0")), host.TouchMemory(512*mebibyte)); err != nil {
		return load.Result{}, err
	}
	result, err := run()
	after, readErr := host.DiskReadBytes(node.PID())
	if err == nil && after-before < result.BesideBytes*3/4 {
		err = fmt.Errorf("only %d of %d bytes came from the disk: choose a --dir on a real one", after-before, result.BesideBytes)
	}
	return result, errors.Join(err, readErr)
}
