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
	guests    []entrant // run only when asked for by name
	scenarios []scenario
}

func sections() []section {
	return []section{kafkaSection(), nativeSection(), clusterSection(), failoverSection(), profilingSection()}
}

var (
	small       = load.Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 16, InFlight: 5}
	smallSingly = load.Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 16, InFlight: 5, SendSingly: true}
	pingPong    = load.Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 1, InFlight: 1}
	steady      = load.Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 3, InFlight: 5, Interval: 2 * time.Millisecond}
	// The record counts are the most that fit in 16,384 and 1,000,000 bytes.
	batch16KiB = load.Traffic{RecordBytes: 1024, RecordsPerBatch: 15, Connections: 4, InFlight: 5}
	batch1MB   = load.Traffic{RecordBytes: 1024, RecordsPerBatch: 967, Connections: 4, InFlight: 5}
)

// kafkaSection compares servers on the Kafka protocol. The busiest scenario is first because it warms a JVM soonest.
func kafkaSection() section {
	entrants := []entrant{brokerEntrant(penstockName, 1, preparePenstock), brokerEntrant(kafkaName, 1, prepareKafka), bareEntrant}
	return section{name: "kafka", entrants: entrants, guests: backEnds(1), scenarios: []scenario{
		smallProduce("small", "100 B a request, 16 connections, 5 in flight", small).
			with(versus(recordsPerCPU, report.AtLeast, 3, kafkaName)),
		smallProduce("small-singly", "100 B a request, 16 connections, 5 in flight, sent singly", smallSingly).
			with(versus(recordsPerCPU, report.AtLeast, 3, kafkaName)),
		roundTrip("latency", "100 B a request, 1 in flight", pingPong).
			with(versus(p50, report.AtMost, 1.15, bareName), versus(p99, report.AtMost, 0.5, kafkaName)),
		batchProduce("batch-16k", "1 KiB records in 16 KiB batches", batch16KiB).
			with(versus(bytesPerCPU, report.AtLeast, 1.5, kafkaName)),
		batchProduce("batch-1m", "1 KiB records in 1 MB batches", batch1MB).
			with(versus(bytesPerCPU, report.AtLeast, 1.5, kafkaName)),
		catchUpFetch("fetch", "Catch-up fetch from the page cache", batch16KiB).
			with(versus(bytesPerCPU, report.AtLeast, 1, kafkaName)),
		firstStart("start", "First start").
			with(versus(startTime, report.AtMost, 100, ""), versus(idleMemory, report.AtMost, 30, "")),
	}}
}

const clusterSize = 3

// clusterSection compares clusters in which every broker holds every partition.
func clusterSection() section {
	entrants := []entrant{brokerEntrant(penstockName, clusterSize, preparePenstock), brokerEntrant(kafkaName, clusterSize, prepareKafka)}
	return section{name: "cluster", entrants: entrants, guests: backEnds(clusterSize), scenarios: []scenario{
		smallProduce("cluster-small", "100 B a request, 16 connections, 5 in flight, sent singly", smallSingly).
			with(versus(recordsPerCPU, report.AtLeast, 2, kafkaName)).warmingUpFor(150 * time.Second),
		batchProduce("cluster-batch", "1 KiB records in 16 KiB batches", batch16KiB).
			with(versus(bytesPerCPU, report.AtLeast, 2, kafkaName)).warmingUpFor(30 * time.Second),
		fixedRate("cluster-latency", "100 B a request, 500 a second", steady).
			with(versus(p99, report.AtMost, 0.5, kafkaName)).warmingUpFor(30 * time.Second),
	}}
}

// versus is a target for Penstock: a ratio to another contender or, against none, a value in the metric's unit.
func versus(metric report.Metric, bound report.Bound, limit float64, against string) report.Target {
	return report.Target{Metric: metric, Contender: penstockName, Bound: bound, Limit: limit, Against: against}
}

func knownNames(all []section) (scenarios, contenders []string) {
	for _, s := range all {
		for _, sc := range s.scenarios {
			scenarios = append(scenarios, sc.name)
		}
		for _, e := range slices.Concat(s.entrants, s.guests) {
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
		if len(o.contenders) > 0 {
			s.entrants = slices.Concat(s.entrants, s.guests)
		}
		narrowed := section{
			name:      s.name,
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
