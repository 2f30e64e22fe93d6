package profile

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

const (
	// finestResolution is the step of the processors' clocks.
	finestResolution = 10 * time.Nanosecond
	// minCalibrations are needed to say how much a probe's cost varies. With fewer, it may vary by all of it.
	minCalibrations = 20
)

var stageNames = [probe.StageCount]report.Stage{
	probe.Queue: report.Queue, probe.Read: report.Read, probe.Decode: report.Decode, probe.Handle: report.Handle,
	probe.Validate: report.Validate, probe.Append: report.Append, probe.Encode: report.Encode,
	probe.Write: report.Write, probe.Sendfile: report.Sendfile, probe.ColdRead: report.ColdRead,
	probe.SyncWait: report.SyncWait, probe.ReplicaWait: report.ReplicaWait, probe.LongPoll: report.LongPoll,
}

func operationName(op probe.Operation) (protocol, name string) {
	switch number := op % probe.MaxOperations; op - number {
	case probe.Kafka:
		return report.Kafka, kmsg.NameForKey(int16(number))
	case probe.Native:
		return report.Native, native.Opcode(number).String()
	default:
		return "replica", "Fetch"
	}
}

// requestSource reads the histograms of the operations.
type requestSource struct {
	probes    *probes
	lastRead  time.Duration
	timelines map[probe.Operation]*timeline
}

type timeline struct {
	total     histogram // at the last reading
	intervals []report.Interval
}

func newRequestSource(p *probes) *requestSource {
	return &requestSource{probes: p, timelines: map[probe.Operation]*timeline{}}
}

func (s *requestSource) read(r *report.Report) error {
	var seen [probe.OperationCount]uint8
	var traps [2]bpf.ProfileTrap
	var costErrors histogram
	if err := errors.Join(
		s.probes.Variables[bpf.ProfileVarOperationSeen].Get(&seen),
		s.probes.Variables[bpf.ProfileVarTraps].Get(&traps),
		s.probes.Maps[bpf.ProfileMapTrapError].Lookup(uint32(0), &costErrors),
		s.probes.Variables[bpf.ProfileVarLostSpans].Get(&r.Method.Lost),
	); err != nil {
		return err
	}
	var requests, samples uint64
	var counted bpf.ProfileOperation
	for op := range probe.OperationCount {
		if seen[op] == 0 {
			continue
		}
		if err := s.probes.Maps[bpf.ProfileMapOperations].Lookup(uint32(op), &counted); err != nil {
			return err
		}
		if counted.Total.Samples == 0 || weightOf(&counted.Total) == 0 {
			continue // its first request is being counted
		}
		operation := describeOperation(op, &counted)
		operation.Timeline = s.extendTimeline(op, &counted.Total, r.Duration)
		r.Operations, r.Overhead = append(r.Operations, operation), append(r.Overhead, overheadOf(&operation, &counted))
		requests, samples = requests+operation.Requests, samples+operation.Total.Count
	}
	s.lastRead = r.Duration
	r.Method.ProbeCost = time.Duration(slices.MaxFunc(traps[:], func(a, b bpf.ProfileTrap) int { return cmp.Compare(a.Gaps, b.Gaps) }).Ns)
	describeMethod(&r.Method, &costErrors)
	// Rounded up, so that 1 means every request.
	r.Method.SampleEvery = max(uint64(math.Ceil(float64(requests)/float64(max(samples, 1)))), 1)
	return nil
}

func describeMethod(m *report.Method, costErrors *histogram) {
	m.BucketPercent = bucketPercent
	m.Resolution, m.MeanResolution = m.ProbeCost, m.ProbeCost
	if costErrors.Samples >= minCalibrations {
		m.Resolution, m.MeanResolution = quantile(costErrors, 0.8), quantile(costErrors, 0.5)
	}
	m.Resolution, m.MeanResolution = max(m.Resolution, finestResolution), max(m.MeanResolution, finestResolution)
}

func describeOperation(op probe.Operation, counted *bpf.ProfileOperation) report.Operation {
	operation := report.Operation{Requests: weightOf(&counted.Total)}
	operation.Protocol, operation.Name = operationName(op)
	weight := float64(operation.Requests) / float64(counted.Total.Samples)
	operation.Total = summarize(&counted.Total, weight)
	for stage, name := range stageNames {
		if h := &counted.Stages[stage]; h.Samples > 0 {
			operation.Stages = append(operation.Stages, report.StageLatency{Stage: name, Latency: summarize(h, weight)})
		}
	}
	return operation
}

func (s *requestSource) extendTimeline(op probe.Operation, total *histogram, now time.Duration) []report.Interval {
	t := s.timelines[op]
	if t == nil {
		t = &timeline{}
		s.timelines[op] = t
	}
	t.intervals = report.AppendInterval(t.intervals, report.Interval{From: s.lastRead, To: now, Buckets: bucketsSince(&t.total, total)})
	t.total = *total
	return t.intervals
}

func overheadOf(operation *report.Operation, counted *bpf.ProfileOperation) report.Overhead {
	requests := float64(operation.Requests)
	mean := func(stage probe.Stage) time.Duration {
		return time.Duration(typicalSum(&counted.Stages[stage]) / requests)
	}
	o := report.Overhead{
		Protocol: operation.Protocol, Operation: operation.Name, Count: operation.Total.Count,
		Decode: mean(probe.Decode), Encode: mean(probe.Encode),
		RecordBytes:  float64(counted.RecordBytes) / requests,
		FramingBytes: max(float64(counted.WireBytes)-float64(counted.RecordBytes), 0) / requests,
	}
	for stage := probe.Read; stage < probe.ColdRead; stage++ {
		o.Work += mean(stage)
	}
	return o
}
