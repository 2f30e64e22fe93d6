package main

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/drive"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

const (
	nativeName = "native"
	franzName  = "franz-go"

	// maxClientBytes keeps a run short: at these rates reading a log back takes as long as writing it.
	maxClientBytes = 128 * mebibyte
	// clientTimeout only ends a hang.
	clientTimeout = 2 * time.Minute
)

var (
	p50FromSend     = report.Metric{Name: "p50 from the call to send", Unit: "µs"}
	clientCPU       = report.Metric{Name: "client CPU per record", Unit: "µs"}
	brokerCPU       = report.Metric{Name: "broker CPU per record", Unit: "µs"}
	allocations     = report.Metric{Name: "client allocations per record", Unit: "objects"}
	sentBytes       = report.Metric{Name: "sent per record", Unit: "B"}
	receivedBytes   = report.Metric{Name: "received per record", Unit: "B"}
	recordsPerBatch = report.Metric{Name: "batch size", Unit: "records"}
	decodeTime      = report.Metric{Name: "decode time", Unit: "ns"}
	decodeAllocs    = report.Metric{Name: "allocations per decode", Unit: "objects"}
	requestOverhead = report.Metric{Name: "request without its batch", Unit: "B"}
	answerBytes     = report.Metric{Name: "answer", Unit: "B"}
)

// nativeSection compares Penstock's two protocols, each through a whole client library.
func nativeSection() section {
	against := func(metric report.Metric, bound report.Bound, limit float64) report.Target {
		return report.Target{Metric: metric, Contender: nativeName, Bound: bound, Limit: limit, Against: franzName}
	}
	// Not quite none: the count is of the whole process, with its timers and the measuring itself.
	noAllocation := report.Target{Metric: allocations, Contender: nativeName, Bound: report.AtMost, Limit: 0.05}
	faster := []report.Target{against(p50, report.AtMost, 0.75), against(p99, report.AtMost, 1)}
	entrants := []entrant{
		libraryEntrant(nativeName, func(p *harness.Process) drive.Library { return drive.Native{Addr: p.NativeAddr} }),
		libraryEntrant(franzName, func(p *harness.Process) drive.Library { return drive.Franz{Addr: p.KafkaAddr} }),
	}
	return section{name: "native", entrants: entrants, scenarios: []scenario{
		delivery("client-delivery", "Producer to consumer, 5,000 records a second", 200*time.Microsecond).with(append(faster, noAllocation)...),
		delivery("client-sparse", "Producer to consumer, 1,000 records a second", time.Millisecond).with(faster...),
		clientProduce("unbatched", "One record a batch, one partition", drive.Shape{Partitions: 1, Unbatched: true}).
			with(against(recordRate, report.AtLeast, 2), noAllocation),
		clientProduce("unbatched-16", "One record a batch, 16 partitions", drive.Shape{Partitions: 16, Unbatched: true}).
			with(against(recordRate, report.AtLeast, 2)),
		clientProduce("client-batched", "Batches of up to 64 KiB, one partition", drive.Shape{Partitions: 1}),
		clientConsume("client-catch-up", "Reading a partition from its start"),
		decoding("decode", "A Produce request for one record"),
	}}
}

// A libraryUser is a Penstock of its own, and a client library to reach it with.
type libraryUser struct {
	*broker
	reach func(*harness.Process) drive.Library
}

func libraryEntrant(name string, reach func(*harness.Process) drive.Library) entrant {
	return entrant{name: name, prepare: func(ctx context.Context, v *venue) (contender, error) {
		b, err := preparePenstock(ctx, v, 1)
		if err != nil {
			return nil, err
		}
		if name == franzName {
			b.setup = []report.Fact{{Name: name, Value: moduleVersion("github.com/twmb/franz-go")}}
		}
		return &libraryUser{b, reach}, nil
	}}
}

func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == path {
				return module.Version
			}
		}
	}
	return "unknown version"
}

// A clientRun is a trial with its topic made.
type clientRun struct {
	*trial
	library    drive.Library
	shape      drive.Shape
	stage      *stage
	maxRecords int64
}

// onTopic gives a run a topic, and deletes it afterwards.
func onTopic(shape drive.Shape, touchBytes int, run func(context.Context, clientRun) (report.Sample, error)) func(context.Context, *trial) (report.Sample, error) {
	return func(ctx context.Context, t *trial) (report.Sample, error) {
		ctx, cancel := context.WithTimeout(ctx, clientTimeout+t.duration)
		defer cancel()
		user, _ := t.contender.(*libraryUser)
		shape.Topic = t.topic
		s, err := user.stageEmpty(ctx, load.New(t.topic, load.Plain(shape.Partitions)))
		if err != nil {
			return nil, err
		}
		s.dataDir = user.nodes[0].DataDir
		s.deferral, s.touchBytes = 0, min(touchBytes, int(2*t.maxMiB*mebibyte))
		r := clientRun{trial: t, library: user.reach(user.nodes[0]), shape: shape, stage: s, maxRecords: min(t.maxMiB*mebibyte, maxClientBytes) / drive.ValueBytes}
		sample, err := run(ctx, r)
		if err != nil {
			return nil, err
		}
		return sample, s.clear(ctx)
	}
}

