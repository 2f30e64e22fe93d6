package partition

import (
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
)

// EpochEnd is where a leader epoch ended. Both fields are -1 if it is unknown.
type EpochEnd = replica.EpochEnd

// EndOfEpoch tells a client how much of what it read in an epoch still stands.
func (p *Partition) EndOfEpoch(epoch int32) EpochEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.epochs.End(epoch, p.EndOffset())
}

// Divergence returns nil if a reader at offset, whose last record was written
// in lastEpoch, has read nothing that this log lacks. Otherwise it returns the
// most that the two can share. A lastEpoch of -1 is not checked.
func (p *Partition) Divergence(offset int64, lastEpoch int32) (*EpochEnd, error) {
	if lastEpoch < 0 || (lastEpoch == p.LeaderEpoch() && offset <= p.EndOffset()) {
		return nil, nil
	}
	switch end := p.EndOfEpoch(lastEpoch); {
	case end.EndOffset < 0:
		return nil, errcode.New(errcode.OffsetOutOfRange, "%s has no leader epoch %d", p.ID, lastEpoch)
	case offset < p.StartOffset():
		return nil, p.outOfRange(offset)
	case end.Epoch < lastEpoch || end.EndOffset < offset:
		return new(end), nil
	default:
		return nil, nil
	}
}
