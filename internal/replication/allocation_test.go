//go:build !race

package replication_test

import (
	"io"
	"runtime"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

// It counts for all three brokers. Syncs and heartbeats allocate by the clock, so the median of short stretches leaves them out.
func TestSteadyReplicationAllocatesNothing(t *testing.T) {
	r := newRig(t, nil)
	conn := r.Broker(2).Dial()
	request := produceRequest(r.topic(1, []int32{2, 1, 3}), -1, "a")
	response := brokertest.Do[*kmsg.ProduceResponse](conn, request)
	r.wantCode("produce", response.Topics[0].Partitions[0].ErrorCode, 0)
	const headerBytes, stretches, rounds = 4 + 4 + 1, 250, 20
	frame, answer := conn.Frames(request), make([]byte, headerBytes+len(response.AppendTo(nil)))

	var before, after runtime.MemStats
	allocations := make([]uint64, stretches)
	for i := range allocations {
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
		allocations[i] = (after.Mallocs - before.Mallocs) / rounds
	}
	if slices.Sort(allocations); allocations[stretches/2] != 0 {
		t.Errorf("a replicated Produce takes %d allocations", allocations[stretches/2])
	}
}
