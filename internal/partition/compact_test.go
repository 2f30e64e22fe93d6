package partition

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

var noProducer batch.Options

func TestCompactionLeavesTheActiveSegmentAndRemembersItsPlace(t *testing.T) {
	r := newCompactRig(t)
	r.wantIdleAfter(0)
	r.put(noProducer, "abab")
	r.wantIdleAfter(0)
	r.roll()
	r.put(noProducer, "aa")
	r.cleansTo(0, "abaa")
	r.kill()
	r.wantIdleAfter(time.Hour)
	if allocations := testing.AllocsPerRun(10, func() { r.CompactionDue(r.now) }); allocations > 0 {
		t.Errorf("looking at an idle partition makes %v allocations", allocations)
	}
}

func TestTombstoneStaysForItsRetentionFromThePassThatFindsIt(t *testing.T) {
	r := newCompactRig(t)
	r.put(noProducer, "abAcC")
	r.roll()
	r.cleansTo(time.Hour, "bAC")
	r.kill()
	r.wantIdleAfter(999 * time.Millisecond)
	r.cleansTo(time.Millisecond, "b_")
	r.wantIdleAfter(time.Hour)
	r.put(noProducer, "d")
	r.roll()
	r.cleansTo(0, "bd")
}

func TestCompactionWaitsForTheDirtyRatioOrTheMaxLag(t *testing.T) {
	r := newCompactRig(t, "min.cleanable.dirty.ratio", "0.5", "max.compaction.lag.ms", "60000")
	for _, step := range []struct{ keys, want string }{{"abc", "abc"}, {"abc", ""}, {"a", "bca"}, {"b", ""}} {
		r.put(noProducer, step.keys)
		if r.roll(); step.want == "" {
			r.wantIdleAfter(0)
		} else {
			r.cleansTo(0, step.want)
		}
	}
	r.wantIdleAfter(59 * time.Second)
	r.cleansTo(time.Second, "cab")
	r.put(noProducer, "c") // and nothing more, so that no append rolls it
	r.wantIdleAfter(59 * time.Second)
	r.cleansTo(time.Second, "abc")
}

func TestMinLagKeepsRecentSegmentsOutOfThePass(t *testing.T) {
	r := newCompactRig(t, "min.compaction.lag.ms", "60000")
	r.put(noProducer, "aab")
	r.roll()
	r.wantIdleAfter(30 * time.Second)
	r.put(noProducer, "bb")
	r.roll()
	r.cleansTo(30*time.Second, "abbb")
	r.wantIdleAfter(29 * time.Second)
	r.cleansTo(time.Second, "ab")
}

func TestCompactionFollowsTransactions(t *testing.T) {
	r := newCompactRig(t)
	r.put(transactionOf(1), "ab")
	r.end(1, true)
	r.put(transactionOf(2), "aB")
	r.roll()
	r.wantIdleAfter(0)
	r.end(2, false) // in the active segment
	r.cleansTo(0, "ab+_-")
	r.put(transactionOf(2), "ab")
	r.end(2, true)
	r.roll()
	r.cleansTo(0, "_+-ab+")
	r.cleansTo(time.Second, "_+ab+")
	r.kill()
	r.must(r.VisitAborted(0, 100, func(aborted AbortedTransaction) { t.Errorf("%+v outlived its marker", aborted) }))

	r.Expire(r.now.Add(time.Hour), time.Minute)
	r.put(noProducer, "c")
	r.roll()
	r.cleansTo(0, "+ab+c")
	r.cleansTo(time.Second, "ab+c")
}

func TestCleanedSegmentsAreMerged(t *testing.T) {
	r := newCompactRig(t, "internal.segment.bytes", "300")
	r.put(noProducer, "abababababababababababab")
	r.roll()
	r.cleansTo(0, "ab")
	r.put(noProducer, "c")
	r.roll()
	r.cleansTo(0, "abc")
	if extents := r.log.Load().Extents(); len(extents) != 2 {
		t.Fatalf("%+v", extents)
	}
}

func TestCompactAndDeleteWorkTogether(t *testing.T) {
	r := newCompactRig(t, "cleanup.policy", "compact,delete", "retention.ms", "60000")
	r.put(noProducer, "xyaab")
	r.roll()
	_, err := r.DeleteRecords(1)
	r.must(err)
	r.cleansTo(0, "yab")
	r.Expire(r.now.Add(time.Hour), time.Hour)
	r.want("")
	r.put(noProducer, "cc")
	r.roll()
	r.cleansTo(0, "c")
}

// interrupter acts when a pass has asked it a number of times whether to stop.
type interrupter struct {
	context.Context
	countdown int
	act       func()
}

func (i *interrupter) Err() error {
	if i.countdown--; i.countdown == 0 {
		i.act()
	}
	return i.Context.Err()
}

func TestPassStopsAtOnceAndLeavesNothingBehind(t *testing.T) {
	for name, stop := range map[string]func(*compactRig, context.CancelFunc){
		"shutdown": func(_ *compactRig, cancel context.CancelFunc) { cancel() },
		"deletion": func(r *compactRig, _ context.CancelFunc) { r.fail(0, "deleted") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newCompactRig(t)
			r.put(noProducer, "aaaaaa")
			r.roll()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			asked := &interrupter{ctx, 9, func() { stop(r, cancel) }} // six to learn the keys, and three more
			r.Compact(asked, 1<<20, r.now)
			if asked.countdown < -1 || slices.ContainsFunc(r.files(), func(f os.DirEntry) bool { return f.Name() == "draft" }) {
				t.Fatalf("went on for %d batches and left %v", -asked.countdown, r.files())
			}
			r.kill()
			r.want("aaaaaa")
		})
	}
}

func TestDeletingAPartitionEndsItsPass(t *testing.T) {
	r := newCompactRig(t)
	r.put(noProducer, "aaaaaa")
	r.roll()
	var deleting sync.WaitGroup
	r.Compact(&interrupter{t.Context(), 12, func() {
		var watch Watch
		failed := make(signal, 1)
		watch.Start(r.Partition, failed)
		defer watch.Stop()
		deleting.Go(r.Delete)
		<-failed
	}}, 1<<20, r.now)
	deleting.Wait()
	if _, err := os.Stat(r.store.pathOf(r.ID)); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the directory is still there: %v", err)
	}
}

func TestFullDiskDelaysCompactionButNotDeleteRecords(t *testing.T) {
	r := newCompactRig(t)
	r.close()
	r.path = disktest.Mount(t, 16<<20)
	t.Cleanup(r.close) // before the disk goes
	r.open(r.settings.Load())
	for _, key := range "abab" {
		r.send(noProducer, batch.Record{Key: []byte{byte(key)}, Value: make([]byte, 500_000)})
	}
	r.roll()
	release := disktest.Fill(t, r.path)
	r.Compact(t.Context(), 1<<20, r.now)
	if _, due := r.CompactionDue(r.now); due || r.Err() != nil {
		t.Fatalf("due again at once: %v; error: %v", due, r.Err())
	}
	r.want("abab")
	release()
	r.cleansTo(time.Minute, "ab")

	settings := *r.settings.Load()
	settings.Delete = true
	r.Place(&settings, alone)
	defer disktest.Fill(t, r.path)()
	_, err := r.DeleteRecords(3)
	r.must(err)
	r.kill()
	r.want("b")
}
