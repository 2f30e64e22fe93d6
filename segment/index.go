package segment

import (
	"sort"
	"sync/atomic"
)

// indexIntervalBytes is the least distance between index entries, and so the longest walk over headers. A full
// 1 GiB segment has at most 32,768 entries of 16 bytes in memory.
const (
	indexIntervalBytes = 32 << 10
	indexEntryBytes    = 16
)

// An indexEntry serves lookups by offset and by time: both of its fields only grow along a segment.
type indexEntry struct {
	at           boundary
	maxTimestamp int64 // the largest among the segment's batches before at
}

var segmentStart = indexEntry{maxTimestamp: noTimestamp}

// An index has one writer and any number of readers, who take no lock. The segment's start is not stored.
type index struct {
	room  atomic.Pointer[[]indexEntry] // replaced before count outgrows it
	count atomic.Int64
	last  int64 // the position of the latest entry; the writer's own
}

func (x *index) entries() []indexEntry {
	count := x.count.Load()
	if count == 0 {
		return nil
	}
	return (*x.room.Load())[:count]
}

// adopt starts an index from entries that were stored.
func (x *index) adopt(entries []indexEntry) {
	if len(entries) > 0 {
		x.room.Store(&entries)
		x.count.Store(int64(len(entries)))
		x.last = entries[len(entries)-1].at.positionBytes()
	}
}

// note is told of every batch's start, and keeps some.
func (x *index) note(entry indexEntry) {
	position := entry.at.positionBytes()
	if position-x.last < indexIntervalBytes {
		return
	}
	x.growFor(position)
	count := x.count.Load()
	(*x.room.Load())[count] = entry
	x.count.Store(count + 1)
	x.last = position
}

// growFor makes room for the entries of a segment of sizeBytes, so that note need not allocate.
func (x *index) growFor(sizeBytes int64) {
	needed := int(x.count.Load() + (sizeBytes-x.last)/indexIntervalBytes)
	if room := x.room.Load(); needed == 0 || room != nil && len(*room) >= needed {
		return
	}
	room := make([]indexEntry, needed+needed/2)
	copy(room, x.entries())
	x.room.Store(&room)
}

// lastWhere returns the last entry of the leading run that satisfies holds, or else the segment's start.
func lastWhere(entries []indexEntry, holds func(indexEntry) bool) indexEntry {
	count := sort.Search(len(entries), func(i int) bool { return !holds(entries[i]) })
	if count == 0 {
		return segmentStart
	}
	return entries[count-1]
}

// floor returns the last entry within limit.
func (x *index) floor(limit boundary) indexEntry {
	return lastWhere(x.entries(), func(e indexEntry) bool { return e.at.within(limit) })
}
