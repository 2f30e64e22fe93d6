package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
)

// consumer is a Consumer without the types.
//
// Each partition has a cursor. The upkeep goroutine finds a cursor's leader and
// position and subscribes it on that broker's feed. Poll decodes pushes straight
// from the feeds' buffers, so nothing is queued in between, and whatever moves
// a cursor just ends its subscription: pushes that were on their way are dropped.
type consumer struct {
	ConsumerConfig
	client      *Client
	deserialize func(index int, tp TopicPartition, r *batch.Record, headers []Header) error

	life    context.Context // ends when closing begins
	end     context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
	attend  chan struct{} // wakes the upkeep goroutine

	// The group has sessions of its own, because a join waits on the broker
	// and enough of those would stall a shared connection.
	groupSessions sessions
	coordinator   *coordinator  // nil without a Group
	member        *member       // nil unless the consumer joins its Group
	committing    chan struct{} // held during a commit, so that commits keep their order

	mu          sync.Mutex
	changed     sync.Cond // for Poll and all other waits
	cursors     map[TopicPartition]*cursor
	feeds       []*feed
	dialling    map[int32]bool
	routesStale bool
	discovered  bool  // metadata has been seen once
	problem     error // for the next Poll; later ones are dropped, since they recur
	fatal       error // for every Poll
	task        func()

	poller
}

// position is a place in a log.
type position struct {
	offset int64 // of the next record, or -1 if it is not known yet
	epoch  int32 // of the leader that wrote the record before it
}

var noPosition = position{-1, noEpoch}

// fromCommit, in place of a time, has a cursor start at its group's offset.
const fromCommit = -100

// cursor is the consumer's place in one partition.
type cursor struct {
	TopicPartition
	route    route
	position position
	// processed is the position when the latest Poll began, and is what automatic commits store.
	processed position
	moved     bool // listed in poller.moved
	// target is what to look up while there is no position: a time, native.Earliest, native.Latest or fromCommit.
	target int64
	seeks  int // tells the result of a lookup that has been overtaken
	paused bool

	feed         *feed // nil while it is not subscribed
	handle       native.Handle
	subscription uint32
	owedBytes    int // of credit

	backoff backoff
	retryAt time.Time
}

func newCursor(tp TopicPartition) *cursor {
	return &cursor{TopicPartition: tp, route: noRoute, position: noPosition, processed: noPosition, target: fromCommit}
}

func newConsumer(client *Client, config ConsumerConfig, deserialize func(int, TopicPartition, *batch.Record, []Header) error) *consumer {
	c := &consumer{
		ConsumerConfig: config, client: client, deserialize: deserialize,
		attend: make(chan struct{}, 1), committing: make(chan struct{}, 1),
		cursors: map[TopicPartition]*cursor{}, dialling: map[int32]bool{}, routesStale: true,
	}
	c.changed.L = &c.mu
	c.life, c.end = context.WithCancel(context.Background())
	if c.Group != "" {
		c.coordinator = client.coordinatorOf(c.Group, &c.groupSessions)
	}
	if c.joins() {
		c.member = newMember(c)
	}
	c.add(c.Partitions)
	return c
}

func (c *consumer) start() {
	c.running.Go(c.keepSubscribed)
	if c.member != nil {
		c.running.Go(c.member.run)
	}
	if c.commitsItself() {
		c.running.Go(c.keepCommitting)
	}
}

func (c *consumer) add(partitions []TopicPartition) {
	for _, tp := range partitions {
		if c.cursors[tp] == nil {
			c.cursors[tp], c.routesStale = newCursor(tp), true
		}
	}
	signal(c.attend)
}

func (c *consumer) remove(partitions []TopicPartition) {
	for _, tp := range partitions {
		if cur := c.cursors[tp]; cur != nil {
			c.seek(cur, noPosition)
			delete(c.cursors, tp)
		}
	}
}

func (c *consumer) assignment() []TopicPartition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Keys(c.cursors), compareTopicPartitions)
}

func (c *consumer) reassign(added, removed []TopicPartition) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.life.Err() != nil:
		return ErrClosed
	case len(c.Topics) > 0:
		return errors.New("a consumer of Topics cannot be assigned partitions by hand")
	}
	c.add(added)
	c.remove(removed)
	return nil
}

