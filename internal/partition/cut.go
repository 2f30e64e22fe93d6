package partition

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/segment"
)

var errBeingCut = errcode.New(errcode.NotLeaderOrFollower, "this follower is erasing records that the leader lacks")

func (p *Partition) cutting() bool { return p.cuts.Load()%2 == 1 }

// Rewind erases what a follower has and its leader lacks. It blocks. If the log
// is no longer at the position that the leader judged, it does nothing: another
// connection may have made the cut, and copied and vouched for records since.
func (p *Partition) Rewind(judged replica.Position, mismatch *replica.Mismatch) error {
	return p.shorten(judged.LeaderEpoch, func(log replica.Log) (replica.Cut, bool) {
		at := p.replica.Position(log)
		return mismatch.Resolve(log), at.EndOffset == judged.EndOffset && at.LastEpoch == judged.LastEpoch
	})
}

// shorten calls decide while nothing can be appended.
func (p *Partition) shorten(leaderEpoch int32, decide func(replica.Log) (cut replica.Cut, needed bool)) error {
	if err := p.ensureLog(); err != nil {
		return p.storageError("create", err)
	}
	p.upkeep.Lock()
	defer p.upkeep.Unlock()
	p.mu.Lock()
	err := p.checkFollows(leaderEpoch)
	if err == nil {
		p.cuts.Add(1) // before waiting for files, so that a compaction pass lets go of it
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	defer p.wakeAll()
	p.files.Lock()
	defer p.files.Unlock()
	defer p.cuts.Add(1)

	p.mu.Lock()
	cut, needed := decide(p.bounds())
	before, err := p.EndOffset(), p.checkFollows(leaderEpoch)
	p.mu.Unlock()
	if err != nil || !needed {
		return err
	}
	log := p.log.Load()
	if cut.Offset < p.HighWatermark() && log.StartOffset() < before {
		p.store.logger.Warn("erasing committed records that the leader lacks, as after an unclean election",
			"partition", p.ID, "from_offset", cut.Offset, "high_watermark", p.HighWatermark())
	}
	if err := p.cut(log, cut); err != nil {
		// The log and what was derived from it may no longer match. A restart recovers both.
		p.goOffline(fmt.Errorf("cut the log at offset %d: %w", cut.Offset, err))
		return p.Err()
	}
	p.store.limitedLogger.Info("cut the log to follow its leader", "partition", p.ID, "ended_at", before, "ends_at", log.EndOffset())
	return nil
}

// cut replays the log into a state on the side, so that mu is not held meanwhile.
func (p *Partition) cut(log *segment.Log, cut replica.Cut) error {
	var rebuilt state
	p.initState(&rebuilt)
	p.aborted.view.Store(nil)
	p.aborted.reconciled, p.aborted.stale = false, nil
	var err error
	if cut.Restart {
		err = cmp.Or(log.Restart(cut.Offset), removeAbortedFile(p.aborted.path))
	} else {
		err = log.Truncate(cut.Offset, &rebuilt)
	}

	p.mu.Lock()
	p.adoptState(&rebuilt)
	p.state.epochs.Trim(log.StartOffset())
	p.gapLimit, p.durability.requiredOffset = 0, log.EndOffset()
	p.leaderStartOffset.Store(0)
	p.replica.Shortened(p.bounds())
	p.madeDurable(log.EndOffset()) // a cut syncs what it leaves
	p.scheduleCheckpoint()
	p.mu.Unlock()
	return errors.Join(err, p.recoverAborted())
}
