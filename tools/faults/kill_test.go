package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const killsPerRound = 6

func TestKillUnderLoadLosesNothing(t *testing.T) {
	firstSeed := numberFromEnvironment(t, "PENSTOCK_TEST_KILL_SEED", 1)
	for round := range numberFromEnvironment(t, "PENSTOCK_TEST_KILL_ROUNDS", 2) {
		seed := firstSeed + round
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { killRound(t, seed) })
	}
}

func killRound(t *testing.T, seed uint64) {
	broker := fixture.Penstock(t, harness.PenstockOptions{})
	overrides := map[string]string{"segment.bytes": smallSegments}
	if seed%2 == 0 {
		overrides["flush.messages"] = "1"
	}
	load := startLoad(t, broker, seed, overrides)

	random := rand.New(rand.NewPCG(seed, loadProducers))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	for kill := range killsPerRound {
		// The pause is the fault's timing, not a wait. One life in three is
		// long enough for the background sync to record a recovery point.
		life := upTo(200 * time.Millisecond)
		if kill%3 == 1 {
			life += time.Second
		}
		time.Sleep(life)
		load.AwaitProgress()
		broker.Kill()
		if kill%2 == 1 {
			killDuringStart(t, broker, upTo(60*time.Millisecond))
		}
		fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
	}
	load.AwaitProgress()
	load.Finish()
}

// killDuringStart interrupts recovery, unless it is over within limit.
func killDuringStart(t *testing.T, broker *harness.Process, limit time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	if err := broker.Restart(ctx); !errors.Is(err, context.DeadlineExceeded) {
		fixture.Must(t, "restart after kill -9", err)
	}
}

func TestSigtermUnderLoadLosesNothingAndExitsZero(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{})
	load := startLoad(t, broker, 1, map[string]string{"segment.bytes": smallSegments})
	for range 3 {
		fixture.Must(t, "stop", broker.Stop())
		fixture.Must(t, "restart after SIGTERM", broker.Restart(t.Context()))
		load.AwaitProgress()
	}
	load.Finish()
}

func numberFromEnvironment(t *testing.T, name string, fallback uint64) uint64 {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	number, err := strconv.ParseUint(text, 10, 64)
	fixture.Must(t, "read "+name, err)
	return number
}
