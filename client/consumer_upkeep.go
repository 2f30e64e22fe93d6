package client

import (
	"fmt"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// missingTopicInterval is how often a topic that does not exist is looked for.
const missingTopicInterval = time.Second

// keepSubscribed gets every cursor a leader, a position and a subscription.
func (c *consumer) keepSubscribed() {
	var delay backoff
	var refreshAt time.Time
	for c.life.Err() == nil {
		if c.takeStale() || !time.Now().Before(refreshAt) {
			if validity, err := c.fetchRoutes(); err == nil {
				refreshAt, delay = time.Now().Add(validity), backoff{}
			} else {
				refreshAt = time.Now().Add(delay.next())
				c.mention("consumer cannot get metadata", err)
			}
		}
		c.fetchCommitted()
		c.lookUpTargets()
		select {
		case <-c.attend:
		case <-time.After(time.Until(c.subscribeAll(refreshAt))):
		case <-c.life.Done():
		}
	}
}

func (c *consumer) takeStale() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	stale := c.routesStale
	c.routesStale = false
	return stale
}

// mention logs a background failure that may pass, and hands any other to Poll.
func (c *consumer) mention(message string, err error) {
	switch {
	case c.life.Err() != nil:
	case retriable(err):
		c.client.log.Warn(message, "error", err)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.complain(err)
	}
}

// fetchRoutes returns how long its findings may be relied on.
func (c *consumer) fetchRoutes() (time.Duration, error) {
	names, assigned := slices.Clone(c.Topics), c.assignment()
	for _, tp := range assigned {
		names = append(names, tp.Topic)
	}
	validity := c.client.config.MetadataInterval
	if len(names) == 0 {
		return validity, nil
	}
	topics, err := existingTopics(c.life, c.client.routes, names)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.member == nil {
		assigned = append(assigned, c.addPartitionsOf(topics)...)
	}
	for _, tp := range assigned {
		if cur := c.cursors[tp]; cur != nil {
			c.reroute(cur, topics[tp.Topic])
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return topics[name] == nil }) {
		validity = min(validity, missingTopicInterval)
	}
	return validity, nil
}

// addPartitionsOf gives a consumer without a group every partition of its Topics, and returns the new ones.
func (c *consumer) addPartitionsOf(topics map[string]*native.Topic) (added []TopicPartition) {
	for _, name := range c.Topics {
		for partition := int32(0); hasPartition(topics[name], partition); partition++ {
			tp := TopicPartition{name, partition}
			if c.cursors[tp] != nil {
				continue
			}
			c.cursors[tp], added = newCursor(tp), append(added, tp)
			if c.discovered {
				c.cursors[tp].target = native.Earliest // all of it was written after the consumer began
			}
		}
	}
	c.discovered = true
	return added
}

func (c *consumer) reroute(cur *cursor, topic *native.Topic) {
	if !hasPartition(topic, cur.Partition) {
		if cur.feed == nil {
			cur.route.leader = noBroker
		}
		if len(c.Topics) == 0 && cur.feed == nil && !cur.paused {
			c.complain(&PartitionError{cur.TopicPartition, cur.position.offset, ErrUnknownTopic})
		}
		return
	}
	before := cur.route
	if !cur.route.update(routeOf(topic, cur.Partition)) {
		return
	}
	cur.unsubscribe()
	c.forgive(cur)
	if before.topicID != noRoute.topicID && before.topicID != topic.ID {
		c.client.log.Warn("consumer is starting over in a topic that was created again", "partition", cur.TopicPartition)
		c.seekTime(cur, native.Earliest)
	}
}

// pending is a cursor as it was when a request about it was made.
type pending struct {
	*cursor
	seeksThen int
}

func (p pending) overtaken() bool { return p.seeks != p.seeksThen }

