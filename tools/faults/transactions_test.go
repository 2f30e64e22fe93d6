package faults

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

func TestKillKeepsTransactionsAtomic(t *testing.T) {
	seed := numberFromEnvironment(t, "PENSTOCK_TEST_KILL_SEED", 1)
	kills := killsPerRound * numberFromEnvironment(t, "PENSTOCK_TEST_KILL_ROUNDS", 2)
	settings := map[string]string{"transaction.state.log.num.partitions": "2"}
	if seed%2 == 0 {
		settings["log.flush.interval.messages"] = "1"
	}
	broker := fixture.Penstock(t, harness.PenstockOptions{Settings: settings})
	load := newLoad(t, broker, seed, map[string]string{"segment.bytes": smallSegments})
	load.TransactClassic()
	load.Transact()
	load.Transact()
	load.Consume(workload.Consumer{ReadCommitted: true})

	random := rand.New(rand.NewPCG(seed, 0))
	for kill := range kills {
		load.AwaitProgress()
		life := time.Duration(random.Int64N(int64(100 * time.Millisecond)))
		if kill%killsPerRound == 3 {
			life += time.Second // long enough for a checkpoint
		}
		time.Sleep(life) // the fault's timing, not a wait
		broker.Kill()
		fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
	}
	load.AwaitProgress()
	load.Finish()
}
