package load

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bench/rawio"
)

const (
	// reviewInterval is how often a loop looks at what no event tells it of.
	reviewInterval   = 10 * time.Millisecond
	progressInterval = 250 * time.Millisecond
	// besideReadBytes is the most that one read takes for a reader that runs beside, so that it holds up little.
	besideReadBytes = 32 << 10
	// overdueTime, beyond as long again as the schedule, is when a server is known not to take the rate.
	overdueTime = 2 * time.Second
)

// A script is one connection's side of a conversation.
type script interface {
	// output returns the frames to send next, if any. They last until the next call.
	output() []byte
	input(frame []byte, now time.Duration) error
	finished() bool
}

type connection struct {
	id int
	*link
	script  script
	dialect dialect
	beside  bool
	ended   bool
	unsent  []byte
	blocked bool   // watched for room to write
	inbox   []byte // the start of the next answer; grows to hold the largest
}

// loop is one thread's part of a run.
type loop struct {
	*session
	index       int
	poller      *rawio.Poller
	connections []*connection // the producers come first
	unfinished  int
	released    int64 // how many of the run's requests have come due
	gaveUp      bool
	result      Result
	records     atomic.Int64 // for Progress
	shownAt     time.Duration
}

func newLoop(s *session, index int) (*loop, error) {
	poller, err := rawio.NewPoller()
	return &loop{session: s, index: index, poller: poller, result: NewResult()}, err
}

func (l *loop) connect(ctx context.Context, of *Workload, addr string, partitions []int32, s script) error {
	opened, err := of.open(ctx, addr, partitions)
	if err != nil {
		return err
	}
	c := &connection{id: len(l.connections), link: opened, script: s, dialect: of.dialect, beside: of != l.Workload, inbox: make([]byte, 0, 16<<10+opened.slackBytes())}
	if l.connections = append(l.connections, c); !c.beside {
		l.unfinished++
	}
	return l.poller.Add(c.socket, c.id)
}

func (l *loop) close() {
	for _, c := range l.connections {
		_ = c.socket.Close()
	}
	_ = l.poller.Close()
}

func (l *loop) run(ctx context.Context) error {
	// The thread ends with the goroutine, and its timers may not be put off to suit others.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	began, spentBefore := time.Now(), threadTime()
	defer func() { l.result.GeneratorBusy = min(1, float64(threadTime()-spentBefore)/float64(time.Since(began))) }()

	for reviewAt := time.Since(l.start); ; {
		now := time.Since(l.start)
		err := l.release(now)
		if err == nil && now >= reviewAt {
			reviewAt, err = now+reviewInterval, l.review(ctx, now)
		}
		if err != nil || l.unfinished == 0 {
			return err
		}
		wakeAt := reviewAt
		if l.schedule != nil && l.released < l.schedule.requests && !l.gaveUp {
			wakeAt = min(wakeAt, l.schedule.timeOf(l.released))
		}
		events, err := l.poller.Wait(wakeAt - time.Since(l.start))
		for i := 0; err == nil && i < len(events); i++ {
			err = l.serve(l.connections[events[i].Fd], events[i].Events)
		}
		if err != nil {
			return err
		}
	}
}

func threadTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent) // every kernel has this clock
	return time.Duration(spent.Nano())
}

