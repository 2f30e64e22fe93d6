package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/ratelog"
	"github.com/penstock-broker/penstock/segment"
)

// Each worker is a thread blocked on the disk. Syncs that run side by side
// share the file system's journal commits.
const (
	syncWorkers       = 32
	checkpointWorkers = 8
)

// Store is what the partitions of one data directory share.
type Store struct {
	dir           *datadir.Dir
	logger        *slog.Logger
	limitedLogger *slog.Logger
	segments      *segment.Store

	syncs, checkpoints, removals *workQueue
	inflation                    *semaphore.Weighted
	producerCount                atomic.Int64
}

// NewStore returns a store for the partitions in dir.
func NewStore(dir *datadir.Dir, logger *slog.Logger) *Store {
	return &Store{
		dir: dir, logger: logger, limitedLogger: ratelog.Wrap(logger),
		segments: segment.NewStore(logger),
		syncs:    newWorkQueue(syncWorkers), checkpoints: newWorkQueue(checkpointWorkers), removals: newWorkQueue(1),
		inflation: semaphore.NewWeighted(maxInflatedBytes),
	}
}

// Close waits for background work. Close every partition first.
func (s *Store) Close() {
	s.syncs.wait()
	s.checkpoints.wait()
	s.removals.wait()
	s.segments.Close()
}

// Open returns a partition, recovering its log if it has one. A log that cannot
// be opened is reported and left as it is, and the partition is offline.
func (s *Store) Open(id ID, settings *config.Topic, leaderEpoch int32) *Partition {
	p := &Partition{ID: id, store: s}
	p.initState()
	p.durability.syncJob = p.sync
	p.settings.Store(settings)
	if err := p.recoverLog(); err != nil {
		p.goOffline(err)
	}
	p.Configure(settings, leaderEpoch)
	return p
}

func (p *Partition) recoverLog() error {
	if exists, err := p.store.claimExisting(p.ID); err != nil || !exists {
		return err
	}
	log, err := p.openLog()
	if err != nil {
		return err
	}
	if err := p.recoverAborted(); err != nil {
		return err
	}
	// A retried batch found in the tail is acknowledged without being appended,
	// so a topic that promises syncs has to make this one first.
	if p.settings.Load().FlushMessages < math.MaxInt64 && log.SyncedOffset() < log.EndOffset() {
		if _, err := log.Sync(); err != nil {
			return err
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.commit(log.EndOffset())
	p.durability.requiredOffset = log.EndOffset()
	if log.NeedsCheckpoint() {
		p.scheduleCheckpoint()
	}
	return nil
}

func (p *Partition) createLog() error {
	p.files.Lock()
	defer p.files.Unlock()
	if err := p.Err(); err != nil || p.log.Load() != nil {
		return err
	}
	if err := p.store.makeDirectory(p.ID); err != nil {
		return err
	}
	_, err := p.openLog()
	return err
}

// openLog replays into p.state without the lock: either nobody has the
// partition yet, or the directory is new and there is nothing to replay.
func (p *Partition) openLog() (*segment.Log, error) {
	log, err := p.store.segments.Open(p.store.pathOf(p.ID), logOptions(p.settings.Load()), &p.state)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Store(log)
	return log, nil
}

// Close syncs the partition and closes its files.
func (p *Partition) Close() error {
	healthy := p.fail(errcode.NotLeaderOrFollower, "the broker is shutting down")
	if err := p.closeLog(healthy); err != nil {
		return fmt.Errorf("close %s: %w", p.ID, err)
	}
	return nil
}

// Delete closes the partition and removes its files. Its name is free for a
// new partition when Delete returns.
func (p *Partition) Delete() {
	p.fail(errcode.UnknownTopicOrPartition, fmt.Sprintf("%s has been deleted", p.ID))
	if err := errors.Join(p.closeLog(false), p.store.removeIfOwned(p.ID)); err != nil {
		p.store.logger.Error("cannot remove a deleted partition; the next start tries again", "partition", p.ID, "cause", err)
	}
}

func (p *Partition) closeLog(checkpoint bool) (err error) {
	p.upkeep.Lock()
	defer p.upkeep.Unlock()
	p.files.Lock()
	defer p.files.Unlock()
	if log := p.log.Load(); log != nil {
		if checkpoint && log.NeedsCheckpoint() {
			err = p.finalCheckpoint(log)
		}
		err = errors.Join(err, log.Close())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.clear()
	return err
}
