package load

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bench/rawio"
)

// stallTimeout is how long a server may answer nothing before the run fails.
const stallTimeout = time.Minute

// A script is one connection's side of a conversation.
type script interface {
	// requests returns the frames of the next count requests, at most room. A count of 0 means it has no more.
	requests(room int) (frames []byte, count int)
	// check judges the answer to the oldest unanswered request and returns how many records it accounts for.
	check(answer []byte) (records int64, err error)
}

type connection struct {
	id       int
	socket   rawio.Socket
	script   script
	unsent   []byte
	blocked  bool            // watched for room to write
	sentAt   []time.Duration // a ring with a slot for each request in flight
	sent     int
	answered int
	inbox    []byte // the start of the next answer; grows to hold the largest
}

// pace says when a connection may send: whenever it has fewer than inFlight requests unanswered and, with an interval,
// only what is due.
type pace struct {
	inFlight int
	interval time.Duration
}

// loop is one run.
type loop struct {
	pace
	timer       *rawio.Timer // with an interval; its id follows those of the connections
	due         int          // how many requests have come due, on all connections
	poller      *rawio.Poller
	connections []*connection
	limit       Limit
	recordBytes int64
	start       time.Time
	unanswered  int
	result      Result
}

// drive runs one script on each of as many new connections.
func (w *Workload) drive(ctx context.Context, to Endpoint, scripts []script, p pace, limit Limit) (Result, error) {
	poller, err := rawio.NewPoller()
	if err != nil {
		return Result{}, err
	}
	l := &loop{pace: p, poller: poller, limit: limit, recordBytes: int64(w.traffic.RecordBytes), result: Result{
		Latency:    hdrhistogram.New(1, int64(time.Hour), 3),
		Partitions: make([]int64, len(scripts)),
	}}
	defer l.close()
	for partition, s := range scripts {
		if err := l.connect(ctx, to.leaderOf(partition), s); err != nil {
			return Result{}, err
		}
	}
	err = l.run(ctx)
	return l.result, err
}

func (l *loop) connect(ctx context.Context, addr string, s script) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	socket, err := rawio.Detach(conn)
	if err != nil {
		return err
	}
	c := &connection{
		id: len(l.connections), socket: socket, script: s,
		sentAt: make([]time.Duration, l.inFlight), inbox: make([]byte, 0, 4<<10),
	}
	l.connections = append(l.connections, c)
	return l.poller.Add(socket, c.id)
}

func (l *loop) close() {
	for _, c := range l.connections {
		_ = c.socket.Close()
	}
	if l.timer != nil {
		_ = l.timer.Close()
	}
	_ = l.poller.Close()
}

func (l *loop) run(ctx context.Context) error {
	l.start = time.Now()
	if l.interval > 0 {
		var err error
		if l.timer, err = l.poller.AddTimer(l.interval, len(l.connections)); err != nil {
			return err
		}
	}
	for _, c := range l.connections {
		if err := l.serve(c, unix.EPOLLOUT); err != nil {
			return err
		}
	}
	for l.unanswered > 0 || l.timer != nil && !l.limitReached() {
		if err := ctx.Err(); err != nil {
			return err
		}
		events, err := l.poller.Wait()
		if err != nil {
			return err
		}
		if (len(events) == 0 || l.timer != nil) && time.Since(l.start)-l.result.Elapsed > stallTimeout {
			return fmt.Errorf("no answer to %d requests for %v", l.unanswered, stallTimeout)
		}
		for _, event := range events {
			if int(event.Fd) == len(l.connections) {
				err = l.tick()
			} else {
				err = l.serve(l.connections[event.Fd], event.Events)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loop) tick() error {
	beats, err := l.timer.Beats()
	for ; beats > 0 && err == nil && !l.limitReached(); beats-- {
		c := l.connections[l.due%len(l.connections)]
		l.due++
		err = l.serve(c, unix.EPOLLOUT)
	}
	return err
}

func (l *loop) serve(c *connection, events uint32) error {
	var err error
	if events&^unix.EPOLLOUT != 0 {
		err = l.receive(c)
	}
	if err == nil {
		err = l.send(c)
	}
	if err != nil {
		return fmt.Errorf("connection %d, after %d answers: %w", c.id, c.answered, err)
	}
	return nil
}

// send writes until the window or the socket is full.
func (l *loop) send(c *connection) error {
	for len(c.unsent) > 0 || l.refill(c) {
		n, err := c.socket.Write(c.unsent, false)
		if err != nil {
			return fmt.Errorf("write: %w", err)
		}
		l.result.RequestBytes += int64(n)
		if c.unsent = c.unsent[n:]; len(c.unsent) > 0 {
			break
		}
	}
	blocked := len(c.unsent) > 0
	if blocked == c.blocked {
		return nil
	}
	c.blocked = blocked
	if blocked {
		return l.poller.Watch(c.socket, c.id, unix.EPOLLIN|unix.EPOLLOUT)
	}
	return l.poller.Watch(c.socket, c.id, unix.EPOLLIN)
}

func (l *loop) refill(c *connection) bool {
	room := len(c.sentAt) - (c.sent - c.answered)
	next := c.sent*len(l.connections) + c.id // its number among all requests, with an interval
	// A request that is due is sent even after the limit: to drop the late ones would flatter the server.
	if room == 0 || l.timer == nil && l.limitReached() || l.timer != nil && next >= l.due {
		return false
	}
	if l.timer != nil {
		room = 1
	}
	frames, count := c.script.requests(room)
	since := time.Since(l.start)
	if l.timer != nil {
		since = time.Duration(next+1) * l.interval
	}
	for range count {
		c.sentAt[c.sent%len(c.sentAt)] = since
		c.sent++
	}
	c.unsent = frames
	l.unanswered += count
	return count > 0
}

func (l *loop) limitReached() bool {
	return l.limit.Duration > 0 && l.result.Elapsed >= l.limit.Duration ||
		l.limit.Bytes > 0 && l.result.Bytes >= l.limit.Bytes
}

func (l *loop) receive(c *connection) error {
	n, err := c.socket.Read(c.inbox[len(c.inbox):cap(c.inbox)])
	if err != nil {
		return fmt.Errorf("read: %w", err)
	}
	now := time.Since(l.start)
	rest := c.inbox[:len(c.inbox)+n]
	for len(rest) >= lengthBytes {
		size, err := answerSize(rest)
		if err != nil {
			return err
		}
		if size > len(rest) {
			if size > cap(c.inbox) {
				c.inbox = make([]byte, 0, 2*size)
			}
			break
		}
		if err := l.account(c, rest[:size], now); err != nil {
			return err
		}
		rest = rest[size:]
	}
	c.inbox = append(c.inbox[:0], rest...) // moves nothing when rest is already in place
	return nil
}

func (l *loop) account(c *connection, answer []byte, now time.Duration) error {
	if c.answered == c.sent {
		return fmt.Errorf("an answer of %d bytes to no request", len(answer))
	}
	records, err := c.script.check(answer)
	if err != nil {
		return err
	}
	latency := now - c.sentAt[c.answered%len(c.sentAt)]
	c.answered++
	l.unanswered--
	l.result.Elapsed = now
	l.result.Records += records
	l.result.Bytes += records * l.recordBytes
	l.result.Partitions[c.id] += records
	return l.result.Latency.RecordValue(int64(latency))
}
