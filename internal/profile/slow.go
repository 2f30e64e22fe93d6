package profile

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

const (
	maxSlowRequests = 100
	// maxSlowPerRead is more than the kernel's ring holds. It ends a reading that the broker keeps ahead of.
	maxSlowPerRead = 10_000
)

var causeNames = [bpf.ProfileStateCAUSES]report.Cause{
	bpf.ProfileStateRUNNABLE: report.Runnable, bpf.ProfileStateBLOCKED: report.Blocked, bpf.ProfileStatePARKED: report.Blocked,
	bpf.ProfileStateFAULTING: report.PageFaults, bpf.ProfileStateIN_SYSCALL: report.Syscalls,
}

// slowSource keeps the slowest of the requests that the kernel reports one by one.
type slowSource struct {
	probes    *probes
	threshold time.Duration
	slowest   []report.SlowRequest
}

func (s *slowSource) read(r *report.Report) error {
	s.probes.slow.SetDeadline(time.Now())
	var record ringbuf.Record
	for range maxSlowPerRead {
		err := s.probes.slow.ReadInto(&record)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		var span bpf.ProfileSpan
		if err == nil {
			_, err = binary.Decode(record.RawSample, binary.NativeEndian, &span)
		}
		if err != nil {
			return err
		}
		s.slowest = append(s.slowest, describeSlow(&span, s.probes.started))
	}
	slices.SortFunc(s.slowest, func(a, b report.SlowRequest) int { return cmp.Compare(unaskedTime(&b), unaskedTime(&a)) })
	s.slowest = s.slowest[:min(len(s.slowest), maxSlowRequests)]
	r.Slow = report.Slow{Threshold: s.threshold, Requests: slices.Clone(s.slowest)}
	return s.probes.Variables[bpf.ProfileVarSlowRequests].Get(&r.Slow.Count)
}

// unaskedTime leaves out the long poll, which the client asked for.
func unaskedTime(request *report.SlowRequest) time.Duration {
	if i := slices.IndexFunc(request.Stages, func(s report.StageTime) bool { return s.Stage == report.LongPoll }); i >= 0 {
		return request.Total - request.Stages[i].Time
	}
	return request.Total
}

func describeSlow(span *bpf.ProfileSpan, started time.Duration) report.SlowRequest {
	request := report.SlowRequest{
		At: max(time.Duration(span.BeganNs)-started, 0), Reactor: int(span.Reactor),
		ClientID: string(span.Client[:span.ClientBytes]), Topic: string(span.Topic[:span.TopicBytes]),
	}
	request.Protocol, request.Operation = operationName(probe.Operation(span.Operation))
	var causes [len(causeNames)]time.Duration
	main := probe.Queue
	for stage := range probe.StageCount {
		if span.StagesSeen&(1<<stage) == 0 {
			continue
		}
		took := time.Duration(max(span.StageNs[stage], 0))
		request.Total += took
		request.Stages = append(request.Stages, report.StageTime{Stage: stageNames[stage], Time: took})
		for cause, micros := range span.CauseUs[stage] {
			causes[cause] += time.Duration(micros) * time.Microsecond
		}
		if stage != probe.LongPoll && span.StageNs[stage] > span.StageNs[main] {
			main = stage
		}
	}
	request.Kernel = report.KernelTime{
		Runnable: causes[bpf.ProfileStateRUNNABLE], Blocked: causes[bpf.ProfileStateBLOCKED] + causes[bpf.ProfileStatePARKED],
		PageFaults: causes[bpf.ProfileStateFAULTING], Syscalls: causes[bpf.ProfileStateIN_SYSCALL],
	}
	request.Stage = stageNames[main]
	// The kernel is blamed only for a part that is at least half of the stage.
	micros := span.CauseUs[main][:]
	if most := slices.Max(micros); most > 0 && 2*time.Duration(most)*time.Microsecond >= time.Duration(span.StageNs[main]) {
		request.Cause = causeNames[slices.Index(micros, most)]
	}
	return request
}
