package segment

import (
	"os"
	"slices"
)

// spareIntervalBytes is how far a log grows between spare checkpoints, and so about half of what Truncate replays.
const spareIntervalBytes = 4 << 20

// The spare checkpoints. The first may be beyond what is committed, and becomes the second once it is not.
var spareNames = [2]string{"checkpoint.2", "checkpoint.3"}

// KeepSpare sets the latest checkpoint aside now and then, so that Truncate to committedOffset or later has a recent
// snapshot to start from. A replica calls it after each Checkpoint. An error loses nothing. It blocks.
func (l *Log) KeepSpare(committedOffset int64) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	latest := l.checkpointed.Load()
	if err := l.usable(); err != nil || latest.sequence == 0 {
		return err
	}
	if spare := l.spare; spare != nil {
		grownBytes := latest.point.at.positionBytes() - spare.at.positionBytes()
		if spare.offset() > committedOffset || spare.baseOffset == latest.point.baseOffset && grownBytes < spareIntervalBytes {
			return nil
		}
		l.spare = nil
		if err := os.Rename(l.pathOf(spareNames[0]), l.pathOf(spareNames[1])); err != nil {
			return err
		}
	}
	encoded, err := os.ReadFile(l.pathOf(checkpointNames[latest.sequence%2]))
	if err == nil {
		err = os.WriteFile(l.pathOf(spareNames[0]), encoded, 0o644)
	}
	if err == nil {
		l.spare = &latest.point
	}
	return err
}

// dropSpares returns the steps that remove the spare checkpoints. It needs upkeepMu.
func (l *Log) dropSpares() []func() error {
	l.spare = nil
	return []func() error{l.removal(spareNames[0]), l.removal(spareNames[1])}
}

// rewindCheckpoints returns the steps that leave no checkpoint beyond a boundary of s, and make the latest intact one
// before it current. Without one, recovery replays the whole log. It needs upkeepMu.
func (l *Log) rewindCheckpoints(s *segment, at boundary) (steps []func() error, err error) {
	firstOffset := l.view.Load().segments[0].baseOffset
	best := checkpoints{replay: checkpoint{point: recoveryPoint{maxTimestamp: noTimestamp}}}
	for _, name := range slices.Concat(checkpointNames[:], spareNames[:]) {
		found, err := readCheckpoints(l.dir, name)
		if err != nil {
			return nil, err
		}
		point := found.replay.point
		before := point.baseOffset < s.baseOffset || point.baseOffset == s.baseOffset && point.at <= at
		// If retention has taken batches after a snapshot, a transaction that is open in it might never end.
		if before && point.offset() >= firstOffset && point.offset() > best.replay.point.offset() {
			best = found
		}
		if !before && slices.Contains(spareNames[:], name) {
			steps = append(steps, l.removal(name))
		}
	}
	store := func() error { return l.storeCheckpoint(best.replay.point, best.snapshot, os.O_SYNC) }
	return append(steps, store, store), nil
}
