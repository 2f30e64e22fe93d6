package segment

import (
	"errors"
	"os"
	"slices"
)

// A rewritten segment takes the place of others in three steps:
//
//  1. The synced draft is renamed to swap.BASE.NEXT. From here on it is the truth about the offsets from BASE to NEXT.
//  2. The segments in that range are removed.
//  3. The swap file gets its segment's name, and then an index.
//
// Recovery repeats 2 and 3 if it finds a swap file. No old file is written to, so ranges in flight keep their bytes.

// Commit takes a checkpoint and then puts the new segment in place, as one change that a crash keeps or undoes
// whole. After an error the log is sound, with either the old segments or the new one.
//
// No older checkpoint survives, so the snapshot need not describe the batches that the filter dropped.
func (r *Rewrite) Commit(m Mark, snapshot []byte) error {
	l := r.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := r.stage(m, snapshot); err != nil {
		r.Discard()
		return err
	}
	defer l.drafting.Store(false)
	s := r.result
	s.markSealed(footer{s.loadEnd(), s.maxTimestamp.Load(), r.nextBaseOffset(), len(r.file.index.entries())})
	s.file.Store(r.file) // outside the cache, since it could not be opened again by its name yet
	l.swapping = s

	l.roomMu.Lock()
	v := l.view.Load()
	i := slices.Index(v.segments, r.sources[0])
	l.view.Store(newView(slices.Concat(v.segments[:i], []*segment{s}, v.segments[i+len(r.sources):]), v.startOffset))
	l.roomMu.Unlock()
	for _, source := range r.sources {
		l.store.retire(source, errReplaced)
	}
	return l.finishSwap()
}

// stage does everything up to and including step 1.
func (r *Rewrite) stage(m Mark, snapshot []byte) error {
	l, next := r.log, r.nextBaseOffset()
	switch {
	case !slices.Contains(l.view.Load().segments, r.sources[0]): // retention goes oldest first
		return ErrOutOfRange
	case m.point.baseOffset < next:
		return errors.New("the mark is older than the segments that were rewritten")
	}
	// A recovery point is a position, which would mean nothing in the new file.
	checkpoint := func() error { return l.checkpoint(m, snapshot, os.O_SYNC) }
	noteGaps := func() error { return l.writeNote(note{kind: gapsNote, offset: max(next, l.notes[gapsNote].offset)}) }
	rename := func() error {
		return os.Rename(l.pathOf(draftName), l.pathOf(swapOf(r.result.baseOffset, next).name()))
	}
	return l.inOrder(append(l.dropSpares(), checkpoint, checkpoint, noteGaps, l.syncOwnDir, rename)...)
}

func swapOf(baseOffset, nextBaseOffset int64) note { return note{swapNote, baseOffset, nextBaseOffset} }

// replaces reports whether a swap takes the place of the segment with this base offset.
func (n note) replaces(baseOffset int64) bool { return n.offset <= baseOffset && baseOffset < n.extra }

// finishSwap does steps 2 and 3 if they are outstanding, which they must not be when any other segment is removed
// or replaced. It needs upkeepMu.
func (l *Log) finishSwap() error {
	s := l.swapping
	if s == nil {
		return nil
	}
	if err := l.moveIntoPlace(swapOf(s.baseOffset, s.seal.nextBaseOffset)); err != nil {
		return err
	}
	l.swapping = nil
	defer func() { s.file.Swap(nil).Release() }()
	writeIndex := func() error { return s.writeSealedIndex(s.file.Load().index.entries(), s.seal.nextBaseOffset) }
	return l.inOrder(l.syncOwnDir, writeIndex) // a reader rebuilds the index if this fails
}

// moveIntoPlace can be repeated until it succeeds. Its last change is not synced.
func (l *Log) moveIntoPlace(swap note) error {
	files, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	steps := []func() error{l.syncOwnDir}
	for _, file := range slices.Backward(files) { // each index before its log
		for _, suffix := range [...]string{indexSuffix, logSuffix} {
			if baseOffset, ok := parseName(file.Name(), suffix); ok && swap.replaces(baseOffset) {
				steps = append(steps, l.removal(file.Name()))
			}
		}
	}
	rename := func() error { return os.Rename(l.pathOf(swap.name()), newSegment(l.dir, swap.offset).path(logSuffix)) }
	return l.inOrder(append(steps, l.syncOwnDir, rename)...)
}

func (l *Log) removal(name string) func() error {
	return func() error { return ignoreMissing(os.Remove(l.pathOf(name))) }
}
