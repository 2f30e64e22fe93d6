package faults

import (
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

const (
	loadTopic      = "load"
	loadProducers  = 3
	loadPartitions = 4
	// largeValueBytes makes a batch of one record about as large as clients allow by default.
	largeValueBytes = 999_000
)

// smallSegments is Kafka's least segment size.
const smallSegments = "1048576"

// newLoad creates the topic, and returns a load without clients.
func newLoad(t *testing.T, broker *harness.Process, seed uint64, overrides map[string]string) *workload.Load {
	t.Helper()
	fixture.CreateTopic(t, broker, loadTopic, loadPartitions, overrides)
	return workload.New(t, harness.Cluster{broker}, workload.Options{Topic: loadTopic, Partitions: loadPartitions, Seed: seed})
}

// startLoad starts idempotent producers that write without pause, and a consumer that follows them.
func startLoad(t *testing.T, broker *harness.Process, seed uint64, overrides map[string]string) *workload.Load {
	t.Helper()
	load := newLoad(t, broker, seed, overrides)
	for range loadProducers {
		load.Produce()
	}
	load.Consume(workload.Consumer{})
	load.AwaitProgress()
	return load
}
