package partition

import (
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// The values that stand for a position instead of a time in FindOffset.
const (
	Latest       int64 = -1
	Earliest     int64 = -2
	MaxTimestamp int64 = -3
)

// FindOffset returns the first committed record at or after a time in Unix
// milliseconds, or one of the positions above. Fields that do not apply are -1,
// as are all of them when no record matches. Times and MaxTimestamp block.
func (p *Partition) FindOffset(timestampMillis int64) (segment.Found, error) {
	return p.findSettled(timestampMillis, p.HighWatermark)
}

// FindStableOffset is FindOffset for a log that ends at the last stable offset.
func (p *Partition) FindStableOffset(timestampMillis int64) (segment.Found, error) {
	return p.findSettled(timestampMillis, p.LastStableOffset)
}

var errUnsettled = errcode.New(errcode.OffsetNotAvailable, "the new leader has yet to learn how much the last one committed")

// findSettled refuses an answer that could lie below one that an earlier leader gave.
func (p *Partition) findSettled(timestampMillis int64, limit func() int64) (segment.Found, error) {
	settled := p.HighWatermark() >= p.role.Load().epochStartOffset
	found, err := p.findOffset(timestampMillis, limit())
	if err == nil && !settled && (timestampMillis == Latest || timestampMillis == MaxTimestamp || found.Offset < 0) {
		return found, errUnsettled
	}
	return found, err
}

func (p *Partition) findOffset(timestampMillis, limitOffset int64) (segment.Found, error) {
	found := segment.Found{Offset: -1, TimestampMillis: -1, LeaderEpoch: -1}
	switch timestampMillis {
	case Latest:
		found.Offset, found.LeaderEpoch = limitOffset, p.LeaderEpoch()
		return found, p.Err()
	case Earliest:
		p.mu.Lock()
		defer p.mu.Unlock()
		found.Offset = p.StartOffset()
		found.LeaderEpoch = p.state.epochs.At(found.Offset)
		return found, p.Err()
	}

	var err error
	// The record may be inside a compressed batch.
	p.store.whileInflating(maxInflatedBytes/2, func() {
		err = p.withLog(func(log *segment.Log) (err error) {
			if timestampMillis == MaxTimestamp {
				found, err = log.OffsetOfMaxTime(limitOffset)
			} else {
				found, err = log.OffsetForTime(timestampMillis, limitOffset)
			}
			return err
		})
	})
	if err != nil {
		return found, p.readError(err)
	}
	return found, nil
}
