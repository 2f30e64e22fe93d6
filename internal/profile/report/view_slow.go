package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

type slowView struct {
	Summary string
	// Causes counts the requests that were kept, by main cause.
	Causes   []causeView
	Requests []slowRequestView
}

type causeView struct {
	Class, Label string
	Count        int
	Percent      float64
}

type slowRequestView struct {
	At, Protocol, Operation, Total string
	Reactor                        int
	Client, Topic                  string // quoted, or empty
	Class, Cause                   string
	// Stages and Kernel leave out what is below the resolution.
	Stages, Kernel []stageView
}

func (v *view) slow(slow Slow) *slowView {
	s := &slowView{Summary: fmt.Sprintf("%s timed requests took %s or more", formatCount(slow.Count), formatExactly(slow.Threshold))}
	switch slow.Count {
	case 0:
		s.Summary = "No timed request took " + formatExactly(slow.Threshold) + " or more"
	case 1:
		s.Summary = "1 timed request took " + formatExactly(slow.Threshold) + " or more"
	}
	if kept := uint64(len(slow.Requests)); kept < slow.Count {
		s.Summary += fmt.Sprintf("; the slowest %s were kept", formatCount(kept))
	}
	for _, request := range slow.Requests {
		shown := v.slowRequest(request)
		s.Requests = append(s.Requests, shown)
		at := slices.IndexFunc(s.Causes, func(c causeView) bool { return c.Label == shown.Cause })
		if at < 0 {
			at, s.Causes = len(s.Causes), append(s.Causes, causeView{Class: shown.Class, Label: shown.Cause})
		}
		s.Causes[at].Count++
		s.Causes[at].Percent += 100 / float64(len(slow.Requests))
	}
	slices.SortStableFunc(s.Causes, func(a, b causeView) int { return b.Count - a.Count })
	return s
}

func (v *view) slowRequest(r SlowRequest) slowRequestView {
	main := r.Stage.style()
	s := slowRequestView{
		At: formatMoment(r.At), Protocol: printable(r.Protocol), Operation: printable(r.Operation),
		Total: v.single.format(r.Total), Reactor: r.Reactor, Class: string(main.stage), Cause: cmp.Or(main.label, "unknown"),
	}
	if r.Cause != "" {
		s.Cause += ", " + r.Cause.label()
	}
	if r.ClientID != "" {
		s.Client = quoted(r.ClientID)
	}
	if r.Topic != "" {
		s.Topic = quoted(r.Topic)
	}
	add := func(to *[]stageView, style stageStyle, took time.Duration) {
		if took >= time.Duration(v.single) {
			part := styled(style, percentOf(took, r.Total), v.single.share(took, r.Total))
			part.Time = v.single.format(took)
			*to = append(*to, part)
		}
	}
	for _, stage := range r.Stages {
		add(&s.Stages, stage.Stage.style(), stage.Time)
	}
	for i, took := range r.Kernel.parts() {
		add(&s.Kernel, stageStyle{stage: Stage(causes[i]), label: causes[i].label()}, *took)
	}
	return s
}
