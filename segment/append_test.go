package segment

import (
	"bytes"
	"errors"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

func TestAppendRefusesWhatRecoveryWouldNot(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.fill(1, 10)
	good := newBatch(10, 1)
	good.Stamp(1, 0)
	for name, b := range map[string]batch.Batch{
		"empty": nil, "short": good[:len(good)-1], "long": append(bytes.Clone(good), 0), "wrong offset": newBatch(10, 1),
	} {
		if err := x.Append(b); err == nil || errors.Is(err, ErrWouldBlock) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	x.wantEnd(1)
}

func TestRollsBeforeOffsetsOverflow(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	wide := newBatch(1, 1)
	bigEndian.PutUint32(wide[23:], 1<<30-1) // the last offset delta
	bigEndian.PutUint32(wide[batchCRCPosition:], crc32.Checksum(wide[batchCRCPosition+crcBytes:], castagnoli))
	for range 5 {
		x.add(wide)
	}
	y := openFixture(t, x.crashCopy(), x.options)
	y.wantEnd(5 << 30)
	if len(y.readAll()) != 5*len(wide) || len(glob(t, y.dir, "*.log")) != 5 {
		t.Fatal(glob(t, y.dir, "*"))
	}
}

func TestRecordsWithoutTimestampsGoByTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := openFixture(t, t.TempDir(), Options{SegmentAge: time.Minute, RetentionAge: time.Hour, RetentionBytes: -1})
		x.add(newBatch(1, noTimestamp))
		x.add(newBatch(1, noTimestamp))
		time.Sleep(2 * time.Minute)
		x.add(newBatch(1, noTimestamp))
		x.checkpoint()
		must(t, os.Chtimes(logPath(x.dir, 0), time.Time{}, time.Now().Add(-2*time.Hour)))
		must(t, os.Chtimes(logPath(x.dir, 2), time.Time{}, time.Now()))
		must(t, x.Retain(time.Now(), noLimit))
		if x.StartOffset() != 2 {
			t.Fatalf("the log starts at %d", x.StartOffset())
		}
	})
}

func TestRolledAndClosedFilesAreTrimmed(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(1000))
	size := x.fill(3, 300)
	eventually(t, "the rolled segment is sealed", x.view.Load().segments[0].sealed.Load)
	x.stop()
	if rolled, active := len(readFile(t, logPath(x.dir, 0))), len(readFile(t, logPath(x.dir, 2))); rolled != int(2*size) || active != int(size) {
		t.Fatalf("files of %d and %d bytes for batches of %d", rolled, active, size)
	}
	b := newBatch(1, 1)
	_, syncErr := x.Sync()
	_, readErr := x.Read(Query{})
	for _, err := range []error{x.Append(b), x.MakeRoom(b), x.tryCheckpoint(), x.Retain(time.Now(), 0), syncErr, readErr} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	}
}

func TestOnlyFastAppendsThatAreNotLargeAreMapped(t *testing.T) {
	for _, c := range []struct {
		name            string
		valueBytes      int
		pause           time.Duration
		syncEvery, want bool
	}{
		{"fast and small", 1000, time.Millisecond, false, true},
		{"slow", 1000, 100 * time.Millisecond, false, false},
		{"fast and medium", 16 << 10, time.Millisecond, false, true},
		{"medium and too slow for huge pages", 16 << 10, 10 * time.Millisecond, false, false},
		{"large", 64 << 10, time.Millisecond, false, false},
		{"synced", 1000, time.Millisecond, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				x := openFixture(t, t.TempDir(), Options{SyncEveryAppend: c.syncEvery})
				x.fill(1, c.valueBytes)
				for offset := range int64(500) {
					time.Sleep(c.pause)
					b := newBatch(c.valueBytes, 1)
					b.Stamp(offset+1, 0)
					if c.valueBytes >= minReserveBytes {
						must(t, x.MakeRoom(b))
					}
					must(t, x.Append(b)) // the worker keeps ahead of the others
				}
				f := x.view.Load().active().file.Load()
				if mapped := f.window.Load() != 0; mapped != c.want {
					t.Fatalf("mapped: %v", mapped)
				}
				time.Sleep((idleTicks + 2) * tickInterval)
				if f.window.Load() != 0 || f.warmBytes.Load() != x.SizeBytes() {
					t.Fatal("an idle log still counts on its pages")
				}
			})
		})
	}
}

