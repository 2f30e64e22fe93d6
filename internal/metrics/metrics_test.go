package metrics

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/txn"
)

// collected returns the values of the series, and of the histograms' buckets, by their name and their labels' values.
func collected(t *testing.T, collect func(scrape)) map[string]float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { collect(out) }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.Metric {
			key := strings.TrimPrefix(family.GetName(), "penstock_")
			for _, label := range series.Label {
				key += " " + label.GetValue()
			}
			values[key] = series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
			for _, bucket := range series.GetHistogram().GetBucket() {
				values[fmt.Sprint(key, " ", bucket.GetUpperBound())] = float64(bucket.GetCumulativeCount())
			}
		}
	}
	return values
}

func wantValues(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for key, value := range want {
		if found, ok := got[key]; !ok || found != value {
			t.Errorf("%s is %v (served: %v), want %v", key, found, ok, value)
		}
	}
}

func TestReactorsCountsAreAddedUp(t *testing.T) {
	traffic := &Traffic{}
	counters := traffic.AddProtocol("kafka", map[int]string{3: "Metadata"}, 2)
	counters[0].Latency[3].Observe(time.Millisecond)
	counters[1].Latency[3].ObserveMany(time.Millisecond+1, 4)
	counters[1].Latency[3].Observe(time.Hour)
	for _, code := range []errcode.Code{errcode.None, errcode.UnknownServerError, maxCodes - 1, 9999, errcode.LeaderNotAvailable} {
		counters[0].CountError(3, code)
	}
	counters[1].CountErrorsIn(3, &kmsg.MetadataResponse{Version: 5, Topics: []kmsg.MetadataResponseTopic{
		{ErrorCode: 3}, {Partitions: []kmsg.MetadataResponseTopicPartition{{ErrorCode: 5}, {}, {ErrorCode: 5}}},
	}})
	got := collected(t, traffic.collect)
	wantValues(t, got, map[string]float64{
		"request_duration_seconds Metadata kafka 0.0005":                 0,
		"request_duration_seconds Metadata kafka 0.001":                  1,
		"request_duration_seconds Metadata kafka 30":                     5,
		"request_duration_seconds Metadata kafka":                        6,
		"request_errors_total UNKNOWN_SERVER_ERROR Metadata kafka":       3,
		"request_errors_total LEADER_NOT_AVAILABLE Metadata kafka":       3,
		"request_errors_total UNKNOWN_TOPIC_OR_PARTITION Metadata kafka": 1,
	})
	for key := range kmsg.MaxKey + 1 {
		counters[0].CountErrorsIn(key, kmsg.ResponseForKey(int16(key))) // no type of answer may trip it up
	}
}

func TestCountingDoesNotAllocate(t *testing.T) {
	counters, loop := &Counters{}, &tally.Loop{}
	if allocations := testing.AllocsPerRun(100, func() {
		loop.Begin(tally.Now())
		counters.Latency[0].Observe(time.Second)
		counters.CountError(0, errcode.CorruptMessage)
		loop.End(tally.Now())
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestLongTurnsAreStalls(t *testing.T) {
	stalled, stuck := &tally.Loop{}, &tally.Loop{}
	for _, turn := range []time.Duration{time.Microsecond, stallTime, stallTime + 1, time.Minute} {
		stalled.Begin(time.Second)
		stalled.End(time.Second + turn)
	}
	stuck.Begin(tally.Now() - time.Hour)
	c := &collector{Sources: Sources{Loops: []*tally.Loop{stalled, stuck}, Connections: func() int { return 0 }, Budgets: func() []tally.Budget { return nil }}}
	got := collected(t, c.collectReactors)
	wantValues(t, got, map[string]float64{"reactor_stalls_total 0": 2, "reactor_stalls_total 1": 0, "reactor_current_turn_seconds 0": 0})
	if busy := got["reactor_busy_seconds_total 0"]; busy < 60.02 || busy > 60.021 || got["reactor_current_turn_seconds 1"] < 3600 {
		t.Errorf("got %v", got)
	}
}

func at(topic string, partition int32, offset int64) group.Position {
	return group.Position{TopicPartition: group.TopicPartition{Topic: topic, Partition: partition}, Offset: offset}
}

func TestLag(t *testing.T) {
	all := []group.Stats{
		{ID: "running", Members: 2, Committed: []group.Position{at("t", 0, 990), at("t", 1, 995), at("t", 2, 5000), at("t", 3, -1), at("leaderless", 0, 0)}},
		{ID: "no offsets"},
	}
	for i := range maxLagSeries {
		all = append(all, group.Stats{ID: fmt.Sprint("abandoned ", i), Committed: []group.Position{at("t", 0, int64(i))}})
	}
	report := lagOf(all, func(asked []txn.TopicPartition) (ends []int64) {
		for _, p := range asked {
			ends = append(ends, map[string]int64{"t": 1000, "leaderless": -1}[p.Topic])
		}
		if len(asked) != 4 {
			t.Errorf("the leaders are asked for %v", asked)
		}
		return ends
	})
	got := collected(t, report.collect)
	wantValues(t, got, map[string]float64{
		"consumer_lag_records running t": 15, "consumer_members running": 2, "consumer_lag_records abandoned 0 t": 1000,
		"consumer_lag_omitted_pairs": 1, "consumer_lag_unknown_partitions": 1,
	})
	for _, key := range []string{"consumer_lag_records running leaderless", fmt.Sprintf("consumer_lag_records abandoned %d t", maxLagSeries-1)} {
		if _, served := got[key]; served {
			t.Errorf("%s is served", key)
		}
	}
}

func TestACostlySurveyIsReusedAndASilentLeaderIsNotAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		surveys := 0
		c := &collector{Sources: Sources{
			Groups: func() []group.Stats {
				surveys++
				time.Sleep(100 * time.Millisecond)
				return []group.Stats{{ID: "g", Committed: []group.Position{at("t", 0, 0)}}}
			},
			Transactions: func() txn.Stats { return txn.Stats{} },
			HighWatermarks: func(ctx context.Context, asked []txn.TopicPartition) []int64 {
				<-ctx.Done()
				return slices.Repeat([]int64{-1}, len(asked))
			},
		}}
		for _, step := range []struct {
			pause   time.Duration
			surveys int
		}{{0, 1}, {1900 * time.Millisecond, 1}, {200 * time.Millisecond, 2}} {
			time.Sleep(step.pause)
			wantValues(t, collected(t, c.collectCoordinators), map[string]float64{"consumer_lag_unknown_partitions": 1})
			if surveys != step.surveys {
				t.Errorf("%d surveys, want %d", surveys, step.surveys)
			}
		}
	})
}

func TestLabelsAreShortTextAndDistinct(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Repeat("é", rapid.IntRange(0, 120).Draw(t, "padding")) + string(rapid.SliceOf(rapid.Byte()).Draw(t, "end"))
		label := labelOf(name)
		if !utf8.ValidString(label) || label == "" || len(label) > maxLabelBytes+40 || label == labelOf(name+"\xff") || label != name && labelOf(label) == label {
			t.Fatalf("%q has the label %q", name, label)
		}
	})
}