// cursorOf fails with ErrClosed only once closing is over, so that OnRevoked can still work.
func (c *consumer) cursorOf(tp TopicPartition) (*cursor, error) {
	if cur := c.cursors[tp]; cur != nil {
		return cur, nil
	}
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	return nil, fmt.Errorf("%w: %v", ErrNotAssigned, tp)
}

// change applies to all the partitions, or to none if one is not assigned.
func (c *consumer) change(partitions []TopicPartition, apply func(*cursor)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tp := range partitions {
		if _, err := c.cursorOf(tp); err != nil {
			return err
		}
	}
	for _, tp := range partitions {
		apply(c.cursors[tp])
	}
	signal(c.attend)
	return nil
}

func (c *consumer) seek(cur *cursor, to position) {
	cur.unsubscribe()
	c.forgive(cur)
	cur.position, cur.processed = to, to
	cur.seeks++
	c.changed.Broadcast()
	signal(c.attend)
}

func (c *consumer) seekTime(cur *cursor, timestampMillis int64) {
	c.seek(cur, noPosition)
	cur.target = timestampMillis
}

// reset applies the Reset policy to a cursor that has nowhere to be.
func (c *consumer) reset(cur *cursor, cause error) {
	if c.Reset == ResetNone {
		c.stall(cur, cause)
		return
	}
	if cur.position.offset >= 0 {
		c.client.log.Warn("consumer is resetting its position", "partition", cur.TopicPartition, "error", cause)
	}
	if c.Reset == ResetLatest {
		c.seekTime(cur, native.Latest)
	} else {
		c.seekTime(cur, native.Earliest)
	}
}

// postpone ends a cursor's subscription, and tries again after a backoff.
func (c *consumer) postpone(cur *cursor) {
	cur.unsubscribe()
	cur.retryAt = time.Now().Add(cur.backoff.next())
	signal(c.attend)
}

// stall is postpone for a cause that the program must hear of.
func (c *consumer) stall(cur *cursor, cause error) {
	c.postpone(cur)
	c.complain(&PartitionError{cur.TopicPartition, cur.position.offset, cause})
}

// stumble deals with a failed request about a cursor.
func (c *consumer) stumble(cur *cursor, err error) {
	if retriable(err) {
		c.routesStale = true
		c.postpone(cur)
	} else {
		c.stall(cur, err)
	}
}

func (c *consumer) complain(err error) {
	if c.problem == nil {
		c.problem = err
		c.interrupt()
	}
}

// forgive forgets a cursor's failures, one that Poll has yet to return included.
func (c *consumer) forgive(cur *cursor) {
	cur.backoff, cur.retryAt = backoff{}, time.Time{}
	if problem, ok := errors.AsType[*PartitionError](c.problem); ok && problem.TopicPartition == cur.TopicPartition {
		c.problem = nil
	}
}

func (c *consumer) position(ctx context.Context, tp TopicPartition) (int64, error) {
	defer context.AfterFunc(ctx, c.lockAndInterrupt)()
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.changed.Wait() {
		cur, err := c.cursorOf(tp)
		problem, stalled := errors.AsType[*PartitionError](c.problem)
		switch {
		case err != nil:
			return -1, err
		case cur.position.offset >= 0:
			return cur.position.offset, nil
		case c.problem != nil && (!stalled || problem.TopicPartition == tp):
			return -1, c.problem
		case c.life.Err() != nil:
			return -1, ErrClosed
		case ctx.Err() != nil:
			return -1, ctx.Err()
		}
	}
}

func (c *consumer) close(ctx context.Context) (err error) {
	c.closing.Do(func() {
		c.halt()
		if c.member != nil {
			err = c.member.quit(ctx)
		} else if c.commitsItself() {
			err = c.commit(ctx, c.returnedOffsets)
		}
		c.release()
	})
	c.client.disown(c)
	return err
}

// stop is close without a word to the group.
func (c *consumer) stop() {
	c.closing.Do(func() {
		c.halt()
		c.release()
	})
}

// halt returns once Poll and the consumer's goroutines have ended.
func (c *consumer) halt() {
	c.mu.Lock()
	c.end()
	c.interrupt()
	for len(c.feeds) > 0 {
		c.drop(c.feeds[0], ErrClosed)
	}
	for c.polling {
		c.changed.Wait()
	}
	c.watch(context.Background())
	c.mu.Unlock()
	c.running.Wait()
}

func (c *consumer) release() {
	c.groupSessions.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.cursors)
	c.fatal = ErrClosed
}
