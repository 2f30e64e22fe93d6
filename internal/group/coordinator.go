package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf16"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/ratelog"
)

// OffsetsTopic is the topic that holds groups and their offsets.
const OffsetsTopic = "__consumer_offsets"

// Log is a partition of the offsets topic that this broker leads.
type Log interface {
	// AppendInternal appends the batch, or on an error nothing, and returns the new end offset.
	AppendInternal(b batch.Batch) (endOffset int64, err error)
	// AwaitCommitted waits until the high watermark reaches endOffset.
	AwaitCommitted(ctx context.Context, endOffset int64) error
	// Scan visits every batch, in order.
	Scan(ctx context.Context, visit func(batch.Batch) error) error
}

// Topics looks a topic up in the current metadata, without blocking. It
// returns zeros for a topic that does not exist.
type Topics func(name string) (id [16]byte, partitionCount int32)

// Options configures a Coordinator.
type Options struct {
	Settings config.Groups
	Logger   *slog.Logger
	Topics   Topics
	// TopicNames lists every topic, without blocking.
	TopicNames func() []string
	// GroupSettings returns the settings in force for a consumer group, without blocking.
	GroupSettings func(groupID string) config.Group
	// Guarded says that heartbeats bring a Sight, without which no regular expression is resolved.
	Guarded bool
	// MemoryBytes limits all groups, members and offsets together. Zero means 256 MiB.
	MemoryBytes int64
}

// Coordinator serves the groups on the partitions of the offsets topic that
// this broker leads. Its methods are safe for concurrent use, may block, and
// keep no reference into a request.
type Coordinator struct {
	environment environment
	logger      *slog.Logger
	loaders     sync.WaitGroup

	mu             sync.RWMutex
	shards         map[int32]*shard // nil once closed
	partitionCount int32
}

// New returns a coordinator that leads no partition yet.
func New(options Options) *Coordinator {
	return &Coordinator{
		environment: environment{
			settings: options.Settings, topics: options.Topics, newUUID: randomUUID,
			guarded: options.Guarded, topicNames: options.TopicNames, groupSettings: options.GroupSettings,
			memory: &memory{limitBytes: cmp.Or(options.MemoryBytes, defaultMemoryBytes)},
		},
		logger: ratelog.Wrap(options.Logger),
		shards: map[int32]*shard{},
	}
}

// PartitionOf returns the partition of the offsets topic that holds a group.
// It is Kafka's choice: the magnitude of Java's string hash.
func PartitionOf(groupID string, partitionCount int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(groupID)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitionCount
}

// Lead takes on a partition and loads it in the background. Requests for its
// groups wait for that. Leading a partition again loads it afresh.
func (c *Coordinator) Lead(index, partitionCount int32, log Log) {
	c.Resign(index)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shards == nil {
		return
	}
	s := newShard(c, index, log)
	c.shards[index], c.partitionCount = s, partitionCount
	c.loaders.Go(s.load)
}

// Resign gives a partition up. Parked requests get NOT_COORDINATOR, and nothing
// is appended once it has returned.
func (c *Coordinator) Resign(index int32) {
	c.mu.Lock()
	s := c.shards[index]
	delete(c.shards, index)
	c.mu.Unlock()
	if s != nil {
		s.stop()
	}
}

// TopicsDeleted removes the offsets of topics that Options.Topics no longer
// shows under their old ids. What it misses, the next load removes.
func (c *Coordinator) TopicsDeleted(names []string) {
	if len(names) == 0 {
		return
	}
	deleted := make(map[string]bool, len(names))
	for _, name := range names {
		deleted[name] = true
	}
	for _, s := range c.allShards() {
		s.runIfLoaded(func(m *machine) { m.sweepOffsets(func(topic string) bool { return deleted[topic] }) })
	}
}

// TopicsChanged tells consumer groups of topics that were created, grown or
// deleted. It keeps the slice.
func (c *Coordinator) TopicsChanged(names []string) {
	if len(names) == 0 {
		return
	}
	for _, s := range c.allShards() {
		s.runIfLoaded(func(m *machine) { m.topicsChanged(names) })
	}
}

// Close resigns every partition and waits for loads to stop.
func (c *Coordinator) Close() {
	c.mu.Lock()
	shards := c.shards
	c.shards = nil
	c.mu.Unlock()
	for _, s := range shards {
		s.stop()
	}
	c.loaders.Wait()
}

func (c *Coordinator) allShards() []*shard {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.shards))
}

var errNotCoordinator = errcode.New(errcode.NotCoordinator, "this broker does not coordinate the group")

func (c *Coordinator) shardOf(groupID string) (*shard, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.shards) > 0 {
		if s := c.shards[PartitionOf(groupID, c.partitionCount)]; s != nil {
			return s, nil
		}
	}
	return nil, errNotCoordinator
}

func (c *Coordinator) shardAt(index int32) (*shard, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.shards[index]; s != nil {
		return s, nil
	}
	return nil, errNotCoordinator
}

func randomUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
