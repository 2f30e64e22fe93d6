package segment

import (
	"errors"
	"os"
	"slices"
	"time"
)

// Retain deletes the oldest segments that are past the retention age or size and wholly below limitOffset. That
// may include the active one, which leaves StartOffset equal to EndOffset. It blocks.
func (l *Log) Retain(now time.Time, limitOffset int64) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	return l.deleteLeading(func(v *view) int { return l.countExpired(v, now, limitOffset) })
}

// deleteLeading deletes as many segments as countIn says. It needs upkeepMu.
func (l *Log) deleteLeading(countIn func(*view) int) error {
	if err := l.finishSwap(); err != nil {
		return err
	}
	v := l.view.Load()
	count := countIn(v)
	var rollErr error
	if count > 0 && count == len(v.segments) {
		rollErr = l.rollIfActive(v.active()) // if a full disk refuses this, deleting the others matters all the more
		v = l.view.Load()
		count = min(countIn(v), len(v.rolled())) // an append may have come first
	}
	if count == 0 && len(l.undeleted) == 0 {
		return rollErr
	}
	// The name of the first segment that stays is what preserves the offsets, so it must be durable first.
	if _, err := l.Sync(); err != nil {
		return err
	}
	return errors.Join(rollErr, l.deleteOldest(count))
}

// DeleteBefore durably moves the log's start up to offset, which may lie inside a segment or a batch, and deletes the
// segments that are wholly below it. An offset beyond the end is ErrOutOfRange. It blocks.
func (l *Log) DeleteBefore(offset int64) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	switch {
	case offset > l.EndOffset():
		return ErrOutOfRange
	case offset <= l.StartOffset():
		return l.usable()
	}
	// The sync comes first, or a power cut could leave the log ending before its start.
	if _, err := l.Sync(); err != nil {
		return err
	}
	if err := l.setNote(note{kind: startNote, offset: offset}); err != nil {
		return err
	}
	l.roomMu.Lock()
	l.view.Store(newView(l.view.Load().segments, offset))
	l.roomMu.Unlock()
	if err := l.deleteLeading((*view).countBelowStart); err != nil {
		l.store.logger.Warn("cannot remove deleted records yet; retention tries again", "error", err)
	}
	return nil
}

// countBelowStart counts the segments that hold only deleted records.
func (v *view) countBelowStart() (count int) {
	for count < len(v.rolled()) && v.segments[count+1].baseOffset <= v.startOffset {
		count++
	}
	if s := v.active(); s != nil && count == len(v.rolled()) && s.sizeBytes() > 0 && s.endOffset() <= v.startOffset {
		count++
	}
	return count
}

// countExpired applies the log's start, the size limit and the age limit, in Kafka's order.
func (l *Log) countExpired(v *view, now time.Time, limitOffset int64) int {
	options, count := l.options.Load(), v.countBelowStart()
	deletable := func() bool {
		if count == len(v.segments) {
			return false
		}
		s := v.segments[count]
		return s.endOffset() <= limitOffset && (s != v.active() || s.sizeBytes() > 0)
	}
	excessBytes := v.sizeBytes() - options.RetentionBytes
	for _, s := range v.segments[:count] {
		excessBytes -= s.sizeBytes()
	}
	for options.RetentionBytes >= 0 && deletable() && v.segments[count].sizeBytes() <= excessBytes {
		excessBytes -= v.segments[count].sizeBytes()
		count++
	}
	for options.RetentionAge >= 0 && deletable() && v.segments[count].latestMillis() < now.UnixMilli()-options.RetentionAge.Milliseconds() {
		count++
	}
	return count
}

// latestMillis returns the largest record timestamp, or the file's time if no record has one.
func (s *segment) latestMillis() int64 {
	if maxTimestamp := s.maxTimestamp.Load(); maxTimestamp != noTimestamp {
		return maxTimestamp
	}
	return s.modified().UnixMilli()
}

// modified returns the file's time, or the present if that is unknown.
func (s *segment) modified() time.Time {
	info, err := os.Stat(s.path(logSuffix))
	if err != nil {
		return time.Now()
	}
	return info.ModTime()
}

func (l *Log) rollIfActive(s *segment) error {
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	if l.view.Load().active() != s {
		return nil
	}
	return l.roll(0)
}

// deleteOldest deletes synced, rolled segments, oldest first so that a crash leaves no hole. It needs upkeepMu.
func (l *Log) deleteOldest(count int) error {
	l.roomMu.Lock()
	v := l.view.Load()
	l.view.Store(newView(slices.Clone(v.segments[count:]), max(v.startOffset, v.segments[count].baseOffset)))
	l.roomMu.Unlock()
	for _, s := range v.segments[:count] {
		l.store.retire(s, ErrOutOfRange)
	}
	l.undeleted = append(l.undeleted, v.segments[:count]...)
	for len(l.undeleted) > 0 {
		if err := l.inOrder(l.undeleted[0].remove); err != nil {
			return err
		}
		l.undeleted = l.undeleted[1:]
	}
	l.undeleted = nil
	return l.syncDir(l.dir)
}
