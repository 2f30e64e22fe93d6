package segment

import (
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/mmap"
)

const (
	// tickInterval is the unit in which the store notices idle logs and files.
	tickInterval = time.Second
	// queuedLogs bounds each queue of background work. A log that finds the first full asks again at its next
	// append; one that finds the second full is sealed by its next checkpoint.
	queuedLogs = 4096
)

// disk holds the operations whose failures tests inject.
type disk struct {
	reserve func(f *mmap.File, fromBytes, toBytes int64) error
	sync    func(f *mmap.File, fromBytes, toBytes int64) error
	step    func(change func() error) error // runs each of the changes given to inOrder
}

// Store is what all logs of a process share: the background workers and the cache of open sealed segments.
type Store struct {
	logger   *slog.Logger
	disk     disk
	cache    cache
	tick     atomic.Int64
	mappings atomic.Int64

	toPrepare chan *Log
	toSeal    chan *Log
	stop      chan struct{}
	stopOnce  sync.Once
	workers   sync.WaitGroup
}

// NewStore starts a store that reports what recovery and the background work find to logger.
func NewStore(logger *slog.Logger) *Store {
	s := &Store{
		logger:    logger,
		disk:      disk{reserve: (*mmap.File).Reserve, sync: (*mmap.File).SyncRange, step: func(change func() error) error { return change() }},
		cache:     cache{maxFiles: cacheFileLimit(), files: map[*segment]*File{}},
		toPrepare: make(chan *Log, queuedLogs),
		toSeal:    make(chan *Log, queuedLogs),
		stop:      make(chan struct{}),
	}
	s.workers.Go(s.runAhead)
	s.workers.Go(s.runSealer) // apart, because it waits for syncs
	return s
}

// Close stops the background work. Close the logs first.
func (s *Store) Close() {
	s.stopOnce.Do(func() { close(s.stop) })
	s.workers.Wait()
}

func (s *Store) wake(l *Log)     { enqueue(s.toPrepare, l, &l.pace.queued) }
func (s *Store) sealSoon(l *Log) { enqueue(s.toSeal, l, &l.sealQueued) }

// enqueue neither blocks nor allocates, and keeps a log in the queue at most once.
func enqueue(queue chan<- *Log, l *Log, queued *atomic.Bool) {
	if queued.Load() || queued.Swap(true) {
		return
	}
	select {
	case queue <- l:
	default:
		queued.Store(false)
	}
}

func (s *Store) runAhead() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	written := map[*Log]struct{}{}
	for {
		select {
		case <-s.stop:
			return
		case l := <-s.toPrepare:
			written[l] = struct{}{}
			l.prepare()
		case <-ticker.C:
			maps.DeleteFunc(written, func(l *Log, _ struct{}) bool { return !l.age() })
			s.cache.closeUnusedSince(s.tick.Add(1) - cacheIdleTicks)
		}
	}
}

func (s *Store) runSealer() {
	for {
		select {
		case <-s.stop:
			return
		case l := <-s.toSeal:
			l.sealQueued.Store(false)
			l.upkeepMu.Lock()
			err := l.sealRolled()
			l.upkeepMu.Unlock()
			if err != nil && !errors.Is(err, ErrClosed) {
				s.logger.Warn("cannot seal a segment yet", "error", err)
			}
		}
	}
}
