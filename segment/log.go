// Package segment keeps one partition's log on disk: segment files, their indexes, recovery, retention and
// the rewriting that compaction needs.
// The formats and the reasoning are in docs/storage.md.
package segment

import (
	"errors"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Options are a log's settings.
type Options struct {
	SegmentBytes    int64         // a segment rolls before it would exceed this; 0 means the most possible, 2 GiB
	SegmentAge      time.Duration // and when a batch is this much newer than its first; 0 means never
	RetentionAge    time.Duration // negative keeps segments of any age
	RetentionBytes  int64         // negative keeps any amount
	SyncEveryAppend bool          // the caller syncs after most appends, so the log avoids its mapping
}

// State is what the caller derives from the log's batches, such as producer sequences and leader epochs.
type State interface {
	// Restore receives the snapshot of the latest checkpoint, unless there is none or it is empty.
	Restore(snapshot []byte) error
	// Replay then receives each later batch, which is valid only during the call.
	Replay(b batch.Batch)
}

// Log is a sequence of record batches in segment files. Calls of Append must not overlap; everything else is
// safe from any goroutine, except where it says otherwise.
type Log struct {
	store   *Store
	dir     string
	options atomic.Pointer[Options]
	view    atomic.Pointer[view] // replaced under roomMu
	closed  atomic.Bool          // set under all four locks

	// The locks, in the order they are taken. Readers take none.
	upkeepMu sync.Mutex // checkpoints, sealing and retention
	syncMu   sync.Mutex // syncs
	roomMu   sync.Mutex // rolling, reserving and prefaulting
	appendMu sync.Mutex // the active segment's end; never held while waiting for the disk

	tail     tail
	pace     pace
	gapLimit atomic.Int64 // for the active segment and its successors; changed under roomMu
	drafting atomic.Bool  // a Rewrite, Truncate or Restart is under way

	syncedOffset   atomic.Int64
	syncErr        atomic.Pointer[error]
	dirUnsynced    atomic.Bool // a segment was created since the directory was synced
	parentUnsynced atomic.Bool // the directory's own entry may not be durable

	checkpointed atomic.Pointer[checkpoint] // the latest one stored; never nil
	sealQueued   atomic.Bool
	undeleted    []*segment     // expired, but their files could not be removed yet; guarded by upkeepMu
	swapping     *segment       // in the view, but its file is not in place yet; guarded by upkeepMu
	spare        *recoveryPoint // of the first spare checkpoint, if known; guarded by upkeepMu
	notes        notes          // guarded by upkeepMu
}

// A view is the list of segments at one moment. It never changes, though its last segment grows.
type view struct {
	segments    []*segment // by offset; the last is the active one; empty until the first MakeRoom
	startOffset int64
	rolledBytes int64 // the size of all but the active segment
}

func newView(segments []*segment, startOffset int64) *view {
	v := &view{segments: segments, startOffset: startOffset}
	for _, s := range v.rolled() {
		v.rolledBytes += s.sizeBytes()
	}
	return v
}

func (v *view) active() *segment {
	if len(v.segments) == 0 {
		return nil
	}
	return v.segments[len(v.segments)-1]
}

func (v *view) rolled() []*segment { return v.segments[:max(len(v.segments)-1, 0)] }

func (v *view) endOffset() int64 {
	if active := v.active(); active != nil {
		return active.endOffset()
	}
	return v.startOffset
}

func (v *view) sizeBytes() int64 {
	if active := v.active(); active != nil {
		return v.rolledBytes + active.sizeBytes()
	}
	return 0
}

// holding returns the segment with the given offset, or with the next one after a gap. The view must not be empty.
func (v *view) holding(offset int64) *segment {
	if active := v.active(); offset >= active.baseOffset {
		return active
	}
	rolled := v.rolled()
	i := sort.Search(len(rolled), func(i int) bool { return rolled[i].endOffset() > offset })
	for i < len(rolled) && rolled[i].sizeBytes() == 0 {
		i++
	}
	return v.segments[i]
}

// StartOffset returns the first offset that has not been deleted. It may lie inside a batch, or in a gap.
func (l *Log) StartOffset() int64 { return l.view.Load().startOffset }

// EndOffset returns the offset of the next batch to be appended.
func (l *Log) EndOffset() int64 { return l.view.Load().endOffset() }

// ActiveOffset returns the base offset of the segment that takes appends, or EndOffset if there is none.
func (l *Log) ActiveOffset() int64 {
	v := l.view.Load()
	if s := v.active(); s != nil {
		return s.baseOffset
	}
	return v.endOffset()
}

// SyncedOffset returns the offset below which everything is known to be durable.
func (l *Log) SyncedOffset() int64 { return l.syncedOffset.Load() }

// SizeBytes returns the size of all the log's batches.
func (l *Log) SizeBytes() int64 { return l.view.Load().sizeBytes() }

// SetOptions changes the settings from the next append or Retain on.
func (l *Log) SetOptions(o Options) {
	if o.SegmentBytes <= 0 || o.SegmentBytes > maxSpan {
		o.SegmentBytes = maxSpan
	}
	l.options.Store(&o)
}

// usable returns why the log takes no more writes, if it does not.
func (l *Log) usable() error {
	if l.closed.Load() {
		return ErrClosed
	}
	if failure := l.syncErr.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Close trims reserved space and closes the files; ranges in flight stay valid. It does not sync: on a clean
// stop, call Checkpoint first.
func (l *Log) Close() error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	l.appendMu.Lock()
	wasClosed := l.closed.Swap(true)
	l.appendMu.Unlock()
	if wasClosed {
		return nil
	}
	var err error
	for _, s := range l.view.Load().segments {
		if !s.sealed.Load() && !s.stale.Load() {
			err = errors.Join(err, s.trim())
		}
		l.store.retire(s, ErrClosed)
	}
	return err
}
