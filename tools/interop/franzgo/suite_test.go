//go:build interop

package franzgo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// tests are those of package kgo that talk to KGO_SEEDS, less the ones that
// docs/testing.md names. The others test the client alone, some by dialling
// fixed ports, so a newer franz-go adds to this list only once its tests are read.
var tests = []string{
	"TestAddRemovePartitions",
	"TestClient_Produce",
	"TestClient_ProduceLargeMessages",
	"TestConsumeMaxDecompressBatchBytes",
	"TestConsumeRegex",
	"TestConsumeTopicRetrieval",
	"TestConsumeTopicRetrieval_Many",
	"TestDirectPartitionPurge",
	"TestGroupETL",
	"TestGroupSimple",
	"TestHookPollStart",
	"TestIssue1034",
	"TestIssue325",
	"TestIssue337",
	"TestIssue434",
	"TestIssue523",
	"TestIssue648",
	"TestIssue769",
	"TestIssue810",
	"TestIssue831",
	"TestIssue865",
	"TestIssueFetchLargerThanBrokerMaxReadBytes",
	"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
	"TestPauseIssue489",
	"TestPauseIssueOct2023",
	"TestPing",
	"TestPooling",
	"TestTxnEtl",
	"TestUnknownGroupOffsetFetchPinned",
}

// racy waits for records of any two topics and then demands two particular ones, although it also reads
// __consumer_offsets. So it can fail by chance, but cannot pass by chance.
const (
	racy         = "Test848RegexBrokerResolves"
	racyAttempts = 20
)

var verdictLine = regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+) .*$`)

// slowInCluster take most of the time, so on three brokers they run only if asked for.
var slowInCluster = []string{"TestGroupETL", "TestTxnEtl"}

func TestSuite(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "kgo.test")
	_, _, err := harness.Run(t.Context(), harness.Command("go", "test", "-c", "-o", binary, "github.com/twmb/franz-go/pkg/kgo"))
	fixture.Must(t, "build franz-go's tests", err)

	if seeds := os.Getenv("KGO_SEEDS"); seeds != "" {
		runSuite(t, binary, tests, seeds, cmp.Or(os.Getenv("KGO_TEST_RF"), "1"))
		return
	}
	t.Run("SCRAM", func(t *testing.T) {
		broker := fixture.BrokersWith(t, 1, map[string]string{
			"sasl.enabled.mechanisms":                           "SCRAM-SHA-256",
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		}, map[string]string{"SASL": "SASL_PLAINTEXT"})[0]
		fixture.AddUser(t, fixture.Client(t, broker), "ann", "secret")
		t.Setenv("KGO_TEST_SCRAM", "ann:secret")
		t.Setenv("KGO_TEST_SCRAM_SEEDS", broker.Listeners["SASL"])
		fixture.Must(t, "run the tests", runTests(t, binary, []string{"TestSCRAMAuth", "TestSCRAMAuthBadCredentials"}, broker.Listeners["SASL"], "1"))
	})
	for _, brokers := range []int{1, 3} {
		t.Run(fmt.Sprint("brokers=", brokers), func(t *testing.T) {
			chosen := slices.DeleteFunc(slices.Clone(tests), func(name string) bool {
				return brokers > 1 && os.Getenv("PENSTOCK_INTEROP_FULL") == "" && slices.Contains(slowInCluster, name)
			})
			// Members learn of a new assignment from a heartbeat, and the tests rebalance all the time.
			cluster := fixture.Brokers(t, brokers, map[string]string{
				"group.consumer.heartbeat.interval.ms":     "500",
				"group.consumer.min.heartbeat.interval.ms": "500",
				"group.initial.rebalance.delay.ms":         "0",
			})
			runSuite(t, binary, chosen, strings.Join(cluster.KafkaAddrs(), ","), strconv.Itoa(brokers))
		})
	}
}

func runSuite(t *testing.T, binary string, tests []string, seeds, replicas string) {
	err := runTests(t, binary, []string{racy}, seeds, replicas)
	for attempt := 1; attempt < racyAttempts && err != nil && strings.Contains(err.Error(), "did not consume from"); attempt++ {
		err = runTests(t, binary, []string{racy}, seeds, replicas)
	}
	if err := errors.Join(err, runTests(t, binary, tests, seeds, replicas)); err != nil {
		t.Fatal(err)
	}
}

func runTests(t *testing.T, binary string, tests []string, seeds, replicas string) error {
	suite := harness.Command(binary, "-test.v", "-test.timeout=10m", "-test.parallel=8", "-test.run=^("+strings.Join(tests, "|")+")$")
	suite.Env = append(os.Environ(),
		"KGO_SEEDS="+seeds,
		"KGO_TEST_RF="+replicas,
		"KGO_TEST_RECORDS="+cmp.Or(os.Getenv("KGO_TEST_RECORDS"), "50000"),
		"KGO_LOG_LEVEL="+cmp.Or(os.Getenv("KGO_LOG_LEVEL"), "none"))
	output, diagnostics, err := harness.Run(t.Context(), suite)
	if err != nil {
		return fmt.Errorf("franz-go's tests failed:\n%s%s", output, diagnostics)
	}

	// A test skips itself when the broker lacks an API, which must not count as a pass.
	var passed []string
	for _, match := range verdictLine.FindAllStringSubmatch(output, -1) {
		t.Log(strings.TrimSpace(match[0]))
		if match[1] != "PASS" {
			t.Errorf("%s did not run", match[2])
		}
		passed = append(passed, match[2])
	}
	for _, name := range tests {
		if !slices.Contains(passed, name) {
			t.Errorf("franz-go has no test %s", name)
		}
	}
	return nil
}
