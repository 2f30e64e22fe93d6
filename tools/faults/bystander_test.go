package faults

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/history"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

// bystander is a well-behaved client with a topic of its own, which must be
// served whatever else is going on.
type bystander struct {
	t        *testing.T
	broker   *harness.Process
	topic    string
	client   *kgo.Client
	history  *history.History
	sequence int32
}

// newBystander returns one that has opened all the connections it needs.
func newBystander(t *testing.T, broker *harness.Process, topic string, overrides map[string]string) *bystander {
	t.Helper()
	fixture.CreateTopic(t, broker, topic, 1, overrides)
	b := &bystander{
		t: t, broker: broker, topic: topic, history: history.New(),
		client: fixture.Client(t, broker, append(workload.EagerOptions(topic), kgo.ConsumeTopics(topic))...),
	}
	b.roundTrip(1, 100)
	return b
}

// produce sends the next record through client, as a batch of its own.
func (b *bystander) produce(client *kgo.Client, valueBytes int) error {
	s := history.Stamp{Sequence: b.sequence}
	b.sequence++
	r, err := client.ProduceSync(fixture.Context(b.t), workload.Record(s, valueBytes)).First()
	if err == nil {
		b.history.Acknowledge(s, r.Offset)
	}
	return err
}

// roundTrip writes count records and reads each one back before the next.
func (b *bystander) roundTrip(count, valueBytes int) {
	b.t.Helper()
	what := fmt.Sprintf("a record of %d bytes in %s", valueBytes, b.topic)
	for range count {
		fixture.Must(b.t, "produce "+what, b.produce(b.client, valueBytes))
		records, err := fixture.Poll(fixture.Context(b.t), b.client, 1)
		fixture.Must(b.t, "fetch "+what, err)
		if e := workload.Entries(records)[0]; len(records) != 1 || e.Altered || e.Sequence != b.sequence-1 {
			b.t.Fatalf("fetch %s: got %d records from %v (altered: %t), want only sequence %d", what, len(records), e.Stamp, e.Altered, b.sequence-1)
		}
	}
}

// checkLog reads the whole topic with a new client and wants what was acknowledged, and no more.
func (b *bystander) checkLog() {
	b.t.Helper()
	log := workload.Entries(fixture.ReadAll(b.t, b.broker, b.topic))
	fixture.Must(b.t, "check the log of "+b.topic, b.history.Check(history.Log{All: log, Committed: log}))
	if len(log) != b.history.Acknowledged() {
		b.t.Fatalf("%s holds %d records, but %d were acknowledged", b.topic, len(log), b.history.Acknowledged())
	}
}
