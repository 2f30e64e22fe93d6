//go:build interop

package interop

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestConsoleProducerAndConsumer(t *testing.T) {
	t.Parallel()
	testAcrossKills(t, console{java(t, kafkaClasspath(t)), "classic"}, allCodecs...)
}

func TestConsoleConsumerWithConsumerProtocol(t *testing.T) {
	t.Parallel()
	testConsumerProtocol(t, console{java(t, kafkaClasspath(t)), "consumer"})
}

func kafkaClasspath(t *testing.T) string {
	t.Helper()
	jars, err := harness.KafkaClasspath(t.Context())
	fixture.Must(t, "fetch Kafka", err)
	return jars
}

type console struct {
	jvm           []string
	groupProtocol string
}

func (c console) produce(ctx context.Context, addr, codec string, records []record) error {
	args := []string{
		"org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", addr, "--topic", topic,
		"--reader-property", "parse.key=true", "--reader-property", "parse.headers=true",
	}
	if codec != "" {
		args = append(args, "--compression-codec", codec)
	}
	_, err := run(ctx, formatLines(records), slices.Concat(c.jvm, args)...)
	return err
}

func (c console) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	args := []string{
		"org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", addr, "--topic", topic, "--group", group,
		"--from-beginning", "--max-messages", strconv.Itoa(count), "--command-property", "group.protocol=" + c.groupProtocol,
	}
	for _, field := range []string{"partition", "offset", "headers", "key"} {
		args = append(args, "--formatter-property", "print."+field+"=true")
	}
	return parseOutput(run(ctx, "", slices.Concat(c.jvm, args)...))
}
