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

// OffsetForTime returns the first record below limitOffset whose timestamp is at least timestampMillis. It blocks.
func (l *Log) OffsetForTime(timestampMillis, limitOffset int64) (Found, error) {
	v, found := l.view.Load(), notFound
	var records batch.Reader
	for _, s := range v.segments {
		if s.baseOffset >= limitOffset || found != notFound {
			break
		}
		if s.maxTimestamp.Load() < timestampMillis {
			continue
		}
		isEarlier := func(e indexEntry) bool { return e.maxTimestamp < timestampMillis }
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

// OffsetOfMaxTime returns the first record with the largest timestamp among the batches below limitOffset. It blocks.
func (l *Log) OffsetOfMaxTime(limitOffset int64) (Found, error) {
	v, maxTimestamp := l.view.Load(), int64(noTimestamp)
	for _, s := range v.segments {
		if s.baseOffset >= limitOffset {
			break
		}
		if s != v.active() && s.endOffset() <= limitOffset {
			maxTimestamp = max(maxTimestamp, s.maxTimestamp.Load())
			continue
		}
		isBelow := func(e indexEntry) bool { return s.offsetAt(e.at) <= limitOffset }
		entry, err := l.scanAfter(s, isBelow, func(_ boundary, b batch.Batch) error {
			if b.LastOffset() >= limitOffset {
				return errStopScan
			}
			maxTimestamp = max(maxTimestamp, b.MaxTimestamp())
			return nil
		})
		if err != nil {
			return notFound, err
		}
		maxTimestamp = max(maxTimestamp, entry.maxTimestamp)
	}
	if maxTimestamp == noTimestamp {
		return notFound, nil
	}
	return l.OffsetForTime(maxTimestamp, limitOffset)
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
	entry := lastWhere(f.index.entries(), skippable)
	_, err = s.scan(f.data, entry.at, s.loadEnd(), visit)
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
