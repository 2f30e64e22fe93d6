package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// TestMain lets the test binary be the bare server, as the real one is.
func TestMain(m *testing.M) {
	if slices.Equal(os.Args[1:], []string{bareCommand}) {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestBadCommandLinesFailBeforeMeasuring(t *testing.T) {
	for args, want := range map[string]string{
		"small":                                 "unexpected argument",
		"--runs 0":                              "must be positive",
		"--scenarios smal":                      `no scenario is named "smal"`,
		"--sections clusters":                   `no section is named "clusters"`,
		"--sections failover --scenarios small": "no section has both",
		"--contenders redis":                    "choose from bare, beside-tls, franz-go, kafka, native, on-epoll, penstock, plaintext, profiled, unmarked",
		"--write-doc x --scenarios small":       "needs every scenario of section kafka",
		"--write-doc x --contenders kafka":      "cannot go with --contenders",
		"--write-doc x --set a=b":               "cannot go with --set",
		"--write-doc x --runs 4":                "at least 5 runs",
		"--write-doc ../go.mod":                 "needs <!-- results:kafka -->",
		"--write-doc x --max-warm-up 0":         "cannot go with --max-warm-up",
		"--write-doc x --jvm-flags=-Xint":       "cannot go with --jvm-flags",
		"--write-doc x --kafka-set acks=no":     "cannot go with --kafka-set",
	} {
		if err := run(t.Context(), strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", args, err, want)
		}
	}
}

func TestTheManualHasAPlaceForEverySection(t *testing.T) {
	if _, err := rewrittenDoc("../docs/performance.md", outlines(sections())); err != nil {
		t.Error(err)
	}
}

func runSection(t *testing.T, s section, args ...string) report.Section {
	t.Helper()
	o, err := parseOptions(args)
	if err != nil {
		t.Fatal(err)
	}
	r, err := newRunner(t.Context(), s, &venue{options: o, dataDir: t.TempDir()}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	result, err := r.run(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryLoadRunsOnTheBareServer(t *testing.T) {
	s := kafkaSection()
	s.scenarios = slices.DeleteFunc(append(s.scenarios, steadyDelivery()), func(s scenario) bool { return s.name == load.Durable.Name })
	s.entrants = []entrant{bareEntrant}
	result := runSection(t, s, "--runs=1", "--duration=10ms", "--max-mib=2", "--max-warm-up=0")
	for i, row := range result.Rows {
		for _, figure := range row.Figures {
			if got := figure.ByContender[bareName].Median; (got > 0) == s.scenarios[i].cold {
				t.Errorf("%s: %s is %v", row.Name, figure, got)
			}
		}
		for _, verdict := range row.Verdicts {
			if verdict.Outcome != report.NotMeasured {
				t.Errorf("%s: a target was %s without Penstock", row.Name, verdict.Outcome)
			}
		}
	}
}

func TestProfileCommandGetsThePID(t *testing.T) {
	dir := t.TempDir()
	profiled := trial{venue: &venue{options: &options{profileCommand: "touch " + dir + "/{run}-{pid}"}}, label: "first"}
	stop, err := profiled.startProfile(t.Context(), 42)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, err := os.Stat(filepath.Join(dir, "first-42")); err != nil; _, err = os.Stat(filepath.Join(dir, "first-42")) {
		if sleep(ctx, time.Millisecond) != nil {
			t.Fatal(err)
		}
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestContendersTakeTurnsToGoFirst(t *testing.T) {
	var order []string
	s := section{scenarios: []scenario{{name: "s", metrics: []report.Metric{p50}, run: func(_ context.Context, t *trial) (report.Sample, error) {
		order = append(order, strings.TrimPrefix(t.label, "s-"))
		return report.Sample{p50: float64(len(order))}, nil
	}}}}
	for _, name := range []string{"a", "b", "c"} {
		s.entrants = append(s.entrants, entrant{name: name, prepare: bareEntrant.prepare})
	}
	result := runSection(t, s, "--runs=3")
	if got := strings.Join(order, ","); got != "a warm-up,b warm-up,c warm-up,a-1,b-1,c-1,b-2,c-2,a-2,c-3,a-3,b-3" {
		t.Errorf("ran %s", got)
	}
	if got := result.Rows[0].Figures[0].ByContender["a"].Runs; !slices.Equal(got, []float64{4, 9, 11}) {
		t.Errorf("the first contender was credited with runs %v", got)
	}
}

func TestWarm(t *testing.T) {
	at := func(speed, compiler float64) report.Sample {
		return report.Sample{bytesPerProcessCPU: speed, compilerShare: compiler}
	}
	for name, test := range map[string]struct {
		history []report.Sample
		want    bool
	}{
		"one run shows nothing":      {[]report.Sample{at(100, 0)}, false},
		"gaining":                    {[]report.Sample{at(100, 0), at(110, 0)}, false},
		"level but compiling":        {[]report.Sample{at(100, 40), at(100, 40)}, false},
		"level":                      {[]report.Sample{at(100, 2), at(101, 1)}, true},
		"between compilations":       {[]report.Sample{at(100, 40), at(101, 1)}, false},
		"recovering from a slow run": {[]report.Sample{at(100, 9), at(50, 0), at(99, 0)}, true},
	} {
		if got := warm(test.history); got != test.want {
			t.Errorf("%s: warm = %v", name, got)
		}
	}
}

func TestWriteBackIsChargedToTheServer(t *testing.T) {
	result := load.NewResult()
	result.Records, result.Bytes, result.Elapsed = 6000, 12*mebibyte, 4*time.Second
	got := newSample(result, usage{underLoad: time.Second, process: 2 * time.Second, writeBack: time.Second})
	for metric, want := range (report.Sample{
		recordsPerCPU: 2, recordRate: 1.5, bytesPerCPU: 4, bytesPerProcessCPU: 6, byteRate: 3, serverBusy: 25,
	}) {
		if got[metric] != want {
			t.Errorf("%s is %v, want %v", metric, got[metric], want)
		}
	}
}
