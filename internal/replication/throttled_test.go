package replication_test

import (
	"testing"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
)

func TestAThrottleHoldsBackOnlyReplicasOutsideTheISR(t *testing.T) {
	r := newRig(t, nil)
	conn := r.Broker(1).Dial()
	for _, side := range []string{"leader", "follower"} {
		setRate := func(rate string) {
			edit := config.Edit{Name: side + ".replication.throttled.rate", Op: config.OpSet, Value: &rate}
			r.must(r.Broker(1).Metadata().AlterSettings(t.Context(), []cluster.Alteration{{Resource: cluster.Resource{Scope: config.ScopeBroker}, Edits: []config.Edit{edit}}}, false)[0])
		}
		setRate("0")
		throttled, free := r.topic(1, []int32{1, 2}, side+".replication.throttled.replicas", "*"), r.topic(1, []int32{1, 2})
		conn.Append(throttled, "a")
		conn.Append(free, "a")

		r.move(throttled, 1, 2, 3)
		r.move(free, 1, 2, 3)
		r.awaitISR(free, 1, 2, 3)
		conn.Append(throttled, "b")
		conn.Append(free, "b") // a round trip on the same connection
		if len(r.stored(3, throttled)) > 0 {
			t.Fatalf("records passed the %s's throttle of 0", side)
		}
		setRate("1000000")
		r.awaitISR(throttled, 1, 2, 3)
		r.awaitSameLogs(throttled, 1, 2, 3)
	}
}
