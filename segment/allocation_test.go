//go:build !race

package segment

import (
	"errors"
	"testing"
)

func TestSteadyAppendAndReadDoNotAllocate(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.driveUntilMapped(200 << 10)
	must(t, x.MakeRoom(newBatch(4<<20, 1)))
	dst := make([]byte, 64)
	for _, valueBytes := range []int{100, 16 << 10} {
		b := newBatch(valueBytes, 1)
		allocations := testing.AllocsPerRun(100, func() {
			end := x.EndOffset()
			b.Stamp(end, 0)
			must(t, x.Append(b))
			for _, offset := range []int64{end, end - 40, 9} {
				r, err := x.Read(Query{Offset: offset, LimitOffset: noLimit, MaxBytes: 50_000})
				if errors.Is(err, ErrWouldBlock) && offset != end {
					continue // this file system cannot say what is cached
				}
				must(t, err)
				must(t, r.CopyTo(dst))
				r.File.Release()
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations with values of %d bytes", allocations, valueBytes)
		}
	}
}
