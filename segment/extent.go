package segment

import (
	"errors"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Extent describes a segment.
type Extent struct {
	BaseOffset int64
	EndOffset  int64 // after its last batch; the next segment may start later
	SizeBytes  int64
	// LatestMillis is the largest record timestamp, or the file's time if no record has one.
	LatestMillis int64
	Sealed       bool
}

// Extents lists the segments by offset. The last is the active one. It blocks.
func (l *Log) Extents() []Extent {
	segments := l.view.Load().segments
	extents := make([]Extent, len(segments))
	for i, s := range segments {
		sealed := s.sealed.Load() // first, so that a sealed segment's figures are final
		extents[i] = Extent{s.baseOffset, s.endOffset(), s.sizeBytes(), s.latestMillis(), sealed}
	}
	return extents
}

// Scan visits each batch that holds an offset from fromOffset up to toOffset, checked in full and valid only during
// the call. It passes over what is deleted meanwhile. It blocks.
func (l *Log) Scan(fromOffset, toOffset int64, visit func(batch.Batch) error) error {
	return l.withView(true, func(v *view) error {
		for _, s := range v.segments {
			if s.baseOffset >= toOffset || s.endOffset() <= fromOffset {
				continue
			}
			isBefore := func(e indexEntry) bool { return s.offsetAt(e.at) <= fromOffset }
			_, err := l.scanAfter(s, isBefore, func(_ boundary, b batch.Batch) error {
				switch {
				case b.BaseOffset() >= toOffset:
					return errStopScan
				case b.LastOffset() < fromOffset:
					return nil
				}
				fromOffset = b.LastOffset() + 1
				return visit(b)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// withView repeats work with a later view for as long as its segments are replaced under it.
func (l *Log) withView(mayBlock bool, work func(*view) error) error {
	for {
		v := l.view.Load()
		switch err := work(v); {
		case err == nil || !errors.Is(err, errReplaced):
			return err
		case l.view.Load() != v:
			continue
		case !mayBlock:
			return ErrWouldBlock
		}
		l.upkeepMu.Lock() // a cut holds it until the new view is there
		err := l.usable()
		l.upkeepMu.Unlock()
		if err != nil {
			return err
		}
	}
}

// Roll ends the active segment, unless it is empty, and seals it. It blocks.
func (l *Log) Roll() error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	if s := l.view.Load().active(); s != nil && s.sizeBytes() > 0 {
		if err := l.rollIfActive(s); err != nil {
			return err
		}
	}
	return l.sealRolled()
}
