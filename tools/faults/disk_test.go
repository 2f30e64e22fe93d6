package faults

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

const diskBytes = 64 << 20

func TestFullDiskRefusesWritesServesReadsAndRecovers(t *testing.T) {
	dir := disktest.Mount(t, diskBytes)
	broker := fixture.Penstock(t, harness.PenstockOptions{DataDir: dir})
	b := newBystander(t, broker, "events", nil)
	b.roundTrip(3, largeValueBytes)

	other := newScribe(t, broker, "other", nil)
	other.write(1, 100)

	var releases []func()
	fill := func() { releases = append(releases, disktest.Fill(t, dir)) }
	fill()
	b.writeUntilRefused()
	b.checkLog()
	awaitLine(t, broker, `level=ERROR msg="storage failed" partition=events-0 action="write to" cause="[^"]*no space left on device`)
	other.write(1, 100) // into the space that it has reserved
	other.check()

	t.Log("restart on the full disk after kill -9")
	broker.Kill()
	fill()
	fixture.Must(t, "restart", broker.Restart(t.Context()))
	b.checkLog()
	b.writeUntilRefused()

	t.Log("restart on the full disk after SIGTERM")
	fill()
	fixture.Must(t, "stop", broker.Stop())
	fill()
	fixture.Must(t, "restart", broker.Restart(t.Context()))
	b.checkLog()
	b.writeUntilRefused()

	other.check()
	wantNoDamage(t, broker)

	t.Log("a client that keeps retrying succeeds once there is space")
	produced := make(chan error, 1)
	go func() { produced <- b.produce(b.client, largeValueBytes) }()
	for _, release := range releases {
		release()
	}
	fixture.Must(t, "produce", <-produced)
	newBystander(t, broker, "later", nil).roundTrip(3, largeValueBytes)
	b.checkLog()
	fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
	b.checkLog()
}

// writeUntilRefused uses up the space that the broker reserved earlier, and
// wants the refusal that follows to be one that clients retry.
func (b *bystander) writeUntilRefused() {
	b.t.Helper()
	client := fixture.Client(b.t, b.broker, append(workload.EagerOptions(b.topic), kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))...)
	defer client.Close()
	for range diskBytes / largeValueBytes {
		err := b.produce(client, largeValueBytes)
		if err == nil {
			continue
		}
		if refusal, ok := errors.AsType[*kerr.Error](err); !ok || !refusal.Retriable {
			b.t.Fatalf("produce to a full disk: got %v, want a retriable error code", err)
		}
		return
	}
	b.t.Fatal("the full disk took a whole disk's worth of records")
}