func TestFailedSyncIsNeverRetriedAsSuccess(t *testing.T) {
	x := newFixture(t, t.TempDir(), keepAll(0))
	var failing atomic.Bool
	x.store.disk.sync = func(f *mmap.File, fromBytes, toBytes int64) error {
		if failing.Swap(false) {
			return unix.EIO
		}
		return f.SyncRange(fromBytes, toBytes)
	}
	must(t, x.open())
	x.fill(2, 10)
	x.checkpoint()
	x.fill(2, 10)
	failing.Store(true)
	for range 2 {
		if synced, err := x.Sync(); synced != 2 || !errors.Is(err, unix.EIO) || !x.SyncFailed() {
			t.Fatalf("synced to %d, %v", synced, err)
		}
	}
	if !errors.Is(x.tryCheckpoint(), unix.EIO) || !errors.Is(x.tryAdd(newBatch(1, 1)), unix.EIO) {
		t.Fatal("the log went on after a failed sync")
	}
	if y := openFixture(t, x.crashCopy(), x.options); y.SyncedOffset() != 2 {
		t.Fatalf("the checkpoint claims offset %d", y.SyncedOffset())
	}
}

func TestReservationFailures(t *testing.T) {
	x := newFixture(t, t.TempDir(), keepAll(0))
	var freeBytes atomic.Int64
	x.store.disk.reserve = func(f *mmap.File, fromBytes, toBytes int64) error {
		switch {
		case freeBytes.Load() < 0:
			return unix.EOPNOTSUPP
		case toBytes > freeBytes.Load():
			return unix.ENOSPC
		}
		return f.Reserve(fromBytes, toBytes)
	}
	must(t, x.open())
	b := newBatch(100, 1)
	freeBytes.Store(int64(2 * len(b))) // far less than a step
	x.add(b)
	x.add(b)
	if err := x.tryAdd(b); !errors.Is(err, unix.ENOSPC) || x.SyncFailed() {
		t.Fatal(err)
	}
	x.wantEnd(2)
	freeBytes.Store(-1)
	x.fill(2000, 1000)
	if x.store.mappings.Load() != 0 {
		t.Fatal("space that was not reserved is mapped")
	}
	openFixture(t, x.crashCopy(), x.options).wantEnd(2002)
}

// smallDisk mounts a file system of 8 MiB.
func smallDisk(t *testing.T, kind string) string {
	if os.Geteuid() != 0 {
		t.Skip("mounting a small file system needs root")
	}
	dir, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	commands := [][]string{{"mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", dir}}
	if kind == "ext4" {
		commands = [][]string{{"mkfs.ext4", "-q", "-b", "4096", "-m", "0", image, "8M"}, {"mount", "-o", "loop", image, dir}}
	}
	for _, command := range commands {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Skipf("cannot mount a small %s here: %v: %s", kind, err, output)
		}
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// exhaust takes every block that is left.
func exhaust(t *testing.T, path string) {
	must(t, withFile(path, os.O_WRONLY|os.O_CREATE, func(f *mmap.File) error {
		sizeBytes, err := f.SizeBytes()
		for ; err == nil; sizeBytes += 4096 {
			err = f.Reserve(sizeBytes, sizeBytes+4096)
		}
		if errors.Is(err, unix.ENOSPC) {
			return nil
		}
		return err
	}))
}

func TestFullDisk(t *testing.T) {
	for _, kind := range []string{"tmpfs", "ext4"} {
		t.Run(kind, func(t *testing.T) {
			x := openFixture(t, smallDisk(t, kind), keepAll(1<<20))
			b := newBatch(1000, 1)
			var err error
			for err == nil {
				err = x.tryAdd(b)
			}
			if !errors.Is(err, unix.ENOSPC) || x.SizeBytes() < 2<<20 {
				t.Fatalf("%v after %d bytes", err, x.SizeBytes())
			}
			end := x.EndOffset()
			if err := x.tryCheckpoint(); err != nil && !errors.Is(err, unix.ENOSPC) || x.SyncedOffset() != end {
				t.Fatalf("synced to %d of %d: %v", x.SyncedOffset(), end, err)
			}
			x.stop()
			removeAll(t, x.dir, "*.sparse")
			exhaust(t, filepath.Join(x.dir, "filler"))

			y := openFixture(t, x.dir, x.options)
			y.wantEnd(end)
			if len(y.readAll()) != int(end)*len(b) {
				t.Fatal("a full disk hides batches")
			}
			y.SetOptions(Options{SegmentBytes: 1 << 20, RetentionAge: -1, RetentionBytes: 1})
			must(t, y.Retain(time.Now(), noLimit))
			eventually(t, "the space is back", func() bool { return y.tryAdd(newBatch(100_000, 1)) == nil })
			y.checkpoint()
		})
	}
}
