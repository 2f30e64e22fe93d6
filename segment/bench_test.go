package segment

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func processCPU(b *testing.B) time.Duration {
	var usage unix.Rusage
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkAppend reports the whole process's CPU, so it includes the background worker and a checkpoint every
// 64 MiB. Old segments are deleted as it goes, which keeps the page cache from growing.
func BenchmarkAppend(b *testing.B) {
	for _, valueBytes := range []int{100, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 1000_000} {
		b.Run(fmt.Sprint(valueBytes), func(b *testing.B) {
			x := openFixture(b, b.TempDir(), Options{SegmentBytes: 256 << 20, RetentionAge: -1})
			records := newBatch(valueBytes, 1)
			b.SetBytes(int64(len(records)))
			before, unsyncedBytes := processCPU(b), 0
			for b.Loop() {
				x.add(records)
				if unsyncedBytes += len(records); unsyncedBytes > 64<<20 {
					x.checkpoint()
					must(b, x.Retain(time.Now(), x.view.Load().active().baseOffset))
					unsyncedBytes = 0
				}
			}
			b.ReportMetric(float64(processCPU(b)-before)/float64(b.N), "cpu-ns/op")
		})
	}
}

func BenchmarkAppendAndSync(b *testing.B) {
	x := openFixture(b, b.TempDir(), Options{SyncEveryAppend: true})
	records := newBatch(1<<10, 1)
	for b.Loop() {
		x.add(records)
		_, err := x.Sync()
		must(b, err)
	}
}

func BenchmarkRead(b *testing.B) {
	x := openFixture(b, b.TempDir(), keepAll(0))
	x.driveUntilMapped(1 << 20)
	x.fill(20_000, 100)
	for _, behind := range []int64{1, 100, 15_000} {
		b.Run(fmt.Sprint("batches behind=", behind), func(b *testing.B) {
			q := Query{Offset: x.EndOffset() - behind, LimitOffset: noLimit, MaxBytes: 1 << 20}
			for b.Loop() {
				r, err := x.Read(q)
				if err != nil {
					b.Fatal(err)
				}
				r.File.Release()
			}
		})
	}
}

// BenchmarkOpen opens small logs that were not closed cleanly; run it with -benchtime 10000x.
func BenchmarkOpen(b *testing.B) {
	x := openFixture(b, b.TempDir(), keepAll(0))
	x.fill(10, 100)
	x.checkpoint()
	root := b.TempDir()
	for i := range b.N {
		dir := filepath.Join(root, fmt.Sprint(i))
		must(b, os.Mkdir(dir, 0o755))
		for _, name := range checkpointNames {
			must(b, os.WriteFile(filepath.Join(dir, name), readFile(b, filepath.Join(x.dir, name)), 0o644))
		}
		must(b, os.WriteFile(logPath(dir, 0), x.readAll(), 0o644))
		must(b, os.Truncate(logPath(dir, 0), minReserveBytes))
	}
	store, logs := NewStore(slog.New(slog.DiscardHandler)), make([]*Log, b.N)
	defer store.Close()
	heapBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heapBytes()
	b.ResetTimer()
	for i := range logs {
		var err error
		logs[i], err = store.Open(filepath.Join(root, fmt.Sprint(i)), x.options, &counter{})
		must(b, err)
	}
	b.StopTimer()
	b.ReportMetric((heapBytes()-before)/float64(b.N), "heap-B/log")
	for _, l := range logs {
		must(b, l.Close())
	}
}
