package report

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"pgregory.net/rapid"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func rendered(t rapid.TB, write func(io.Writer, *Report) error, r *Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out, r); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func writeScreen(w io.Writer, r *Report) error {
	plain := strings.NewReplacer(bold, "", normal, "")
	_, err := plain.WriteString(w, strings.Join(newView(r).screen(400, 100), "\n")+"\n")
	return err
}

var formats = map[string]func(io.Writer, *Report) error{"text": WriteText, "screen": writeScreen, "json": WriteJSON, "html": WriteHTML}

// Programs read the JSON: within a version its file may only gain lines.
func TestOutputIsAsRecorded(t *testing.T) {
	for path, format := range map[string]string{"testdata/version1.json": "json", "testdata/report.txt": "text", "testdata/screen.txt": "screen"} {
		got := rendered(t, formats[format], sample())
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("the output is not that of %s (%v); -update rewrites it:\n%s", path, err, got)
		}
	}
}

func TestRenderingChangesNothing(t *testing.T) {
	for name, write := range formats {
		r := sample()
		if rendered(t, write, r); !reflect.DeepEqual(r, sample()) {
			t.Errorf("%s changed the report", name)
		}
	}
}

func TestAnEmptyProfileRenders(t *testing.T) {
	bare := &Report{Operations: []Operation{{Timeline: []Interval{{Buckets: []Bucket{{Count: 1}}}}}}, Reactors: []Reactor{{}}, Overhead: []Overhead{{Protocol: Kafka, Count: 1}}}
	for name, write := range formats {
		if got := rendered(t, write, &Report{}); name != "json" && !strings.Contains(got, "No requests were seen") || strings.Contains(got, "null") {
			t.Errorf("%s gives:\n%s", name, got)
		}
		if got := rendered(t, write, bare); strings.Contains(got, "NaN") || strings.Contains(got, "Inf") {
			t.Errorf("%s gives:\n%s", name, got)
		}
	}
}

// pageText returns what a browser shows of a page, tool tips included, and the names of its elements and attributes.
func pageText(t *testing.T, source string) (text string, markup []string) {
	t.Helper()
	root, err := html.Parse(strings.NewReader(source))
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	for node := range root.Descendants() {
		if node.Type == html.TextNode && node.Parent.Data != "style" {
			shown.WriteString(node.Data + "\n")
		} else if node.Type == html.ElementNode {
			markup = append(markup, node.Data)
		}
		for _, attribute := range node.Attr {
			if markup = append(markup, attribute.Key+"="); attribute.Key == "title" {
				shown.WriteString(attribute.Val + "\n")
			}
		}
	}
	return shown.String(), markup
}

func TestNoFigureIsFinerThanTheResolution(t *testing.T) {
	figure := regexp.MustCompile(`([\d.]+) (ns|µs|ms)\b`)
	inJSON := regexp.MustCompile(`"(\w+)_ns": (\d+)`)
	for _, resolution := range []time.Duration{200, 500, 2 * us, 50 * us} {
		r := busy()
		r.Method.Resolution, r.Method.MeanResolution = resolution-3, 0
		check := func(where, text string) {
			if d, err := time.ParseDuration(text); err != nil || d%resolution != 0 {
				t.Errorf("at a resolution of %v, %s has %s", resolution, where, text)
			}
		}
		page, _ := pageText(t, rendered(t, WriteHTML, r))
		for format, text := range map[string]string{"text": rendered(t, WriteText, r), "screen": rendered(t, writeScreen, r), "html": page} {
			figures := figure.FindAllStringSubmatch(text, -1)
			if len(figures) < 100 {
				t.Errorf("%s has only %d figures", format, len(figures))
			}
			for _, found := range figures {
				check(format, found[1]+found[2])
			}
		}
		for _, found := range inJSON.FindAllStringSubmatch(rendered(t, WriteJSON, r), -1) {
			if found[1] != "from" && found[1] != "to" { // the edges of buckets are not measurements
				check(found[1], found[2]+"ns")
			}
		}
	}
}

