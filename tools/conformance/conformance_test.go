//go:build conformance

package conformance

import (
	"flag"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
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
	brokers = flag.Int("brokers", 1, "the size of both clusters: 1 or 3")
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

// clusterTuning gives each internal topic one coordinator, so that lists of groups
// and transactions are alike, and leaves leaders where scenarios put them.
var clusterTuning = map[string]string{
	"auto.leader.rebalance.enable":         "false",
	"default.replication.factor":           "3",
	"group.initial.rebalance.delay.ms":     "0",
	"offsets.topic.num.partitions":         "1",
	"transaction.state.log.num.partitions": "1",
}

// kafkaTuning is for Kafka alone.
var kafkaTuning = map[string]string{
	"broker.session.timeout.ms":          "60000",
	"controller.quorum.append.linger.ms": "0",
	"log.initial.task.delay.ms":          "0",
}

func TestConformance(t *testing.T) {
	if *brokers != 1 && *brokers != 3 {
		t.Fatalf("-brokers is %d and must be 1 or 3", *brokers)
	}
	penstock, kafka := startPenstock(t), startKafka(t)
	kafka.lags, kafka.guarded = true, kafka
	c := newComparison(penstock, kafka, *seed)
	all := slices.Concat(
		slowScenarios, framingScenarios, metadataScenarios, produceScenarios, fetchScenarios, topicScenarios, configScenarios,
		classicScenarios, offsetScenarios, consumerScenarios, transactionScenarios, operationScenarios, generatedScenarios(*rounds),
		saslScenarios, userScenarios, aclScenarios, quotaScenarios, denialScenarios(),
	)
	last := restartScenario
	if *brokers > 1 {
		all, last = slices.Concat(all, replicationScenarios), outageScenario
	}

	total := int64(1 + len(all))
	if *brokers > 1 && testing.Short() {
		all = slices.Concat(operationScenarios, replicationScenarios)
	}
	var finished atomic.Int64
	run := func(sc scenario) {
		t.Run(sc.name, func(t *testing.T) {
			if (sc.tuned || sc.guarded) && (penstock.shared || kafka.shared) {
				t.Skip("needs brokers that the test has started")
			}
			for _, report := range c.run(t.Context(), sc) {
				t.Error(report)
			}
			if t.Failed() {
				t.Logf("replay: make conformance TEST_FLAGS='-brokers %d -seed %d -rounds %d -run /^%s$$'", *brokers, *seed, *rounds, path.Base(t.Name()))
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
	run(last)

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

// settings adds what only a cluster needs to the tuning.
func settings() map[string]string {
	all := maps.Clone(tuning)
	if *brokers > 1 {
		maps.Copy(all, clusterTuning)
	}
	return all
}

// guardedSettings leave the plaintext listener with every right, so that one Kafka serves all scenarios.
func guardedSettings() map[string]string {
	all := settings()
	all["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	all["super.users"] = "User:ANONYMOUS"
	all["sasl.enabled.mechanisms"] = strings.Join([]string{plain, scram256, scram512}, ",")
	for listener, lifetimeMillis := range sessionLifetimes {
		prefix := "listener.name." + strings.ToLower(listener) + "."
		all[prefix+"plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="` + password + `" user_bob="` + password + `";`
		for _, mechanism := range []string{scram256, scram512} {
			all[prefix+strings.ToLower(mechanism)+".sasl.jaas.config"] = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
		}
		all[prefix+"connections.max.reauth.ms"] = strconv.Itoa(lifetimeMillis)
	}
	return all
}

func saslListeners() map[string]string {
	protocols := map[string]string{}
	for listener := range sessionLifetimes {
		protocols[listener] = "SASL_PLAINTEXT"
	}
	return protocols
}

// startPenstock keeps a cluster with default security for the scenarios that are not guarded.
func startPenstock(t *testing.T) *cluster {
	if *against != "" {
		return borrow(t, *against)
	}
	start := func(o harness.PenstockOptions) *cluster { return own(t, fixture.PenstockCluster(t, o.Nodes(*brokers))) }
	open := start(harness.PenstockOptions{DataDir: t.TempDir(), Settings: settings()})
	open.guarded = start(harness.PenstockOptions{DataDir: t.TempDir(), Settings: guardedSettings(), Listeners: saslListeners()})
	return open
}

func startKafka(t *testing.T) *cluster {
	if addr, _, _ := strings.Cut(os.Getenv("PENSTOCK_TEST_KAFKA"), ","); addr != "" {
		return borrow(t, addr)
	}
	options := harness.KafkaOptions{DataDir: t.TempDir(), Settings: guardedSettings(), Listeners: saslListeners()}
	maps.Copy(options.Settings, kafkaTuning)
	processes, err := harness.StartKafkaCluster(t.Context(), options.Nodes(*brokers))
	fixture.Must(t, "start Kafka", err)
	t.Cleanup(processes.Kill)
	return own(t, processes)
}

func borrow(t *testing.T, addr string) *cluster {
	c, err := discover(t.Context(), addr)
	fixture.Must(t, "ask "+addr+" about its cluster", err)
	if len(c.brokers) != *brokers {
		t.Fatalf("the cluster at %s has %d brokers, and -brokers is %d", addr, len(c.brokers), *brokers)
	}
	c.shared = true
	return c
}

func own(t *testing.T, processes harness.Cluster) *cluster {
	c := borrow(t, processes[0].KafkaAddr)
	c.shared, c.processes = false, processes
	return c
}
