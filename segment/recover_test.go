package segment

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

const cutLine = "cutting a torn tail"

// dirContents returns the .log files without their reserved space.
func dirContents(t testing.TB, dir string) map[string]string {
	contents := map[string]string{}
	for _, path := range glob(t, dir, "*.log") {
		contents[path] = string(bytes.TrimRight(readFile(t, path), "\x00"))
	}
	return contents
}

// wantRefusal checks that Open and Verify name the same damage and cut nothing.
func wantRefusal(t *testing.T, dir, path string, positionBytes int64) {
	t.Helper()
	before := dirContents(t, dir)
	report, err := Verify(dir)
	if err != nil || len(report.Damage) == 0 {
		t.Fatalf("Verify: %+v, %v", report, err)
	}
	wantDamage(t, report.Damage[0], path, positionBytes)
	wantDamage(t, newFixture(t, dir, keepAll(0)).open(), path, positionBytes)
	if !maps.Equal(before, dirContents(t, dir)) {
		t.Fatal("a refused log was changed")
	}
}

func TestTornTailIsCutAtEveryByte(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(1<<10))
	size := x.fill(2, 5)
	x.checkpoint()
	x.fill(2, 5)
	whole, crashed := x.readAll(), x.crashCopy()
	for cut := 2 * size; cut < 4*size; cut++ {
		for _, fileBytes := range []int64{cut, 1 << 10} { // the file ends there, or its reserved zeros follow
			content := append(bytes.Clone(whole[:cut]), make([]byte, fileBytes-cut)...)
			must(t, os.WriteFile(logPath(crashed, 0), content, 0o644))
			kept := cut / size
			if bytes.HasPrefix(content, whole[:(kept+1)*size]) { // the lost bytes were zeros
				kept++
			}
			y := openFixture(t, crashed, x.options)
			y.wantEnd(kept)
			y.wantLogged(cutLine, !allZero(content[kept*size:]))
			if !bytes.Equal(y.readAll(), whole[:kept*size]) || y.SyncedOffset() != 2 || y.state.replayed != int(kept-2) {
				t.Fatalf("cut at %d: wrong bytes, or synced to %d, or state %+v", cut, y.SyncedOffset(), y.state)
			}
			y.stop()
		}
	}
}

func TestCutBatchesDoNotComeBack(t *testing.T) {
	for name, tear := range map[string]func(path string, size int64){
		"flipped record": func(path string, size int64) { flipBit(t, path, 4*size-3) },
		"flipped offset": func(path string, size int64) { flipBit(t, path, 3*size+7) },
		"lost page":      func(path string, size int64) { overwrite(t, path, 3*size, make([]byte, size)) },
	} {
		t.Run(name, func(t *testing.T) {
			x := openFixture(t, t.TempDir(), keepAll(0))
			size := x.fill(10, 5000)
			dir := x.crashCopy()
			tear(logPath(dir, 0), size)
			if report, err := Verify(dir); err != nil || report.Damage != nil || report.TornTail.PositionBytes != 3*size {
				t.Fatalf("Verify: %+v, %v", report, err)
			}
			y := openFixture(t, dir, x.options)
			y.wantEnd(3)
			y.wantLogged(cutLine, true)
			y.fill(1, 5000) // ends exactly where the old batch at offset 4 began
			openFixture(t, y.crashCopy(), x.options).wantEnd(4)
		})
	}
}

// rolledLog has one-record batches in segments that start at 0, 10 and 20.
func rolledLog(t *testing.T) (x *fixture, batchBytes int64) {
	batchBytes = int64(len(newBatch(10_000, 1000)))
	x = openFixture(t, t.TempDir(), keepAll(10*batchBytes+100))
	x.holdSealing()
	x.fill(28, 10_000)
	return x, batchBytes
}

func TestTornRolledSegmentTakesLaterOnesWithIt(t *testing.T) {
	x, size := rolledLog(t)
	openFixture(t, x.crashCopy(), x.options).wantEnd(28)

	dir := x.crashCopy()
	must(t, os.Truncate(logPath(dir, 10), 4*size))
	y := openFixture(t, dir, x.options)
	y.wantEnd(14)
	y.wantLogged("later_segments=1", true)
	y.fill(10, 10_000)
	openFixture(t, y.crashCopy(), x.options).wantEnd(24)
}

func TestRecoveryDoesNotReadSyncedData(t *testing.T) {
	x, size := rolledLog(t)
	x.checkpoint()
	x.fill(1, 10_000)
	dir := x.crashCopy()
	for base, count := range map[int64]int64{0: 10, 10: 10, 20: 8} {
		overwrite(t, logPath(dir, base), 0, bytes.Repeat([]byte{0xff}, int(count*size)))
	}
	y := openFixture(t, dir, x.options)
	y.wantEnd(29)
	if y.state != (counter{nextOffset: 29, replayed: 1}) || y.lines.String() != "" {
		t.Fatalf("state %+v; logged: %s", y.state, &y.lines)
	}
	_, _, err := y.read(Query{Offset: 10, LimitOffset: noLimit, MaxBytes: 1 << 20})
	wantDamage(t, err, logPath(dir, 10), 0)
}

