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
	v := l.view.Load()
	count := l.countExpired(v, now, limitOffset)
	var rollErr error
	if count > 0 && count == len(v.segments) {
		rollErr = l.rollIfActive(v.active()) // if a full disk refuses this, deleting the others matters all the more
		v = l.view.Load()
		count = min(l.countExpired(v, now, limitOffset), len(v.rolled())) // an append may have come first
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

// countExpired applies the size limit and then the age limit, in Kafka's order.
func (l *Log) countExpired(v *view, now time.Time, limitOffset int64) int {
	options, count := l.options.Load(), 0
	deletable := func() bool {
		if count == len(v.segments) {
			return false
		}
		s := v.segments[count]
		return s.endOffset() <= limitOffset && (s != v.active() || s.sizeBytes() > 0)
	}
	excessBytes := v.sizeBytes() - options.RetentionBytes
	for options.RetentionBytes >= 0 && deletable() && v.segments[count].sizeBytes() <= excessBytes {
		excessBytes -= v.segments[count].sizeBytes()
		count++
	}
	for options.RetentionAge >= 0 && deletable() && v.segments[count].olderThan(now.UnixMilli()-options.RetentionAge.Milliseconds()) {
		count++
	}
	return count
}

// olderThan goes by the largest record timestamp, or by the file's time if no record has one.
func (s *segment) olderThan(timestampMillis int64) bool {
	if maxTimestamp := s.maxTimestamp.Load(); maxTimestamp != noTimestamp {
		return maxTimestamp < timestampMillis
	}
	info, err := os.Stat(s.path(logSuffix))
	return err == nil && info.ModTime().UnixMilli() < timestampMillis
}

func (l *Log) rollIfActive(s *segment) error {
	l.roomMu.Lock()
	defer l.roomMu.Unlock()
	if l.view.Load().active() != s {
		return nil
	}
	return l.roll()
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
		if err := l.undeleted[0].remove(); err != nil {
			return err
		}
		l.undeleted = l.undeleted[1:]
	}
	l.undeleted = nil
	return l.syncDir(l.dir)
}
