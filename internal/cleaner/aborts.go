package cleaner

import (
	"sort"

	"github.com/penstock-broker/penstock/codec/batch"
)

// abortWindowOffsets is how far ahead aborted transactions are fetched. Each takes
// two offsets, so a window has at most 32,768 besides those open at its ends.
const abortWindowOffsets = 64 << 10

// abortFinder tells which batches were aborted, when they are shown to it in order.
type abortFinder struct {
	partition  Partition
	toOffset   int64
	byProducer map[int64][]Aborted // those that overlap the window, which ends at toOffset
}

func (f *abortFinder) isAborted(b batch.Batch) (bool, error) {
	if !b.Transactional() {
		return false, nil
	}
	offset := b.BaseOffset()
	if offset >= f.toOffset {
		all, err := f.partition.Aborted(offset, offset+abortWindowOffsets)
		if err != nil {
			return false, err
		}
		f.toOffset, f.byProducer = offset+abortWindowOffsets, map[int64][]Aborted{}
		for _, aborted := range all {
			f.byProducer[aborted.ProducerID] = append(f.byProducer[aborted.ProducerID], aborted)
		}
	}
	own := f.byProducer[b.ProducerID()]
	i := sort.Search(len(own), func(i int) bool { return own[i].MarkerOffset >= offset })
	return i < len(own) && own[i].FirstOffset <= offset, nil
}
