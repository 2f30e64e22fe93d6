package report

import (
	"math"
	"slices"
	"strconv"
)

// Summary is one figure of one contender over several runs.
type Summary struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Runs   []float64 `json:"runs"` // in the order measured
}

// Summarize needs at least one run.
func Summarize(runs []float64) Summary {
	sorted := slices.Sorted(slices.Values(runs))
	n := len(sorted)
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Runs: runs}
}

// String gives the median and, after more than one run, the lowest and highest.
func (s Summary) String() string {
	if len(s.Runs) == 1 {
		return Number(s.Median)
	}
	return Number(s.Median) + " (" + Number(s.Min) + "–" + Number(s.Max) + ")"
}

// Number writes a positive value with three significant digits, or as a whole number if it has more than three.
func Number(value float64) string {
	decimals := 0
	if value > 0 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64) // 99.97 becomes 100, not 100.0
		decimals = max(0, 2-int(math.Floor(math.Log10(rounded)+1e-9)))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
