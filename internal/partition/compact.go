package partition

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/penstock-broker/penstock/internal/cleaner"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/segment"
)

// After a failure the cleaner leaves a partition alone for a time that doubles,
// since each attempt may read the whole log.
const (
	minCompactionRetry = time.Second
	maxCompactionRetry = 10 * time.Minute
)

// compaction is what the cleaner remembers of a partition. Only the one
// goroutine that calls CompactionDue and Compact uses it.
type compaction struct {
	// No pass is due before reviewMillis while the partition is as it was when assessed.
	assessed     compactionInputs
	reviewMillis int64

	retryDelay time.Duration
	retryAt    time.Time
}

type compactionInputs struct {
	settings                             *config.Topic
	startOffset, stableOffset, endOffset int64
	activeOffset                         int64 // a roll makes a segment cleanable without moving the others
}

// CompactionDue reports whether Compact has work to do, and how urgently. It
// blocks, unless the partition has not changed.
func (p *Partition) CompactionDue(now time.Time) (urgency float64, due bool) {
	c, settings := &p.compaction, p.settings.Load()
	if !settings.Compact || now.Before(c.retryAt) {
		return 0, false
	}
	inputs := compactionInputs{settings: settings, startOffset: p.StartOffset(), stableOffset: p.LastStableOffset()}
	if log := p.log.Load(); log != nil {
		inputs.endOffset, inputs.activeOffset = log.EndOffset(), log.ActiveOffset()
	}
	if inputs == c.assessed && now.UnixMilli() < c.reviewMillis {
		return 0, false
	}
	plan := cleaner.Plan{ReviewMillis: cleaner.Never}
	err := p.withLog(func(log *segment.Log) (err error) {
		plan, err = cleaner.Assess(log, settings, inputs.stableOffset, now)
		return err
	})
	switch {
	case err != nil:
		p.compactionFailed(err, now)
		return 0, false
	case plan.Due:
		c.assessed = compactionInputs{}
	default:
		c.assessed, c.reviewMillis = inputs, plan.ReviewMillis
	}
	return plan.Urgency, plan.Due
}

// Compact makes one cleaning pass if one is due, and reports whether the key map
// was too small to finish. It blocks, until ctx ends or the partition goes out
// of service at the latest.
func (p *Partition) Compact(ctx context.Context, keyMapBytes int64, now time.Time) (partial bool) {
	began := time.Now()
	err := p.withLog(func(log *segment.Log) error {
		settings := p.settings.Load()
		plan, err := cleaner.Assess(log, settings, p.LastStableOffset(), now)
		if err != nil || !plan.Due {
			return err
		}
		pass := cleaner.Pass{Log: log, Partition: underCleaning{ctx, p, log}, Settings: settings, Plan: plan, Now: now, KeyMapBytes: keyMapBytes}
		result, err := pass.Run()
		if err == nil {
			partial = result.Partial
			p.store.limitedLogger.Info("compacted", "partition", p.ID, "to_offset", result.CleanedOffset, "partial", partial,
				"bytes_before", result.BeforeBytes, "bytes_after", result.AfterBytes, "took", time.Since(began).Round(time.Millisecond))
		}
		return err
	})
	switch {
	case err == nil:
		p.compaction.retryDelay = 0
	case ctx.Err() == nil && !errors.Is(err, errNoLongerCompacted) && !errors.Is(err, errBeingCut) && !errors.Is(err, segment.ErrOutOfRange): // retention came first
		p.compactionFailed(err, now.Add(time.Since(began)))
	}
	return partial
}

func (p *Partition) compactionFailed(cause error, now time.Time) {
	if log := p.log.Load(); log != nil && log.SyncFailed() {
		p.goOffline(cause)
	}
	c := &p.compaction
	c.retryDelay = min(max(2*c.retryDelay, minCompactionRetry), maxCompactionRetry)
	c.retryAt = now.Add(c.retryDelay)
	if p.Err() == nil {
		p.store.limitedLogger.Error("compaction failed and will be tried again", "partition", p.ID, "cause", cause)
	}
}

var errNoLongerCompacted = errors.New("cleanup.policy no longer includes compact")

// underCleaning is a partition as a pass sees it. The pass holds files.
type underCleaning struct {
	ctx context.Context
	p   *Partition
	log *segment.Log
}

func (u underCleaning) Interrupted() error {
	if !u.p.settings.Load().Compact {
		return errNoLongerCompacted
	}
	if u.p.cutting() {
		return errBeingCut
	}
	return cmp.Or(u.ctx.Err(), u.p.Err())
}

func (u underCleaning) Aborted(fromOffset, toOffset int64) (all []cleaner.Aborted, err error) {
	err = u.p.aborted.visit(fromOffset, toOffset, true, func(t AbortedTransaction) { all = append(all, cleaner.Aborted(t)) })
	return all, err
}

func (u underCleaning) Producers() map[int64]cleaner.Producer {
	u.p.mu.Lock()
	defer u.p.mu.Unlock()
	all := make(map[int64]cleaner.Producer, len(u.p.state.producers.byID))
	for id, pr := range u.p.state.producers.byID {
		all[id] = cleaner.Producer{Epoch: pr.epoch, LastOffset: pr.lastOffset()}
	}
	return all
}

func (u underCleaning) Commit(r *segment.Rewrite, forgetOffset int64) error {
	if err := u.p.forgetAborted(forgetOffset); err != nil {
		r.Discard()
		return err
	}
	u.p.mu.Lock()
	mark, snapshot := u.log.Mark(), u.p.snapshot()
	u.p.mu.Unlock()
	return r.Commit(mark, snapshot)
}
