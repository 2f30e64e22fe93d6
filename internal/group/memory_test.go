package group

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func liveHeapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestADrainedTableGivesItsMemoryBack(t *testing.T) {
	before := liveHeapBytes()
	var drained table[int, time.Time]
	const count = 100_000
	for i := range count {
		drained.put(i, time.Time{})
	}
	for i := range count - 1 {
		drained.remove(i)
	}
	if held := liveHeapBytes() - before; held > count || drained.size() != 1 {
		t.Errorf("%d entries hold %d bytes", drained.size(), held)
	}
}

func TestASmallRequestCannotDrawAHugeBatchOrAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := lead(t, new(fakeLog), onlyTopicT)
		err := c.Commit(t.Context(), newCommit(strings.Repeat("g", maxStringBytes), 10_000, ""))[0]
		if err == nil || !strings.Contains(err.Error(), "the records take more than") {
			t.Errorf("got %v, want the batch to be cut short", err)
		}

		wantCode(t, c.Commit(t.Context(), newCommit("g", 1, strings.Repeat("m", 4096)))[0], errcode.None)
		fetchRepeated := func(count int) error {
			return errorOf(c.FetchOffsets(t.Context(), &FetchRequest{Group: "g", Partitions: slices.Repeat([]TopicPartition{{"t", 0}}, count)}))
		}
		wantCode(t, fetchRepeated(2), errcode.None)
		wantCode(t, fetchRepeated(1000), errcode.InvalidRequest)
	})
}