// unplaced returns the cursors that are ready to have their position looked up, at the coordinator or else at their leader.
func (c *consumer) unplaced(atCoordinator bool) (cursors []pending) {
	now := time.Now()
	for _, cur := range c.cursors {
		if cur.position.offset < 0 && (cur.target == fromCommit) == atCoordinator && cur.route.leader != noBroker && !now.Before(cur.retryAt) {
			cursors = append(cursors, pending{cur, cur.seeks})
		}
	}
	return cursors
}

var errNoPosition = fmt.Errorf("%w: there is no committed offset, and Reset is ResetNone", ErrOffsetOutOfRange)

func (c *consumer) fetchCommitted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	cursors := c.unplaced(true)
	var answer native.Committed
	var err error
	if c.coordinator != nil && len(cursors) > 0 {
		query := native.CommittedQuery{Group: c.Group, Stable: true}
		for _, p := range cursors {
			query.Partitions = append(query.Partitions, native.TopicPartition(p.TopicPartition))
		}
		c.mu.Unlock()
		err = c.coordinator.call(c.life, native.OpFetchOffsets, &query, &answer)
		c.mu.Lock()
		if err == nil && len(answer.Offsets) != len(cursors) {
			err = protocolErrorf("asked for %d committed offsets and got %d", len(cursors), len(answer.Offsets))
		}
	}
	for i, p := range cursors {
		switch {
		case p.overtaken():
		case err != nil:
			c.stumble(p.cursor, err)
		case c.coordinator != nil && answer.Offsets[i].Offset >= 0:
			c.seek(p.cursor, position{answer.Offsets[i].Offset, answer.Offsets[i].LeaderEpoch})
		default:
			c.reset(p.cursor, errNoPosition)
		}
	}
}

func (c *consumer) lookUpTargets() {
	c.mu.Lock()
	defer c.mu.Unlock()
	cursors := c.unplaced(false)
	if len(cursors) == 0 {
		return
	}
	lookups := make([]lookup, len(cursors))
	for i, p := range cursors {
		lookups[i] = lookup{TopicPartition: p.TopicPartition, route: p.route, timestampMillis: p.target}
	}
	c.mu.Unlock()
	c.client.lookUp(c.life, lookups, c.ReadCommitted)
	c.mu.Lock()
	for i, p := range cursors {
		switch {
		case p.overtaken():
		case lookups[i].err != nil:
			c.stumble(p.cursor, lookups[i].err)
		default:
			c.seek(p.cursor, position{lookups[i].offset, noEpoch})
		}
	}
}

// subscribeAll subscribes the cursors that are ready, and returns when to look again: at latest, or earlier.
func (c *consumer) subscribeAll(latest time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, leaders := time.Now(), map[int32]bool{}
	for _, cur := range c.cursors {
		leaders[cur.route.leader] = true
		if cur.feed != nil || cur.paused && cur.position.offset >= 0 {
			continue
		}
		if !now.Before(cur.retryAt) {
			c.attach(cur, now)
		}
		if cur.retryAt.After(now) && cur.retryAt.Before(latest) {
			latest = cur.retryAt
		}
	}
	// A feed that is of no more use would keep Poll from reading the only other one directly.
	for _, f := range slices.Clone(c.feeds) {
		if !leaders[f.broker] && len(c.feeds) > 1 {
			c.drop(f, ErrClosed)
		}
	}
	return latest
}

func (c *consumer) attach(cur *cursor, now time.Time) {
	at := slices.IndexFunc(c.feeds, func(f *feed) bool { return f.broker == cur.route.leader })
	switch {
	case cur.route.leader == noBroker:
		cur.retryAt, c.routesStale = now.Add(cur.backoff.next()), true
	case cur.position.offset < 0:
		signal(c.attend) // its backoff ran out during this round
	case at < 0:
		c.dial(cur.route.leader)
	default:
		if err := c.subscribe(c.feeds[at], cur); err != nil {
			c.stall(cur, err)
		}
	}
}
