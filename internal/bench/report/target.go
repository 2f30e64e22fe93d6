package report

import "fmt"

// Bound says on which side of its limit a target is met. The limit itself meets it.
type Bound string

// The bounds.
const (
	AtMost  Bound = "at most"
	AtLeast Bound = "at least"
)

// Target is a limit on one contender's median, or on its ratio to another's.
type Target struct {
	Metric
	Contender string  `json:"contender"`
	Bound     Bound   `json:"bound"`
	Limit     float64 `json:"limit"`
	Against   string  `json:"against,omitempty"` // empty when Limit is in the metric's unit
	// EveryRun judges the contender's worst run in place of its median.
	EveryRun bool `json:"every_run,omitempty"`
	// OrNear names a contender that shows the machine's limit. Coming within a tenth of it meets the target too.
	OrNear string `json:"or_near,omitempty"`
}

// Outcome is how a target fared.
type Outcome string

// The outcomes. A target is not measured when a contender that it needs did not run.
const (
	Met         Outcome = "met"
	AtLimit     Outcome = "met: within 10% of the limit"
	Missed      Outcome = "missed"
	NotMeasured Outcome = "not measured"
)

// Verdict is a target with what was measured for it.
type Verdict struct {
	Target
	Measured float64 `json:"measured,omitempty"`
	Outcome  Outcome `json:"outcome"`
}

func (t Target) judge(figure Figure) Verdict {
	own, ok := figure.ByContender[t.Contender]
	divisor := 1.0
	if t.Against != "" {
		divisor = figure.ByContender[t.Against].Median
	}
	if !ok || divisor == 0 {
		return Verdict{Target: t, Outcome: NotMeasured}
	}
	measured := own.Median
	if t.EveryRun {
		measured = map[Bound]float64{AtMost: own.Max, AtLeast: own.Min}[t.Bound]
	}
	measured /= divisor
	if t.Bound == AtMost && measured <= t.Limit || t.Bound == AtLeast && measured >= t.Limit {
		return Verdict{Target: t, Measured: measured, Outcome: Met}
	}
	if limit, ok := figure.ByContender[t.OrNear]; ok && (t.Bound == AtMost && own.Median <= 1.1*limit.Median || t.Bound == AtLeast && own.Median >= 0.9*limit.Median) {
		return Verdict{Target: t, Measured: measured, Outcome: AtLimit}
	}
	return Verdict{Target: t, Measured: measured, Outcome: Missed}
}

// describe puts the goal and the measurement into words.
func (v Verdict) describe() (goal, measured string) {
	unit, against := " "+v.Unit, ""
	if v.Against != "" {
		unit, against = "×", " "+v.Against
	}
	goal = fmt.Sprintf("%s %s %g%s%s", v.Name, v.Bound, v.Limit, unit, against)
	if v.EveryRun {
		goal += " in every run"
	}
	if v.Outcome == NotMeasured {
		return goal, absent
	}
	return goal, Number(v.Measured) + unit
}
