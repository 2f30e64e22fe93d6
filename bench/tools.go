package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

const (
	toolRecords    = 4_000_000
	toolRoundTrips = 30_000
	toolRuns       = 3
)

// toolsSection repeats two rows with Kafka's own tools, whose clients share no code with the generator.
func toolsSection() section {
	return section{name: "tools", entrants: []entrant{penstockEntrant(1), kafkaEntrant(1)}, scenarios: []scenario{
		{name: "perf-test", workload: "`kafka-producer-perf-test`, as `batched`", metrics: []report.Metric{recordsPerCPU, recordRate, serverBusy}, maxRuns: toolRuns, run: perfTest},
		{name: "e2e-latency", workload: "`kafka-e2e-latency`, as `delivery`", metrics: []report.Metric{meanLatency}, maxRuns: toolRuns, run: endToEnd},
	}}
}

// withTool meters a tool on a new topic, and returns the number that pattern finds in its output.
func withTool(ctx context.Context, t *trial, partitions int, pattern, mainClass string, args ...string) (figure float64, spent usage, err error) {
	b, _ := t.contender.(*broker)
	s, err := b.stageEmpty(ctx, load.New(t.topic, load.Plain(partitions)))
	if err != nil {
		return 0, spent, err
	}
	argv, err := harness.KafkaTool(ctx, "org.apache.kafka.tools."+mainClass, append(args, "--topic", t.topic, "--bootstrap-server", b.nodes[0].KafkaAddr)...)
	if err != nil {
		return 0, spent, err
	}
	argv = slices.DeleteFunc(argv, func(arg string) bool { return arg == "-XX:TieredStopAtLevel=1" }) // it should reach its full speed
	var output string
	s.touchBytes = int(t.maxMiB * mebibyte)
	_, spent, err = t.meter(ctx, s, func() (_ load.Result, err error) {
		output, _, err = harness.Run(ctx, harness.Command(argv...))
		return load.Result{}, err
	})
	found := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if err != nil || found == nil {
		return 0, spent, fmt.Errorf("%s printed %q: %w", mainClass, output, err)
	}
	if figure, err = strconv.ParseFloat(found[1], 64); err != nil {
		return 0, spent, err
	}
	return figure, spent, s.clear(ctx)
}

func perfTest(ctx context.Context, t *trial) (report.Sample, error) {
	rate, spent, err := withTool(ctx, t, load.Batched.Traffic.Partitions, fmt.Sprintf(`(?m)^%d records sent, ([\d.]+) records/sec.* 99th`, toolRecords),
		"ProducerPerformance", "--num-records", strconv.Itoa(toolRecords), "--record-size", "100", "--throughput", "-1")
	result := load.NewResult()
	result.Records, result.Bytes, result.Elapsed = toolRecords, 100*toolRecords, time.Duration(toolRecords/rate*float64(time.Second))
	return newSample(result, spent), err
}

func endToEnd(ctx context.Context, t *trial) (report.Sample, error) {
	millis, spent, err := withTool(ctx, t, 1, `Avg latency: ([\d.]+) ms`,
		"EndToEndLatency", "--num-records", strconv.Itoa(toolRoundTrips), "--producer-acks", "all", "--record-size", "100")
	result := load.NewResult()
	result.Bytes = 100 * toolRoundTrips // by which the warm-up goes
	sample := newSample(result, spent)
	sample[meanLatency] = millis * 1e3
	return sample, err
}
