package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/ratelog"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/segment"
)

// Each worker is a thread blocked on the disk. Syncs that run side by side
// share the file system's journal commits.
const (
	syncWorkers       = 32
	checkpointWorkers = 8
)

// StoreOptions are the arguments of NewStore.
type StoreOptions struct {
	Dir    *datadir.Dir
	NodeID int32
	Logger *slog.Logger
	// Attention is told of a partition that has something for the controller,
	// which Review returns. It must not block.
	Attention func(*Partition)
}

// Store is what the partitions of one data directory share.
type Store struct {
	options       StoreOptions
	dir           *datadir.Dir
	logger        *slog.Logger
	limitedLogger *slog.Logger
	segments      *segment.Store

	syncs, checkpoints, removals *workQueue
	crowd                        crowd
	inflation                    *semaphore.Weighted
	hadFailure                   atomic.Bool
	producerCount                atomic.Int64
	syncObserver                 atomic.Pointer[func(time.Duration)]
}

// NewStore returns a store for the partitions in a data directory.
func NewStore(o StoreOptions) *Store {
	return &Store{
		options: o, dir: o.Dir, logger: o.Logger, limitedLogger: ratelog.Wrap(o.Logger),
		segments: segment.NewStore(o.Logger),
		syncs:    newWorkQueue(syncWorkers), checkpoints: newWorkQueue(checkpointWorkers), removals: newWorkQueue(1),
		crowd: crowd{syncAll: o.Dir.FileSystemSync()}, inflation: semaphore.NewWeighted(maxInflatedBytes),
	}
}

// HadFailure reports whether any partition has gone offline.
func (s *Store) HadFailure() bool { return s.hadFailure.Load() }

// ObserveSyncs has observe told how long each sync of a log took.
func (s *Store) ObserveSyncs(observe func(time.Duration)) { s.syncObserver.Store(&observe) }

func (s *Store) observeSync(began time.Time) {
	if observe := s.syncObserver.Load(); observe != nil {
		(*observe)(time.Since(began))
	}
}

// Close waits for background work. Close every partition first.
func (s *Store) Close() {
	s.crowd.close()
	s.syncs.wait()
	s.checkpoints.wait()
	s.removals.wait()
	s.segments.Close()
}

// Open returns a partition, recovering its log if it has one. A log that cannot
// be opened is reported and left as it is, and the partition is offline.
func (s *Store) Open(id ID, settings *config.Topic, placement replica.Placement) *Partition {
	p := &Partition{ID: id, store: s, replica: replica.New(s.options.NodeID, 0)}
	p.initState(&p.state)
	p.aborted.path = filepath.Join(s.pathOf(id), abortedFileName)
	p.firstUnstableOffset.Store(noOffset)
	p.role.Store(&unplaced)
	p.durability.syncJob = p.sync
	p.settings.Store(settings)
	if err := p.recoverLog(); err != nil {
		p.goOffline(err)
	}
	p.Place(settings, placement)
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
	// Nothing is deleted before it is committed.
	p.replica = replica.New(p.store.options.NodeID, max(min(p.state.restoredHighWatermark, log.EndOffset()), log.StartOffset()))
	p.madeDurable(log.EndOffset())
	p.durability.requiredOffset = log.EndOffset()
	if log.NeedsCheckpoint() {
		p.scheduleCheckpoint()
	}
	return nil
}

func (p *Partition) ensureLog() error {
	if p.log.Load() != nil {
		return nil
	}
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
	p.remove(errcode.UnknownTopicOrPartition, "has been deleted")
}

// Discard is Delete for a partition that lives on elsewhere.
func (p *Partition) Discard() {
	p.remove(errcode.NotLeaderOrFollower, "has moved to other brokers")
}

func (p *Partition) remove(code errcode.Code, fate string) {
	p.fail(code, fmt.Sprintf("%s %s", p.ID, fate))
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