// release sends the requests that have come due.
func (l *loop) release(now time.Duration) error {
	s := l.schedule
	if s == nil || now < 0 || l.released == s.requests || s.timeOf(l.released) > now {
		return nil
	}
	first := l.released
	record(l.result.Lateness, now-s.timeOf(first))
	if l.released = s.requests; s.intervalNanos > 0 {
		l.released = min(max(int64(float64(now)/s.intervalNanos), first)+1, s.requests)
	}
	for n := first; n < min(l.released, first+s.writers); n++ {
		if writer := int(n % s.writers); writer%len(l.loops) == l.index {
			if err := l.serve(l.connections[writer/len(l.loops)], unix.EPOLLOUT); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loop) review(ctx context.Context, now time.Duration) error {
	if now-l.result.Elapsed > stallTimeout+l.scheduleGap() {
		return fmt.Errorf("nothing has been acknowledged or read for %v", stallTimeout)
	}
	if s := l.schedule; s != nil && s.intervalNanos > 0 && l.writing.Load() > 0 && now > 2*s.timeOf(s.requests)+overdueTime {
		l.gaveUp, l.result.GaveUp = true, true
	}
	l.records.Store(l.result.Records)
	if l.Progress != nil && l.index == 0 && now-l.shownAt >= progressInterval {
		var records int64
		for _, each := range l.loops {
			records += each.records.Load()
		}
		l.shownAt = now
		l.Progress(now, records)
	}
	for _, c := range l.connections {
		if err := l.serve(c, 0); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// scheduleGap is how long a loop may rightly have nothing to do.
func (l *loop) scheduleGap() time.Duration {
	if l.schedule == nil {
		return 0
	}
	return l.schedule.timeOf(l.schedule.writers)
}

func (l *loop) limitReached() bool {
	return l.Duration > 0 && l.result.Elapsed >= l.Duration || l.Bytes > 0 && l.result.Bytes*int64(len(l.loops)) >= l.Bytes
}

// count adds batches to the result.
func (l *loop) count(batches int64, now time.Duration) {
	l.result.Elapsed = now
	l.result.Records += batches * int64(l.traffic.RecordsPerBatch)
	l.result.Bytes += batches * l.traffic.batchValueBytes()
}

func (l *loop) serve(c *connection, events uint32) (err error) {
	if events&^unix.EPOLLOUT != 0 {
		err = l.receive(c)
	}
	if err == nil && !c.ended && (!c.blocked || events != 0) {
		err = l.send(c)
	}
	if err != nil {
		return fmt.Errorf("connection %d: %w", c.id*len(l.loops)+l.index+1, err)
	}
	if !c.ended && !c.beside && len(c.unsent) == 0 && c.script.finished() {
		c.ended = true
		l.unfinished--
		return l.watch(c, false)
	}
	return nil
}

// send writes until the script has no more or the socket is full. A script that needs no answers never runs out, so
// it stops after a window's worth and waits for the socket, as if that were full.
func (l *loop) send(c *connection) error {
	for range l.traffic.InFlight + 1 {
		if len(c.unsent) == 0 {
			if c.unsent = c.script.output(); len(c.unsent) == 0 {
				return l.watch(c, false)
			}
		}
		n, err := c.write(c.unsent)
		if err != nil {
			return fmt.Errorf("write: %w", err)
		}
		if _, produces := c.script.(*producer); produces {
			l.result.RequestBytes += int64(n)
		}
		if c.unsent = c.unsent[n:]; len(c.unsent) > 0 {
			break
		}
	}
	return l.watch(c, true)
}

func (l *loop) watch(c *connection, forRoom bool) error {
	if forRoom == c.blocked {
		return nil
	}
	if c.blocked = forRoom; forRoom {
		return l.poller.Watch(c.socket, c.id, unix.EPOLLIN|unix.EPOLLOUT)
	}
	return l.poller.Watch(c.socket, c.id, unix.EPOLLIN)
}

func (l *loop) receive(c *connection) error {
	room := c.inbox[len(c.inbox):cap(c.inbox)]
	if c.beside {
		room = room[:min(len(room), besideReadBytes)]
	}
	n, err := c.read(room)
	if err != nil {
		return fmt.Errorf("read: %w", err)
	}
	now, rest := time.Since(l.start), c.inbox[:len(c.inbox)+n]
	for {
		size, err := c.dialect.frameSize(rest)
		if err != nil {
			return err
		}
		if size == 0 || size > len(rest) {
			if size+c.slackBytes() > cap(c.inbox) {
				c.inbox = make([]byte, 0, 2*size+c.slackBytes())
			}
			c.inbox = append(c.inbox[:0], rest...) // moves nothing when rest is already in place
			return nil
		}
		if err := c.script.input(rest[:size], now); err != nil {
			return err
		}
		rest = rest[size:]
	}
}
