package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

func keepOffsets(keep func(offset int64) bool) func(batch.Batch) (batch.Batch, error) {
	return func(b batch.Batch) (batch.Batch, error) {
		if keep(b.BaseOffset()) {
			return b, nil
		}
		return nil, nil
	}
}

var everyThird = keepOffsets(func(offset int64) bool { return offset%3 == 1 })

func (x *fixture) tryRewrite(first, last int64, filter func(batch.Batch) (batch.Batch, error)) error {
	r, err := x.Rewrite(first, last, filter)
	if err != nil || r == nil {
		return err
	}
	m := x.Mark()
	return r.Commit(m, binary.BigEndian.AppendUint64(nil, uint64(m.point.offset())))
}

// offsets lists the base offset of each batch that a consumer would get.
func (x *fixture) offsets() (offsets []int64) {
	x.t.Helper()
	for rest := batch.Batch(x.readAll()); len(rest) > 0; rest = rest[rest.Size():] {
		offsets = append(offsets, rest.BaseOffset())
	}
	return offsets
}

func (x *fixture) wantOffsets(choices ...[]int64) {
	x.t.Helper()
	if got := x.offsets(); !slices.ContainsFunc(choices, func(want []int64) bool { return slices.Equal(got, want) }) {
		x.t.Fatalf("the log holds %v, want one of %v", got, choices)
	}
}

func run(from, to int64) (offsets []int64) {
	for offset := from; offset < to; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

// reopenSound opens a directory that Verify must find nothing wrong with.
func reopenSound(t testing.TB, dir string, options Options) *fixture {
	t.Helper()
	if report, err := Verify(dir); err != nil || report.Damage != nil || report.TornTail != nil {
		t.Fatalf("Verify: %+v, %v", report, err)
	}
	y := openFixture(t, dir, options)
	if left := slices.Concat(glob(t, dir, draftName), glob(t, dir, swapNote+".*")); left != nil {
		t.Fatalf("recovery left %v", left)
	}
	return y
}

// atEveryStep runs change on a fresh log once for each of its steps, and fails that step.
// check gets the log that failed, and then what a kill at that step would have left.
func atEveryStep(t *testing.T, setUp func(*testing.T) *fixture, change func(*fixture) error, check func(*fixture)) {
	for failing, reached := 0, true; reached; failing++ {
		t.Run(fmt.Sprint("step=", failing), func(t *testing.T) {
			reached = false
			x, killedDir, count := setUp(t), "", 0
			x.store.disk.step = func(step func() error) error {
				if count++; count-1 != failing {
					return step()
				}
				reached, killedDir = true, copyDir(t, x.dir)
				return syscall.ENOSPC
			}
			err := change(x)
			if !reached {
				must(t, err)
				killedDir = x.crashCopy()
			} else if !errors.Is(err, syscall.ENOSPC) && x.lines.String() == "" {
				t.Fatalf("the failure went unreported: %v", err)
			}
			count = failing + 1
			check(x)
			check(reopenSound(t, killedDir, x.options))
		})
	}
}

// sealedLog has sealed segments at 0 and 10, an active one from 20 to 28, and a checkpoint inside the second.
func sealedLog(t *testing.T) *fixture {
	x := openFixture(t, t.TempDir(), keepAll(10*int64(len(newBatch(10_000, 1000)))+100))
	x.holdSealing()
	x.fill(15, 10_000)
	x.checkpoint()
	x.fill(13, 10_000)
	x.upkeepMu.Lock()
	defer x.upkeepMu.Unlock()
	must(t, x.sealRolled())
	return x
}

var thinned = append([]int64{1, 4, 7, 10, 13, 16, 19}, run(20, 28)...)

func TestRewriteSurvivesAFailureOrAKillAtEveryStep(t *testing.T) {
	rewrite := func(x *fixture) error { return x.tryRewrite(0, 10, everyThird) }
	atEveryStep(t, sealedLog, rewrite, func(x *fixture) {
		x.wantOffsets(run(0, 28), thinned)
		if err := rewrite(x); errors.Is(err, ErrOutOfRange) {
			x.wantOffsets(thinned)
		} else {
			must(x.t, err)
		}
		x.fill(1, 10)
		must(x.t, x.Retain(time.Now(), noLimit))
		x.wantOffsets(append(slices.Clone(thinned), 28))
		y := openFixture(x.t, x.crashCopy(), x.options)
		y.wantOffsets(append(slices.Clone(thinned), 28))
		if logs := glob(x.t, x.dir, "*.log"); len(logs) != 2 || y.state.nextOffset != 29 || y.state.replayed != 1 {
			x.t.Fatalf("left %v and state %+v", logs, y.state)
		}
	})
}

func TestRewrittenLogNeedsNeitherIndexesNorCheckpoints(t *testing.T) {
	x := sealedLog(t)
	must(t, x.tryRewrite(0, 0, keepOffsets(func(int64) bool { return false })))
	must(t, x.tryRewrite(10, 10, keepOffsets(func(offset int64) bool { return offset == 12 || offset == 15 })))
	for _, lost := range [][]string{nil, {"*.sparse"}, {"checkpoint.0"}, {"checkpoint.1"}, {"*.sparse", "checkpoint.*"}} {
		dir := x.crashCopy()
		removeAll(t, dir, lost...)
		y := reopenSound(t, dir, x.options)
		y.wantOffsets(append([]int64{12, 15}, run(20, 28)...))
		y.wantLogged("offsets are missing", false)
		for offset, want := range map[int64]int64{0: 12, 12: 12, 13: 15, 16: 20} {
			data, _, err := y.read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true})
			found, findErr := y.OffsetForTime(1000+offset, noLimit)
			if errors.Join(err, findErr) != nil || batch.Batch(data).BaseOffset() != want || found.Offset != want {
				t.Fatalf("without %v, offset %d does not lead to %d: %+v, %v, %v", lost, offset, want, found, err, findErr)
			}
		}
	}
}

