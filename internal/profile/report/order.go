package report

import (
	"cmp"
	"slices"
	"time"
)

// sorted returns a deep copy in the order in which it is shown, with defaults filled in and no nil list.
func (r *Report) sorted() *Report {
	s := *r
	s.Version = Version
	s.Method.MeanResolution = cmp.Or(s.Method.MeanResolution, s.Method.Resolution)

	s.Operations = clone(r.Operations)
	for i := range s.Operations {
		op := &s.Operations[i]
		op.Requests = cmp.Or(op.Requests, op.Total.Count)
		op.Timeline = clone(op.Timeline)
		op.Stages = slices.DeleteFunc(clone(op.Stages), func(s StageLatency) bool { return s.Count == 0 })
		slices.SortStableFunc(op.Stages, func(a, b StageLatency) int { return a.Stage.order() - b.Stage.order() })
	}
	slices.SortFunc(s.Operations, func(a, b Operation) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Name, b.Name))
	})

	s.Overhead = clone(r.Overhead)
	slices.SortFunc(s.Overhead, func(a, b Overhead) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Protocol, b.Protocol))
	})

	s.Reactors = clone(r.Reactors)
	slices.SortFunc(s.Reactors, func(a, b Reactor) int { return a.Index - b.Index })
	for i := range s.Reactors {
		reactor := &s.Reactors[i]
		for _, part := range reactor.parts() {
			if *part != nil {
				*part = new(**part)
			}
		}
		reactor.Calls = clone(reactor.Calls)
		slices.SortStableFunc(reactor.Calls, func(a, b Call) int { return cmp.Compare(b.Sum, a.Sum) })
	}

	if r.Slow.Threshold > 0 {
		s.Slow.Requests = clone(r.Slow.Requests)
		s.Slow.Count = max(r.Slow.Count, uint64(len(r.Slow.Requests)))
		slices.SortStableFunc(s.Slow.Requests, func(a, b SlowRequest) int { return cmp.Compare(b.Total, a.Total) })
		for i := range s.Slow.Requests {
			request := &s.Slow.Requests[i]
			request.Stages = clone(request.Stages)
			slices.SortStableFunc(request.Stages, func(a, b StageTime) int { return a.Stage.order() - b.Stage.order() })
		}
	} else {
		s.Slow = Slow{}
	}
	s.Unavailable = clone(r.Unavailable)
	return &s
}

func clone[T any](list []T) []T { return append([]T{}, list...) }

var causes = [...]Cause{Runnable, Blocked, PageFaults, Syscalls}

// parts is in the order of causes.
func (r *Reactor) parts() [len(causes)]**Spent {
	return [...]**Spent{&r.Runnable, &r.Blocked, &r.PageFaults, &r.Syscalls}
}

// parts is in the order of causes.
func (k *KernelTime) parts() []*time.Duration {
	return []*time.Duration{&k.Runnable, &k.Blocked, &k.PageFaults, &k.Syscalls}
}
