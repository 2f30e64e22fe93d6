package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// A section is a table of results. It has its own pair of markers in the documentation and is only published whole.
type section struct {
	name      string
	entrants  []entrant
	scenarios []scenario
	// chart, if set, draws the results as SVG, for a file beside the documentation.
	chart func(*report.Section) string
}

func sections() []section {
	return []section{
		kafkaSection(), latencySection(), scaleSection(), toolsSection(), nativeSection(), tlsSection(), clusterSection(), failoverSection(), profilingSection(),
	}
}

// kafkaSection compares servers on the Kafka protocol. The busiest scenario is first because it warms a JVM soonest.
func kafkaSection() section {
	entrants := []entrant{penstockEntrant(1), epollEntrant(), kafkaEntrant(1), bareEntrant}
	return section{name: "kafka", entrants: entrants, chart: ratioChart, scenarios: []scenario{
		produce(load.Small, bareAnswers, recordsPerCPU, recordRate, p99).with(beatsKafka(recordsPerCPU, report.AtLeast, 10)),
		produce(load.Singly, bareAnswers, recordsPerCPU, recordRate, serverBusy, p99).with(beatsKafka(recordsPerCPU, report.AtLeast, 10)),
		produce(load.RoundTrip, bareAnswers, p50, p99).with(versus(p50, report.AtMost, 1.15, bareName), beatsKafka(p99, report.AtMost, 0.5)),
		produce(load.Batched, bareStores, recordsPerCPU, byteRate).with(beatsKafka(recordsPerCPU, report.AtLeast, 3)),
		produce(load.LZ4, bareStores, recordsPerCPU, byteRate).with(beatsKafka(recordsPerCPU, report.AtLeast, 3)),
		produce(load.Large, bareStores, bytesPerCPU, byteRate).with(beatsKafka(bytesPerCPU, report.AtLeast, 2)),
		catchUp().with(beatsKafka(bytesPerCPU, report.AtLeast, 1.2)),
		produce(load.FanOut, bareAnswers, deliveredPerCPU, p99).with(beatsKafka(deliveredPerCPU, report.AtLeast, 3)),
		produce(load.Durable, bareSitsOut, recordRate, p99).with(versus(recordRate, report.AtLeast, 3, kafkaName)),
		firstStart().with(versus(startTime, report.AtMost, 100, ""), versus(idleMemory, report.AtMost, 30, "")),
	}}
}

const clusterSize = 3

// clusterSection compares clusters in which every broker holds every partition.
func clusterSection() section {
	steady := load.Scenario{Name: "steady", About: "One 100 B record a request, 500 a second", Traffic: load.Small.Traffic}
	steady.Traffic.Connections, steady.Traffic.Partitions, steady.Traffic.Rate = clusterSize, clusterSize, 500
	replicated := func(s load.Scenario, metrics ...report.Metric) scenario {
		s.Name, s.Traffic = "cluster-"+s.Name, replicatedOnAll(s.Traffic)
		return produce(s, bareSitsOut, metrics...).warmingUpFor(30 * time.Second)
	}
	return section{name: "cluster", entrants: []entrant{penstockEntrant(clusterSize), kafkaEntrant(clusterSize)}, scenarios: []scenario{
		replicated(load.Singly, recordsPerCPU, recordRate, p99).with(versus(recordsPerCPU, report.AtLeast, 2, kafkaName)).warmingUpFor(5 * time.Minute),
		replicated(load.Batched, recordsPerCPU, byteRate).with(versus(recordsPerCPU, report.AtLeast, 2, kafkaName)),
		replicated(steady, p99, p50, serverBusy).with(versus(p99, report.AtMost, 0.5, kafkaName)),
	}}
}

func replicatedOnAll(t load.Traffic) load.Traffic {
	t.Replicas, t.Settings = clusterSize, map[string]string{"min.insync.replicas": "2"}
	return t
}

// versus is a target for Penstock: a ratio to another contender or, against none, a value in the metric's unit.
func versus(metric report.Metric, bound report.Bound, limit float64, against string) report.Target {
	return report.Target{Metric: metric, Contender: penstockName, Bound: bound, Limit: limit, Against: against}
}

// beatsKafka is a ratio to Kafka that is also met near the bare server.
func beatsKafka(metric report.Metric, bound report.Bound, limit float64) report.Target {
	target := versus(metric, bound, limit, kafkaName)
	target.OrNear = bareName
	return target
}

func knownNames(all []section) (scenarios, contenders []string) {
	for _, s := range all {
		for _, sc := range s.scenarios {
			scenarios = append(scenarios, sc.name)
		}
		for _, e := range s.entrants {
			contenders = append(contenders, strings.ToLower(e.name))
		}
	}
	slices.Sort(contenders)
	return scenarios, slices.Compact(contenders)
}

// choose narrows the sections to what was asked for, and drops those left with nothing to run.
func choose(all []section, o *options) ([]section, error) {
	scenarios, contenders := knownNames(all)
	if err := checkNames("scenario", o.scenarios, scenarios); err != nil {
		return nil, err
	}
	if err := checkNames("contender", o.contenders, contenders); err != nil {
		return nil, err
	}
	var sectionNames []string
	for _, s := range all {
		sectionNames = append(sectionNames, s.name)
	}
	if err := checkNames("section", o.sections, sectionNames); err != nil {
		return nil, err
	}
	var chosen []section
	for _, s := range keep(all, o.sections, func(s section) string { return s.name }) {
		narrowed := section{
			name:      s.name,
			chart:     s.chart,
			scenarios: keep(s.scenarios, o.scenarios, func(sc scenario) string { return sc.name }),
			entrants:  keep(s.entrants, o.contenders, func(e entrant) string { return strings.ToLower(e.name) }),
		}
		if len(narrowed.scenarios) == 0 || len(narrowed.entrants) == 0 {
			continue
		}
		if o.docPath != "" && len(narrowed.scenarios) < len(s.scenarios) {
			whole, _ := knownNames([]section{s})
			return nil, fmt.Errorf("--write-doc needs every scenario of section %s: %s", s.name, strings.Join(whole, ","))
		}
		chosen = append(chosen, narrowed)
	}
	if len(chosen) == 0 {
		return nil, errors.New("no section has both a scenario and a contender that were asked for")
	}
	return chosen, nil
}

func checkNames(kind string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no %s is named %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func keep[T any](all []T, wanted []string, name func(T) string) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return len(wanted) > 0 && !slices.Contains(wanted, name(item))
	})
}
