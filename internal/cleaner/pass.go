package cleaner

import (
	"errors"
	"math"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/segment"
)

// anyInflatedBytes sets no limit, because a batch was held to one when it was produced.
const anyInflatedBytes = math.MaxInt32

// Partition is what a pass needs from the owner of the log.
type Partition interface {
	// Interrupted returns an error once the pass must stop. It is asked for each batch.
	Interrupted() error
	// Aborted lists the aborted transactions that overlap a range of offsets, in the order of their markers.
	Aborted(fromOffset, toOffset int64) ([]Aborted, error)
	// Producers lists the producers that have not expired, by id.
	Producers() map[int64]Producer
	// Commit ends r. First it must durably forget the aborted transactions
	// whose marker is below forgetOffset: their records are gone, and r removes some of the markers.
	Commit(r *segment.Rewrite, forgetOffset int64) error
}

// Aborted is an aborted transaction.
type Aborted struct{ ProducerID, FirstOffset, MarkerOffset int64 }

// Producer says which batch carries a producer's state.
type Producer struct {
	Epoch int16
	// LastOffset is that of its last data batch, or -1 if its epoch has only a marker.
	LastOffset int64
}

// Pass is one cleaning of a log.
type Pass struct {
	Log       *segment.Log
	Partition Partition
	Settings  *config.Topic
	Plan      Plan
	Now       time.Time
	// KeyMapBytes bounds the key map.
	KeyMapBytes int64
}

// Result says what a pass did.
type Result struct {
	CleanedOffset int64
	// Partial is set if the key map filled before the plan's last offset.
	Partial                 bool
	BeforeBytes, AfterBytes int64 // of the segments that it went over
}

// Run cleans the log. After an error the log is sound, and some of its segments
// may have been cleaned. It blocks.
func (p *Pass) Run() (Result, error) {
	keys, err := newKeyMap(p.Plan.limitOffset-p.Plan.dirtyOffset, p.KeyMapBytes)
	if err != nil {
		return Result{}, err
	}
	defer keys.close()
	mappedOffset, err := p.learnKeys(keys)
	if err != nil {
		return Result{}, err
	}

	extents := sealedBelow(p.Log.Extents(), mappedOffset)
	result := Result{CleanedOffset: mappedOffset, Partial: mappedOffset < p.Plan.limitOffset}
	s := newSieve(p, keys, mappedOffset, extents)
	// Oldest first, so that no crash leaves a value whose tombstone is gone.
	for len(extents) > 0 {
		run := extents[:countMergeable(extents, p.Settings.SegmentBytes)]
		if err := p.cleanRun(s, run); err != nil {
			return Result{}, err
		}
		extents = extents[len(run):]
	}
	result.BeforeBytes, result.AfterBytes = s.readBytes, s.keptBytes
	return result, p.Log.SetCleaned(segment.Cleaned{Offset: mappedOffset, HorizonMillis: s.pendingMillis})
}

// learnKeys maps the dirty records that count, and returns the offset that it reached.
func (p *Pass) learnKeys(keys *keyMap) (mappedOffset int64, err error) {
	from, to := p.Plan.dirtyOffset, p.Plan.limitOffset
	aborts := abortFinder{partition: p.Partition}
	var reader batch.Reader
	var record batch.Record
	mappedOffset = to
	err = p.Log.Scan(from, to, func(b batch.Batch) error {
		if err := p.Partition.Interrupted(); err != nil || b.Control() {
			return err
		}
		if aborted, err := aborts.isAborted(b); err != nil || aborted {
			return err
		}
		_ = reader.Reset(b, anyInflatedBytes) // Err repeats it
		for reader.Next(&record) {
			if record.Key != nil && record.Offset >= from && record.Offset < to && !keys.put(record.Key, record.Offset) {
				mappedOffset = record.Offset
				return errStop
			}
		}
		return unreadable(b, reader.Err())
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return mappedOffset, err
}

func sealedBelow(extents []segment.Extent, offset int64) []segment.Extent {
	count := 0
	for count < len(extents) && extents[count].Sealed && extents[count].BaseOffset < offset {
		count++
	}
	return extents[:count]
}

// countMergeable returns how many of the leading segments fit in one, however little is removed.
func countMergeable(extents []segment.Extent, segmentBytes int64) int {
	count, sizeBytes := 1, extents[0].SizeBytes
	for _, next := range extents[1:] {
		sizeBytes += next.SizeBytes
		if next.SizeBytes > 0 && (sizeBytes > segmentBytes || next.EndOffset-extents[0].BaseOffset > math.MaxInt32) {
			break
		}
		count++
	}
	return count
}

func (p *Pass) cleanRun(s *sieve, run []segment.Extent) error {
	rewrite, err := p.Log.Rewrite(run[0].BaseOffset, run[len(run)-1].BaseOffset, s.filter)
	if err != nil || rewrite == nil {
		return err
	}
	return p.Partition.Commit(rewrite, s.forgetOffset)
}
