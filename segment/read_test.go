package segment

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/codec/batch"
)

// openFiles counts the process's descriptors and mappings of files in dir.
func openFiles(t *testing.T, dir string) int {
	count := strings.Count(string(readFile(t, "/proc/self/maps")), dir+"/")
	for _, fd := range glob(t, "/proc/self/fd", "*") {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, dir+"/") {
			count++
		}
	}
	return count
}

func TestRangesOutliveDeletionAndClose(t *testing.T) {
	x := openFixture(t, t.TempDir(), Options{RetentionAge: -1})
	x.driveUntilMapped(1)
	q := Query{Offset: x.EndOffset() - 5, LimitOffset: noLimit, MaxBytes: 1 << 20}
	want, _, err := x.read(q)
	must(t, err)
	r, err := x.Read(q)
	must(t, err)
	must(t, x.Retain(time.Now(), noLimit))
	if _, err := x.Read(q); !errors.Is(err, ErrOutOfRange) || len(glob(t, x.dir, "0*")) != 1 {
		t.Fatalf("after retention: %v, files %v", err, glob(t, x.dir, "*"))
	}
	x.stop()
	copied, sent := make([]byte, r.SizeBytes), make([]byte, r.SizeBytes)
	must(t, r.CopyTo(copied))
	_, err = unix.Pread(r.File.Fd(), sent, r.PositionBytes)
	if err != nil || !bytes.Equal(copied, want) || !bytes.Equal(sent, want) {
		t.Fatalf("the range changed: %v", err)
	}
	r.File.Release()
	eventually(t, "the file is closed", func() bool { return openFiles(t, x.dir) == 0 })
}

func TestSealedFilesAreBoundedAndCloseWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := openFixture(t, t.TempDir(), keepAll(100))
		x.store.cache.maxFiles = 3
		size := x.fill(10, 20)
		x.checkpoint()
		all := x.readAll()
		synctest.Wait()
		if count := openFiles(t, x.dir); count != 3+1 || len(all) != int(10*size) {
			t.Fatalf("%d files are open after reading %d bytes", count, len(all))
		}
		time.Sleep((cacheIdleTicks + 2) * tickInterval)
		synctest.Wait()
		if _, err := x.Read(Query{Offset: 8, LimitOffset: noLimit}); !errors.Is(err, ErrWouldBlock) || openFiles(t, x.dir) != 1 {
			t.Fatalf("when idle: %v with %d files open", err, openFiles(t, x.dir))
		}
	})
}

func TestColdReadLeavesTheReactor(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.fill(100, 10_000)
	x.checkpoint()
	x.stop()
	y := openFixture(t, x.dir, x.options)
	data := y.view.Load().active().file.Load().data
	must(t, unix.Fadvise(data.Fd(), 0, 0, unix.FADV_DONTNEED))
	if !onDisk(x.dir) {
		t.Skip("dropping a file's pages needs ext4 or XFS under the temporary directory")
	}
	// The whole segment is located without a header, so only the check of its pages can refuse.
	q := Query{LimitOffset: noLimit, MaxBytes: 2 << 20}
	if _, err := y.Read(q); !errors.Is(err, ErrWouldBlock) {
		t.Fatalf("a cold read returned %v", err)
	}
	for _, q.MayBlock = range []bool{true, false} {
		r, err := y.Read(q)
		if err != nil || r.NextOffset != 100 {
			t.Fatalf("%+v: %+v, %v", q, r, err)
		}
		r.File.Release()
	}
}

