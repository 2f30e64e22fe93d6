package segment

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Rewrite is one segment that is ready to replace a run of others. End it with Commit or Discard.
type Rewrite struct {
	log     *Log
	sources []*segment
	result  *segment
	file    *File
	draft   *draft
	changed bool // until then nothing is written, since the result equals its one source
}

// Rewrite copies the sealed segments whose base offsets run from first to last into one, through filter. That
// returns the batch itself, another that spans the same offsets, or nil to drop it. The result is nil if it would
// change nothing, and the error is ErrOutOfRange if the segments have been deleted.
//
// It blocks, but holds up nothing else. A log can have one Rewrite at a time, which must end before Close.
func (l *Log) Rewrite(first, last int64, filter func(batch.Batch) (batch.Batch, error)) (*Rewrite, error) {
	if l.drafting.Swap(true) {
		return nil, ErrRewriting
	}
	var d *draft
	sources, err := l.sealedRun(first, last)
	if err == nil {
		d, err = l.newDraft()
	}
	if err != nil {
		l.drafting.Store(false)
		return nil, err
	}
	r := &Rewrite{log: l, sources: sources, result: newSegment(l.dir, first), file: l.store.newFile(d.data), draft: d, changed: len(sources) > 1}
	r.result.gapLimit.Store(r.nextBaseOffset())
	if err := r.fill(filter); err != nil || !r.changed {
		r.Discard()
		return nil, err
	}
	return r, nil
}

func (l *Log) sealedRun(first, last int64) ([]*segment, error) {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := errors.Join(l.usable(), l.finishSwap()); err != nil {
		return nil, err
	}
	segments := l.view.Load().segments
	from := slices.IndexFunc(segments, func(s *segment) bool { return s.baseOffset == first })
	to := slices.IndexFunc(segments, func(s *segment) bool { return s.baseOffset == last })
	switch {
	case from < 0 || to < from:
		return nil, ErrOutOfRange
	case !segments[to].sealed.Load():
		return nil, fmt.Errorf("cannot rewrite %s, which is not sealed", segments[to].path(logSuffix))
	}
	return segments[from : to+1], nil
}

func (r *Rewrite) nextBaseOffset() int64 { return r.sources[len(r.sources)-1].seal.nextBaseOffset }

func (r *Rewrite) fill(filter func(batch.Batch) (batch.Batch, error)) error {
	for _, source := range r.sources {
		if err := r.copySegment(source, filter); err != nil {
			return err
		}
	}
	if !r.changed {
		return nil
	}
	// Records without timestamps age by the file's time.
	modified := r.sources[len(r.sources)-1].modified()
	return r.log.inOrder(r.draft.flush, func() error { return os.Chtimes(r.draft.data.Path(), modified, modified) }, r.draft.data.Sync)
}

func (r *Rewrite) copySegment(source *segment, filter func(batch.Batch) (batch.Batch, error)) error {
	f, err := r.log.store.acquire(source, true)
	if err != nil {
		return err
	}
	defer f.Release()
	f.trust.withdraw(source.sizeBytes()) // as in scanAfter
	_, err = source.scan(f.data, 0, source.loadEnd(), func(at boundary, b batch.Batch) error {
		kept, err := filter(b)
		if err == nil && !r.changed && (len(kept) != len(b) || &kept[0] != &b[0]) {
			r.changed = true
			err = r.draft.addPrefix(f.data, at.positionBytes())
		}
		if err != nil || kept == nil {
			return err
		}
		return r.add(kept, b)
	})
	return err
}

func (r *Rewrite) add(kept, original batch.Batch) error {
	if err := checkFraming(kept); err != nil {
		return err
	}
	switch s := r.result; {
	case kept.BaseOffset() != original.BaseOffset() || kept.LastOffset() != original.LastOffset():
		return fmt.Errorf("the filter moved the batch at offset %d", original.BaseOffset())
	case s.sizeBytes()+int64(len(kept)) > maxSpan || kept.LastOffset()-s.baseOffset >= maxSpan:
		return fmt.Errorf("the batch at offset %d does not fit in %s", kept.BaseOffset(), s.path(logSuffix))
	}
	r.result.extend(r.file, kept)
	if !r.changed {
		return nil
	}
	return r.draft.add(kept)
}

// Discard gives up the new segment.
func (r *Rewrite) Discard() {
	r.draft.discard()
	r.log.drafting.Store(false)
}
