package segment

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
)

func (x *fixture) tryTruncate(offset int64) error {
	x.state = counter{}
	return x.Truncate(offset, &x.state)
}

// copyAt appends a batch of one record at an offset, as a follower does.
func (x *fixture) copyAt(offset int64) error {
	b := newBatch(100, 1000)
	b.Stamp(offset, 3)
	return x.appendMakingRoom(b)
}

// afterFailure reopens the log if the failure has put it out of use.
func (x *fixture) afterFailure() {
	if x.SyncFailed() {
		must(x.t, errors.Join(x.Close(), x.open()))
	}
}

func TestFollowerCopiesGapsOnlyWhereAllowed(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(400))
	want := []int64{5, 6, 90, 100, maxSpan - 1, maxSpan + 7, 1 << 40, 1<<40 + 2}
	for i, offset := range want {
		if offset > x.EndOffset() && x.copyAt(offset) == nil {
			t.Fatalf("a gap before %d was taken unasked", offset)
		}
		must(t, x.AllowGaps(offset))
		must(t, x.copyAt(offset))
		if x.copyAt(offset) == nil {
			t.Fatalf("offset %d was taken twice", offset)
		}
		x.wantOffsets(want[:i+1])
		y := reopenSound(t, x.crashCopy(), x.options)
		y.wantOffsets(want[:i+1])
		y.wantLogged("level", false)
	}
	must(t, x.tryTruncate(50))
	if x.wantEnd(7); x.copyAt(90) == nil {
		t.Fatal("a gap is still allowed after a cut")
	}

	far := openFixture(t, t.TempDir(), keepAll(0))
	must(t, errors.Join(far.AllowGaps(1<<40), far.copyAt(1<<40)))
	if y := reopenSound(t, far.crashCopy(), far.options); y.StartOffset() != 0 || !slices.Equal(y.offsets(), []int64{1 << 40}) {
		t.Fatalf("starts at %d with %v", y.StartOffset(), y.offsets())
	}
}

func TestTruncateSurvivesAFailureOrAKillAtEveryStep(t *testing.T) {
	for _, served := range []bool{false, true} {
		t.Run(fmt.Sprint("served=", served), func(t *testing.T) {
			atEveryStep(t, sealedLog, func(x *fixture) error {
				if served {
					x.readAll()
				}
				return x.tryTruncate(7)
			}, func(x *fixture) {
				x.afterFailure()
				if x.wantOffsets(run(0, x.EndOffset())); x.EndOffset() < 7 || x.state.nextOffset != x.EndOffset() {
					x.t.Fatalf("ends at %d with state %+v", x.EndOffset(), x.state)
				}
				must(x.t, x.tryTruncate(7))
				x.fill(1, 10_000) // ends exactly where the old batch at offset 8 began
				reopenSound(x.t, x.crashCopy(), x.options).wantOffsets(run(0, 8))
			})
		})
	}
}

func TestTruncateLeavesRangesInFlightAlone(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.fill(10, 1000)
	inode := func() os.FileInfo {
		info, err := os.Stat(logPath(x.dir, 0))
		must(t, err)
		return info
	}
	q, before := Query{LimitOffset: 8, MaxBytes: 1 << 20, MayBlock: true}, inode()
	want, _, _ := x.read(q)
	r, err := x.Read(q)
	must(t, err)
	defer r.File.Release()
	if must(t, x.tryTruncate(8)); !os.SameFile(before, inode()) {
		t.Error("the file was copied although nothing beyond the cut was read")
	}
	must(t, x.tryTruncate(3))
	x.fill(10, 700)
	got := make([]byte, r.SizeBytes)
	if must(t, r.CopyTo(got)); !bytes.Equal(got, want) {
		t.Fatal("the range changed")
	}
}

