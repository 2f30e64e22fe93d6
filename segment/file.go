package segment

import (
	"sync/atomic"

	"github.com/penstock-broker/penstock/mmap"
)

// recentBatches is how far behind the end a reader finds its place without reading a header.
const recentBatches = 16

// File is an open segment file, shared by reference count. Its bytes stay readable until the last Release,
// even if the segment is deleted or its log closed.
type File struct {
	data  *mmap.File
	store *Store
	index index
	trust trust
	refs  atomic.Int64

	// Boundaries that spare a reader the walk from an index entry. Each is true on its own and for ever, so
	// it does not matter how stale they are or in which order they are seen.
	recent [recentBatches]atomic.Uint64 // the starts of the latest batches
	served atomic.Uint64                // where the latest read stopped

	window    atomic.Uint64 // a span: the part of the mapping that is prefaulted
	warmBytes atomic.Int64  // bytes from here on were written moments ago, so they are in the page cache
	usedTick  atomic.Int64  // the store's tick at the latest read

	storedEntries int // how much of the index is in its file; guarded by Log.upkeepMu
}

// A span is a range of positions in one word, so that it is published atomically.
type span uint64

func makeSpan(fromBytes, toBytes int64) span { return span(fromBytes<<32 | toBytes) }
func (s span) fromBytes() int64              { return int64(s >> 32) }
func (s span) toBytes() int64                { return int64(uint32(s)) }

func (s *Store) openFile(seg *segment, flags int) (*File, error) {
	data, err := mmap.Open(seg.path(logSuffix), flags)
	if err != nil {
		return nil, err
	}
	return s.newFile(data), nil
}

func (s *Store) newFile(data *mmap.File) *File {
	f := &File{data: data, store: s}
	f.refs.Store(1)
	f.warmBytes.Store(maxSpan)
	f.trust.writtenBytes.Store(maxSpan)
	return f
}

// Fd returns the descriptor, for sendfile. It is valid until Release.
func (f *File) Fd() int { return f.data.Fd() }

// Release gives back the reference that Read took. It never blocks.
func (f *File) Release() {
	if f.refs.Add(-1) == 0 {
		go f.close() // unmapping, and freeing a deleted file's blocks, can take many milliseconds
	}
}

// releaseAndWait is Release for callers that may block.
func (f *File) releaseAndWait() {
	if f.refs.Add(-1) == 0 {
		f.close()
	}
}

func (f *File) acquire() bool {
	for refs := f.refs.Load(); refs > 0; refs = f.refs.Load() {
		if f.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
	return false
}

func (f *File) close() {
	if f.data.MappedBytes() > 0 {
		f.store.mappings.Add(-1)
	}
	if err := f.data.Close(); err != nil {
		f.store.logger.Warn("cannot close a segment", "error", err)
	}
}

func (f *File) markUsed() {
	if tick := f.store.tick.Load(); f.usedTick.Load() != tick {
		f.usedTick.Store(tick)
	}
}

// prefaulted reports whether a range can be touched through the mapping without a fault.
func (f *File) prefaulted(fromBytes, toBytes int64) bool {
	window := span(f.window.Load())
	return window.fromBytes() <= fromBytes && toBytes <= window.toBytes()
}

// cached reports whether a range can be sent without waiting for the disk.
func (f *File) cached(fromBytes, toBytes int64) bool {
	return fromBytes >= f.warmBytes.Load() || f.prefaulted(fromBytes, toBytes) || f.data.Cached(fromBytes, toBytes)
}
