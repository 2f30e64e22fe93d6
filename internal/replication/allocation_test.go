//go:build !race

package replication_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

// It counts for all three brokers. What syncs and heartbeats take rounds down to none.
func TestSteadyReplicationAllocatesNothing(t *testing.T) {
	r := newRig(t, nil)
	conn := r.Broker(2).Dial()
	request := produceRequest(r.topic(1, []int32{2, 1, 3}), -1, "a")
	response := brokertest.Do[*kmsg.ProduceResponse](conn, request)
	r.wantCode("produce", response.Topics[0].Partitions[0].ErrorCode, 0)
	const headerBytes, rounds = 4 + 4 + 1, 5000
	frame, answer := conn.Frames(request), make([]byte, headerBytes+len(response.AppendTo(nil)))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		_, err := conn.Write(frame)
		if err == nil {
			_, err = io.ReadFull(conn, answer)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.ReadMemStats(&after)
	if allocations := (after.Mallocs - before.Mallocs) / rounds; allocations != 0 {
		t.Errorf("a replicated Produce takes %d allocations", allocations)
	}
}
