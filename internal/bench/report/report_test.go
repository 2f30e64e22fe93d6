package report

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var (
	rate  = Metric{Name: "rate", Unit: "MiB"}
	delay = Metric{Name: "delay", Unit: "µs"}
)

func TestSummarize(t *testing.T) {
	for _, test := range []struct {
		runs   []float64
		median float64
		text   string
	}{
		{[]float64{7}, 7, "7.00"},
		{[]float64{900, 1, 3, 2, 4}, 3, "3.00 (1.00–900)"},
		{[]float64{40, 10, 20, 30}, 25, "25.0 (10.0–40.0)"},
	} {
		got := Summarize(slices.Clone(test.runs))
		if got.Median != test.median || got.String() != test.text || !slices.Equal(got.Runs, test.runs) {
			t.Errorf("Summarize(%v) = %q with median %v and runs %v", test.runs, got, got.Median, got.Runs)
		}
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.01234: "0.0123", 1: "1.00", 9.996: "10.0", 99.97: "100", 123.4: "123", 1000: "1000", 123456.7: "123457",
	} {
		if got := Number(value); got != want {
			t.Errorf("Number(%v) = %s, want %s", value, got, want)
		}
	}
}

var samples = map[string][]Sample{
	"ours":   {{rate: 30, delay: 5}, {rate: 1, delay: 5}, {rate: 31, delay: 5}},
	"theirs": {{rate: 10}, {rate: 9}, {rate: 100}, nil},
}

func TestTargetsAreJudgedOnMedians(t *testing.T) {
	for _, test := range []struct {
		target   Target
		measured float64
		outcome  Outcome
	}{
		{Target{rate, "ours", AtLeast, 3, "theirs", false, ""}, 3, Met},
		{Target{rate, "ours", AtLeast, 3.01, "theirs", false, ""}, 3, Missed},
		{Target{rate, "ours", AtLeast, 4, "theirs", false, "ours"}, 3, AtLimit},
		{Target{rate, "theirs", AtLeast, 2, "theirs", false, "ours"}, 1, Missed},
		{Target{rate, "ours", AtMost, 2, "theirs", false, "theirs"}, 3, Missed},
		{Target{rate, "ours", AtMost, 3, "theirs", false, ""}, 3, Met},
		{Target{rate, "ours", AtMost, 2.99, "theirs", false, ""}, 3, Missed},
		{Target{rate, "ours", AtMost, 30, "", true, ""}, 31, Missed},
		{Target{rate, "ours", AtLeast, 1, "", true, ""}, 1, Met},
		{Target{delay, "ours", AtMost, 5, "", false, ""}, 5, Met},
		{Target{delay, "ours", AtMost, 4, "", false, ""}, 5, Missed},
		{Target{delay, "ours", AtMost, 100, "theirs", false, ""}, 0, NotMeasured},
		{Target{rate, "ours", AtLeast, 1, "absent", false, ""}, 0, NotMeasured},
		{Target{rate, "absent", AtMost, 1, "theirs", false, ""}, 0, NotMeasured},
	} {
		got := NewRow("row", "Row", nil, []Target{test.target}, samples).Verdicts[0]
		if got.Measured != test.measured || got.Outcome != test.outcome {
			t.Errorf("%+v: got %v, %s; want %v, %s", test.target, got.Measured, got.Outcome, test.measured, test.outcome)
		}
	}
}

func exampleSection() *Section {
	row := NewRow("copy", "Copy | paste", []Metric{rate, delay},
		[]Target{{rate, "ours", AtLeast, 4, "theirs", false, ""}, {delay, "ours", AtMost, 10, "", false, ""}}, samples)
	row.Notes = []string{"warm"}
	return &Section{Name: "demo", Facts: []Fact{{"Kernel", "7"}}, Contenders: []string{"ours", "theirs"}, Rows: []Row{row}}
}

func TestTargetsNameTheirContenderIfThereAreSeveralAndAreLeftOutIfThereAreNone(t *testing.T) {
	render := func(targets ...Target) string {
		return (&Section{Contenders: []string{"ours"}, Rows: []Row{NewRow("copy", "Copy", []Metric{rate}, targets, samples)}}).markdown()
	}
	if got := render(); strings.Contains(got, "Target") || !strings.Contains(got, "30.0") {
		t.Errorf("without targets:%s", got)
	}
	got := render(Target{rate, "ours", AtLeast, 1, "", false, ""}, Target{rate, "theirs", AtLeast, 2, "", false, ""})
	if !strings.Contains(got, "| ours: rate at least 1 MiB |") || !strings.Contains(got, "| theirs: rate at least 2 MiB |") {
		t.Errorf("with two contenders:%s", got)
	}
}

func TestRewriteReplacesOnlyItsOwnSection(t *testing.T) {
	const (
		before = "intro\n<!-- results:demo -->"
		after  = "<!-- /results:demo -->\n<!-- results:other -->kept<!-- /results:other -->\n"
		want   = before + `

| Workload | Target | Measured | Result |
|---|---|---|---|
| Copy \| paste | rate at least 4× theirs | 3.00× | missed |
| Copy \| paste | delay at most 10 µs | 5.00 µs | met |

| Workload | Median (lowest–highest) | ours | theirs |
|---|---|---|---|
| Copy \| paste | rate, MiB | 30.0 (1.00–31.0) | 10.0 (9.00–100) |
|  | delay, µs | 5.00 (5.00–5.00) | – |

| Condition | Value |
|---|---|
| Kernel | 7 |
| ` + "`copy`" + ` | warm |

` + after
	)
	for _, document := range []string{before + "stale" + after, want} {
		if got, err := exampleSection().Rewrite(document); err != nil || got != want {
			t.Errorf("got error %v and:\n%s", err, got)
		}
	}
}

func TestRewriteRefusesBadMarkers(t *testing.T) {
	const begin, end = "<!-- results:demo -->", "<!-- /results:demo -->"
	for _, document := range []string{"", begin, end, end + begin, begin + begin + end, begin + end + end} {
		if _, err := exampleSection().Rewrite(document); err == nil {
			t.Errorf("%q was rewritten", document)
		}
	}
}

func TestTextIsInColumns(t *testing.T) {
	var text strings.Builder
	if err := exampleSection().WriteText(&text); err != nil {
		t.Fatal(err)
	}
	const want = `
Workload  Target                   Measured  Result
copy      rate at least 4× theirs  3.00×     missed
copy      delay at most 10 µs      5.00 µs   met
`
	if !strings.HasPrefix(text.String(), want) {
		t.Errorf("got:%s", &text)
	}
}

func TestJSONLosesNothing(t *testing.T) {
	var encoded strings.Builder
	want := []Section{*exampleSection()}
	if err := WriteJSON(&encoded, want); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Version  int
		Sections []Section
	}
	if err := json.Unmarshal([]byte(encoded.String()), &got); err != nil || got.Version != 1 || !reflect.DeepEqual(got.Sections, want) {
		t.Errorf("got error %v from:\n%s", err, &encoded)
	}
}
