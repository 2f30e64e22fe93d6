package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// view is a report in words. Text and HTML are both made from it alone, so
// rounding and escaping happen in one place.
type view struct {
	Subject, Period string
	// Sampling and Precision are the method, in a sentence each.
	Sampling, Precision string
	Gaps                []gapView
	Operations          []operationView
	Overhead            []overheadView
	OverheadNote        string
	Reactors            []reactorView
	KernelNote          string
	Slow                *slowView

	single, mean step
	rough        bool // the buckets are too wide for two digits
	duration     time.Duration
}

type gapView struct {
	What        string
	Why, Remedy []string
}

type operationView struct {
	Protocol, Name, Requests, Rate string
	Whole                          stageView
	// Stages ends with the time between stages, if there is enough to show.
	Stages []stageView
	// Mostly is the stage with the largest share.
	Mostly stageView

	timeline []Interval
}

// stageView is a stage's part in one request, or in all of an operation's.
type stageView struct {
	Class, Label, Hint, Share  string
	Percent                    float64 // for drawing only
	Count, P50, P99, P999, Max string
	Time                       string
}

type reactorView struct {
	Name            string
	Busy, BusyShare string
	Parts, Calls    []spentView
}

type spentView struct {
	Class, Label, Time, Share, Count, Max string
	Percent                               float64
}

func newView(r *Report) *view {
	r = r.sorted()
	v := &view{
		Subject: fmt.Sprintf("process %d", r.Broker.PID),
		Period:  formatMoment(r.Duration) + " from " + r.Start.Format("2006-01-02 15:04:05 MST"),
		single:  stepOf(r.Method.Resolution), mean: stepOf(r.Method.MeanResolution), duration: r.Duration,
		rough: r.Method.BucketPercent > 25,
	}
	if r.Broker.Host != "" {
		v.Subject += " on " + printable(r.Broker.Host)
	}
	if r.Broker.Kernel != "" {
		v.Subject += " (Linux " + printable(r.Broker.Kernel) + ")"
	}
	v.describeMethod(r.Method)
	for _, gap := range r.Unavailable {
		v.Gaps = append(v.Gaps, gapView{printable(gap.What), printableLines(gap.Why), printableLines(gap.Remedy)})
	}
	for _, op := range r.Operations {
		v.Operations = append(v.Operations, v.operation(op))
	}
	v.compareProtocols(r)
	for _, reactor := range r.Reactors {
		v.Reactors = append(v.Reactors, v.reactor(reactor))
	}
	if share := r.Method.SyscallShare; share > 0 && share < 0.99 {
		v.KernelNote = "System calls were timed for " + formatPercent(100*share, 1) + " of the time, and are scaled up."
	}
	if r.Slow.Threshold > 0 {
		v.Slow = v.slow(r.Slow)
	}
	return v
}

func (v *view) describeMethod(m Method) {
	switch m.SampleEvery {
	case 0:
		v.Sampling = "No probes: times are rough, from the metrics."
		return
	case 1:
		v.Sampling = "Every request is timed."
	default:
		v.Sampling = fmt.Sprintf("About 1 request in %s is timed.", formatCount(m.SampleEvery))
	}
	if m.Lost > 0 {
		v.Sampling += fmt.Sprintf(" Lost: %s.", formatCount(m.Lost))
	}
	v.Precision = fmt.Sprintf("A probe's %s is subtracted. Resolution %s; buckets %.3g%% wide.", v.mean.format(m.ProbeCost), v.single, m.BucketPercent)
}

func (v *view) operation(op Operation) operationView {
	o := operationView{
		Protocol: printable(op.Protocol), Name: printable(op.Name), timeline: op.Timeline,
		Requests: formatCount(op.Requests), Rate: formatRate(op.Requests, v.duration),
		Whole: v.withLatency(stageView{Label: "whole request"}, op.Total),
	}
	partOf := func(style stageStyle, sum time.Duration) stageView {
		return styled(style, percentOf(sum, op.Total.Sum), v.mean.share(mean(sum, op.Total.Count), mean(op.Total.Sum, op.Total.Count)))
	}
	rest := op.Total.Sum
	for _, stage := range op.Stages {
		o.Stages = append(o.Stages, v.withLatency(partOf(stage.Stage.style(), stage.Sum), stage.Latency))
		rest -= stage.Sum
	}
	if len(o.Stages) == 0 {
		return o
	}
	if between := partOf(stageStyle{"other", "between stages", "Time that no stage accounts for."}, rest); between.Percent >= 1 {
		o.Stages = append(o.Stages, between)
	}
	o.Mostly = slices.MaxFunc(o.Stages, func(a, b stageView) int { return cmp.Compare(a.Percent, b.Percent) })
	return o
}

func styled(style stageStyle, percent float64, share string) stageView {
	return stageView{Class: string(style.stage), Label: style.label, Hint: style.hint, Percent: percent, Share: share}
}

func (v *view) withLatency(s stageView, l Latency) stageView {
	s.Count, s.P50, s.P99, s.P999, s.Max = formatCount(l.Count), absent, absent, absent, absent
	if l.Count > 0 {
		format := v.single.format
		if v.rough {
			format = v.single.formatRoughly
		}
		s.P50, s.P99, s.P999 = format(l.P50), format(l.P99), format(l.P999)
		s.Max = v.ifKnown(l.Max)
	}
	return s
}

// ifKnown is for a maximum, which not every source of figures has.
func (v *view) ifKnown(longest time.Duration) string {
	if longest == 0 {
		return absent
	}
	return v.single.format(longest)
}

func (v *view) reactor(r Reactor) reactorView {
	out := reactorView{Name: fmt.Sprintf("reactor %d", r.Index), Busy: v.single.format(r.Busy), BusyShare: v.single.share(r.Busy, v.duration)}
	if r.Index == AllThreads { // which together can be busy for longer than the profile
		out.Name, out.BusyShare = "all threads", formatPercent(100*float64(r.Busy)/float64(max(v.duration, 1)), 1)
	}
	describe := func(cause Cause, label string, spent *Spent) spentView {
		s := spentView{Class: string(cause), Label: label, Time: absent, Share: absent, Count: absent, Max: absent}
		if spent == nil {
			return s
		}
		s.Percent, s.Count, s.Max = percentOf(spent.Sum, r.Busy), formatCount(spent.Count), v.ifKnown(spent.Max)
		switch {
		case spent.Count == 0 && spent.Sum == 0:
			s.Time, s.Share = "none", ""
		case spent.Sum > 0:
			s.Time, s.Share = v.single.format(spent.Sum), v.single.share(spent.Sum, r.Busy)
		}
		if spent.Count == 0 && spent.Sum > 0 {
			s.Count = absent
		}
		return s
	}
	labels := [...]string{"off CPU, runnable", "off CPU, blocked", "page faults", "system calls"}
	for i, part := range r.parts() {
		out.Parts = append(out.Parts, describe(causes[i], labels[i], *part))
	}
	for _, call := range r.Calls[:min(len(r.Calls), maxCallsShown)] {
		out.Calls = append(out.Calls, describe(Syscalls, printable(call.Name), &call.Spent))
	}
	return out
}

const maxCallsShown = 5