func TestFigures(t *testing.T) {
	for want, got := range map[string]string{
		"<200 ns": stepOf(170).format(199), "400 ns": stepOf(170).format(350), "1.5 µs": stepOf(500).format(1333),
		"120 µs": stepOf(500).format(123_456), "1 ms": stepOf(1).format(999_600), "31 s": stepOf(1).format(31_234 * ms),
		"~200 µs": stepOf(10 * us).formatRoughly(175 * us), "<10 µs": stepOf(10 * us).formatRoughly(5 * us),
		"<5%": stepOf(50).share(40, 1000), "35%": stepOf(50).share(333, 1000), "33%": stepOf(50).share(33_333, 100_000),
		"1,234,567": formatCount(1_234_567), "0.3": formatRate(3, 10*time.Second),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	_, wantMarkup := pageText(t, rendered(t, WriteHTML, withNames("x")))
	for name, want := range map[string]string{
		`<script>alert(1)</script><img src=x onerror=y>`: `"<script>alert(1)</script><img src=x onerror=y>"`,
		`", topic "other\`:         `"\", topic \"other\\"`,
		"\x1b[2J\x1b]0;title\a":    `"\x1b[2J\x1b]0;title\x07"`,
		"a\r\nb\x00\x7f\b":         `"a\x0d\x0ab\x00\x7f\x08"`,
		"\u009b31m\u2028":          `"\u009b31m\u2028"`,
		"\u202egnp\u2066\u200f":    `"\u202egnp\u2066\u200f"`,
		"\xff\x9b\xc0\xaf":         `"\xff\x9b\xc0\xaf"`,
		"\u200b\u3164\U000e0041":   `"\u200b\u3164\U000e0041"`,
		"注文 &amp; {{.}} %s":        `"注文 &amp; {{.}} %s"`,
		strings.Repeat("é", 32000): `"` + strings.Repeat("é", maxNameRunes) + `"…`,
	} {
		r := withNames(name)
		page, markup := pageText(t, rendered(t, WriteHTML, r))
		if !slices.Equal(markup, wantMarkup) {
			t.Errorf("%.80q changed the page's markup", name)
		}
		encoded := rendered(t, WriteJSON, r)
		for format, text := range map[string]string{"text": rendered(t, WriteText, r), "screen": rendered(t, writeScreen, r), "html": page, "json": encoded} {
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%s passes on a part of %.80q", format, name)
			}
			if format != "json" && strings.Count(text, want) < 2 {
				t.Errorf("%s does not show the client and topic %.80q as %s", format, name, want)
			}
		}
		var decoded Report
		if err := json.Unmarshal([]byte(encoded), &decoded); err != nil || decoded.Slow.Requests[0].ClientID != string([]rune(name)) {
			t.Errorf("%.80q does not come back from JSON: %v", name, err)
		}
	}
}

func withNames(name string) *Report {
	r := sample()
	r.Broker.Host, r.Operations[0].Name, r.Operations[0].Stages[0].Stage, r.Reactors[1].Calls[0].Name = name[:min(len(name), 50)], name, Stage(name), name
	for i := range r.Slow.Requests {
		r.Slow.Requests[i].ClientID, r.Slow.Requests[i].Topic = name, name
	}
	return r
}

func TestThePageNeedsNothingElse(t *testing.T) {
	source := rendered(t, WriteHTML, busy())
	_, markup := pageText(t, source)
	if !slices.Contains(markup, "rect") {
		t.Error("the page has no heat map")
	}
	for _, loads := range []string{"<script", "<link", "src=", "url(", "@import", "://", "ZgotmplZ"} {
		if strings.Contains(source, loads) {
			t.Errorf("the page has %q", loads)
		}
	}
}

func TestTheHeatMapShowsWhenRequestsWereSlow(t *testing.T) {
	v := newView(busy())
	var top heatCell
	var count uint64
	for i, cell := range v.HeatMap(v.Operations[0]).Cells {
		if count += cell.count; i == 0 || cell.Y < top.Y {
			top = cell
		}
		if cell.X < 0 || cell.Y < 0 || cell.X+cell.Width > 100.01 || cell.Y+cell.Height > 100.01 || cell.Level < 0 || cell.Level >= heatLevels {
			t.Fatalf("%+v is off the map", cell)
		}
	}
	if top.X < 60 || top.X >= 70 || formatCount(count) != v.Operations[0].Whole.Count {
		t.Errorf("the map has %d requests, the slowest at %.0f%% of the time", count, top.X)
	}
}

func TestPercentilesAreWithinABucketOfTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.SliceOfN(rapid.Map(rapid.Int64Range(100, 1e10), func(n int64) time.Duration { return time.Duration(n) }), 1, 50).Draw(t, "times")
		times = slices.Repeat(times, rapid.IntRange(1, 60).Draw(t, "repeats"))
		slices.Sort(times)
		for _, l := range []Latency{summary(times), Summarize(histogram(times), 0, 0)} {
			for perMille, got := range map[int]time.Duration{500: l.P50, 990: l.P99, 999: l.P999} {
				want := times[int(math.Ceil(float64(perMille*len(times))/1000))-1]
				if (got - want).Abs() > want/16 {
					t.Fatalf("the percentile %d‰ is %v, want %v", perMille, got, want)
				}
			}
		}
	})
}

func TestALongTimelineStaysBoundedAndLosesNothing(t *testing.T) {
	const appended = 2000
	var timeline []Interval
	for from := time.Duration(0); from < appended*ms; from += ms {
		timeline = AppendInterval(timeline, Interval{from, from + ms, []Bucket{{8, 9, 1}, {9, 10, 0}}})
	}
	var end time.Duration
	for _, interval := range timeline {
		length := interval.To - interval.From
		if interval.From != end || length > 2*appended*ms/maxIntervals || !slices.Equal(interval.Buckets, []Bucket{{8, 9, uint64(length / ms)}}) {
			t.Fatalf("after %v comes %+v", end, interval)
		}
		end = interval.To
	}
	if len(timeline) != maxIntervals || end != appended*ms {
		t.Errorf("%d intervals reach %v", len(timeline), end)
	}
}

func TestTheManualNamesEveryFieldAndStage(t *testing.T) {
	manual := must[[]byte](t)(os.ReadFile("../../../docs/profile-report.md"))
	names := regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(rendered(t, WriteJSON, sample()), -1)
	for _, style := range stageStyles {
		names = append(names, []string{"", string(style.stage)})
	}
	for _, name := range names {
		if !regexp.MustCompile("[`.]" + name[1] + "[`.[]").Match(manual) {
			t.Errorf("the manual does not name %s", name[1])
		}
	}
}
