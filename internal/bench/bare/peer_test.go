package bare

import (
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

func TestFramesAreCountedWhereverReadsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var ends []int
		for _, size := range rapid.SliceOf(rapid.IntRange(0, 600)).Draw(t, "sizes") {
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(size)), make([]byte, size)...)
			ends = append(ends, len(stream))
		}
		var counter frameCounter
		for position := 0; position < len(stream); {
			next := min(len(stream), position+rapid.IntRange(1, 2000).Draw(t, "read"))
			want := 0
			for len(ends) > 0 && ends[0] <= next {
				want, ends = want+1, ends[1:]
			}
			if got := counter.count(stream[position:next]); got != want {
				t.Fatalf("bytes %d to %d end %d frames, not %d", position, next, want, got)
			}
			position = next
		}
	})
}
