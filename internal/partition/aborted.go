package partition

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/segment"
)

// maxRecentAborts is how many entries stay in memory and go into each
// checkpoint: 8 KiB. On reaching it, the older half moves to the file.
const maxRecentAborts = 256

type abortedEntry struct {
	AbortedTransaction
	// stableOffset is where the earliest transaction that was open after the
	// marker starts. No later entry starts before it, which ends a search.
	stableOffset int64
}

// abortedView is the index at one moment. It never changes.
type abortedView struct {
	// floorOffset is the marker offset below which entries have been dropped.
	floorOffset int64
	// The file has storedCount entries, and storedEnd is the offset after the last one's marker.
	storedCount, storedEnd int64
	recent                 []abortedEntry // those after the file's
}

// abortedIndex lists a log's aborted transactions by marker offset. Readers of
// recent records take no lock.
type abortedIndex struct {
	path string
	view atomic.Pointer[abortedView] // nil while it is empty

	fileMu sync.RWMutex // taken before viewMu
	viewMu sync.Mutex   // never held while waiting for the disk

	// Recovery compares the file with the snapshot once, and rebuilds it if it is stale.
	reconciled bool
	stale      error
}

var noAborts abortedView

func (x *abortedIndex) load() *abortedView {
	if v := x.view.Load(); v != nil {
		return v
	}
	return &noAborts
}

func (x *abortedIndex) update(change func(*abortedView)) {
	x.viewMu.Lock()
	defer x.viewMu.Unlock()
	next := *x.load()
	change(&next)
	x.view.Store(&next)
}

// add may share memory with earlier views, as it writes only past their end.
func (x *abortedIndex) add(entry abortedEntry) {
	x.update(func(v *abortedView) {
		if entry.MarkerOffset >= v.floorOffset {
			v.recent = append(v.recent, entry)
		}
	})
}

// from returns the entries whose marker is at or after offset.
func from(entries []abortedEntry, offset int64) []abortedEntry {
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].MarkerOffset >= offset }):]
}

// visit yields the transactions that overlap the offsets from fromOffset up to toOffset.
func (x *abortedIndex) visit(fromOffset, toOffset int64, mayBlock bool, visit func(AbortedTransaction)) error {
	more := true
	take := func(entry abortedEntry) bool {
		if entry.FirstOffset < toOffset {
			visit(entry.AbortedTransaction)
		}
		more = entry.stableOffset < toOffset
		return more
	}
	v := x.load()
	if v.storedCount > 0 && fromOffset < v.storedEnd {
		if !mayBlock {
			return ErrWouldBlock
		}
		x.fileMu.RLock()
		defer x.fileMu.RUnlock()
		v = x.load()
		if err := scanAbortedFile(x.path, v.storedCount, fromOffset, take); err != nil || !more {
			return err
		}
	}
	for _, entry := range from(v.recent, fromOffset) {
		if !take(entry) {
			break
		}
	}
	return nil
}

func (x *abortedIndex) full() bool { return len(x.load().recent) >= maxRecentAborts }

// makeRoom goes before an abort marker is appended. It blocks.
func (x *abortedIndex) makeRoom() error {
	if !x.full() {
		return nil
	}
	x.fileMu.Lock()
	defer x.fileMu.Unlock()
	v := x.load()
	if len(v.recent) < maxRecentAborts {
		return nil
	}
	older := v.recent[:len(v.recent)-maxRecentAborts/2]
	if err := extendAbortedFile(x.path, v, older); err != nil {
		return err
	}
	x.update(func(v *abortedView) {
		v.storedCount, v.storedEnd = v.storedCount+int64(len(older)), older[len(older)-1].MarkerOffset+1
		v.recent = slices.Clone(v.recent[len(older):])
	})
	return nil
}

// forget durably drops the entries whose marker is below floorOffset. It blocks.
func (x *abortedIndex) forget(floorOffset int64) error {
	x.fileMu.Lock()
	defer x.fileMu.Unlock()
	v := x.load()
	if floorOffset <= v.floorOffset {
		return nil
	}
	dropped, err := countAbortedBelow(x.path, v.storedCount, floorOffset)
	if err != nil || (dropped == 0 && len(from(v.recent, floorOffset)) == len(v.recent)) {
		return err
	}
	if err := replaceAbortedFile(x.path, floorOffset, dropped, v.storedCount); err != nil {
		return err
	}
	x.update(func(v *abortedView) {
		v.floorOffset, v.storedCount, v.recent = floorOffset, v.storedCount-dropped, slices.Clone(from(v.recent, floorOffset))
	})
	return syncParent(x.path)
}

// cut drops the entries whose marker is at or after endOffset, for a log that
// has been truncated there. It blocks.
func (x *abortedIndex) cut(endOffset int64) error {
	x.fileMu.Lock()
	defer x.fileMu.Unlock()
	stored, err := cutAbortedFile(x.path, min(endOffset, x.load().storedEnd))
	if err != nil {
		return err
	}
	x.update(func(v *abortedView) {
		kept := v.recent[:len(v.recent)-len(from(v.recent, endOffset))]
		stored.recent = slices.Clone(from(kept, stored.floorOffset))
		*v = stored
	})
	return nil
}

// reconcile cuts the file back to what the restored snapshot knew of it, since
// the rest is replayed, and checks that that much is there.
func (x *abortedIndex) reconcile() error {
	if !x.reconciled {
		x.reconciled = true
		wantEnd := x.load().storedEnd
		x.stale = x.cut(noOffset)
		if v := x.load(); x.stale == nil && v.storedEnd != wantEnd && v.floorOffset < wantEnd {
			x.stale = errors.New("it is missing or too short")
		}
	}
	return x.stale
}

// replay is add for recovery, which needs no free space: what the file does
// not take stays in memory.
func (x *abortedIndex) replay(entry abortedEntry) {
	if x.reconcile() != nil {
		return
	}
	if len(x.load().recent)%maxRecentAborts == 0 {
		_ = x.makeRoom()
	}
	x.add(entry)
}

// recoverAborted completes the index after the log has been replayed.
func (p *Partition) recoverAborted() error {
	x := &p.aborted
	cause := x.reconcile()
	if cause == nil {
		return nil
	}
	p.store.logger.Warn("rebuilding the index of aborted transactions", "file", x.path, "cause", cause)
	if err := removeAbortedFile(x.path); err != nil {
		return err
	}
	x.view.Store(nil)
	x.stale = nil
	var followed transactions
	err := p.Scan(context.Background(), func(b batch.Batch) error {
		if entry, aborted := followed.record(b); aborted {
			x.replay(entry)
		}
		followed.settle(noOffset)
		return nil
	})
	if err != nil {
		return errors.Join(err, removeAbortedFile(x.path))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduleCheckpoint()
	return nil
}

// VisitAborted yields every aborted transaction that overlaps the offsets from
// fromOffset up to toOffset, in the order of their markers. It blocks.
func (p *Partition) VisitAborted(fromOffset, toOffset int64, visit func(AbortedTransaction)) error {
	err := p.withLog(func(*segment.Log) error { return p.aborted.visit(fromOffset, toOffset, true, visit) })
	if err != nil {
		return p.storageError("read", err)
	}
	return nil
}

// forgetAborted drops the transactions whose marker is below an offset, once
// their records are gone. It must come before a marker is removed from the
// middle of the log: a reader that is told of an abort and never meets its
// marker drops the producer's later records too. The caller holds files.
func (p *Partition) forgetAborted(belowOffset int64) error {
	return p.aborted.forget(belowOffset)
}
