package segment

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
)

// A specimen is a stopped log with segments at 0, 4 and 8, a checkpoint at its end, and 11 batches of one size.
type specimen struct {
	dir        string
	batches    map[int64]string // by offset
	batchBytes int64
}

func newSpecimen(t testing.TB) specimen {
	x := openFixture(t, t.TempDir(), keepAll(4*int64(len(newBatch(20, 1000)))))
	s := specimen{dir: x.dir, batchBytes: x.fill(11, 20)}
	x.checkpoint()
	s.batches = x.byOffset()
	x.stop()
	return s
}

func (x *fixture) byOffset() map[int64]string {
	batches := map[int64]string{}
	for rest := batch.Batch(x.readAll()); len(rest) > 0; rest = rest[rest.Size():] {
		batches[rest.BaseOffset()] = string(rest[:rest.Size()])
	}
	return batches
}

func lostOffsets(changes []Change) (lost []int64) {
	for _, c := range changes {
		for offset := c.FirstOffset; c.Corrected == "" && offset <= c.LastOffset; offset++ {
			lost = append(lost, offset)
		}
	}
	return lost
}

// wantRepaired wants a sound log that ends where it did, has its snapshot, and lacks just the given offsets.
func (s specimen) wantRepaired(t testing.TB, dir string, lost ...int64) {
	t.Helper()
	if report, err := Verify(dir); err != nil || report.Damage != nil || report.TornTail != nil {
		t.Fatalf("Verify after the repair: %+v, %v", report, err)
	}
	y := openFixture(t, dir, keepAll(0))
	defer y.stop()
	want := maps.Clone(s.batches)
	maps.DeleteFunc(want, func(offset int64, _ string) bool { return slices.Contains(lost, offset) })
	if got := y.byOffset(); !maps.Equal(got, want) {
		t.Fatalf("got offsets %v, want %v unchanged", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	if y.wantEnd(11); y.state.nextOffset != 11 || y.state.replayed != 0 {
		t.Fatalf("the snapshot was not kept: %+v", y.state)
	}
	y.fill(1, 20)
}

func TestRepairCorrectsAnyFlippedBit(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	random := rand.New(rand.NewPCG(1, 1))
	for position := range s.batchBytes {
		// The last batch of all is left out: nothing follows that would show its leader epoch to be too high.
		offset, dir := 1+random.Int64N(9), copyDir(t, s.dir)
		path, at := logPath(dir, offset/4*4), offset%4*s.batchBytes+position
		overwrite(t, path, at, []byte{readFile(t, path)[at] ^ 1<<random.IntN(8)})
		damaged := readFile(t, path)
		changes, keptIn, err := Repair(dir)
		if err != nil || len(changes) != 1 || changes[0].Corrected == "" || changes[0].FirstOffset != offset {
			t.Fatalf("byte %d of offset %d: %+v, %v", position, offset, changes, err)
		}
		s.wantRepaired(t, dir)
		if !bytes.Equal(readFile(t, filepath.Join(keptIn, filepath.Base(path))), damaged) || holdsNote(t, dir, gapsNote) {
			t.Fatal("the original was not kept, or gaps are now allowed")
		}
	}
}

func holdsNote(t testing.TB, dir, kind string) bool { return len(glob(t, dir, kind+".*")) > 0 }

type injury struct {
	harm func(t testing.TB, dir string, size int64)
	lost []int64
}

func smear(baseOffset int64, fromBatches, toBatches float64) func(testing.TB, string, int64) {
	return func(t testing.TB, dir string, size int64) {
		from, to := int64(fromBatches*float64(size)), int64(toBatches*float64(size))
		overwrite(t, logPath(dir, baseOffset), from, bytes.Repeat([]byte{0xa5}, int(to-from)))
	}
}

func shorten(baseOffset int64) func(testing.TB, string, int64) {
	return func(t testing.TB, dir string, size int64) { must(t, os.Truncate(logPath(dir, baseOffset), 2*size-5)) }
}

func lose(patterns ...string) func(testing.TB, string, int64) {
	return func(t testing.TB, dir string, _ int64) { removeAll(t, dir, patterns...) }
}

var injuries = map[string]injury{
	"inside a batch":            {smear(4, 1.8, 1.9), []int64{5}},
	"across two batches":        {smear(4, 1.8, 2.3), []int64{5, 6}},
	"the log's first batch":     {smear(0, 0, 0.5), []int64{0}},
	"a segment's last batch":    {smear(4, 3.1, 4), []int64{7}},
	"a whole segment":           {smear(4, 0, 4), []int64{4, 5, 6, 7}},
	"inside the active segment": {smear(8, 1, 1.5), []int64{9}},
	"the log's last batch":      {smear(8, 2.5, 3), []int64{10}},
	"sealed segment cut short":  {shorten(4), []int64{5, 6, 7}},
	"active segment cut short":  {shorten(8), []int64{9, 10}},
	"sealed segment missing":    {lose("*4.log"), []int64{4, 5, 6, 7}},
	"active segment missing":    {lose("*8.*"), []int64{8, 9, 10}},
	"two segments missing":      {lose("*4.*", "*8.*"), []int64{4, 5, 6, 7, 8, 9, 10}},
	"several at once": {func(t testing.TB, dir string, size int64) {
		smear(0, 1.8, 1.9)(t, dir, size)
		flipBit(t, logPath(dir, 0), 3*size-2)
		flipBit(t, logPath(dir, 0), 3*size+batchEpochPosition)
		smear(8, 0.8, 0.9)(t, dir, size)
	}, []int64{1, 8}},
}

func TestRepairLosesOnlyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for name, injury := range injuries {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, s.dir)
			injury.harm(t, dir, s.batchBytes)
			changes, _, err := Repair(dir)
			if err != nil || !slices.Equal(lostOffsets(changes), injury.lost) {
				t.Fatalf("got %+v, %v, want offsets %v lost", changes, err, injury.lost)
			}
			s.wantRepaired(t, dir, injury.lost...)
			if changes, keptIn, err := Repair(dir); changes != nil || keptIn != "" || err != nil {
				t.Fatalf("a second repair: %+v, %q, %v", changes, keptIn, err)
			}
		})
	}
}