func TestDamageIsNamedAndNothingIsCut(t *testing.T) {
	x, size := rolledLog(t)
	x.checkpoint()
	flip := func(positionBytes int64) func(string) { return func(path string) { flipBit(t, path, positionBytes) } }
	shorten := func(sizeBytes int64) func(string) {
		return func(path string) { must(t, os.Truncate(path, sizeBytes)) }
	}
	remove := func(path string) { must(t, os.Remove(path)) }
	allButLogs := []string{"*.sparse", "checkpoint.*"}
	for _, c := range []struct {
		name     string
		base     int64
		harm     func(path string)
		removed  []string
		position int64
	}{
		{"short active segment", 20, shorten(5*size + 9), nil, 5 * size},
		{"active segment short of whole batches", 20, shorten(5 * size), nil, 5 * size},
		{"short sealed segment", 10, shorten(3 * size), nil, 3 * size},
		{"short segment without an index", 10, shorten(3 * size), []string{"*.sparse"}, 3 * size},
		{"missing middle segment", 10, remove, nil, 0},
		{"missing active segment", 20, remove, nil, 0},
		{"bit met while rebuilding", 10, flip(2*size + 500), []string{"*.sparse"}, 2 * size},
		{"bit in the last synced batch", 20, flip(7*size + 500), []string{"*.sparse"}, 7 * size},
		{"bare logs, segments follow", 10, flip(9*size + 500), allButLogs, 9 * size},
		{"bare logs, batches follow", 20, flip(2*size + 500), allButLogs, 2 * size},
		{"bare logs, bad length", 20, flip(2*size + 8), allButLogs, 2 * size},
		{"bare logs, bad offset", 20, flip(2*size + 6), allButLogs, 2 * size},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := x.crashCopy()
			c.harm(logPath(dir, c.base))
			removeAll(t, dir, c.removed...)
			wantRefusal(t, dir, logPath(dir, c.base), c.position)
		})
	}
}

func TestBareLogsWithABadLastBatchAreCut(t *testing.T) {
	x, size := rolledLog(t)
	dir := x.crashCopy()
	removeAll(t, dir, "checkpoint.*")
	flipBit(t, logPath(dir, 20), 7*size+500)
	y := openFixture(t, dir, x.options)
	y.wantEnd(27)
	y.wantLogged(cutLine, true)
}

func TestDocumentedRepairLeavesAGap(t *testing.T) {
	x, size := rolledLog(t)
	x.checkpoint()
	for nextOffset, repair := range map[int64]func(path string) error{
		13: func(path string) error { return os.Truncate(path, 3*size) },
		10: os.Remove,
	} {
		dir := x.crashCopy()
		must(t, repair(logPath(dir, 10)))
		removeAll(t, dir, filepath.Base(indexPath(dir, 10)), "checkpoint.*")
		y := openFixture(t, dir, x.options)
		y.wantLogged("offsets are missing", true)
		y.checkpoint()
		if report, err := Verify(dir); err != nil || report.Damage != nil || report.EndOffset != 28 {
			t.Fatalf("Verify after the repair: %+v, %v", report, err)
		}
		y = openFixture(t, y.crashCopy(), x.options)
		y.wantLogged("level", false)
		data, _, err := y.read(Query{Offset: nextOffset, LimitOffset: noLimit, AtLeastOne: true})
		if err != nil || batch.Batch(data).BaseOffset() != 20 || int64(len(y.readAll())) != (nextOffset+8)*size {
			t.Fatalf("reading across the gap at %d: %v", nextOffset, err)
		}
	}
}

func TestBadIndexIsRebuilt(t *testing.T) {
	x, _ := rolledLog(t)
	x.checkpoint()
	for _, base := range []int64{10, 20} {
		good := readFile(t, indexPath(x.dir, base))
		for position := 0; position < len(good); position += 7 {
			dir := x.crashCopy()
			flipBit(t, indexPath(dir, base), int64(position))
			y := openFixture(t, dir, x.options)
			if found, err := y.OffsetForTime(1000+base+6, noLimit); err != nil || found.Offset != base+6 {
				t.Fatalf("byte %d of index %d: found %+v, %v", position, base, found, err)
			}
			y.wantLogged("rebuilding", true)
			y.checkpoint()
			if !bytes.Equal(readFile(t, indexPath(dir, base)), good) {
				t.Fatalf("byte %d of index %d: not stored again", position, base)
			}
			y.stop()
		}
	}
}

