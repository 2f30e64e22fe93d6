package client

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// silentChecks is how many checks make a request timeout.
const silentChecks = 3

// feed is a consumer's connection to one broker. It lasts until its first
// failure, and is guarded by the consumer's mu.
type feed struct {
	broker  int32
	conn    *conn
	dropped bool

	filling bool   // a goroutine is reading, and owns the connection's buffer
	fill    func() // that goroutine, bound once so that starting it allocates nothing

	lastID        uint32
	subscriptions map[uint32]*cursor
	handles       int // ever used
	freeHandles   []native.Handle
	owedBytes     int // of credit for the connection
	credit        []byte

	checker    *time.Timer
	pinged     bool
	heardBytes int64
	silences   int
}

// dial adds a feed from a broker, in the background so that a dead broker holds up no other.
func (c *consumer) dial(broker int32) {
	if c.dialling[broker] || c.life.Err() != nil {
		return
	}
	c.dialling[broker] = true
	c.running.Go(func() {
		conn, err := c.client.connect(c.life, broker, uint32(c.PrefetchBytes))
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.dialling, broker)
		switch {
		case err == nil && c.life.Err() != nil:
			conn.close()
		case err == nil:
			c.feeds = append(c.feeds, c.newFeed(broker, conn))
			c.interrupt()
			signal(c.attend)
		case c.life.Err() == nil:
			c.client.log.Warn("consumer cannot reach a broker", "broker", broker, "error", err)
			for _, cur := range c.cursors {
				if cur.route.leader == broker {
					c.stumble(cur, err)
				}
			}
		}
	})
}

func (c *consumer) newFeed(broker int32, conn *conn) *feed {
	f := &feed{broker: broker, conn: conn, subscriptions: map[uint32]*cursor{}}
	f.fill = func() {
		defer c.running.Done()
		err := conn.fill()
		c.mu.Lock()
		defer c.mu.Unlock()
		if f.filling = false; err != nil {
			c.drop(f, err)
		}
		c.interrupt()
	}
	interval := c.client.config.RequestTimeout / silentChecks
	if idleMillis := conn.welcome.IdleTimeoutMillis; idleMillis > 0 {
		interval = min(interval, time.Duration(idleMillis)*time.Millisecond/2)
	}
	f.checker = time.AfterFunc(interval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.checkAlive(f, interval); !f.dropped {
			f.checker.Reset(interval)
		}
	})
	return f
}

// checkAlive pings, which also keeps the broker from closing an idle feed. Silence
// counts only while somebody is reading, since nothing is read between Polls.
func (c *consumer) checkAlive(f *feed, interval time.Duration) {
	if read, now := f.conn.bytesRead.Load(), time.Now(); read != f.heardBytes || f.conn.excusedUntil(now).After(now) {
		f.heardBytes, f.silences = read, 0
	} else if f.pinged && (f.filling || c.reading == f) {
		f.silences++
		c.routesStale = true // its partitions may have moved
		signal(c.attend)
	}
	if timeout := c.client.config.RequestTimeout; time.Duration(f.silences+1)*interval > timeout {
		c.drop(f, fmt.Errorf("%s has not answered for %v", f.conn.address, timeout))
	} else if !f.pinged && !f.dropped {
		f.pinged = f.conn.sendMessage(native.OpPing, 0, &native.Empty{}) == nil
	}
}

// drop closes a feed. Its cursors keep their positions and are subscribed again.
func (c *consumer) drop(f *feed, cause error) {
	if f.dropped {
		return
	}
	f.dropped = true
	f.checker.Stop()
	c.feeds = slices.DeleteFunc(c.feeds, func(other *feed) bool { return other == f })
	if len(f.subscriptions) > 0 && c.life.Err() == nil {
		c.client.log.Warn("consumer lost a broker", "broker", f.broker, "partitions", len(f.subscriptions), "error", cause)
	}
	for _, cur := range f.subscriptions {
		c.stumble(cur, transientError{cause})
	}
	if errors.Is(cause, ErrProtocol) {
		c.complain(cause)
	}
	_ = f.conn.socket.SetDeadline(longAgo) // so that closing waits for no write
	f.conn.close()
	c.interrupt()
}

