package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

const kafkaName = "Kafka"

// jvmFlags give Kafka its usual heap and the collector that suits one core.
func jvmFlags() []string {
	return []string{"-Xms1g", "-Xmx1g", "-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"}
}

func kafkaSettings() map[string]string {
	return map[string]string{
		// More threads on one core only add switches between them.
		"num.network.threads": "1",
		"num.io.threads":      "1",
		// Let the kernel size socket buffers, as it does for the other contenders.
		"socket.send.buffer.bytes":    "-1",
		"socket.receive.buffer.bytes": "-1",
		// The controller must not fence the broker for the time it spent stopped.
		"broker.session.timeout.ms": "3600000",
		// Remove a deleted topic's files before the next run.
		"log.initial.task.delay.ms":   "0",
		"log.segment.delete.delay.ms": "100",
	}
}

// kafkaClusterSettings are added for more than one broker.
var kafkaClusterSettings = map[string]string{
	"replica.socket.receive.buffer.bytes": "-1",
	// Nor must the voters give up on their leader while they are stopped.
	"controller.quorum.fetch.timeout.ms": "3600000",
}

func kafkaEntrant(count int) entrant { return brokerEntrant(kafkaName, count, prepareKafka) }

func prepareKafka(ctx context.Context, v *venue, count int) (*broker, error) {
	settings := map[string]string{}
	if count > 1 {
		maps.Copy(settings, kafkaClusterSettings)
	}
	maps.Copy(settings, v.kafkaSettings)
	if _, err := harness.KafkaClasspath(ctx); err != nil {
		return nil, err
	}
	javaVersion, _, err := harness.Run(ctx, harness.Command(harness.Java(), "--version"))
	if err != nil {
		return nil, err
	}
	javaVersion, _, _ = strings.Cut(javaVersion, "\n")
	return &broker{
		parentDir: v.dataDir,
		jit:       true,
		setup: []report.Fact{
			{Name: kafkaName, Value: harness.KafkaVersion + " on " + javaVersion + " with `" + strings.Join(v.jvmFlags, " ") + "`"},
			{Name: "Kafka's settings", Value: "`" + strings.Join(assignments(settings), " ") + "`"},
		},
		launch: func(ctx context.Context, dataDir string) (harness.Cluster, error) {
			listeners, settings := v.secured(settings)
			return harness.StartKafkaCluster(ctx, harness.KafkaOptions{
				DataDir: dataDir, Listeners: listeners, Settings: settings, JVMFlags: v.jvmFlags, Wrapper: v.pin,
			}.Nodes(count))
		},
	}, nil
}

func assignments(settings map[string]string) []string {
	var pairs []string
	for key, value := range settings {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}