func TestInterruptedRepairCanBeRepeated(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for _, name := range []string{"several at once", "active segment missing"} {
		for failing, reached := 1, true; reached; failing++ {
			dir, count, store := copyDir(t, s.dir), 0, NewStore(slog.New(slog.DiscardHandler))
			injuries[name].harm(t, dir, s.batchBytes)
			store.disk.step = func(step func() error) error {
				if count++; count == failing {
					return syscall.ENOSPC
				}
				return step()
			}
			err := (&repair{log: &Log{store: store, dir: dir}}).run()
			store.Close()
			if reached = count >= failing; reached != errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("%s, step %d: %v", name, failing, err)
			}
			_, _, err = Repair(dir)
			must(t, err)
			t.Run(fmt.Sprint(name, " step ", failing), func(t *testing.T) { s.wantRepaired(t, dir, injuries[name].lost...) })
		}
	}
}

func TestRepairKeepsWhatFollowsTheCheckpoint(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	size := x.fill(3, 20)
	x.checkpoint()
	x.fill(2, 20)
	dir := x.crashCopy()
	smear(0, 1.8, 1.9)(t, dir, size)
	_, _, err := Repair(dir)
	must(t, err)
	want, y := x.byOffset(), openFixture(t, dir, x.options)
	if delete(want, 1); !maps.Equal(y.byOffset(), want) || y.state != (counter{nextOffset: 5, replayed: 2}) {
		t.Fatalf("offsets %v, state %+v", slices.Sorted(maps.Keys(y.byOffset())), y.state)
	}
}

func TestRepairDoesNotTakeAValueForABatch(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	inner := newBatch(10, 1)
	inner.Stamp(0, 7)
	var builder batch.Builder
	builder.Add(&batch.Record{Key: make([]byte, 20), Value: inner})
	x.add(builder.Finish(batch.Options{}))
	x.fill(1, 20)
	x.checkpoint()
	dir := x.crashCopy()
	overwrite(t, logPath(dir, 0), batch.HeaderBytes+10, []byte("junk"))
	if changes, _, err := Repair(dir); err != nil || !slices.Equal(lostOffsets(changes), []int64{0}) {
		t.Fatalf("got %+v, %v", changes, err)
	}
}

func TestVerifyListsBadIndexesUntilTheyAreRebuilt(t *testing.T) {
	x, _ := rolledLog(t)
	x.checkpoint()
	for name, harm := range map[string]func(path string){
		"missing": func(path string) { must(t, os.Remove(path)) },
		"entry":   func(path string) { flipBit(t, path, 12) },
		"end":     func(path string) { flipBit(t, path, int64(len(readFile(t, path)))-1) },
	} {
		for _, baseOffset := range []int64{10, x.ActiveOffset()} {
			dir := x.crashCopy()
			harm(indexPath(dir, baseOffset))
			if report, err := Verify(dir); err != nil || report.Damage != nil || !slices.Equal(report.BadIndexes, []string{indexPath(dir, baseOffset)}) {
				t.Fatalf("%s of %d: %+v, %v", name, baseOffset, report, err)
			}
			y := openFixture(t, dir, x.options)
			y.readAll()
			y.checkpoint()
			if report, err := Verify(dir); err != nil || report.BadIndexes != nil {
				t.Fatalf("%s of %d, after a read: %+v, %v", name, baseOffset, report, err)
			}
		}
	}
}

// FuzzRepair harms a segment. Every batch that is untouched must survive, and no other may appear.
func FuzzRepair(f *testing.F) {
	s := newSpecimen(f)
	f.Add(uint8(1), uint16(100), []byte{1, 2, 3}, false)
	f.Add(uint8(2), uint16(7), []byte{9}, true)
	f.Fuzz(func(t *testing.T, file uint8, position uint16, junk []byte, truncate bool) {
		dir, baseOffset := copyDir(t, s.dir), int64(file%3)*4
		path := logPath(dir, baseOffset)
		at := int64(position) % int64(len(readFile(t, path)))
		if overwrite(t, path, at, junk); truncate {
			must(t, os.Truncate(path, at+int64(len(junk))))
		}
		harmed := readFile(t, path)
		_, _, err := Repair(dir)
		must(t, err)
		got := openFixture(t, dir, keepAll(0)).byOffset()
		for offset, want := range s.batches {
			kept, found := got[offset]
			untouched := offset/4*4 != baseOffset || bytes.HasPrefix(harmed[min(offset%4*s.batchBytes, int64(len(harmed))):], []byte(want))
			if found && kept[batchMagicPosition:] != want[batchMagicPosition:] || untouched && !found {
				t.Fatalf("offset %d is changed or lost (found: %t)", offset, found)
			}
		}
	})
}
