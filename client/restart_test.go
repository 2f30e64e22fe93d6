package client_test

import (
	"testing"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/harness"
)

// underLoad calls disturb over and over while records flow through a group
// member and a lone consumer, each of which must see every record once and in order.
func (f *fixture) underLoad(rounds int, disturb func(round int)) {
	const partitions = 4
	topic := f.topic(partitions)
	config := memberOf(topic)
	config.CommitInterval = 20 * time.Millisecond
	member, lone := newTally(f.T), newTally(f.T)
	stopMember, stopLone := f.drain(f.consumer(config), member), f.drain(f.reader(topic), lone)
	// Small batches put far more in flight than the five that a partition remembers.
	stopPump := f.pump(topic, partitions, client.ProducerConfig{BatchBytes: 100, BufferBytes: 1 << 20})
	for round := range rounds {
		ends, err := f.EndOffsets(f.ctx, topic)
		f.must(err)
		member.await(int(ends[0])*partitions + 1000)
		disturb(round)
	}
	sent := stopPump()
	member.await(sent)
	lone.await(sent)
	stopMember()
	stopLone()
	if lag := f.lag("g"); lag != 0 || member.total != sent || lone.total != sent {
		f.Errorf("sent %d, read %d and %d, and the lag is %d", sent, member.total, lone.total, lag)
	}
}

func TestRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	broker, err := harness.StartPenstock(t.Context(), harness.PenstockOptions{DataDir: t.TempDir(), Settings: brokerSettings})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Kill)
	f := connect(t, client.Config{Brokers: []string{broker.NativeAddr}})
	f.underLoad(6, func(round int) {
		if round%3 == 0 {
			f.must(broker.Stop())
		}
		f.must(broker.Restart(f.ctx)) // kill -9, unless it has stopped
	})
}
