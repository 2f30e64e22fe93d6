package replica

import (
	"slices"
	"sort"
)

// EpochStart is the first offset written in a leader epoch.
type EpochStart struct {
	Epoch       int32
	StartOffset int64
}

// Epochs lists the leader epochs of a log. Both fields strictly increase. On
// the leader the last entry is the current epoch, even before its first record.
type Epochs []EpochStart

// Begin notes that an epoch has a record at startOffset, or will. Call it for
// each batch that comes from another log or from disk.
func (es *Epochs) Begin(epoch int32, startOffset int64) {
	es.DropFrom(startOffset)
	if all := *es; len(all) == 0 || all[len(all)-1].Epoch < epoch {
		*es = append(*es, EpochStart{epoch, startOffset})
	}
}

// DropFrom forgets the epochs that have no record below endOffset.
func (es *Epochs) DropFrom(endOffset int64) {
	for len(*es) > 0 && (*es)[len(*es)-1].StartOffset >= endOffset {
		*es = (*es)[:len(*es)-1]
	}
}

// Trim drops the epochs that ended at or before the log's start.
func (es *Epochs) Trim(startOffset int64) {
	if i := es.indexAt(startOffset); i >= 0 {
		*es = slices.Delete(*es, 0, i)
		(*es)[0].StartOffset = startOffset
	}
}

func (es *Epochs) indexAt(offset int64) int {
	return sort.Search(len(*es), func(i int) bool { return (*es)[i].StartOffset > offset }) - 1
}

// At returns the epoch that offset belongs to, or -1.
func (es *Epochs) At(offset int64) int32 {
	if i := es.indexAt(offset); i >= 0 {
		return (*es)[i].Epoch
	}
	return -1
}

// EpochEnd is where a leader epoch ended. Both fields are -1 if it is unknown.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// End returns the largest epoch not above the one asked for, and the offset
// where the next one starts.
func (es *Epochs) End(epoch int32, logEndOffset int64) EpochEnd {
	all := *es
	if last := len(all) - 1; epoch == -1 || last < 0 || epoch > all[last].Epoch {
		return EpochEnd{-1, -1}
	} else if epoch == all[last].Epoch {
		return EpochEnd{epoch, logEndOffset}
	}
	next := sort.Search(len(all), func(i int) bool { return all[i].Epoch > epoch })
	if next == 0 {
		return EpochEnd{epoch, all[0].StartOffset}
	}
	return EpochEnd{all[next-1].Epoch, all[next].StartOffset}
}
