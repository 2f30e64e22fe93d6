//go:build !race

// Under the race detector sync.Pool drops values on purpose.

package batch

import (
	"errors"
	"runtime/debug"
	"testing"
)

func TestSteadyPathsAllocateNothing(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection empties the pools
	for _, s := range shapes {
		records := s.records()
		for _, op := range operations {
			for _, c := range allCompressions {
				if n := testing.AllocsPerRun(10, op.prepare(t, records, c)); n != 0 {
					t.Errorf("%s/%s/%v: %v allocations", op.name, s.name, c, n)
				}
			}
		}
	}
}

func TestRareButValidBatchesAllocateNothing(t *testing.T) {
	// Neither a timestamp of -1 nor so wide a delta gets past skim.
	b := draftOf([]Record{{Timestamp: -1}, {Timestamp: someTime, Headers: []Header{{Key: []byte("k")}}}}).bytes()
	rules := lenientRules()
	rules.MinTimestamp = 0
	n := testing.AllocsPerRun(10, func() {
		if err := Validate(b, rules); err != nil {
			t.Fatal(err)
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestFindingABatchTooLargeAllocatesNothing(t *testing.T) {
	for _, c := range compressed {
		b := build(new(Builder), shapes[len(shapes)-1].records(), Options{Compression: c})
		rules := lenientRules()
		rules.MaxInflatedBytes = 256 << 10
		n := testing.AllocsPerRun(10, func() {
			if err := Validate(b, rules); !errors.Is(err, ErrTooLarge) {
				t.Fatal(err)
			}
		})
		if n != 0 {
			t.Errorf("%v: %v allocations", c, n)
		}
	}
}
