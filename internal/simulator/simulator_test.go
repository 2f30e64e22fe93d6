package simulator

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const (
	firstSeedVariable = "PENSTOCK_TEST_SIMULATOR_SEED"
	seedsVariable     = "PENSTOCK_TEST_SIMULATOR_SEEDS"
	defaultSeeds      = 500
)

func numberFrom(t *testing.T, variable string, fallback uint64) uint64 {
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return n
}

// run makes a failure of a panic, so that its seed is printed too.
func run(seed uint64, traced bool) (tally Tally, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if traced {
		return Run(seed, os.Stdout)
	}
	return Run(seed, nil)
}

func TestSeeds(t *testing.T) {
	first, count := numberFrom(t, firstSeedVariable, 1), numberFrom(t, seedsVariable, defaultSeeds)
	var (
		taken   atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		total   = make(Tally)
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < count && !t.Failed(); i = taken.Add(1) - 1 {
				tally, err := run(first+i, count == 1)
				if err != nil {
					t.Errorf("seed %d fails %v\nreplay it with: make simulate SEED=%[1]d SEEDS=1", first+i, err)
				}
				mu.Lock()
				for name, times := range tally {
					total[name] += times
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, name := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d %s", total[name], name)
	}
	if count < defaultSeeds || t.Failed() {
		return
	}
	// Passing means little if the runs no longer get this far.
	for _, name := range []string{
		"write acknowledged", "clean stop", "unsynced records lost", "disk wiped", "log cut", "log restarted",
		"leader from the ISR", "eligible leader", "last known leader", "unclean leader",
		"reassignment ended", "reassignment cancelled", "controller lost during a decision",
	} {
		if total[name] < 20 {
			t.Errorf("%q happened only %d times in %d runs", name, total[name], count)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	story := func(seed uint64) string {
		var trace strings.Builder
		_, _ = Run(seed, &trace) // TestSeeds judges the outcome
		return trace.String()
	}
	var previous string
	for seed := range uint64(15) {
		first := story(seed)
		if first != story(seed) {
			t.Errorf("two runs of seed %d differ", seed)
		}
		traced, _ := Run(seed, new(strings.Builder))
		if untraced, _ := Run(seed, nil); !maps.Equal(traced, untraced) {
			t.Errorf("tracing changes the run of seed %d", seed)
		}
		if first == previous {
			t.Errorf("seeds %d and %d tell the same story", seed-1, seed)
		}
		previous = first
	}
}