func TestGapBeyondWhatWasRewrittenIsDamage(t *testing.T) {
	x := sealedLog(t)
	must(t, x.tryRewrite(0, 0, everyThird))
	dir, size := x.crashCopy(), int64(len(newBatch(10_000, 1000)))
	overwrite(t, logPath(dir, 20), 7*size, binary.BigEndian.AppendUint64(nil, 29))
	removeAll(t, dir, "*20.sparse")
	wantRefusal(t, dir, logPath(dir, 20), 7*size)
}

func TestRewriteLeavesRangesInFlightAlone(t *testing.T) {
	x := sealedLog(t)
	q := Query{LimitOffset: noLimit, MaxBytes: 1 << 20, MayBlock: true}
	want, _, _ := x.read(q)
	r, err := x.Read(q)
	must(t, err)
	defer r.File.Release()
	must(t, x.tryRewrite(0, 10, everyThird))
	got := make([]byte, r.SizeBytes)
	if must(t, r.CopyTo(got)); !bytes.Equal(got, want) {
		t.Fatal("the range changed")
	}
}

func TestRewriteThatChangesNothingWritesNothing(t *testing.T) {
	x := sealedLog(t)
	r, err := x.Rewrite(0, 0, func(b batch.Batch) (batch.Batch, error) {
		if draft := readFile(t, filepath.Join(x.dir, draftName)); len(draft) > 0 {
			t.Errorf("%d bytes were written", len(draft))
		}
		return b, nil
	})
	if r != nil || err != nil || glob(t, x.dir, draftName) != nil {
		t.Fatalf("got %v, %v", r, err)
	}
}

func TestRewriteKeepsTheFileTime(t *testing.T) {
	x, then := sealedLog(t), time.Unix(1e9, 0)
	must(t, os.Chtimes(logPath(x.dir, 10), then, then))
	must(t, x.tryRewrite(0, 10, keepOffsets(func(int64) bool { return false })))
	if got := x.Extents()[0]; got != (Extent{LatestMillis: then.UnixMilli(), Sealed: true}) {
		t.Fatalf("%+v", got)
	}
}

func TestRewriteRefusals(t *testing.T) {
	x := sealedLog(t)
	if err := x.tryRewrite(10, 20, everyThird); err == nil {
		t.Error("the active segment was rewritten")
	}
	if err := x.tryRewrite(0, 0, func(batch.Batch) (batch.Batch, error) { return newBatch(1, 1), nil }); err == nil {
		t.Error("a batch was moved")
	}
	r, err := x.Rewrite(0, 10, everyThird)
	must(t, errors.Join(err, x.DeleteBefore(10)))
	if err := r.Commit(x.Mark(), nil); !errors.Is(err, ErrOutOfRange) {
		t.Errorf("deleted records came back: %v", err)
	}
	x.wantOffsets(run(10, 28))
}

func TestCheckpointThatWasOvertakenIsNotStored(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.fill(10, 100)
	early := x.Mark()
	must(t, x.Roll())
	must(t, x.tryRewrite(0, 0, everyThird))
	must(t, x.Checkpoint(early, nil))
	reopenSound(t, x.crashCopy(), x.options).wantEnd(10)
}

func TestReadersNeverMissWhatRewritesKeep(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(2<<10))
	x.fill(200, 100)
	must(t, x.Roll())
	x.fill(1, 100)
	var done atomic.Bool
	var readers sync.WaitGroup
	readers.Go(func() {
		for offset := int64(0); !done.Load(); offset = (offset + 10) % 200 {
			data, _, err := x.read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true})
			found, findErr := x.OffsetForTime(1000+offset, noLimit)
			if errors.Join(err, findErr) != nil || !batch.Batch(data).CRCValid() || batch.Batch(data).BaseOffset() != offset || found.Offset != offset {
				t.Errorf("offset %d: %+v, %v, %v", offset, found, err, findErr)
				return
			}
		}
	})
	for extents := x.Extents(); len(extents) > 2; extents = x.Extents() {
		if err := x.tryRewrite(0, extents[1].BaseOffset, keepOffsets(func(offset int64) bool { return offset%10 == 0 })); err != nil {
			t.Error(err)
			break
		}
	}
	done.Store(true)
	readers.Wait()
}

func TestCleanedIsRememberedAndNeverPassesTheEnd(t *testing.T) {
	x := sealedLog(t)
	for stored, want := range map[Cleaned]Cleaned{{12, 0}: {12, 0}, {20, 77}: {20, 77}, {99, 5}: {28, 5}} {
		must(t, x.SetCleaned(stored))
		if got := openFixture(t, x.crashCopy(), x.options).Cleaned(); got != want {
			t.Errorf("stored %v, got %v", stored, got)
		}
	}
}
