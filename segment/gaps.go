package segment

import "github.com/penstock-broker/penstock/codec/batch"

// AllowGaps lets Append take batches that start beyond the log's end, at offsets up to upToOffset. A follower needs
// that to copy a compacted log as it is. It holds until the log is opened again or cut. It blocks.
func (l *Log) AllowGaps(upToOffset int64) error {
	if upToOffset >= maxOffset {
		return ErrOutOfRange
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := l.usable(); err != nil || upToOffset <= l.gapLimit.Load() {
		return err
	}
	if err := l.setNote(note{kind: gapsNote, offset: max(upToOffset, l.notes[gapsNote].offset)}); err != nil {
		return err
	}
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	l.gapLimit.Store(upToOffset)
	if s := l.view.Load().active(); s != nil {
		s.gapLimit.Store(upToOffset)
	}
	return nil
}

// lastOffsetOf returns where b would end if it were appended at endOffset, or after it where a gap is allowed.
func (l *Log) lastOffsetOf(b batch.Batch, endOffset int64) int64 {
	if baseOffset := b.BaseOffset(); baseOffset > endOffset && baseOffset <= l.gapLimit.Load() {
		return b.LastOffset()
	}
	return endOffset + int64(b.LastOffsetDelta())
}

// leap starts a segment at b if the gap before it is wider than a segment can span. The old one is sealed at once,
// as only its footer tells such a gap from a torn tail.
func (l *Log) leap(b batch.Batch) error {
	tooFar := func() bool { endOffset := l.EndOffset(); return l.lastOffsetOf(b, endOffset)-endOffset >= maxSpan }
	if !tooFar() {
		return nil
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.roomMu.Lock()
	err := l.usable()
	if err == nil && l.view.Load().active() == nil {
		err = l.roll(0) // or the log would seem to start at b
	}
	if err == nil && tooFar() {
		err = l.roll(b.BaseOffset())
	}
	l.roomMu.Unlock()
	if err != nil {
		return err
	}
	return l.sealRolled()
}
