//go:build conformance

package conformance

import (
	"context"
	"errors"
	"flag"
	"maps"
	"os"
	"path"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

var (
	seed    = flag.Uint64("seed", 1, "decides the versions and the generated requests")
	rounds  = flag.Int("rounds", 3, "how many sequences each generator makes")
	against = flag.String("penstock", "", "the `host:port` of a running cluster to test, instead of a new Penstock")
)

// scenariosAtOnce overlaps the waiting, which is most of a scenario.
const scenariosAtOnce = 8

// tuning is what both brokers are started with, mainly so that their background work is prompt.
var tuning = map[string]string{
	"log.cleaner.backoff.ms":                                      "100",
	"offsets.commit.timeout.ms":                                   "60000",
	"offsets.topic.num.partitions":                                "3",
	"log.retention.check.interval.ms":                             "200",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
}

// kafkaTuning has no counterpart in Penstock.
var kafkaTuning = map[string]string{
	"broker.session.timeout.ms":          "60000",
	"controller.quorum.append.linger.ms": "0",
	"log.initial.task.delay.ms":          "0",
}

func TestConformance(t *testing.T) {
	penstock, kafka := startPenstock(t), startKafka(t)
	kafka.lags = true
	c := newComparison(penstock, kafka, *seed)
	all := slices.Concat(
		slowScenarios, framingScenarios, metadataScenarios, produceScenarios, fetchScenarios, topicScenarios, configScenarios,
		classicScenarios, offsetScenarios, consumerScenarios, transactionScenarios, generatedScenarios(*rounds),
	)

	total := int64(1 + len(all))
	var finished atomic.Int64
	run := func(sc scenario) {
		t.Run(sc.name, func(t *testing.T) {
			if sc.tuned && (penstock.shared || kafka.shared) {
				t.Skip("needs brokers that the test has started")
			}
			for _, report := range c.run(t.Context(), sc) {
				t.Error(report)
			}
			if t.Failed() {
				t.Logf("replay: make conformance TEST_FLAGS='-seed %d -rounds %d -run /^%s$$'", *seed, *rounds, path.Base(t.Name()))
			}
			finished.Add(1)
		})
	}
	var running errgroup.Group
	running.SetLimit(scenariosAtOnce)
	for _, sc := range all {
		running.Go(func() error { run(sc); return nil })
	}
	_ = running.Wait() // failures go to t
	run(restartScenario)

	t.Run("advertised versions", func(t *testing.T) {
		for _, problem := range rangeProblems(penstock.ranges, kafka.ranges, omissions) {
			t.Error(problem)
		}
	})
	t.Logf("seed %d: compared %d answers in %d of %d scenarios, over %d API versions", *seed, c.steps, finished.Load(), total, len(c.exercised))
	if finished.Load() == total {
		for _, gap := range c.gaps(differences) {
			t.Error(gap)
		}
	}
}

func startPenstock(t *testing.T) *cluster {
	if *against != "" {
		return borrow(t, *against)
	}
	return own(t, fixture.Penstock(t, harness.PenstockOptions{Settings: tuning}))
}

func startKafka(t *testing.T) *cluster {
	if addr := os.Getenv("PENSTOCK_TEST_KAFKA"); addr != "" {
		return borrow(t, addr)
	}
	settings := maps.Clone(tuning)
	maps.Copy(settings, kafkaTuning)
	process, err := harness.StartKafka(t.Context(), harness.KafkaOptions{DataDir: t.TempDir(), Settings: settings})
	fixture.Must(t, "start Kafka", err)
	t.Cleanup(process.Kill)
	return own(t, process)
}

func borrow(t *testing.T, addr string) *cluster {
	c, err := discover(t.Context(), addr)
	fixture.Must(t, "ask "+addr+" about its cluster", err)
	c.shared = true
	return c
}

func own(t *testing.T, process *harness.Process) *cluster {
	c := borrow(t, process.KafkaAddr)
	c.shared = false
	c.restart = func(ctx context.Context) error {
		// The other scenarios need the broker even if this one is cut off.
		return errors.Join(process.Stop(), process.Restart(context.WithoutCancel(ctx)))
	}
	return c
}
