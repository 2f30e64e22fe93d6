package client

import (
	"context"
	"errors"
	"os"
	"time"
)

// poller is the state of Poll.
type poller struct {
	polling bool
	polls   uint64 // counts beginnings and ends, to show that the program is alive
	moved   []*cursor
	turn    int // picks the feed that is served first

	reading     *feed // whose socket Poll is blocked on
	interrupted bool  // by that socket's deadline

	// A context interrupts Poll through a hook that stays in place while the same one is passed.
	watched <-chan struct{}
	unwatch func() bool

	decoder
}

func (c *consumer) poll(ctx context.Context) (count int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.polling {
		return 0, errors.New("another call of Poll is under way")
	}
	c.beginPoll()
	defer c.endPoll()
	for {
		switch {
		case c.life.Err() != nil:
			return 0, ErrClosed
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case c.task != nil:
			c.runTask()
			continue
		case c.fatal != nil:
			return 0, c.fatal
		case c.problem != nil:
			err, c.problem = c.problem, nil
			return 0, err
		}
		if len(c.feeds) > 1 {
			c.refill() // before any record refers to a buffer
		}
		if c.gather(); c.count > 0 {
			return c.count, nil
		}
		if c.problem == nil {
			c.watch(ctx)
			c.await()
		}
	}
}

func (c *consumer) beginPoll() {
	c.polling = true
	c.polls++
	c.recycle()
	for _, cur := range c.moved {
		cur.processed, cur.moved = cur.position, false
	}
	clear(c.moved)
	c.moved = c.moved[:0]
}

func (c *consumer) endPoll() {
	c.polling = false
	c.polls++
	c.changed.Broadcast()
}

// advance moves a cursor over what Poll has returned or has no need to.
func (c *consumer) advance(cur *cursor, to position) {
	cur.position = to
	if c.count == 0 {
		cur.processed = to // the program holds no record that it has yet to deal with
	} else if !cur.moved {
		cur.moved, c.moved = true, append(c.moved, cur)
	}
}

// runTask lets go of mu while the task runs.
func (c *consumer) runTask() {
	task := c.task
	c.task = nil
	c.mu.Unlock()
	defer c.mu.Lock()
	task()
}

// gather decodes what has arrived, until the Poll is full.
func (c *consumer) gather() {
	c.decode()
	c.turn++
	for i := 0; i < len(c.feeds) && !c.full(); i++ {
		f := c.feeds[(c.turn+i)%len(c.feeds)]
		for !f.filling && !f.dropped && !c.full() {
			next, ok := f.conn.next()
			if !ok {
				break
			}
			if err := c.receive(f, next); err != nil {
				c.drop(f, err)
				i = -1 // the list has changed
			}
			c.decode()
		}
	}
}

// await lets go of mu until a frame arrives or Poll is interrupted. With one
// broker it reads the socket itself, so that no other goroutine has to wake it.
func (c *consumer) await() {
	if len(c.feeds) != 1 || c.feeds[0].filling {
		if !c.refill() {
			c.changed.Wait()
		}
		return
	}
	f := c.feeds[0]
	c.reading = f
	c.mu.Unlock()
	err := f.conn.fill()
	c.mu.Lock()
	if c.interrupted {
		_ = f.conn.socket.SetReadDeadline(time.Time{})
	}
	c.reading, c.interrupted = nil, false
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.drop(f, err)
	}
}

// refill sets a goroutine to read for each feed that is used up, and reports whether any feed is not.
func (c *consumer) refill() (ready bool) {
	for _, f := range c.feeds {
		switch {
		case f.filling:
		case f == c.source || f.conn.missingBytes() <= 0:
			ready = true
		default:
			f.filling = true
			c.running.Add(1)
			go f.fill()
		}
	}
	return ready
}

// interrupt has Poll, and every other wait, look at the consumer's state again.
func (c *consumer) interrupt() {
	if c.reading != nil && !c.interrupted {
		c.interrupted = true
		_ = c.reading.conn.socket.SetReadDeadline(longAgo)
	}
	c.changed.Broadcast()
}

func (c *consumer) lockAndInterrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupt()
}

func (c *consumer) watch(ctx context.Context) {
	if ctx.Done() == c.watched {
		return
	}
	if c.unwatch != nil {
		c.unwatch()
	}
	c.watched, c.unwatch = ctx.Done(), context.AfterFunc(ctx, c.lockAndInterrupt)
}
