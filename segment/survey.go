package segment

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

// A survey is what a log's directory says before any batch is read. It decides what is damage and what a crash
// explains, for recovery and for Verify alike, and changes nothing.
type survey struct {
	checkpoints
	notes      notes
	litter     []string // files that a crash left and that mean nothing
	segments   []*segment
	expired    []*segment // below the log's start: retention did not get to remove them
	footers    []*footer  // by segment; nil where there is none
	lastSealed int        // the last segment with a footer, or -1
}

func takeSurvey(dir string) (*survey, error) {
	// The checkpoints come first, so that beside a running broker they promise no more than the listing holds.
	all, err := readCheckpoints(dir, checkpointNames[:]...)
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	v := &survey{checkpoints: all, notes: notes{}, lastSealed: -1}
	indexed := v.list(dir, files)
	if restart, found := v.notes[restartNote]; found {
		return surveyOfRestart(restart, files), nil
	}
	for len(v.segments) > 1 && v.segments[1].baseOffset <= v.startOffset() {
		v.expired, v.segments = append(v.expired, v.segments[0]), v.segments[1:]
	}
	v.footers = make([]*footer, len(v.segments))
	for i, s := range v.segments {
		if !indexed[s.baseOffset] {
			continue
		}
		if v.footers[i], err = s.readFooter(); err != nil {
			return nil, err
		}
		if v.footers[i] != nil {
			v.lastSealed = i
		}
	}
	return v, nil
}

// surveyOfRestart describes a log that is being discarded: all its other files are litter.
func surveyOfRestart(restart note, files []os.DirEntry) *survey {
	v := &survey{notes: notes{restartNote: restart}, lastSealed: -1}
	for _, file := range files {
		name := file.Name()
		_, isLog := parseName(name, logSuffix)
		_, isIndex := parseName(name, indexSuffix)
		_, isNote := parseNote(name)
		isCheckpoint := slices.Contains(checkpointNames[:], name) || slices.Contains(spareNames[:], name)
		if isLog || isIndex || isCheckpoint || name == draftName || isNote && name != restart.name() {
			v.litter = append(v.litter, name)
		}
	}
	return v
}

// list sorts the files by kind, and returns the base offsets that have an index. A swap file stands in for the
// segments that it replaces.
func (v *survey) list(dir string, files []os.DirEntry) (indexed map[int64]bool) {
	var baseOffsets []int64
	indexed = map[int64]bool{}
	for _, file := range files {
		if baseOffset, ok := parseName(file.Name(), logSuffix); ok {
			baseOffsets = append(baseOffsets, baseOffset)
		} else if baseOffset, ok := parseName(file.Name(), indexSuffix); ok {
			indexed[baseOffset] = true
		} else if n, ok := parseNote(file.Name()); ok {
			v.addNote(n)
		} else if file.Name() == draftName || !v.known && slices.Contains(spareNames[:], file.Name()) {
			v.litter = append(v.litter, file.Name()) // a repair removes the checkpoints, and may move every position
		}
	}
	if swap, found := v.notes[swapNote]; found {
		baseOffsets = append(slices.DeleteFunc(baseOffsets, swap.replaces), swap.offset)
		slices.Sort(baseOffsets)
		delete(indexed, swap.offset)
	}
	for _, baseOffset := range baseOffsets {
		s := newSegment(dir, baseOffset)
		s.gapLimit.Store(v.notes[gapsNote].offset)
		v.segments = append(v.segments, s)
	}
	return indexed
}

// addNote keeps the higher of two notes of one kind, which a restored backup can leave.
func (v *survey) addNote(n note) {
	if other, found := v.notes[n.kind]; found {
		if other.offset > n.offset {
			n, other = other, n
		}
		v.litter = append(v.litter, other.name())
	}
	v.notes[n.kind] = n
}

// fileOf returns the file that holds a segment's batches.
func (v *survey) fileOf(s *segment) string {
	if swap := v.notes[swapNote]; swap.replaces(s.baseOffset) {
		return filepath.Join(s.dir, swap.name())
	}
	return s.path(logSuffix)
}

// checkPointExists reports a recovery point whose segment is gone, unless retention can have taken it.
func (v *survey) checkPointExists(dir string) error {
	point := v.latest.point
	if point.offset() == 0 || len(v.segments) > 0 && point.offset() <= v.segments[0].baseOffset {
		return nil
	}
	for _, s := range v.segments {
		if s.baseOffset == point.baseOffset {
			return nil
		}
	}
	return newSegment(dir, point.baseOffset).damagedAt(0, "the file is missing, but the log was synced up to offset %d", point.offset())
}

func (v *survey) startOffset() int64 {
	recorded := max(v.latest.startOffset, v.notes[startNote].offset, v.notes[restartNote].offset)
	if len(v.segments) == 0 {
		return recorded
	}
	return max(recorded, v.segments[0].baseOffset)
}

func (v *survey) isLast(i int) bool { return i == len(v.segments)-1 }

// trustedFooter returns segment i's footer if the files around it agree with it, and nil if the segment must be scanned.
func (v *survey) trustedFooter(i int, fileBytes int64) (*footer, error) {
	s, seal := v.segments[i], v.footers[i]
	switch {
	case seal == nil || fileBytes != seal.end.positionBytes():
		return nil, nil
	case !v.isLast(i) && v.segments[i+1].baseOffset == seal.nextBaseOffset:
		return seal, nil
	case v.known && (v.isLast(i) || v.segments[i+1].baseOffset > seal.nextBaseOffset):
		return nil, newSegment(s.dir, seal.nextBaseOffset).damagedAt(0, "the file is missing")
	}
	return nil, nil
}

