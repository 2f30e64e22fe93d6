package segment

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/penstock-broker/penstock/mmap"
)

// Truncate durably erases every batch that holds an offset at or after offset, so the log may end before it. It then
// brings state, which must be empty, up to the log's end, as Open does. Ranges in flight keep their bytes.
//
// With ErrOutOfRange or ErrRewriting nothing has been done. After another error or a crash the log ends between
// the new end and the old; state then matches it, unless SyncFailed says that the log is lost until it is opened
// again. Truncate blocks, and must not overlap Append, MakeRoom or Mark.
func (l *Log) Truncate(offset int64, state State) error {
	return l.exclusively(func() error {
		v := l.view.Load()
		switch {
		case offset < v.startOffset || offset > v.endOffset():
			return ErrOutOfRange
		case v.active() == nil:
			return nil
		}
		err := l.cut(offset)
		return errors.Join(err, l.reload(state))
	})
}

// Restart discards every batch and makes the log start, and end, at offset. That also gives a new log its first
// offset. A crash leaves the old log or the empty one. Errors and overlaps are as for Truncate.
func (l *Log) Restart(offset int64) error {
	if offset < 0 || offset >= maxOffset {
		return ErrOutOfRange
	}
	return l.exclusively(func() error {
		err := l.setNote(note{kind: restartNote, offset: offset})
		if _, noted := l.notes[restartNote]; !noted {
			return err
		}
		return errors.Join(err, l.reload(nil)) // with no snapshot and no batch, it needs no state
	})
}

func (l *Log) exclusively(change func() error) error {
	if l.drafting.Swap(true) {
		return ErrRewriting
	}
	defer l.drafting.Store(false)
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	return change()
}

// cut changes the files, and must be followed by reload whatever happens. Each step leaves a prefix of the old log.
func (l *Log) cut(offset int64) error {
	_, err := l.Sync()
	if err = errors.Join(err, l.finishSwap()); err != nil {
		return err
	}
	segments := l.view.Load().segments
	i := len(segments) - 1
	for segments[i].baseOffset > offset {
		i--
	}
	s, later := segments[i], segments[i+1:]
	f, err := l.store.acquire(s, true)
	if err != nil {
		return err
	}
	defer f.Release()
	c := cursor{segment: s, file: f, end: s.loadEnd(), mayBlock: true}
	at, _, err := c.seek(0, c.limitAt(offset, maxSpan))
	if err != nil {
		return err
	}
	steps, err := l.rewindCheckpoints(s, at)
	if err != nil {
		return err
	}

	// A footer would call the next segment's absence damage, so the indexes go first.
	for _, gone := range slices.Backward(later) {
		steps = append(steps, func() error { return ignoreMissing(os.Remove(gone.path(indexSuffix))) })
	}
	steps = append(steps, func() error { return s.cutIndex(at) }, l.syncOwnDir)
	for _, gone := range slices.Backward(later) {
		steps = append(steps, gone.remove)
	}
	steps = append(steps, l.syncOwnDir)

	// A reader raises lentBytes and then checks stale, so it is either seen here or turned away.
	s.stale.Store(true)
	if s.lentBytes.Load() <= at.positionBytes() {
		return l.inOrder(append(steps, func() error { return l.cutInPlace(s, at) })...)
	}
	// Even after Release, a socket may hold the very pages that truncating would zero.
	d, err := l.newDraft()
	if err != nil {
		return err
	}
	defer d.discard()
	if err := errors.Join(d.addPrefix(f.data, at.positionBytes()), d.sync()); err != nil {
		return err
	}
	return l.inOrder(append(steps, func() error { return os.Rename(d.data.Path(), s.path(logSuffix)) }, l.syncOwnDir)...)
}

// cutIndex durably drops the footer and the entries from a boundary on.
func (s *segment) cutIndex(at boundary) error {
	entries, err := s.readIndex(at)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e indexEntry) bool { return e.at == at })
	return ignoreMissing(withFile(s.path(indexSuffix), os.O_WRONLY, func(file *mmap.File) error {
		return errors.Join(file.Truncate(indexFileBytes(len(entries))), file.Sync())
	}))
}

func (l *Log) cutInPlace(s *segment, at boundary) error {
	return withFile(s.path(logSuffix), os.O_WRONLY, func(file *mmap.File) error {
		if err := file.Truncate(at.positionBytes()); err != nil {
			return err
		}
		return l.failSync(file.Sync())
	})
}

// reload gives up the log's segments and recovers it from its directory. It needs upkeepMu.
func (l *Log) reload(state State) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	lentBytes := map[int64]int64{}
	for _, s := range l.view.Load().segments {
		s.stale.Store(true)
		lentBytes[s.baseOffset] = s.lentBytes.Load()
		l.store.retire(s, errReplaced)
	}
	l.undeleted, l.swapping, l.spare = nil, nil, nil
	l.tail.wakeBytes.Store(0)
	err := l.usable()
	if err == nil {
		err = l.load(state)
	}
	if err != nil {
		return l.failSync(fmt.Errorf("reopen %s: %w", l.dir, err))
	}
	for _, s := range l.view.Load().segments {
		s.lend(lentBytes[s.baseOffset])
	}
	return l.syncAll()
}

// lend records that a reader has been given the bytes up to a position.
func (s *segment) lend(toBytes int64) { raise(&s.lentBytes, toBytes) }