func (c *consumer) subscribe(f *feed, cur *cursor) error {
	switch last := len(f.freeHandles) - 1; {
	case last >= 0:
		cur.handle, f.freeHandles = f.freeHandles[last], f.freeHandles[:last]
	case f.handles < int(f.conn.welcome.MaxHandles):
		cur.handle = native.Handle(f.handles)
		f.handles++
	default:
		return fmt.Errorf("a consumer can read at most %d partitions of one broker", f.handles)
	}
	f.lastID++
	cur.feed, cur.subscription, cur.owedBytes = f, f.lastID, 0
	f.subscriptions[cur.subscription] = cur
	// The answer to Open is of no use: if it fails, so does Subscribe.
	open := native.Open{Handle: cur.handle, Topic: cur.Topic, TopicID: cur.route.topicID, Partition: cur.Partition, LeaderEpoch: cur.route.epoch}
	if err := f.conn.sendMessage(native.OpOpen, 0, &open); err != nil {
		return err
	}
	return f.conn.sendMessage(native.OpSubscribe, cur.subscription, &native.Read{
		Handle: cur.handle, Offset: cur.position.offset, LastEpoch: cur.position.epoch, Bytes: uint32(c.PrefetchBytes), CommittedOnly: c.ReadCommitted,
	})
}

func (cur *cursor) unsubscribe() {
	f := cur.feed
	if f == nil {
		return
	}
	cur.feed = nil
	delete(f.subscriptions, cur.subscription)
	f.freeHandles = append(f.freeHandles, cur.handle)
	if !f.dropped {
		_ = f.conn.sendMessage(native.OpRelease, 0, new(cur.handle)) // a handle always encodes
	}
}

// receive acts on a frame. An error is the end of the feed.
func (c *consumer) receive(f *feed, next frame) error {
	cur := f.subscriptions[next.ID]
	switch op := next.Opcode; {
	case op == native.OpGoodbye:
		return f.conn.goodbye(next)
	case op == native.OpPing:
		f.pinged = false
	case op == native.OpPush && !next.Failed():
		if err := c.push.Decode(next.payload); err != nil {
			return protocolErrorf("a push: %v", err)
		}
		c.repay(f, cur, len(c.push.Batches))
		if cur != nil {
			c.begin(f, cur)
		}
	case cur == nil || op == native.OpOpen || op == native.OpRelease:
	case next.Failed():
		c.refused(cur, next)
	case op == native.OpEpochEnd:
		var end native.EpochEnd
		if err := next.decode(&end); err != nil {
			return err
		}
		c.truncated(cur, end)
	}
	return nil
}

// repay gives credit back in quarters of the window, for a dropped push too.
func (c *consumer) repay(f *feed, cur *cursor, pushedBytes int) {
	var credit native.Credit
	if f.owedBytes += pushedBytes; cur != nil {
		cur.owedBytes += pushedBytes
		credit.Handle, credit.SubscriptionBytes = cur.handle, uint32(cur.owedBytes)
	}
	if max(f.owedBytes, int(credit.SubscriptionBytes)) <= c.PrefetchBytes/4 {
		return
	}
	if credit.ConnectionBytes, f.owedBytes = uint32(f.owedBytes), 0; cur != nil {
		cur.owedBytes = 0
	}
	f.credit = credit.AppendFrame(f.credit[:0])
	f.conn.send(f.credit)
}

// refused deals with the end of a subscription.
func (c *consumer) refused(cur *cursor, failure frame) {
	hint, err := failure.failure()
	switch code := codeOf(err); {
	case code == errcode.OffsetOutOfRange:
		c.reset(cur, err)
	case code == errcode.PositionOutOfRange:
		_ = cur.feed.conn.sendMessage(native.OpEpochEnd, cur.subscription, &native.EpochQuery{Handle: cur.handle, LeaderEpoch: cur.position.epoch})
	case retriable(err) && cur.route.follow(hint):
		cur.unsubscribe()
		c.routesStale = true // the new leader's address may be unknown
		signal(c.attend)
	default:
		c.stumble(cur, err)
	}
}

// truncated deals with a change of leader that has cut off records which the consumer had read.
func (c *consumer) truncated(cur *cursor, end native.EpochEnd) {
	cause := fmt.Errorf("%w: a change of leader has cut the log back to offset %d", ErrOffsetOutOfRange, end.EndOffset)
	switch {
	case end.EndOffset < 0 || c.Reset == ResetNone:
		c.reset(cur, cause)
	case end.EndOffset >= cur.position.offset:
		c.postpone(cur)
	default:
		c.client.log.Warn("consumer is going back", "partition", cur.TopicPartition, "error", cause)
		c.seek(cur, position{end.EndOffset, end.LeaderEpoch})
	}
}
