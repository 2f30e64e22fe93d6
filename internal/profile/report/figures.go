package report

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// step is a resolution, raised to 1, 2 or 5 times a power of ten. Every figure
// shown is a multiple of one.
type step time.Duration

func stepOf(resolution time.Duration) step { return step(roundUp(int64(resolution))) }

func roundUp(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, factor := range []int64{1, 2, 5} {
			if factor*power >= n || power > math.MaxInt64/100 {
				return factor * power
			}
		}
	}
}

// round returns zero for a time below the step.
func (s step) round(d time.Duration) time.Duration {
	if d < time.Duration(s) {
		return 0
	}
	return d.Round(time.Duration(s))
}

// format gives two digits at most, as a histogram's buckets are no finer than that.
func (s step) format(d time.Duration) string { return s.formatBelow(d, 100) }

// formatRoughly gives one digit, for a percentile from wide buckets.
func (s step) formatRoughly(d time.Duration) string {
	if d < time.Duration(s) {
		return s.format(d)
	}
	return "~" + s.formatBelow(d, 10)
}

func (s step) formatBelow(d, mostUnits time.Duration) string {
	if d < time.Duration(s) {
		return "<" + s.String()
	}
	unit := time.Duration(1)
	for d/unit >= mostUnits {
		unit *= 10
	}
	return formatExactly(d.Round(max(unit, time.Duration(s))))
}

func (s step) String() string { return formatExactly(time.Duration(s)) }

// share gives part as a percentage of whole, no finer than the step allows.
func (s step) share(part, whole time.Duration) string {
	if whole <= time.Duration(s) {
		return absent
	}
	finest := roundUp(int64(math.Ceil(100 * float64(s) / float64(whole))))
	return formatPercent(percentOf(part, whole), float64(finest))
}

// absent stands for a figure that was not measured.
const absent = "-"

func percentOf(part, whole time.Duration) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(100*float64(part)/float64(whole), 0), 100)
}

func formatPercent(percent, finest float64) string {
	if percent < finest {
		return fmt.Sprintf("<%.0f%%", finest)
	}
	return fmt.Sprintf("%.0f%%", math.Round(percent/finest)*finest)
}

func formatExactly(d time.Duration) string {
	unit, name := time.Nanosecond, "ns"
	switch {
	case d >= time.Second:
		unit, name = time.Second, "s"
	case d >= time.Millisecond:
		unit, name = time.Millisecond, "ms"
	case d >= time.Microsecond:
		unit, name = time.Microsecond, "µs"
	}
	return strconv.FormatFloat(float64(d)/float64(unit), 'f', -1, 64) + " " + name
}

// formatMoment is for a time since the start of the profile.
func formatMoment(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

func formatCount(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func formatBytes(mean float64) string { return formatCount(uint64(math.Round(max(mean, 0)))) + " B" }

func formatRate(n uint64, over time.Duration) string {
	if over <= 0 {
		return absent
	}
	rate := float64(n) / over.Seconds()
	if rate < 0.05 {
		return "<0.1"
	} else if rate < 9.95 {
		return strconv.FormatFloat(rate, 'f', 1, 64)
	}
	return formatCount(uint64(math.Round(rate)))
}

func mean(sum time.Duration, count uint64) time.Duration { return sum / time.Duration(max(count, 1)) }