// syncedBytes returns how much of segment i is known to have been synced, as far as that is known in bytes.
func (v *survey) syncedBytes(i int) int64 {
	if seal := v.footers[i]; seal != nil {
		return seal.end.positionBytes()
	}
	if v.segments[i].baseOffset == v.latest.point.baseOffset {
		return v.latest.point.at.positionBytes()
	}
	return 0
}

// An ending is what follows a segment's last good batch.
type ending int

const (
	endsClean ending = iota // nothing, or reserved space, or bytes that the next segment shows to be no part of the log
	endsInGap               // nothing, but the next segment starts later: what a repair leaves
	endsTorn                // an unsynced write that a crash cut short; the log ends here
)

// judge explains why the scan of segment i stopped at end with scanErr, or returns the damage.
func (v *survey) judge(i int, data *mmap.File, end boundary, fileBytes int64, scanErr error) (ending, error) {
	if scanErr != nil && asDamage(scanErr) == nil {
		return 0, scanErr
	}
	s := v.segments[i]
	damage := s.stopCause(end, scanErr)
	if end.positionBytes() < v.syncedBytes(i) {
		return 0, damage
	}
	if v.isLast(i) {
		return v.judgeTail(s, data, end, fileBytes, damage)
	}
	nextBaseOffset := v.segments[i+1].baseOffset
	switch {
	case s.offsetAt(end) == nextBaseOffset:
		return endsClean, nil
	case s.offsetAt(end) > nextBaseOffset:
		return 0, v.segments[i+1].damagedAt(0, "the segment before it runs on to offset %d", s.offsetAt(end))
	case scanErr == nil && s.mayStartAt(nextBaseOffset, end) && v.wasSynced(i):
		return endsClean, nil
	case !v.known && scanErr == nil:
		return endsInGap, nil
	case scanErr == nil && v.footers[i] != nil && v.footers[i].end == end:
		return endsClean, nil // whether the gap is meant is for trustedFooter to say
	case v.wasSynced(i):
		return 0, damage
	}
	return endsTorn, nil
}

// wasSynced reports whether all of rolled segment i must be taken to have been synced.
func (v *survey) wasSynced(i int) bool {
	return !v.known || i <= v.lastSealed || v.segments[i].baseOffset < v.latest.point.baseOffset
}

// stopCause says why there is no batch at end, where a scan stopped with scanErr.
func (s *segment) stopCause(end boundary, scanErr error) error {
	if scanErr != nil {
		return scanErr
	}
	return s.damagedAt(end, "the file ends at offset %d, short of what was written to it", s.offsetAt(end))
}

func (v *survey) judgeTail(s *segment, data *mmap.File, end boundary, fileBytes int64, damage error) (ending, error) {
	blank, err := zeroFrom(data, end.positionBytes(), fileBytes)
	if err != nil || blank {
		return endsClean, err
	}
	if v.known {
		return endsTorn, nil // unsynced pages reach the disk in any order, so good batches may follow
	}
	follows, err := s.batchFollows(data, end, fileBytes)
	if err == nil && follows {
		err = damage
	}
	return endsTorn, err
}

// scanLimit is the limit for scanning a file whose end is not known.
func scanLimit(fileBytes int64) boundary { return makeBoundary(maxSpan, min(fileBytes, maxSpan)) }

func allZero(p []byte) bool { return bytes.Count(p, []byte{0}) == len(p) }

// zeroFrom reports whether a file holds only zeros from a position on.
func zeroFrom(data *mmap.File, positionBytes, fileBytes int64) (bool, error) {
	if positionBytes >= fileBytes {
		return true, nil
	}
	buffer := getBuffer()
	defer buffers.Put(buffer)
	for readBytes := int64(4 << 10); ; readBytes = min(2*readBytes, maxScanBytes) {
		next, found := data.NextData(positionBytes)
		if !found || next >= fileBytes {
			return true, nil
		}
		piece := buffer[:min(readBytes, fileBytes-next)]
		clear(piece) // a running broker may trim the file meanwhile
		if err := data.Read(piece, next); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return false, err
		}
		if !allZero(piece) {
			return false, nil
		}
		positionBytes = next + int64(len(piece))
	}
}

// batchFollows reports whether a valid batch with later offsets starts anywhere after a boundary.
func (s *segment) batchFollows(data *mmap.File, after boundary, fileBytes int64) (bool, error) {
	buffer := getBuffer()
	defer buffers.Put(buffer)
	limit := scanLimit(fileBytes)
	reader := scanner{data: data, limitBytes: limit.positionBytes(), buffer: buffer[:], readBytes: maxScanBytes}
	for position := after.positionBytes() + 1; position+batch.HeaderBytes <= limit.positionBytes(); position++ {
		header, err := reader.bytesAt(position, batch.HeaderBytes)
		if err != nil {
			return false, err
		}
		relativeOffset := batch.Batch(header).BaseOffset() - s.baseOffset
		if batch.Batch(header).Magic() != 2 || relativeOffset <= after.relativeOffset() || relativeOffset > maxSpan {
			continue
		}
		if _, _, err := s.readBatch(&reader, makeBoundary(relativeOffset, position), limit); asDamage(err) == nil {
			return err == nil, err
		}
	}
	return false, nil
}
