package partition

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// abortTwin keeps every transaction of a partition in plain lists.
type abortTwin struct {
	*compactRig
	random  *rand.Rand
	open    map[int64]int64
	aborted []AbortedTransaction
}

func newAbortTwin(t *testing.T, seed uint64) *abortTwin {
	return &abortTwin{compactRig: newDeletingRig(t), random: rand.New(rand.NewPCG(seed, 0)), open: map[int64]int64{}}
}

// abortUntil interleaves short and long transactions until count have aborted.
func (w *abortTwin) abortUntil(count int) {
	for len(w.aborted) < count {
		id := w.random.Int64N(5)
		firstOffset, open := w.open[id]
		if !open || w.random.Int64N(2+id*id*id) > 0 {
			if !open {
				w.open[id] = w.EndOffset()
			}
			w.put(transactionOf(id), "a")
			continue
		}
		commit := w.random.IntN(8) == 0
		if !commit {
			w.aborted = append(w.aborted, AbortedTransaction{id, firstOffset, w.EndOffset()})
		}
		w.end(id, commit)
		delete(w.open, id)
	}
}

func (w *abortTwin) compare() {
	w.t.Helper()
	stableOffset := w.EndOffset()
	for _, firstOffset := range w.open {
		stableOffset = min(stableOffset, max(firstOffset, w.StartOffset()))
	}
	if w.LastStableOffset() != stableOffset {
		w.t.Fatalf("the last stable offset is %d, want %d", w.LastStableOffset(), stableOffset)
	}
	for i := 0; i < 100 && stableOffset > w.StartOffset(); i++ {
		options := ReadOptions{Offset: w.StartOffset() + w.random.Int64N(stableOffset-w.StartOffset()), MaxBytes: 1 << w.random.IntN(20), AtLeastOne: true, ReadCommitted: true}
		fetched, err := w.Read(options)
		if options.MayBlock = true; errors.Is(err, ErrWouldBlock) {
			fetched, err = w.Read(options)
		}
		w.must(err)
		got, nextOffset := fetched.Aborted, fetched.Records.NextOffset
		fetched.Release()
		want := slices.DeleteFunc(slices.Clone(w.aborted), func(t AbortedTransaction) bool { return t.MarkerOffset < options.Offset || t.FirstOffset >= nextOffset })
		if !slices.Equal(got, want) || nextOffset > stableOffset {
			w.t.Fatalf("offsets %d to %d have aborts %v, want %v", options.Offset, nextOffset, got, want)
		}
	}
}

// restartAfter changes files while the partition is closed.
func (w *abortTwin) restartAfter(change func(indexPath string) error) {
	w.close()
	w.must(change(w.Partition.aborted.path))
	w.compactRig.open(w.settings.Load())
}

func TestAbortedTransactionsAgreeWithAPlainList(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newAbortTwin(t, seed)
			for range 12 {
				w.abortUntil(len(w.aborted) + w.random.IntN(maxRecentAborts*3/2))
				switch w.random.IntN(4) {
				case 0:
					w.checkpointNow()
				case 1:
					w.kill()
				case 2:
					_, err := w.DeleteRecords(w.random.Int64N(w.EndOffset() + 1))
					w.must(err)
					w.Expire(w.now, time.Hour)
				default:
					w.restartAfter(func(string) error { return nil })
				}
				w.compare()
				if count := len(w.Partition.aborted.load().recent); count > maxRecentAborts {
					t.Fatalf("%d entries are in memory", count)
				}
			}
		})
	}
}

func TestTheAbortedIndexIsRebuiltFromTheLog(t *testing.T) {
	removeCheckpoints := func(path string) error {
		return errors.Join(os.Remove(filepath.Join(filepath.Dir(path), "checkpoint.0")), os.Remove(filepath.Join(filepath.Dir(path), "checkpoint.1")))
	}
	for name, change := range map[string]func(string) error{
		"missing":        os.Remove,
		"cut short":      func(path string) error { return os.Truncate(path, abortedPosition(10)+5) },
		"empty":          func(path string) error { return os.Truncate(path, 0) },
		"torn tail":      func(path string) error { return os.Truncate(path, abortedPosition(5000)+5) },
		"no checkpoints": removeCheckpoints,
	} {
		t.Run(name, func(t *testing.T) {
			w := newAbortTwin(t, 7)
			w.abortUntil(2 * maxRecentAborts)
			w.restartAfter(change)
			w.compare()
			w.abortUntil(3 * maxRecentAborts)
			w.kill()
			w.compare()
		})
	}
}

func TestADamagedAbortedIndexFailsReadsInsteadOfShowingAbortedRecords(t *testing.T) {
	w := newAbortTwin(t, 7)
	w.abortUntil(2 * maxRecentAborts)
	w.restartAfter(func(path string) error {
		return withAbortedFile(path, os.O_WRONLY, func(file *os.File) error {
			_, err := file.WriteAt([]byte{0xff}, abortedPosition(1))
			return err
		})
	})
	_, err := w.Read(ReadOptions{MaxBytes: 1 << 20, ReadCommitted: true, MayBlock: true})
	if errcode.Of(err) != errcode.KafkaStorageError || !strings.Contains(err.Error(), abortedFileName) {
		t.Fatalf("got %v", err)
	}
}

func TestTheAbortedIndexShrinksWithTheLog(t *testing.T) {
	w := newAbortTwin(t, 7)
	w.abortUntil(4 * maxRecentAborts)
	if size := len(w.snapshot()); size > 10<<10 {
		t.Errorf("a checkpoint takes %d bytes", size)
	}
	w.checkpointNow()
	w.must(w.withLog(func(log *segment.Log) error { return log.DeleteBefore(log.EndOffset()) }))
	w.Expire(w.now, time.Hour)
	w.kill() // to a checkpoint that still lists them
	info, err := os.Stat(w.Partition.aborted.path)
	if w.must(err); info.Size() != abortedHeaderBytes || len(w.Partition.aborted.load().recent) > 0 {
		t.Errorf("the file has %d bytes, and memory has %+v", info.Size(), w.Partition.aborted.load())
	}
	w.compare()
}

func TestTheAbortedIndexCanBeCutBack(t *testing.T) {
	w := newAbortTwin(t, 7)
	w.abortUntil(2 * maxRecentAborts)
	for _, kept := range []int{2*maxRecentAborts - 3, maxRecentAborts / 2, 0} {
		w.must(w.Partition.aborted.cut(w.aborted[kept].MarkerOffset))
		var got []AbortedTransaction
		w.must(w.VisitAborted(0, noOffset, func(t AbortedTransaction) { got = append(got, t) }))
		if !slices.Equal(got, w.aborted[:kept]) {
			t.Fatalf("%d entries are left, want the first %d", len(got), kept)
		}
	}
}
