package partition

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/segment"
)

const (
	// crowdSize is how many partitions may wait for a sync of their own. Each costs a flush of the disk's cache, so
	// thousands would take more than the interval, and most of a core.
	crowdSize = 256
	// A checkpoint is put off for a random time up to maxPostponement, so that they spread out, or until the log has
	// grown by maxPostponedBytes, so that recovery stays short.
	maxPostponement   = 40 * time.Second
	maxPostponedBytes = 256 << 10
)

// crowd gives the background sync of many partitions to one sync of their file system. No log counts on that: each
// still syncs itself before its next checkpoint, and learns of any failure then.
type crowd struct {
	// syncAll is nil where a file system cannot be trusted to do that.
	syncAll func() error
	// due counts the partitions that wait for a checkpoint, here or not.
	due atomic.Int64

	mu        sync.Mutex
	postponed []postponement
	timer     *time.Timer // set until a round has found nothing left
	rounds    sync.WaitGroup
}

type postponement struct {
	partition *Partition
	log       *segment.Log
	until     time.Time
	sizeBytes int64
}

// takes reports whether the crowd will see to a partition's sync, and to its checkpoint.
func (c *crowd) takes(p *Partition, log *segment.Log) bool {
	if c.syncAll == nil || log == nil || c.due.Load() <= crowdSize {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.postponed = append(c.postponed, postponement{p, log, time.Now().Add(rand.N(maxPostponement)), log.SizeBytes()})
	if c.timer == nil {
		c.planRound(checkpointInterval)
	}
	return true
}

// planRound needs mu.
func (c *crowd) planRound(after time.Duration) {
	c.rounds.Add(1)
	c.timer = time.AfterFunc(after, func() {
		defer c.rounds.Done()
		c.round()
	})
}

func (c *crowd) round() {
	began := time.Now()
	failed := c.syncAll() != nil // then each log finds out whether the failure is its own

	c.mu.Lock()
	waiting := c.postponed
	c.postponed = nil
	c.mu.Unlock()
	kept := waiting[:0]
	for _, w := range waiting {
		switch p := w.partition; {
		case p.Err() != nil:
		case failed, began.After(w.until), w.log.SizeBytes()-w.sizeBytes > maxPostponedBytes, p.settings.Load().FlushInterval < checkpointInterval:
			p.store.checkpoints.submit(p.checkpointInBackground)
		default:
			kept = append(kept, w)
		}
	}
	clear(waiting[len(kept):])

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.postponed, c.timer = append(kept, c.postponed...), nil; len(c.postponed) > 0 {
		c.planRound(checkpointInterval - time.Since(began))
	}
}

// close waits for a round that is under way. Every partition must be closed.
func (c *crowd) close() {
	c.mu.Lock()
	if c.postponed = nil; c.timer != nil && c.timer.Stop() {
		c.rounds.Done()
	}
	c.mu.Unlock()
	c.rounds.Wait()
}
