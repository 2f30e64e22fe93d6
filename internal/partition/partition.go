// Package partition holds the rules of one partition, for every protocol: what
// may be appended, when it counts as committed, and what readers see.
package partition

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/segment"
)

// ErrWouldBlock is returned to a caller that may not block when the work needs
// the disk or a long decompression. Nothing has changed: call again off the loop.
var ErrWouldBlock = segment.ErrWouldBlock

// ID names a partition.
type ID struct {
	Topic   string
	TopicID [16]byte
	Index   int32
}

// String returns the name of the partition's directory, such as orders-0.
func (id ID) String() string { return fmt.Sprintf("%s-%d", id.Topic, id.Index) }

// Partition is this broker's replica of a partition, as leader or follower. It is safe for concurrent use.
//
// At all times: log start <= last stable offset <= high watermark <= log end.
type Partition struct {
	ID    ID
	store *Store

	// Readers use these without a lock.
	log           atomic.Pointer[segment.Log] // nil until the first append, so an unused partition has no files
	settings      atomic.Pointer[config.Topic]
	role          atomic.Pointer[role]
	durableOffset atomic.Int64                  // how far the syncs that flush.messages asks for have come
	highWatermark atomic.Int64                  // moved by commit alone
	failure       atomic.Pointer[errcode.Error] // set for good once offline or closed
	watchers      watchers                      // of the high watermark
	tailWatchers  watchers                      // of the log's end too
	aborted       abortedIndex
	// cuts is odd while the log is being shortened. A read that spans a change of it is void.
	cuts atomic.Uint64
	// firstUnstableOffset starts the earliest undecided transaction, or is noOffset.
	firstUnstableOffset atomic.Int64

	// mu orders appends. Nothing that blocks is done under it.
	mu         sync.Mutex
	state      state
	replica    replica.Replica
	applicants map[int64]*applicant // by producer id
	durability durability
	// gapLimit is the offset up to which a follower's log allows gaps.
	gapLimit int64

	// files is held shared by whatever may touch the directory, and
	// exclusively to create, cut or close the log. It is taken before mu.
	files sync.RWMutex
	// upkeep keeps checkpoints and retention apart. It is taken before files.
	upkeep sync.Mutex

	compaction compaction
	// leaderStartOffset is what a follower has yet to delete up to, or 0.
	leaderStartOffset atomic.Int64
}

func logOptions(settings *config.Topic) segment.Options {
	options := segment.Options{
		SegmentBytes: settings.SegmentBytes, SegmentAge: settings.SegmentAge,
		RetentionAge: -1, RetentionBytes: -1,
		SyncEveryAppend: settings.FlushMessages == 1,
	}
	if settings.Delete {
		options.RetentionAge, options.RetentionBytes = settings.RetentionAge, settings.RetentionBytes
	}
	return options
}

// Err returns why the partition is out of service, or nil.
func (p *Partition) Err() error {
	if failure := p.failure.Load(); failure != nil {
		return failure
	}
	return nil
}

// HighWatermark returns the offset below which records are committed and visible.
func (p *Partition) HighWatermark() int64 { return p.highWatermark.Load() }

// StartOffset returns the first offset that has not been deleted.
func (p *Partition) StartOffset() int64 {
	if log := p.log.Load(); log != nil {
		return log.StartOffset()
	}
	return 0
}

// EndOffset returns the offset after the last record, committed or not.
func (p *Partition) EndOffset() int64 {
	if log := p.log.Load(); log != nil {
		return log.EndOffset()
	}
	return 0
}

// fail puts the partition out of service and tells whoever waits on it. Only
// the first cause is kept; fail reports whether this was it.
func (p *Partition) fail(code errcode.Code, message string) bool {
	p.mu.Lock() // so that no append is under way afterwards
	first := p.failure.CompareAndSwap(nil, &errcode.Error{Code: code, Message: message})
	p.cancelCheckpoint()
	p.mu.Unlock()
	p.wakeAll()
	return first
}

const (
	repairAdvice  = "see 'penstock log repair --help'"
	restartAdvice = "remove the cause and restart the broker; after an input/output error, mount the file system afresh first"
)

// goOffline is for storage that can no longer be trusted. It lasts until a restart.
func (p *Partition) goOffline(cause error) {
	if p.fail(errcode.KafkaStorageError, fmt.Sprintf("%s is offline: %v", p.ID, cause)) {
		remedy := restartAdvice
		if _, damaged := errors.AsType[*segment.DamageError](cause); damaged {
			remedy = repairAdvice
		}
		p.store.logger.Error("partition is offline", "partition", p.ID, "cause", cause, "remedy", remedy)
		p.store.hadFailure.Store(true)
		p.store.options.Attention(p)
	}
}

// storageError turns a failed file operation into a retriable answer.
func (p *Partition) storageError(action string, cause error) error {
	if err := p.Err(); err != nil {
		return err // the operation lost a race with closing
	}
	p.store.limitedLogger.Error("storage failed", "partition", p.ID, "action", action, "cause", cause)
	return errcode.New(errcode.KafkaStorageError, "cannot %s %s: %v", action, p.ID, cause)
}

// withLog runs work with the log kept open. It does nothing if the partition
// has no log yet.
func (p *Partition) withLog(work func(*segment.Log) error) error {
	p.files.RLock()
	defer p.files.RUnlock()
	if err := p.Err(); err != nil {
		return err
	}
	if log := p.log.Load(); log != nil {
		return work(log)
	}
	return nil
}

// Expire applies retention and forgets producers that have been silent for
// producerExpiration. It blocks.
func (p *Partition) Expire(now time.Time, producerExpiration time.Duration) {
	p.upkeep.Lock()
	defer p.upkeep.Unlock()
	defer p.tailWatchers.wake()                  // followers delete as far
	_ = p.withLog(func(log *segment.Log) error { // an offline partition is left as it is
		if err := log.Retain(now, p.HighWatermark()); err != nil {
			p.store.limitedLogger.Error("retention failed", "partition", p.ID, "cause", err)
		}
		if err := p.forgetAborted(log.StartOffset()); err != nil {
			p.store.limitedLogger.Error("cannot trim the index of aborted transactions", "partition", p.ID, "cause", err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.forgetIdleApplicants()
		p.state.producers.expire(now.Add(-producerExpiration).UnixMilli())
		p.state.epochs.Trim(log.StartOffset())
		if log.NeedsCheckpoint() {
			p.scheduleCheckpoint()
		}
		return nil
	})
}
