package segment

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	logSuffix   = ".log"
	indexSuffix = ".sparse"
	nameDigits  = 20

	// maxSpan bounds a segment's bytes and its offsets, as in Kafka, so that both fit in a boundary.
	maxSpan = math.MaxInt32
	// maxOffset leaves room to add any span to an offset that is read from a name.
	offsetBits = 62
	maxOffset  = 1 << offsetBits
	// noTimestamp is Kafka's timestamp for a record that has none.
	noTimestamp = -1
)

// A boundary is a place between two batches of a segment: the offset after the earlier batch, relative to the
// segment's base, over the position of the later one. One word, so that it is published atomically; and as both
// halves only grow, boundaries compare like numbers.
type boundary uint64

func makeBoundary(relativeOffset, positionBytes int64) boundary {
	return boundary(relativeOffset<<32 | positionBytes)
}

func (b boundary) relativeOffset() int64 { return int64(b >> 32) }
func (b boundary) positionBytes() int64  { return int64(uint32(b)) }

// within reports whether b exceeds limit in neither offset nor position.
func (b boundary) within(limit boundary) bool {
	return b <= limit && uint32(b) <= uint32(limit)
}

// A segment is one .log file. It is active while it takes appends, rolled once a later one exists, and sealed
// when it has been synced, trimmed and given a complete index.
type segment struct {
	dir        string
	baseOffset int64

	end          atomic.Uint64 // a boundary; the bytes before it never change
	maxTimestamp atomic.Int64  // stored before end, so it covers at least the batches before end
	sealed       atomic.Bool
	seal         footer      // set before sealed
	suspect      atomic.Bool // damage was seen, so nothing is served unchecked
	// gapLimit is the last offset at which a batch may start after a gap. A batch's checksum does not cover its
	// offset, so beyond the limit a gap is damage.
	gapLimit atomic.Int64

	lentBytes atomic.Int64 // how far into the file ranges have been handed out
	stale     atomic.Bool  // the log has been cut, so the file may not be what end says

	// file holds one reference. It is always set until the segment is sealed; after that the cache may take it.
	file atomic.Pointer[File]

	openMu  sync.Mutex // makes concurrent readers share one opening
	openErr error      // why the file can never be opened again; guarded by openMu

	syncedBytes int64 // guarded by Log.syncMu
}

func newSegment(dir string, baseOffset int64) *segment {
	s := &segment{dir: dir, baseOffset: baseOffset}
	s.maxTimestamp.Store(noTimestamp)
	return s
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%0*d%s", nameDigits, s.baseOffset, suffix))
}

// parseName returns the base offset in the name of a segment's file.
func parseName(name, suffix string) (int64, bool) {
	digits, found := strings.CutSuffix(name, suffix)
	baseOffset, err := strconv.ParseUint(digits, 10, offsetBits)
	return int64(baseOffset), found && len(digits) == nameDigits && err == nil
}

func (s *segment) loadEnd() boundary          { return boundary(s.end.Load()) }
func (s *segment) offsetAt(at boundary) int64 { return s.baseOffset + at.relativeOffset() }
func (s *segment) endOffset() int64           { return s.offsetAt(s.loadEnd()) }
func (s *segment) sizeBytes() int64           { return s.loadEnd().positionBytes() }

// step checks the header of the batch at a boundary and returns the boundary after it, which must lie within
// limit. Every walk over stored batches goes through here, and so always advances and stays in bounds.
func (s *segment) step(at boundary, header batch.Batch, limit boundary) (boundary, error) {
	position, sizeBytes := at.positionBytes(), int64(header.Size())
	offsetCount := int64(header.LastOffsetDelta()) + 1
	baseOffset := header.BaseOffset()
	switch {
	case header.Magic() != 2 || sizeBytes < batch.HeaderBytes || offsetCount < 1:
		return at, s.damagedAt(at, "no batch header")
	case !s.mayStartAt(baseOffset, at):
		return at, s.damagedAt(at, "the batch starts at offset %d instead of %d", baseOffset, s.offsetAt(at))
	case position+sizeBytes > limit.positionBytes():
		return at, s.damagedAt(at, "a batch of %d bytes runs past the end at byte %d", sizeBytes, limit.positionBytes())
	case baseOffset-s.baseOffset+offsetCount > limit.relativeOffset():
		return at, s.damagedAt(at, "a batch of %d offsets runs past the segment's last offset", offsetCount)
	}
	return makeBoundary(baseOffset-s.baseOffset+offsetCount, position+sizeBytes), nil
}

// mayStartAt reports whether a batch or a segment with this base offset may follow a boundary.
func (s *segment) mayStartAt(baseOffset int64, at boundary) bool {
	return baseOffset == s.offsetAt(at) || baseOffset > s.offsetAt(at) && baseOffset <= s.gapLimit.Load()
}

func (s *segment) damagedAt(at boundary, format string, args ...any) error {
	return damaged(s.path(logSuffix), at.positionBytes(), format, args...)
}

// extend publishes a batch that has been written at the segment's end.
func (s *segment) extend(f *File, b batch.Batch) {
	at, maxTimestamp := s.loadEnd(), s.maxTimestamp.Load()
	f.index.note(indexEntry{at, maxTimestamp})
	if timestamp := largestTimestamp(b); timestamp > maxTimestamp {
		s.maxTimestamp.Store(timestamp)
	}
	s.end.Store(uint64(makeBoundary(b.LastOffset()+1-s.baseOffset, at.positionBytes()+int64(len(b)))))
}

// largestTimestamp is that of b's records. A batch that compaction has emptied keeps one in its header.
func largestTimestamp(b batch.Batch) int64 {
	if b.RecordCount() == 0 {
		return noTimestamp
	}
	return b.MaxTimestamp()
}

// acquire returns the segment's file with a reference taken, or nil if it is not open.
func (s *segment) acquire() *File {
	if f := s.file.Load(); f != nil && f.acquire() {
		return f
	}
	return nil
}

// markSealed records a footer that is in the segment's index file.
func (s *segment) markSealed(seal footer) {
	s.seal = seal
	s.maxTimestamp.Store(seal.maxTimestamp)
	s.end.Store(uint64(seal.end))
	s.sealed.Store(true)
}

// trim gives back an unsealed segment's reserved space. The segment must take no more appends.
func (s *segment) trim() error {
	data := s.file.Load().data
	fileBytes, err := data.SizeBytes()
	if err != nil || fileBytes <= s.sizeBytes() {
		return err
	}
	return data.Truncate(s.sizeBytes())
}

// remove deletes the segment's files, the index first so that none is ever left without its log.
func (s *segment) remove() error {
	if err := ignoreMissing(os.Remove(s.path(indexSuffix))); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(s.path(logSuffix)))
}