// measure meters work, and then checks the broker's files.
func (r clientRun) measure(ctx context.Context, work func() (drive.Result, error)) (report.Sample, error) {
	s := r.stage
	stopProfile, err := r.startProfile(ctx, s.pids[0])
	if err != nil {
		return nil, err
	}
	var result drive.Result
	_, spent, err := r.meter(ctx, s, func() (_ load.Result, err error) {
		result, err = work()
		return load.Result{}, err
	})
	if err = errors.Join(err, stopProfile()); err != nil {
		return nil, err
	}
	batches, err := drive.Verify(s.dataDir, r.shape, result.Written)
	each := func(total int64) float64 { return float64(total) / float64(result.Records) }
	return report.Sample{
		recordRate:      float64(result.Records) / 1e3 / result.Elapsed.Seconds(),
		clientCPU:       each(int64(result.CPU)) / 1e3,
		brokerCPU:       float64(spent.underLoad) / float64(max(result.Records, result.Written)) / 1e3,
		allocations:     math.Round(each(result.Allocations)*1e3) / 1e3,
		sentBytes:       each(result.SentBytes),
		receivedBytes:   each(result.ReceivedBytes),
		recordsPerBatch: float64(result.Written) / float64(batches),
	}, err
}

func delivery(name, workload string, interval time.Duration) scenario {
	run := func(ctx context.Context, r clientRun) (report.Sample, error) {
		var d drive.Delivery
		sample, err := r.measure(ctx, func() (_ drive.Result, err error) {
			d, err = drive.Deliver(ctx, r.library, r.topic, interval, r.duration)
			return d.Result, err
		})
		if err != nil {
			return nil, err
		}
		sample[p50], sample[p99] = float64(d.FromDue.ValueAtPercentile(50))/1e3, float64(d.FromDue.ValueAtPercentile(99))/1e3
		sample[p50FromSend] = float64(d.FromSend.ValueAtPercentile(50)) / 1e3
		return sample, nil
	}
	metrics := []report.Metric{p50, p99, p50FromSend, clientCPU, brokerCPU, allocations, sentBytes, receivedBytes}
	return scenario{name: name, workload: workload, metrics: metrics, run: onTopic(drive.Shape{Partitions: 1}, 16*mebibyte, run)}
}

func clientProduce(name, workload string, shape drive.Shape) scenario {
	run := func(ctx context.Context, r clientRun) (report.Sample, error) {
		return r.measure(ctx, func() (drive.Result, error) { return drive.Produce(ctx, r.library, r.shape, r.duration, r.maxRecords) })
	}
	metrics := []report.Metric{recordRate, clientCPU, brokerCPU, allocations, sentBytes, receivedBytes}
	if !shape.Unbatched {
		metrics = append(metrics[:4], recordsPerBatch)
	}
	return scenario{name: name, workload: workload, metrics: metrics, run: onTopic(shape, 2*maxClientBytes, run)}
}

func clientConsume(name, workload string) scenario {
	run := func(ctx context.Context, r clientRun) (report.Sample, error) {
		// One library writes for both, so that they read the same batches.
		user, _ := r.contender.(*libraryUser)
		filled, err := drive.Produce(ctx, drive.Native{Addr: user.nodes[0].NativeAddr}, r.shape, clientTimeout, r.maxRecords/2)
		if err != nil {
			return nil, err
		}
		return r.measure(ctx, func() (drive.Result, error) {
			return drive.Consume(ctx, r.library, r.shape, r.duration/3, filled.Written)
		})
	}
	metrics := []report.Metric{recordRate, clientCPU, brokerCPU, allocations}
	return scenario{name: name, workload: workload, metrics: metrics, run: onTopic(drive.Shape{Partitions: 1}, 0, run)}
}

func decoding(name, workload string) scenario {
	const times = 1_000_000
	run := func(_ context.Context, t *trial) (report.Sample, error) {
		user, _ := t.contender.(*libraryUser)
		exchange, batchBytes, cost, err := drive.Decode(user.reach(&harness.Process{}), times)
		return report.Sample{
			decodeTime: float64(cost.Elapsed) / times, decodeAllocs: math.Round(float64(cost.Allocations)/times*1e3) / 1e3,
			requestOverhead: float64(exchange.RequestBytes - batchBytes), answerBytes: float64(exchange.AnswerBytes),
		}, err
	}
	return scenario{name: name, workload: workload, metrics: []report.Metric{decodeTime, decodeAllocs, requestOverhead, answerBytes}, run: run}
}
