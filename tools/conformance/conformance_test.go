//go:build conformance

package conformance

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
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
	penstock, kafka := startClusters(t)
	c := newComparison(penstock, kafka, *seed)
	all := slices.Concat(
		slowScenarios, framingScenarios, metadataScenarios, produceScenarios, fetchScenarios, topicScenarios, configScenarios,
		classicScenarios, offsetScenarios, consumerScenarios, transactionScenarios, generatedScenarios(*rounds),
	)

	var finished atomic.Int64
	var running errgroup.Group
	running.SetLimit(scenariosAtOnce)
	for _, sc := range all {
		running.Go(func() error {
			t.Run(sc.name, func(t *testing.T) {
				if sc.tuned && kafka.shared {
					t.Skip("needs a Kafka that the test has started")
				}
				for _, report := range c.run(t.Context(), sc) {
					t.Error(report)
				}
				if t.Failed() {
					t.Logf("replay: make conformance TEST_FLAGS='-seed %d -rounds %d -run /^%s$$'", *seed, *rounds, strings.TrimPrefix(t.Name(), "TestConformance/"))
				}
				finished.Add(1)
			})
			return nil
		})
	}
	_ = running.Wait() // failures go to t

	t.Run("advertised versions", func(t *testing.T) {
		for _, problem := range rangeProblems(penstock.ranges, kafka.ranges, omissions) {
			t.Error(problem)
		}
	})
	t.Logf("seed %d: compared %d answers in %d of %d scenarios, over %d API versions", *seed, c.steps, finished.Load(), len(all), len(c.exercised))
	if int(finished.Load()) == len(all) {
		for _, gap := range c.gaps(differences) {
			t.Error(gap)
		}
	}
}

func startClusters(t *testing.T) (penstock, kafka *cluster) {
	kafkaAddr, penstockAddr := os.Getenv("PENSTOCK_TEST_KAFKA"), *against
	borrowedKafka := kafkaAddr != ""
	if penstockAddr == "" {
		penstockAddr = fixture.Penstock(t, harness.PenstockOptions{Settings: tuning}).KafkaAddr
	}
	if !borrowedKafka {
		settings := maps.Clone(tuning)
		maps.Copy(settings, kafkaTuning)
		process, err := harness.StartKafka(t.Context(), harness.KafkaOptions{DataDir: t.TempDir(), Settings: settings})
		fixture.Must(t, "start Kafka", err)
		t.Cleanup(process.Kill)
		kafkaAddr = process.KafkaAddr
	}

	penstock, err := discover(t.Context(), penstockAddr)
	fixture.Must(t, "ask Penstock about itself", err)
	kafka, err = discover(t.Context(), kafkaAddr)
	fixture.Must(t, "ask Kafka about itself", err)
	kafka.lags, kafka.shared = true, borrowedKafka
	if *against != "" {
		penstock.lags, penstock.shared = true, true
	}
	return penstock, kafka
}
