package chart

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func TestFiguresHaveThreeDigitsAndAUnit(t *testing.T) {
	for _, pair := range [][2]string{
		{Duration(999), "999 ns"}, {Duration(999_700), "1 ms"}, {Duration(61_249), "61.2 µs"}, {Duration(3.6e12), "3600 s"},
		{Count(0), "0"}, {Count(12_549), "12.5k"}, {Count(1.1e6), "1.1M"}, {Percentiles.Format(Tail(99.9)), "99.9%"}, {Percentiles.Format(1), "0%"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %s, want %s", pair[0], pair[1])
		}
	}
}

func TestAxesCoverTheirValues(t *testing.T) {
	for _, test := range []struct {
		log       bool
		low, high float64
		want      []float64
	}{
		{true, 20, 3000, []float64{10, 100, 1000, 10_000}},
		{true, 100, 100, []float64{100, 1000}},
		{false, 1, 11, []float64{0, 2, 4, 6, 8, 10, 12}},
		{false, 1, 240, []float64{0, 50, 100, 150, 200, 250}},
	} {
		if got := fit(Axis{Log: test.log}, test.low, test.high).ticks; !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestChartsAreWellFormedAndKeepNamesAsText(t *testing.T) {
	const name = `</text><script>&`
	plain := Axis{Label: name, Format: Count}
	for _, svg := range []string{
		Lines(name, plain, Latencies, []Series{{name, []Point{{1, 1000}, {2, 0}, {3, 5000}}}}),
		Bars(name, plain, []string{name, "absent"}, []Group{{name, []float64{2, 0}}}),
	} {
		var parsed struct {
			Title string `xml:"title"`
		}
		if err := xml.Unmarshal([]byte(svg), &parsed); err != nil || parsed.Title != name || strings.Contains(svg, "<script") || strings.Contains(svg, "NaN") {
			t.Errorf("%v in\n%s", err, svg)
		}
	}
	if svg := Lines("", plain, plain, []Series{{}}) + Bars("", plain, nil, nil); svg != "" {
		t.Errorf("charts of nothing are %s", svg)
	}
}
