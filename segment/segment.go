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
	baseOffset, err := strconv.ParseUint(digits, 10, 62)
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
	switch {
	case header.Magic() != 2 || sizeBytes < batch.HeaderBytes || offsetCount < 1:
		return at, s.damagedAt(at, "no batch header")
	case header.BaseOffset() != s.offsetAt(at): // the checksum does not cover it
		return at, s.damagedAt(at, "the batch starts at offset %d instead of %d", header.BaseOffset(), s.offsetAt(at))
	case position+sizeBytes > limit.positionBytes():
		return at, s.damagedAt(at, "a batch of %d bytes runs past the end at byte %d", sizeBytes, limit.positionBytes())
	case at.relativeOffset()+offsetCount > limit.relativeOffset():
		return at, s.damagedAt(at, "a batch of %d offsets runs past the segment's last offset", offsetCount)
	}
	return at + makeBoundary(offsetCount, sizeBytes), nil
}

func (s *segment) damagedAt(at boundary, format string, args ...any) error {
	return damaged(s.path(logSuffix), at.positionBytes(), format, args...)
}

// extend publishes a batch that has been written at the segment's end.
func (s *segment) extend(f *File, b batch.Batch) {
	at, maxTimestamp := s.loadEnd(), s.maxTimestamp.Load()
	f.index.note(indexEntry{at, maxTimestamp})
	if b.MaxTimestamp() > maxTimestamp {
		s.maxTimestamp.Store(b.MaxTimestamp())
	}
	s.end.Store(uint64(at + makeBoundary(int64(b.LastOffsetDelta())+1, int64(len(b)))))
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
