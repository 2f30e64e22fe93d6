package segment

import "errors"

// Open recovers the log in dir, which must exist, and brings state up to its end. It reads only the batches after
// the latest checkpoint, unless an index or the snapshot has to be rebuilt. A torn tail is cut and logged; damage
// in synced data is a *DamageError, and then nothing is cut.
func (s *Store) Open(dir string, o Options, state State) (*Log, error) {
	l := &Log{store: s, dir: dir}
	l.SetOptions(o)
	if err := l.load(state); err != nil {
		return nil, err
	}
	return l, nil
}

// load gives the log a view of what is in its directory.
func (l *Log) load(state State) error {
	found, err := takeSurvey(l.dir)
	if err != nil {
		return err
	}
	l.notes = found.notes
	if err := l.finishInterrupted(found); err != nil {
		return err
	}
	r := recovery{survey: found, log: l, state: state}
	if err = r.run(); err != nil {
		for _, s := range found.segments {
			l.store.retire(s, ErrClosed)
		}
	}
	if errors.Is(err, errEndsBeforeStart) {
		if err = l.setNote(note{kind: restartNote, offset: found.startOffset()}); err == nil {
			err = l.load(nil)
		}
	}
	return err
}

// errEndsBeforeStart means that a cut or a repair has left only deleted records.
var errEndsBeforeStart = errors.New("the log ends before its start")

// finishInterrupted makes the directory what the survey took it for.
func (l *Log) finishInterrupted(found *survey) error {
	var steps []func() error
	for _, name := range found.litter {
		steps = append(steps, l.removal(name))
	}
	if swap, interrupted := l.notes[swapNote]; interrupted {
		delete(l.notes, swapNote)
		steps = append(steps, func() error { return l.moveIntoPlace(swap) }, l.syncOwnDir)
	}
	if restart, interrupted := l.notes[restartNote]; interrupted {
		// The note turns into the start note, once all else is durably gone.
		delete(l.notes, restartNote)
		l.notes[startNote] = restart
		steps = append(steps, l.syncOwnDir, func() error { return l.setNote(note{kind: startNote, offset: restart.offset}) })
	}
	return l.inOrder(steps...)
}
