package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/netloop"
)

// pingsPerTimeout is how often a quiet leader is asked for a sign of life before it is given up.
const pingsPerTimeout = 4

// copier is the follower's end of a connection.
type copier struct {
	*Service
	link     *link
	conn     *netloop.Conn
	counters *metrics.Counters
	closed   chan<- struct{}
	unhook   func() bool
	copies   map[key]*replicaCopy

	requestsSent, requestsRead uint32
	tickets                    uint32
	frame                      [requestBytes]byte
	// offloadedBytes is the answer, still at the head of the input, that was handed off the loop.
	offloadedBytes int

	drops              []key
	ready              line[*replicaCopy]
	refused, throttled timedLine[*replicaCopy]
	retryDelay         time.Duration

	pingTimer  *netloop.Timer
	quietPings int
}

func newCopier(l *link, conn *netloop.Conn, closed chan<- struct{}) *copier {
	s := l.service
	c := &copier{Service: s, link: l, conn: conn, counters: &s.counters[conn.Reactor()], closed: closed, copies: map[key]*replicaCopy{}}
	c.refused.start(conn, c.ask)
	c.throttled.start(conn, c.ask)
	c.pingTimer = conn.NewTimer(c.ping)
	c.pingTimer.Reset(c.pingInterval())
	c.unhook = context.AfterFunc(l.ctx, conn.NewTask(func() { conn.Close(nil) }).Post)
	l.attach(conn.NewTask(c.takeChanges))
	return c
}

func (c *copier) takeChanges() {
	if c.retryDelay = minRetryDelay; c.refused.due {
		c.refused.timer.Reset(minRetryDelay) // the leader is about to have the same news
	}
	for p, wanted := range c.link.takeChanges() {
		known := c.copies[keyOf(p)]
		switch {
		case known != nil && known.partition == p && !wanted:
			c.forget(known)
			c.drops = append(c.drops, keyOf(p))
		case !wanted:
		case known == nil || known.partition != p || known.leaderEpoch != p.LeaderEpoch():
			if known != nil {
				c.forget(known)
			}
			c.begin(p)
		}
	}
	c.useWindow()
}

func (c *copier) windowOpen() bool { return c.requestsSent-c.requestsRead < window }

// useWindow sends what has waited for the leader to read earlier requests.
func (c *copier) useWindow() {
	for ; len(c.drops) > 0 && c.windowOpen(); c.drops = c.drops[1:] {
		if c.copies[c.drops[0]] == nil {
			c.send(&request{kind: dropRequest, key: c.drops[0]})
		}
	}
	for c.ready.size() > 0 && c.windowOpen() {
		c.ask(c.ready.take())
	}
}

func (c *copier) send(r *request) {
	c.requestsSent++
	r.encode(&c.frame)
	c.conn.Output().AddBytes(c.frame[:])
}

func (c *copier) pingInterval() time.Duration {
	return c.Broker.Settings.Replication.SessionTimeout / pingsPerTimeout
}

// ping counts its own turns and not the time, so that a pause of this process is not held against the leader.
func (c *copier) ping() {
	if c.offloadedBytes > 0 {
		c.quietPings = 0 // nothing is read meanwhile
	}
	if c.quietPings++; c.quietPings > pingsPerTimeout {
		c.conn.Close(fmt.Errorf("leader %d has been silent for %v", c.link.leader, c.Broker.Settings.Replication.SessionTimeout))
		return
	}
	if c.windowOpen() {
		c.send(&request{kind: pingRequest})
	}
	c.pingTimer.Reset(c.pingInterval())
}

// Receive implements netloop.Handler.
func (c *copier) Receive(input []byte) (consumedBytes, frameBytes int) {
	defer c.useWindow()
	consumedBytes, c.offloadedBytes, c.quietPings = c.offloadedBytes, 0, 0
	nowMillis := time.Now().UnixMilli()
	for consumedBytes < len(input) {
		rest := input[consumedBytes:]
		if len(rest) < answerBytes {
			return consumedBytes, answerBytes
		}
		a := decodeAnswer(rest)
		if a.kind < recordsAnswer || a.kind > pongAnswer || a.recordsBytes < 0 {
			c.conn.Close(fmt.Errorf("leader %d sent an answer of kind %d with %d bytes, which makes no sense", c.link.leader, a.kind, a.recordsBytes))
			return len(input), 0
		}
		sizeBytes := answerBytes + int(a.recordsBytes)
		if len(rest) < sizeBytes {
			return consumedBytes, sizeBytes
		}
		c.requestsRead = a.requestsRead
		if known := c.copies[a.key]; known != nil && known.asked && known.ticket == a.ticket && a.kind != pongAnswer {
			if err := c.take(known, &a, rest[answerBytes:sizeBytes], nowMillis); errors.Is(err, partition.ErrWouldBlock) {
				c.takeOffLoop(known, a)
				return consumedBytes, 0
			}
		}
		consumedBytes += sizeBytes
	}
	return consumedBytes, 0
}

// Busy implements netloop.Handler.
func (c *copier) Busy() bool { return false }

// InputEnded implements netloop.Handler.
func (c *copier) InputEnded() {}

// Closed implements netloop.Handler.
func (c *copier) Closed() {
	c.unhook()
	c.link.attach(nil)
	c.refused.timer.Stop()
	c.throttled.timer.Stop()
	c.pingTimer.Stop()
	for _, known := range c.copies {
		c.forget(known)
	}
	close(c.closed)
}