func TestShortTailIsTruncatedWithoutReplayingTheLog(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	for range 30 { // of a megabyte each, and the last five are not committed
		x.fill(10, 100_000)
		x.checkpoint()
		must(t, x.KeepSpare(min(x.EndOffset()-1, 250)))
	}
	stale := x.Mark()
	must(t, x.tryTruncate(255))
	if x.state.nextOffset != 255 || x.state.replayed > 2*spareIntervalBytes/100_000 || x.state.skips > 0 || x.SyncedOffset() != 255 {
		t.Fatalf("state %+v, synced to %d", x.state, x.SyncedOffset())
	}
	must(t, x.Checkpoint(stale, nil))
	x.fill(50, 10)
	must(t, x.tryTruncate(304)) // the spare beyond the first cut would now be in the middle of nothing
	x.wantLogged("level", false)
	x.wantOffsets(run(0, 304))
}

func TestTruncateBounds(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	must(t, x.tryTruncate(0))
	x.add(newBatch(10, 1, 2, 3))
	x.add(newBatch(10, 4, 5, 6))
	must(t, errors.Join(x.Roll(), x.DeleteBefore(1)))
	r, err := x.Rewrite(0, 0, keepOffsets(func(int64) bool { return false }))
	if must(t, err); !errors.Is(x.tryTruncate(4), ErrRewriting) {
		t.Error("cut during a rewrite")
	}
	r.Discard()
	if !errors.Is(x.tryTruncate(0), ErrOutOfRange) || !errors.Is(x.tryTruncate(7), ErrOutOfRange) {
		t.Error("cut outside the log")
	}
	for _, c := range [][2]int64{{6, 6}, {4, 3}, {2, 1}} { // the last takes the batch that the start is in
		must(t, x.tryTruncate(c[0]))
		x.wantEnd(c[1])
		reopenSound(t, x.crashCopy(), x.options).wantEnd(c[1])
	}
}

func TestRestartSurvivesAFailureOrAKillAtEveryStep(t *testing.T) {
	atEveryStep(t, sealedLog, func(x *fixture) error { return x.Restart(15) }, func(x *fixture) {
		x.afterFailure()
		if x.wantOffsets(run(0, 28), nil); x.EndOffset() == 28 {
			must(x.t, x.Restart(15))
		}
		x.fill(2, 10)
		y := reopenSound(x.t, x.crashCopy(), x.options)
		if y.wantOffsets(run(15, 17)); y.StartOffset() != 15 || y.state.replayed != 2 {
			x.t.Fatalf("starts at %d with state %+v", y.StartOffset(), y.state)
		}
	})
}

func TestEmptyLogStartsAtAnyOffset(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	must(t, x.Restart(1000))
	x.checkpoint()
	y := reopenSound(t, x.crashCopy(), x.options)
	if _, err := y.Read(Query{Offset: 999}); !errors.Is(err, ErrOutOfRange) || y.SyncedOffset() != 1000 {
		t.Fatalf("synced to %d: %v", y.SyncedOffset(), err)
	}
	y.fill(1, 10)
	y.wantOffsets([]int64{1000})
}

func TestReadersGoOnAcrossTruncations(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(8<<10))
	x.fill(30, 500)
	var done atomic.Bool
	var readers sync.WaitGroup
	readers.Go(func() {
		for offset := int64(0); !done.Load(); offset = (offset + 7) % 40 {
			data, _, err := x.read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true})
			_, findErr := x.OffsetForTime(1000+offset, noLimit)
			wrong := data != nil && (!batch.Batch(data).CRCValid() || batch.Batch(data).BaseOffset() != offset)
			if wrong || findErr != nil || err != nil && (offset <= 10 || !errors.Is(err, ErrOutOfRange)) {
				t.Errorf("offset %d: %v, %v", offset, err, findErr)
				return
			}
		}
	})
	defer readers.Wait()
	defer done.Store(true)
	for round := range int64(20) {
		must(t, x.tryTruncate(10+round))
		x.fill(20, 300+int(round)*13)
	}
}
