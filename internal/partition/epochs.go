package partition

import (
	"slices"
	"sort"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// epochStart is the first offset written in a leader epoch.
type epochStart struct {
	epoch       int32
	startOffset int64
}

// epochs lists a partition's leader epochs. Both fields strictly increase, and
// the last entry is the current epoch.
type epochs []epochStart

// begin notes that an epoch starts at startOffset, unless it has begun before.
// An earlier epoch in which nothing was written is dropped.
func (es *epochs) begin(epoch int32, startOffset int64) {
	all := *es
	if len(all) > 0 && all[len(all)-1].epoch >= epoch {
		return
	}
	for len(all) > 0 && all[len(all)-1].startOffset >= startOffset {
		all = all[:len(all)-1]
	}
	all = append(all, epochStart{epoch, startOffset})
	*es = all
}

// trim drops the epochs that ended at or before the log's start.
func (es *epochs) trim(startOffset int64) {
	if i := es.indexAt(startOffset); i >= 0 {
		*es = slices.Delete(*es, 0, i)
		(*es)[0].startOffset = startOffset
	}
}

func (es *epochs) indexAt(offset int64) int {
	return sort.Search(len(*es), func(i int) bool { return (*es)[i].startOffset > offset }) - 1
}

// at returns the epoch that offset belongs to, or -1.
func (es *epochs) at(offset int64) int32 {
	if i := es.indexAt(offset); i >= 0 {
		return (*es)[i].epoch
	}
	return -1
}

// EpochEnd is where a leader epoch ended. Both fields are -1 if it is unknown.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// end returns the largest epoch not above the one asked for, and the offset
// where the next one starts.
func (es *epochs) end(epoch int32, logEndOffset int64) EpochEnd {
	all := *es
	next := sort.Search(len(all), func(i int) bool { return all[i].epoch > epoch })
	switch {
	case epoch == -1 || len(all) == 0 || epoch > all[len(all)-1].epoch:
		return EpochEnd{-1, -1}
	case next == len(all):
		return EpochEnd{epoch, logEndOffset}
	case next == 0:
		return EpochEnd{epoch, all[0].startOffset}
	default:
		return EpochEnd{all[next-1].epoch, all[next].startOffset}
	}
}

// EndOfEpoch tells a client how much of what it read in an epoch still stands.
func (p *Partition) EndOfEpoch(epoch int32) EpochEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.epochs.end(epoch, p.endOffset())
}

// Divergence returns nil if a reader at offset, whose last record was written
// in lastEpoch, has read nothing that this log lacks. Otherwise it returns the
// most that the two can share. A lastEpoch of -1 is not checked.
func (p *Partition) Divergence(offset int64, lastEpoch int32) (*EpochEnd, error) {
	if lastEpoch < 0 || (lastEpoch == p.LeaderEpoch() && offset <= p.endOffset()) {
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