func TestReadStopsAtDamage(t *testing.T) {
	x, size := rolledLog(t)
	x.checkpoint()
	for name, position := range map[string]int64{"offset": 7, "huge length": 8, "length": 11, "magic": 16, "offset count": 26, "record": 500} {
		t.Run(name, func(t *testing.T) {
			dir := x.crashCopy()
			flipBit(t, logPath(dir, 10), 2*size+position)
			y := openFixture(t, dir, x.options)
			for range 2 { // from the disk, and again from the page cache
				if _, r, err := y.read(Query{Offset: 10, LimitOffset: noLimit, MaxBytes: 1 << 20}); err != nil || r.NextOffset != 12 || !r.More {
					t.Fatalf("before the damage: %+v, %v", r, err)
				}
				_, _, err := y.read(Query{Offset: 12, LimitOffset: noLimit, AtLeastOne: true})
				wantDamage(t, err, logPath(dir, 10), 2*size)
			}
			_, err := y.OffsetForTime(1013, noLimit)
			wantDamage(t, err, logPath(dir, 10), 2*size)
			wantDamage(t, ScanFile(logPath(dir, 10), func(int64, batch.Batch) error { return nil }), logPath(dir, 10), 2*size)
			if _, r, err := y.read(Query{Offset: 14, LimitOffset: noLimit, MaxBytes: 1 << 20}); err != nil || r.NextOffset != 20 {
				t.Fatalf("from the next index entry: %+v, %v", r, err)
			}
		})
	}
}

func TestScanFileReadsHugeBatchesAndSkipsReservedSpace(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	size := x.fill(2, 2*bufferBytes)
	var got []byte
	collect := func(positionBytes int64, b batch.Batch) error {
		got = append(got[:positionBytes], b...)
		return nil
	}
	must(t, ScanFile(logPath(x.dir, 0), collect))
	if !bytes.Equal(got, x.readAll()) {
		t.Fatal("the scan differs from a read")
	}
	flipBit(t, logPath(x.dir, 0), 2*size-9)
	wantDamage(t, ScanFile(logPath(x.dir, 0), collect), logPath(x.dir, 0), size)
}

func TestEverythingAtOnce(t *testing.T) {
	x := openFixture(t, t.TempDir(), Options{SegmentBytes: 1 << 20, RetentionAge: -1, RetentionBytes: 3 << 20})
	x.store.cache.maxFiles = 2
	x.fill(1, 10)
	var stop atomic.Bool
	var others sync.WaitGroup
	repeat := func(step func() error) {
		others.Go(func() {
			for !stop.Load() {
				if err := step(); err != nil && !errors.Is(err, ErrOutOfRange) {
					t.Error(err)
					return
				}
			}
		})
	}
	repeat(func() error { return x.checkRead(x.EndOffset() - rand.Int64N(30)) })
	repeat(func() error { return x.checkRead(x.StartOffset() + rand.Int64N(3000)) })
	repeat(func() error {
		_, timeErr := x.OffsetOfMaxTime(noLimit)
		_, syncErr := x.Sync()
		return errors.Join(timeErr, syncErr, x.MakeRoom(newBatch(50_000, 1)), x.Retain(time.Now(), noLimit), x.Checkpoint(x.Mark(), nil))
	})
	repeat(func() error {
		report, err := Verify(x.dir)
		if len(report.Damage) > 0 {
			return report.Damage[0]
		}
		return err
	})
	for i := 0; i < 15_000 && !t.Failed(); i++ {
		if err := x.tryAdd(newBatch(i%1500, 1000+x.EndOffset())); err != nil {
			t.Error(err)
		}
	}
	stop.Store(true)
	others.Wait()
	openFixture(t, x.crashCopy(), x.options).wantEnd(15_001)
}

// checkRead expects one-record batches that run on from offset.
func (x *fixture) checkRead(offset int64) error {
	data, r, err := x.read(Query{Offset: offset, LimitOffset: noLimit, MaxBytes: 20_000})
	for ; err == nil && offset < r.NextOffset; offset++ {
		b := batch.Batch(data[:batch.Batch(data).Size()])
		if b.BaseOffset() != offset || !b.CRCValid() {
			return errors.New("read a wrong or unfinished batch")
		}
		data = data[len(b):]
	}
	return err
}
