package txn

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/ratelog"
)

// StateTopic is the topic that holds transactional ids and their transactions.
const StateTopic = "__transaction_state"

var errNotCoordinator = errcode.New(errcode.NotCoordinator, "this broker does not coordinate the transactional id")

// Options configures a Coordinator.
type Options struct {
	Settings config.Transactions
	Logger   *slog.Logger
	Markers  MarkerWriter
	// NextProducerID returns an id that the cluster has never given out.
	NextProducerID func(context.Context) (int64, error)
	// MemoryBytes limits all ids and open transactions together. Zero means 256 MiB.
	MemoryBytes int64
}

// Coordinator serves the transactional ids on the partitions of the
// transaction topic that this broker leads. Its methods are safe for concurrent
// use and may block.
type Coordinator struct {
	options Options
	memory  memory
	logger  *slog.Logger

	stopSweeps context.CancelFunc
	background sync.WaitGroup // sweeps, loads and markers

	mu             sync.RWMutex
	shards         map[int32]*shard // nil once closed
	partitionCount int32
}

// New returns a coordinator that leads no partition yet.
func New(options Options) *Coordinator {
	c := &Coordinator{options: options, logger: ratelog.Wrap(options.Logger), shards: map[int32]*shard{}}
	c.memory.limitBytes = cmp.Or(options.MemoryBytes, defaultMemoryBytes)
	var ctx context.Context
	ctx, c.stopSweeps = context.WithCancel(context.Background())
	c.background.Go(func() { c.sweepEvery(ctx, options.Settings.TimeoutCheckInterval, (*shard).abortTimedOut) })
	c.background.Go(func() { c.sweepEvery(ctx, options.Settings.IDExpirationCheckInterval, (*shard).forgetExpired) })
	return c
}

// PartitionOf returns the partition of the transaction topic that holds an id.
// Kafka places these as it does groups.
func PartitionOf(id string, partitionCount int32) int32 { return group.PartitionOf(id, partitionCount) }

// Lead takes on a partition, in the log's current leader epoch, and loads it in
// the background. Transactions that it finds prepared are then completed.
func (c *Coordinator) Lead(index, partitionCount int32, log Log) {
	c.Resign(index)
	s := newShard(c, index, log)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shards != nil {
		c.shards[index], c.partitionCount = s, partitionCount
		c.background.Go(s.load)
	}
}

// Resign gives a partition up. Nothing is appended to it once Resign has returned.
func (c *Coordinator) Resign(index int32) {
	c.mu.Lock()
	resigned, led := c.shards[index]
	delete(c.shards, index)
	c.mu.Unlock()
	if led {
		resigned.stop()
	}
}

// Close resigns every partition and waits for background work to stop.
func (c *Coordinator) Close() {
	c.stopSweeps()
	c.mu.Lock()
	led := slices.Collect(maps.Values(c.shards))
	c.shards = nil
	c.mu.Unlock()
	for _, s := range led {
		s.stop()
	}
	c.background.Wait()
}

func (c *Coordinator) sweepEvery(ctx context.Context, interval time.Duration, sweep func(*shard)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		// Side by side, so that a partition that cannot commit holds up no other.
		var sweeps sync.WaitGroup
		for _, s := range c.allShards() {
			sweeps.Go(func() { sweep(s) })
		}
		sweeps.Wait()
	}
}

func (c *Coordinator) allShards() []*shard {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.shards))
}

func (c *Coordinator) shardOf(id string) (*shard, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.shards[PartitionOf(id, max(c.partitionCount, 1))]; s != nil {
		return s, nil
	}
	return nil, errNotCoordinator
}
