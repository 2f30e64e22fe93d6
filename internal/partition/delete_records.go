package partition

import (
	"cmp"
	"context"
	"errors"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// DeleteRecords moves the log's start up to offset, or to the high watermark for
// Latest, and returns where it then is. That is durable on return. It blocks.
func (p *Partition) DeleteRecords(offset int64) (startOffset int64, err error) {
	if err := p.CheckLeader(-1); err != nil {
		return 0, err
	}
	settings, highWatermark := p.settings.Load(), p.HighWatermark()
	switch {
	case settings.Compact && !settings.Delete:
		return 0, errcode.New(errcode.PolicyViolation, "the cleanup.policy of %s is compact without delete", p.ID.Topic)
	case offset == Latest:
		offset = highWatermark
	case offset < 0 || offset > highWatermark:
		return 0, errcode.New(errcode.OffsetOutOfRange, "cannot delete up to offset %d: %s ends at %d", offset, p.ID, highWatermark)
	}
	if offset > p.StartOffset() {
		if err := p.deleteBefore(offset); err != nil {
			return 0, p.storageError("delete records of", err)
		}
	}
	return p.StartOffset(), nil
}

// AwaitDeleted waits until every follower that is running has deleted up to
// offset too, and returns the lowest start among them and the leader.
func (p *Partition) AwaitDeleted(ctx context.Context, offset int64, running func(brokerID int32) bool) (lowOffset int64, err error) {
	err = p.await(ctx, func() (bool, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		lowOffset = p.StartOffset()
		for f := range p.replica.Followers {
			if running(f.ID) {
				lowOffset = min(lowOffset, f.StartOffset)
			}
		}
		return lowOffset >= offset, p.CheckLeader(-1)
	})
	return lowOffset, err
}

func (p *Partition) deleteBefore(offset int64) error {
	p.upkeep.Lock()
	defer p.upkeep.Unlock()
	defer p.tailWatchers.wake()
	return p.withLog(func(log *segment.Log) error {
		offset := min(offset, p.HighWatermark()) // the log may have been cut meanwhile
		// Producers and transactions cannot be recovered from deleted batches. But
		// a full disk that refuses the checkpoint must not stop what would free it.
		if err := p.checkpoint(log); err != nil {
			p.store.limitedLogger.Warn("deleting records without a checkpoint", "partition", p.ID, "cause", err)
		}
		err := log.DeleteBefore(offset)
		if log.SyncFailed() {
			p.goOffline(cmp.Or(err, errors.New("a sync failed while deleting records")))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.state.epochs.Trim(log.StartOffset())
		p.scheduleCheckpoint()
		return err
	})
}
