package partition

import (
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/segment"
)

const (
	// checkpointInterval is the longest that an append waits for its background sync to start.
	checkpointInterval = time.Second
	// syncRetryDelay follows a sync that could not start, for want of a descriptor say.
	syncRetryDelay = 50 * time.Millisecond
)

// durability tracks what a partition has still to sync. Partition.mu guards it.
type durability struct {
	// requiredOffset is where flush.messages last fell due. Until the log is
	// synced that far the high watermark stays put, which holds back both
	// acknowledgements and readers.
	requiredOffset int64
	syncing        bool // a sync is queued or running
	syncJob        func()

	checkpointDue bool // the timer is set, or the crowd or the queue has the checkpoint
	timer         *time.Timer
}

// cancelCheckpoint needs mu.
func (p *Partition) cancelCheckpoint() {
	if p.durability.timer != nil {
		p.durability.timer.Stop()
	}
	p.setCheckpointDue(false)
}

// setCheckpointDue needs mu.
func (p *Partition) setCheckpointDue(due bool) {
	switch d := &p.durability; {
	case due && !d.checkpointDue:
		p.store.crowd.due.Add(1)
	case !due && d.checkpointDue:
		p.store.crowd.due.Add(-1)
	}
	p.durability.checkpointDue = due
}

// afterAppend counts an append as durable, or starts the sync that makes it so. The caller holds mu.
func (p *Partition) afterAppend(endOffset int64, settings *config.Topic) {
	d := &p.durability
	p.scheduleCheckpoint()
	if endOffset-d.requiredOffset >= settings.FlushMessages {
		d.requiredOffset = endOffset
		if !d.syncing {
			d.syncing = true
			p.store.syncs.submit(d.syncJob)
		}
	}
	if !d.syncing {
		p.madeDurable(endOffset)
	}
}

// madeDurable commits what waited only for this broker. The caller holds mu.
func (p *Partition) madeDurable(endOffset int64) {
	p.durableOffset.Store(endOffset)
	p.replica.Advance(endOffset)
	p.commit()
}

// sync makes one sync serve every append that came before it. Those that
// arrive meanwhile share the next.
func (p *Partition) sync() {
	// The outcome is noted while files is held, so that no cut comes in between.
	err := p.withLog(func(log *segment.Log) error {
		began := time.Now()
		syncedOffset, err := log.Sync()
		if log.SyncFailed() {
			p.goOffline(err)
		}
		if err == nil {
			p.store.observeSync(began)
			p.afterSync(syncedOffset)
		}
		return err
	})
	if err != nil && p.Err() == nil {
		p.store.limitedLogger.Warn("a sync could not start and will be tried again", "partition", p.ID, "cause", err)
		time.AfterFunc(syncRetryDelay, func() { p.store.syncs.submit(p.durability.syncJob) })
	}
}

func (p *Partition) afterSync(syncedOffset int64) {
	p.mu.Lock()
	if d := &p.durability; syncedOffset >= d.requiredOffset {
		d.syncing = false
		p.madeDurable(p.EndOffset())
	} else {
		p.madeDurable(max(syncedOffset, p.durableOffset.Load()))
		p.store.syncs.submit(d.syncJob)
	}
	p.mu.Unlock()
	p.wakeAll()
}

// scheduleCheckpoint is driven by appends, so idle partitions cost no wake-ups.
// The caller holds mu.
func (p *Partition) scheduleCheckpoint() {
	d := &p.durability
	if d.checkpointDue || p.Err() != nil {
		return
	}
	p.setCheckpointDue(true)
	delay := min(checkpointInterval, max(p.settings.Load().FlushInterval, time.Millisecond))
	if delay == checkpointInterval && p.store.crowd.takes(p, p.log.Load()) {
		return
	}
	if d.timer == nil {
		job := p.checkpointInBackground
		d.timer = time.AfterFunc(delay, func() { p.store.checkpoints.submit(job) })
	} else {
		d.timer.Reset(delay)
	}
}

func (p *Partition) checkpointInBackground() {
	p.upkeep.Lock()
	defer p.upkeep.Unlock()
	_ = p.withLog(func(log *segment.Log) error { // a closed partition needs none
		switch err := p.checkpoint(log); {
		case log.SyncFailed():
			p.goOffline(err)
		case err != nil:
			// The data is synced or will be; only the next recovery is longer.
			p.store.limitedLogger.Warn("checkpoint failed and will be tried again", "partition", p.ID, "cause", err)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.scheduleCheckpoint()
		}
		return nil
	})
}

// checkpoint syncs the log and records the state that goes with its end. The
// caller holds upkeep and files.
func (p *Partition) checkpoint(log *segment.Log) error {
	p.mu.Lock()
	p.setCheckpointDue(false)
	mark, snapshot := log.Mark(), p.snapshot()
	p.mu.Unlock()
	began := time.Now()
	if err := log.Checkpoint(mark, snapshot); err != nil {
		return err
	}
	p.store.observeSync(began)
	if len(p.role.Load().Replicas) > 1 {
		_ = log.KeepSpare(p.HighWatermark()) // without one, a cut merely replays more of the log
	}
	return nil
}

// finalCheckpoint fails only if records may be unsynced. A checkpoint that a
// full disk refuses merely makes the next recovery longer.
func (p *Partition) finalCheckpoint(log *segment.Log) error {
	err := p.checkpoint(log)
	if err == nil || log.SyncFailed() {
		return err
	}
	p.store.limitedLogger.Warn("the last checkpoint failed, so the next start scans more of the log", "partition", p.ID, "cause", err)
	_, err = log.Sync()
	return err
}
