package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

// maxRepairPasses allows for damage that shows only once the damage before it is gone.
const maxRepairPasses = 4

// Change is one thing that Repair did to a run of offsets.
type Change struct {
	File                    string
	PositionBytes           int64 // in the file as it was
	FirstOffset, LastOffset int64
	// Corrected names what was put right. If it is empty, the offsets are lost and readers pass over them.
	Corrected string
}

// Repair makes the log in dir sound again, and does nothing if it is. It keeps every batch that is intact or has
// one flipped bit, at its own offset. The files that it replaces are first kept in a new directory inside dir,
// which it returns. The log must not be open. After an error or a crash, call it again.
func Repair(dir string) (changes []Change, keptIn string, err error) {
	store := NewStore(slog.New(slog.DiscardHandler))
	defer store.Close()
	r := repair{log: &Log{store: store, dir: dir}}
	err = r.run()
	return r.changes, r.keptIn, err
}

type repair struct {
	log     *Log // never opened: it lends its ways of changing the directory
	changes []Change
	keptIn  string
}

func (r *repair) run() error {
	for pass := 0; ; pass++ {
		found, err := verifyOnce(r.log.dir)
		if err != nil || len(found.Damage) == 0 {
			return err
		}
		if pass == maxRepairPasses {
			return fmt.Errorf("cannot repair: %w", found.Damage[0])
		}
		r.log.notes = found.survey.notes
		r.log.view.Store(newView(nil, found.StartOffset))
		r.log.checkpointed.Store(&found.survey.latest)
		if err := r.log.finishInterrupted(found.survey); err != nil {
			return err
		}
		for _, baseOffset := range slices.Sorted(maps.Keys(found.unsound)) {
			if err := r.replace(found, baseOffset); err != nil {
				return err
			}
		}
	}
}

// replace puts what can be saved of one segment in its place.
func (r *repair) replace(found *verification, baseOffset int64) (err error) {
	s := newSegment(r.log.dir, baseOffset)
	s.gapLimit.Store(found.gapLimit)
	data, err := mmap.Open(s.path(logSuffix), os.O_RDONLY)
	if err == nil {
		defer func() { err = errors.Join(err, data.Close()) }()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	endOffset, hasNext := found.baseOffsetAfter(baseOffset)
	v := &salvage{segment: s, limitOffset: baseOffset + maxSpan, epochs: found.rightEpochs[baseOffset]}
	if hasNext {
		v.limitOffset = min(v.limitOffset, endOffset)
	}
	if err := v.run(data, func(batch.Batch) error { return nil }); err != nil {
		return err
	}
	if !hasNext {
		// Offsets that are known to have been used are never given to other records.
		endOffset = max(v.nextOffset, found.survey.latest.point.offset())
	}
	if cutShort := v.reader.limitBytes < found.unsound[baseOffset]; v.skipping || cutShort || data == nil || endOffset > found.gapLimit {
		v.noteLoss(endOffset)
	}
	changes := v.changes

	steps := append([]func() error{func() error { return r.keep(s) }}, r.log.dropSpares()...)
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Corrected == "" }) {
		steps = append(steps, func() error {
			return r.log.setNote(note{kind: gapsNote, offset: max(endOffset, r.log.notes[gapsNote].offset)})
		})
	}
	if !hasNext {
		active := newSegment(s.dir, endOffset) // it is s itself if that is left with no offsets
		steps = append(steps, active.remove, func() error { return os.WriteFile(active.path(logSuffix), nil, 0o644) }, r.log.syncOwnDir)
	}
	steps = append(steps, r.rewriting(found.survey, v, data, endOffset)...)
	if err = r.log.inOrder(steps...); err == nil {
		r.changes = append(r.changes, changes...)
	}
	return err
}

// rewriting returns the steps that replace a segment's file. A checkpoint in the segment must survive, since its
// snapshot still knows the lost batches, but its position does not: so the segment is split there.
func (r *repair) rewriting(all *survey, v *salvage, data *mmap.File, endOffset int64) (steps []func() error) {
	write := func(from, to int64) {
		if from < to {
			steps = append(steps, func() error { return r.writePiece(v, data, from, to) })
		}
	}
	baseOffset, point := v.segment.baseOffset, &all.replay.point
	if all.latest.sequence > 0 && (point.baseOffset == baseOffset || all.latest.point.baseOffset == baseOffset) {
		if point.baseOffset == baseOffset {
			*point = recoveryPoint{baseOffset: min(point.offset(), endOffset), maxTimestamp: noTimestamp}
			write(point.baseOffset, endOffset)
			endOffset = point.baseOffset
		}
		store := func() error { return r.log.storeCheckpoint(*point, all.snapshot, os.O_SYNC) }
		steps = append(steps, store, store)
	}
	write(baseOffset, endOffset)
	return steps
}

// writePiece makes a sealed segment of the salvaged batches from one offset up to another.
func (r *repair) writePiece(v *salvage, data *mmap.File, fromOffset, toOffset int64) error {
	d, err := r.log.newDraft()
	if err != nil {
		return err
	}
	defer d.discard()
	piece, f := newSegment(r.log.dir, fromOffset), new(File)
	err = v.run(data, func(b batch.Batch) error {
		if b.BaseOffset() < fromOffset || b.BaseOffset() >= toOffset {
			return nil
		}
		piece.extend(f, b)
		return d.add(b)
	})
	if err != nil {
		return err
	}
	modified := v.segment.modified() // records without timestamps age by it
	return r.log.inOrder(
		d.flush, func() error { return os.Chtimes(d.data.Path(), modified, modified) }, d.data.Sync,
		r.log.removal(filepath.Base(piece.path(indexSuffix))), r.log.syncOwnDir,
		func() error { return os.Rename(d.data.Path(), piece.path(logSuffix)) },
		func() error { return piece.writeSealedIndex(f.index.entries(), toOffset) }, r.log.syncOwnDir)
}

// keep gives a segment's files second names, which takes no space, and copies the checkpoints, which are overwritten.
func (r *repair) keep(s *segment) error {
	if r.keptIn == "" {
		if err := r.startKeeping(); err != nil {
			return err
		}
	}
	for _, path := range []string{s.path(logSuffix), s.path(indexSuffix)} {
		if err := ignoreMissing(os.Link(path, filepath.Join(r.keptIn, filepath.Base(path)))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return cmp.Or(r.log.syncDir(r.keptIn), r.log.syncOwnDir())
}

func (r *repair) startKeeping() error {
	for number := 1; r.keptIn == ""; number++ {
		path := r.log.pathOf(fmt.Sprint("damaged.", number))
		if err := os.Mkdir(path, 0o755); err == nil {
			r.keptIn = path
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, name := range checkpointNames {
		content, err := os.ReadFile(r.log.pathOf(name))
		if err == nil {
			err = withFile(filepath.Join(r.keptIn, name), os.O_WRONLY|os.O_CREATE|os.O_SYNC, func(file *mmap.File) error { return file.Write(content, 0) })
		}
		if ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}
