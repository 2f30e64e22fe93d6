package chart

import (
	"math"
	"strconv"
)

// Percentiles is an axis that gives the tail room. Place values on it with Tail.
var Percentiles = Axis{Label: "percentile", Log: true, Format: func(tail float64) string {
	return strconv.FormatFloat(math.Round((100-100/tail)*1e4)/1e4, 'f', -1, 64) + "%"
}}

// Tail returns one in how many values lies above a percentile, which is below 100.
func Tail(percentile float64) float64 { return 100 / (100 - percentile) }

// Latencies is an axis of nanoseconds.
var Latencies = Axis{Log: true, Format: Duration}

// Duration writes nanoseconds with up to three significant digits.
func Duration(nanos float64) string { return scaled(nanos, " ns", " µs", " ms", " s") }

// Count writes a number with up to three significant digits, such as 12.5k.
func Count(value float64) string { return scaled(value, "", "k", "M", "G") }

func scaled(value float64, suffixes ...string) string {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	for ; value >= 1000 && len(suffixes) > 1; suffixes = suffixes[1:] {
		value /= 1000
	}
	return strconv.FormatFloat(value, 'f', -1, 32) + suffixes[0]
}
