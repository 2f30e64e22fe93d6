package segment

import (
	"errors"
	"math"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Found is the record that a lookup by time chose. All fields are -1 if there is none.
type Found struct {
	Offset          int64
	TimestampMillis int64
	LeaderEpoch     int32
}

var notFound = Found{Offset: -1, TimestampMillis: noTimestamp, LeaderEpoch: -1}

// OffsetForTime returns the first record from the log's start up to limitOffset whose timestamp is at least
// timestampMillis. It blocks.
func (l *Log) OffsetForTime(timestampMillis, limitOffset int64) (found Found, err error) {
	err = l.withView(true, func(v *view) (err error) {
		found, err = l.findTime(v, timestampMillis, limitOffset)
		return err
	})
	return found, err
}

func (l *Log) findTime(v *view, timestampMillis, limitOffset int64) (Found, error) {
	found := notFound
	var records batch.Reader
	for _, s := range v.segments {
		if s.baseOffset >= limitOffset || found != notFound {
			break
		}
		if s.maxTimestamp.Load() < timestampMillis {
			continue
		}
		isEarlier := func(e indexEntry) bool { return e.maxTimestamp < timestampMillis || s.offsetAt(e.at) <= v.startOffset }
		_, err := l.scanAfter(s, isEarlier, func(at boundary, b batch.Batch) error {
			if b.BaseOffset() >= limitOffset {
				return errStopScan
			}
			if b.MaxTimestamp() < timestampMillis {
				return nil
			}
			return s.eachRecord(&records, at, b, func(r *batch.Record) bool {
				if r.Timestamp >= timestampMillis && r.Offset >= v.startOffset && r.Offset < limitOffset {
					found = Found{Offset: r.Offset, TimestampMillis: r.Timestamp, LeaderEpoch: b.LeaderEpoch()}
				}
				return found == notFound
			})
		})
		if err != nil {
			return notFound, err
		}
	}
	return found, nil
}

// OffsetOfMaxTime returns the first record with the largest timestamp, from the log's start on, among the batches
// below limitOffset. It blocks.
func (l *Log) OffsetOfMaxTime(limitOffset int64) (found Found, err error) {
	err = l.withView(true, func(v *view) (err error) {
		// The indexes count deleted records too, so they are trusted only if a live one bears them out.
		for _, fromOffset := range [...]int64{0, v.startOffset} {
			var largest int64
			if largest, err = l.maxTime(v, fromOffset, limitOffset); err != nil || largest == noTimestamp {
				found = notFound
				return err
			}
			if found, err = l.findTime(v, largest, limitOffset); err != nil || found.TimestampMillis == largest {
				return err
			}
		}
		return nil
	})
	return found, err
}

// maxTime returns the largest timestamp from fromOffset on among the batches below limitOffset.
func (l *Log) maxTime(v *view, fromOffset, limitOffset int64) (int64, error) {
	largest := int64(noTimestamp)
	var records batch.Reader
	for _, s := range v.segments {
		if s.baseOffset >= limitOffset {
			break
		}
		whole, skipOffset := s.baseOffset >= fromOffset, fromOffset
		if whole && s != v.active() && s.endOffset() <= limitOffset {
			largest = max(largest, s.maxTimestamp.Load())
			continue
		}
		if whole {
			skipOffset = limitOffset
		}
		isBelow := func(e indexEntry) bool { return s.offsetAt(e.at) <= skipOffset }
		entry, err := l.scanAfter(s, isBelow, func(at boundary, b batch.Batch) error {
			switch {
			case b.LastOffset() >= limitOffset:
				return errStopScan
			case b.BaseOffset() >= fromOffset:
				largest = max(largest, largestTimestamp(b))
				return nil
			}
			return s.eachRecord(&records, at, b, func(r *batch.Record) bool {
				if r.Offset >= fromOffset {
					largest = max(largest, r.Timestamp)
				}
				return true
			})
		})
		if err != nil {
			return noTimestamp, err
		}
		if whole {
			largest = max(largest, entry.maxTimestamp)
		}
	}
	return largest, nil
}

// scanAfter scans a segment from the last index entry that skippable accepts, and returns that entry. A segment
// that retention has just deleted counts as empty.
func (l *Log) scanAfter(s *segment, skippable func(indexEntry) bool, visit func(boundary, batch.Batch) error) (indexEntry, error) {
	f, err := l.store.acquire(s, true)
	if errors.Is(err, ErrOutOfRange) {
		return segmentStart, nil
	}
	if err != nil {
		return segmentStart, err
	}
	defer f.Release()
	f.trust.withdraw(s.sizeBytes()) // the scan may be cold, and make the kernel read ahead
	entry := lastWhere(f.index.entries(), skippable)
	_, err = s.scan(f.data, entry.at, s.loadEnd(), visit)
	if asDamage(err) != nil && s.stale.Load() {
		err = errReplaced
	}
	return entry, err
}

// eachRecord visits a batch's records until visit returns false, which also stops the scan.
func (s *segment) eachRecord(records *batch.Reader, at boundary, b batch.Batch, visit func(*batch.Record) bool) error {
	err := records.Reset(b, math.MaxInt32) // its inflated size was held to the broker's cap when it was produced
	if err == nil {
		for record := new(batch.Record); records.Next(record); {
			if !visit(record) {
				return errStopScan
			}
		}
		err = records.Err()
	}
	if err != nil {
		return s.damagedAt(at, "the batch's records cannot be read: %v", err)
	}
	return nil
}
