//go:build interop

package interop

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// The main classes behind Kafka's bin/*.sh scripts.
const (
	consoleProducer = "org.apache.kafka.tools.ConsoleProducer"
	consoleConsumer = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	kafkaTopics     = "org.apache.kafka.tools.TopicCommand"
	consumerGroups  = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	dumpLog         = "org.apache.kafka.tools.DumpLogSegments"
)

func TestConsoleProducerAndConsumer(t *testing.T) {
	t.Parallel()
	fetchKafka(t)
	testAcrossKills(t, console{})
}

func TestTopicAndGroupTools(t *testing.T) {
	t.Parallel()
	fetchKafka(t)
	broker := startBroker(t)
	tool := func(mainClass, args string, wantPatterns ...string) string {
		t.Helper()
		output, err := runTool(fixture.Context(t), "", mainClass, strings.Fields("--bootstrap-server "+broker.KafkaAddr+" "+args)...)
		fixture.Must(t, args, err)
		for _, pattern := range wantPatterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
				t.Fatalf("%s: nothing matches %s in:\n%s", args, pattern, output)
			}
		}
		return output
	}

	tool(kafkaTopics, "--create --topic events --partitions 1 --config retention.ms=86400000", `^Created topic events`)
	round := newRound("first")
	fixture.Must(t, "produce", franz{}.produce(fixture.Context(t), broker.KafkaAddr, "", round))
	_, err := franz{}.consume(fixture.Context(t), broker.KafkaAddr, len(round))
	fixture.Must(t, "consume", err)
	fixture.Must(t, "produce", franz{}.produce(fixture.Context(t), broker.KafkaAddr, "", round[:7]))
	fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))

	tool(kafkaTopics, "--describe",
		`Topic: events\s+TopicId: [\w-]{22}\s+PartitionCount: 1\s+ReplicationFactor: 1\s+Configs:.*retention.ms=86400000`,
		`Topic: events\s+Partition: 0\s+Leader: \d+\s+Replicas: \d+\s+Isr: \d+`)
	tool(consumerGroups, "--describe --group readers", fmt.Sprintf(`^readers\s+events\s+0\s+%d\s+%d\s+7\s`, len(round), len(round)+7))
	tool(consumerGroups, "--list --state", `^readers\s+Empty`)
	tool(consumerGroups, "--reset-offsets --group readers --topic events --shift-by -3 --execute", fmt.Sprintf(`^readers\s+events\s+0\s+%d`, len(round)-3))
	got, err := franz{}.consume(fixture.Context(t), broker.KafkaAddr, 10)
	fixture.Must(t, "consume after the reset", err)
	positions{0: int64(len(round) - 3)}.expect(t, got, append(round[len(round)-3:], round[:7]...))

	tool(kafkaTopics, "--delete --topic events")
	if listed := tool(kafkaTopics, "--list", `^__consumer_offsets$`); strings.Contains(listed, topic) {
		t.Fatalf("the deleted topic is still listed:\n%s", listed)
	}
}

func TestDumpLogSegmentsReadsClosedSegments(t *testing.T) {
	t.Parallel()
	fetchKafka(t)
	broker := startBroker(t)
	fixture.CreateTopic(t, broker, topic, 1, map[string]string{"segment.bytes": "1048576"})
	var want []record
	for _, codec := range codecs {
		round := newRound(codec)
		fixture.Must(t, "produce", franz{}.produce(fixture.Context(t), broker.KafkaAddr, codec, round))
		want = append(want, round...)
	}
	fixture.Must(t, "stop", broker.Stop())

	segments, err := filepath.Glob(filepath.Join(broker.DataDir, topic+"-0", "*.log"))
	if err != nil || len(segments) < 2 {
		t.Fatalf("found segments %v (%v), want both rolled and active ones", segments, err)
	}
	output, err := runTool(fixture.Context(t), "", dumpLog, "--print-data-log", "--files", strings.Join(segments, ","))
	fixture.Must(t, "dump", err)
	if complaint := regexp.MustCompile(`isvalid: false|Found \d+ invalid bytes.*`).FindString(output); complaint != "" {
		t.Fatalf("DumpLogSegments says %q", complaint)
	}
	dumped := regexp.MustCompile(`(?m)^\| offset: (\d+) .*? key: (\S+) payload: (.*)$`).FindAllStringSubmatch(output, -1)
	if len(dumped) != len(want) {
		t.Fatalf("dumped %d records, want %d:\n%.2000s", len(dumped), len(want), output)
	}
	for offset, match := range dumped {
		if match[1] != strconv.Itoa(offset) || match[2] != want[offset].key || match[3] != want[offset].value {
			t.Fatalf("offset %d is dumped as %.300q, want %v", offset, match[0], want[offset])
		}
	}
}

// fetchKafka keeps a first download from counting against the time of a step.
func fetchKafka(t *testing.T) {
	t.Helper()
	_, err := harness.KafkaClasspath(t.Context())
	fixture.Must(t, "fetch Kafka", err)
}

func runTool(ctx context.Context, input, mainClass string, args ...string) (string, error) {
	argv, err := harness.KafkaTool(ctx, mainClass, args...)
	if err != nil {
		return "", err
	}
	return run(ctx, input, argv...)
}

type console struct{}

func (console) produce(ctx context.Context, addr, codec string, records []record) error {
	args := []string{
		"--bootstrap-server", addr, "--topic", topic,
		"--reader-property", "parse.key=true", "--reader-property", "parse.headers=true",
	}
	if codec != "" {
		args = append(args, "--compression-codec", codec)
	}
	_, err := runTool(ctx, formatLines(records), consoleProducer, args...)
	return err
}

func (console) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	args := []string{"--bootstrap-server", addr, "--topic", topic, "--group", group, "--from-beginning", "--max-messages", strconv.Itoa(count)}
	for _, field := range []string{"partition", "offset", "headers", "key"} {
		args = append(args, "--formatter-property", "print."+field+"=true")
	}
	return parseOutput(runTool(ctx, "", consoleConsumer, args...))
}
