package study

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// run is a second in which so many records were each acknowledged after the same time.
func run(records int64, latency time.Duration, changes ...func(*outcome)) outcome {
	o := outcome{Result: load.NewResult()}
	o.Records, o.Bytes, o.Elapsed = records, 100*records, time.Second
	_ = o.Latency.RecordValues(int64(latency), records)
	for _, change := range changes {
		change(&o)
	}
	return o
}

func reportOf(rate float64, runs ...outcome) *Report {
	r := newReport(&Plan{Scenario: load.Small, At: load.Endpoint{Addr: `<script>:9092`}})
	r.addPoint(rate, runs)
	return r
}

func TestTheKneeIsTheLastRateBeforeTheTailGrows(t *testing.T) {
	r := reportOf(0, run(1000, time.Second))
	r.addPoint(100, []outcome{run(100, 2*time.Millisecond)})
	r.addPoint(500, []outcome{run(500, time.Millisecond)})
	r.addPoint(700, []outcome{run(699, 9*time.Millisecond)})
	r.addPoint(900, []outcome{run(900, 20*time.Millisecond)})
	r.addPoint(1200, []outcome{run(1000, 5*time.Millisecond)})
	r.conclude(true)
	if r.KneeRate == nil || *r.KneeRate != 700 || len(r.Warnings) > 0 {
		t.Fatalf("the knee is %v, with warnings %v", r.KneeRate, r.Warnings)
	}
	var notes []string
	for _, row := range r.Table()[1:] {
		notes = append(notes, row[len(row)-1])
	}
	if got := strings.Join(notes, ","); got != ",,knee,,not sustained,full speed" {
		t.Errorf("the notes are %s", got)
	}
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil || strings.Count(page.String(), "<svg") != 3 || strings.Contains(page.String(), "<script") {
		t.Errorf("%v in\n%s", err, &page)
	}
}

func TestDoubtfulFiguresGetAWarning(t *testing.T) {
	for want, change := range map[string]func(*outcome){
		"":                           func(o *outcome) { o.GeneratorBusy, _ = 0.8, o.Lateness.RecordValue(int64(time.Microsecond)) },
		"generator may be the limit": func(o *outcome) { o.GeneratorBusy = 0.95 },
		"own lateness":               func(o *outcome) { _ = o.Lateness.RecordValue(int64(900 * time.Microsecond)) },
		"not sustained: 500 of 1k":   func(o *outcome) { o.Elapsed *= 2 },
		"out of sync":                func(o *outcome) { o.outOfSync = true },
		"--max-bytes":                func(o *outcome) { o.cutByVolume = true },
	} {
		r := reportOf(1000, run(1000, time.Millisecond, change))
		if r.conclude(false); len(r.Warnings) != min(len(want), 1) || !strings.Contains(strings.Join(r.Warnings, ""), want) {
			t.Errorf("want %q, got %q", want, r.Warnings)
		}
	}
}

func TestRatiosAreSettledOnlyByRunsThatDoNotOverlap(t *testing.T) {
	const ms = time.Millisecond
	a := reportOf(0, run(100, 4*ms), run(200, 5*ms), run(250, 6*ms))
	text, _ := json.Marshal(reportOf(0, run(500, 5*ms), run(600, 7*ms), run(1000, 8*ms)))
	b, err := Read(bytes.NewReader(append([]byte("\ufeff"), text...)))
	if err != nil {
		t.Fatal(err)
	}
	c, err := Compare(a, b)
	if err != nil || len(c.Warnings) > 0 {
		t.Fatal(err, c)
	}
	rows := c.Table()
	if got := strings.Join(rows[1], "|") + " " + strings.Join(rows[3][3:], "|"); got != "records a second|200|600|3.00×|2.00–10.0|B 1.40×|0.833–2.00|" {
		t.Errorf("got %s", got)
	}
	if c, _ := Compare(b, a); c.Ratios[0].Better != "a" {
		t.Errorf("the other way round, got %+v", c.Ratios[0])
	}
	if c, _ := Compare(reportOf(0, run(1, ms)), b); c.Ratios[0].Better != "" || len(c.Warnings) != 1 {
		t.Errorf("one run gave %+v", c)
	}
	if _, err := Compare(a, reportOf(5, run(5, ms))); err == nil {
		t.Error("different rates were compared")
	}
	for _, other := range []string{"", "{}", "[1]", `{"version":2,"points":[{}]}`} {
		if _, err := Read(strings.NewReader(other)); err == nil {
			t.Errorf("%q was read", other)
		}
	}
}

func TestAnInterruptLeavesNoTopic(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Conduct(ctx, Plan{
		Scenario: load.Delivery, At: load.Endpoint{Addr: b.KafkaAddr}, Runs: 1, Duration: time.Hour,
		Progress: func(_ string, rate float64) {
			if rate > 0 {
				cancel()
			}
		},
	})
	topics, listErr := kadm.NewClient(b.Client()).ListTopics(t.Context())
	if !errors.Is(err, context.Canceled) || listErr != nil || len(topics) > 0 {
		t.Errorf("it ended with %v, and left %v, %v", err, topics.Names(), listErr)
	}
}
