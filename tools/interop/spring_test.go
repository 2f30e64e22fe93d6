//go:build interop

package interop

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestSpring(t *testing.T) {
	t.Parallel()
	testAcrossKills(t, newSpring(t), allCodecs...)
}

func TestSpringTransactions(t *testing.T) {
	t.Parallel()
	const relayed = "relayed"
	app := newSpring(t)
	broker := startBroker(t, promptTransactionTimeouts)
	fixture.CreateTopic(t, broker, topic, partitions, nil)
	relay := startService(t, app.command(broker.KafkaAddr, "relay", "--spring.kafka.producer.transaction-id-prefix=relay-")...)

	var want []record
	for _, name := range []string{"first", "second"} {
		round := newRound(name)
		before, _ := endOffsetSum(t, broker, relayed) // 0 until the application has created it
		fixture.Must(t, "produce", franz{}.produce(fixture.Context(t), broker.KafkaAddr, "", round))
		want = append(want, round...)
		relay.await("output", growsPast(t, broker, relayed, before))
		killAndRestart(t, broker)
		relay.await("the last commit", func() error { return groupHasCaughtUp(t, broker) })
	}
	relay.stop()

	expectByKey(t, fromFranzAll(fixture.ReadCommitted(t, broker, relayed)), want)
	if got := len(fixture.ReadAll(t, broker, relayed)); got == len(want) {
		t.Error("no record was rolled back")
	}
}

// spring is the command line of the Spring Boot program.
type spring []string

func newSpring(t *testing.T) spring {
	t.Helper()
	return java(t, classpath(t, "spring"), "io.penstock.interop.Application")
}

func (s spring) command(addr, profile string, args ...string) []string {
	return slices.Concat([]string(s), []string{
		"--spring.profiles.active=" + profile, "--spring.kafka.bootstrap-servers=" + addr, "--topic=" + topic,
		"--spring.kafka.consumer.group-id=" + group, "--spring.kafka.consumer.auto-offset-reset=earliest",
	}, args)
}

func (s spring) produce(ctx context.Context, addr, codec string, records []record) error {
	argv := s.command(addr, "produce")
	if codec != "" {
		argv = append(argv, "--spring.kafka.producer.compression-type="+codec)
	}
	_, err := run(ctx, formatLines(records), argv...)
	return err
}

func (s spring) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	return parseOutput(run(ctx, "", s.command(addr, "consume", "--count="+strconv.Itoa(count))...))
}