func TestTornCheckpointsOnlyLengthenTheScan(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	for range 2 {
		x.fill(5, 10)
		x.checkpoint()
	}
	x.fill(1, 10)
	const older, newer, inHeader, inSnapshot = "checkpoint.1", "checkpoint.0", 30, checkpointHeaderBytes + 2
	for _, c := range []struct {
		flips            map[string]int64
		replayed, synced int
	}{
		{map[string]int64{older: inHeader}, 1, 10},
		{map[string]int64{newer: inHeader}, 6, 5},
		{map[string]int64{newer: inSnapshot}, 6, 10},
		{map[string]int64{newer: inSnapshot, older: inSnapshot}, 11, 10},
		{map[string]int64{newer: inHeader, older: inHeader}, 11, 0},
	} {
		dir := x.crashCopy()
		for name, position := range c.flips {
			flipBit(t, filepath.Join(dir, name), position)
		}
		y := openFixture(t, dir, x.options)
		if y.state != (counter{nextOffset: 11, replayed: c.replayed}) || y.SyncedOffset() != int64(c.synced) {
			t.Fatalf("%v: state %+v, synced to %d", c.flips, y.state, y.SyncedOffset())
		}
		y.checkpoint()
		if z := openFixture(t, y.crashCopy(), x.options); z.state != (counter{nextOffset: 11}) {
			t.Fatalf("%v: the next checkpoint left state %+v", c.flips, z.state)
		}
	}
}

func TestNewerCheckpointFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	encoded := new(checkpoint).encode(nil)[:checkpointHeaderBytes-crcBytes]
	encoded[7] = checkpointVersion + 1
	must(t, os.WriteFile(filepath.Join(dir, checkpointNames[0]), appendCRC(encoded, 0, 0), 0o644))
	if err := newFixture(t, dir, keepAll(0)).open(); !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Fatal(err)
	}
}

func TestExpiredLogKeepsItsOffsets(t *testing.T) {
	x, _ := rolledLog(t)
	x.checkpoint()
	before := x.crashCopy()
	x.SetOptions(Options{RetentionAge: time.Hour, RetentionBytes: -1})
	must(t, x.Retain(time.Now(), noLimit))
	unrecorded := x.crashCopy()
	x.checkpoint()
	undeleted := x.crashCopy()
	must(t, os.Link(logPath(before, 10), logPath(undeleted, 10)))
	for _, dir := range []string{unrecorded, undeleted} {
		y := openFixture(t, dir, x.options)
		y.wantEnd(28)
		if files := glob(t, dir, "0*"); y.StartOffset() != 28 || len(files) != 1 {
			t.Fatalf("starts at %d with files %v", y.StartOffset(), files)
		}
	}
}

// FuzzRecovery harms one file of a crashed log. Open must agree with Verify, and whatever is then served must be
// what was written.
func FuzzRecovery(f *testing.F) {
	x := openFixture(f, f.TempDir(), keepAll(40<<10))
	x.fill(20, 3000)
	x.checkpoint()
	x.holdSealing()
	size := x.fill(10, 3000)
	whole, crashed := x.readAll(), x.crashCopy()
	x.stop()
	for file := range uint8(7) {
		f.Add(file, uint16(20), []byte{1, 2, 3}, false)
		f.Add(file, uint16(8*size+9), []byte{0x7f}, false)
		f.Add(file, uint16(size), []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, file uint8, position uint16, junk []byte, truncate bool) {
		dir := copyDir(t, crashed)
		paths := glob(t, dir, "*")
		path := paths[int(file)%len(paths)]
		at := int64(position) % int64(len(readFile(t, path))+1)
		overwrite(t, path, at, junk)
		if truncate {
			must(t, os.Truncate(path, at))
		}
		report, err := Verify(dir)
		must(t, err)
		y := newFixture(t, dir, x.options)
		if err := y.open(); err != nil {
			if asDamage(err) == nil || report.Damage == nil {
				t.Fatalf("Open: %v; Verify: %+v", err, report)
			}
			return
		}
		if y.EndOffset() < 20 && !strings.Contains(path, "checkpoint") {
			t.Fatalf("synced batches were cut: the log ends at %d", y.EndOffset())
		}
		for offset := range y.EndOffset() {
			got, _, err := y.read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true, MayBlock: true})
			if asDamage(err) != nil && report.Damage != nil {
				continue
			}
			must(t, err)
			batch.Batch(got).Stamp(batch.Batch(got).BaseOffset(), 7) // nothing protects the leader epoch
			if !bytes.Equal(got, whole[offset*size:][:size]) {
				t.Fatalf("offset %d reads differently", offset)
			}
		}
		y.fill(1, 10)
	})
}
