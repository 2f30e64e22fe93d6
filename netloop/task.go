package netloop

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/probe"
)

// Task is a function that any goroutine can have a reactor run.
type Task struct {
	loop   *loop
	conn   *Conn // nil for the loop's own tasks
	run    func()
	queued atomic.Bool
	// postedAt is 0 unless a profiler is attached. Whoever sets queued may write it.
	postedAt time.Duration
}

// NewTask returns a task that calls run on the connection's reactor, unless
// the connection has closed.
func (c *Conn) NewTask(run func()) *Task {
	return &Task{loop: c.loop, conn: c, run: run}
}

// Post schedules the task. Posts made before it starts running count as one.
// Post is safe from any goroutine, never blocks and does not allocate.
func (t *Task) Post() {
	if !t.queued.Swap(true) {
		if probe.Attached() {
			t.postedAt = monotonicNow()
		}
		t.loop.inbox.add(t)
	}
}

// inbox carries tasks to a loop. gnet's Trigger would do, but it allocates for
// each task and makes a system call even when a loop posts to itself.
//
// A task is queued at most once, so the inbox is bounded by the tasks that exist.
type inbox struct {
	// awake is set while the loop is sure to look at the queue again unprompted.
	awake   atomic.Bool
	waiting atomic.Bool // the queue is not empty

	mu    sync.Mutex
	fd    int // an eventfd; -1 once closed
	queue []*Task

	running []*Task // the loop's own
}

func (in *inbox) open(p poller) (err error) {
	if in.fd, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	return p.watch(in.fd, interestNone, interestSignal)
}

func (in *inbox) close() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return closeDescriptor(&in.fd)
}

func (in *inbox) add(task *Task) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue = append(in.queue, task)
	in.waiting.Store(true)
	if !in.awake.Swap(true) && in.fd >= 0 {
		in.signal()
	}
}

// signal makes the poller report the inbox. The write cannot fail: the
// counter takes 2^64 signals to fill.
func (in *inbox) signal() {
	one := [8]byte{1}
	_, _ = unix.Write(in.fd, one[:])
}

func (in *inbox) wake() { in.awake.Store(true) }

// sleep reports whether the loop may go back to the poller. Clearing awake
// before looking at the queue means that a racing add is seen or signals.
func (in *inbox) sleep() bool {
	in.awake.Store(false)
	if !in.waiting.Load() {
		return true
	}
	in.awake.Store(true)
	return false
}

func (in *inbox) runTasks() {
	if !in.waiting.Load() {
		return
	}
	in.mu.Lock()
	in.running, in.queue = in.queue, in.running[:0]
	in.waiting.Store(false)
	in.mu.Unlock()

	for i, task := range in.running {
		in.running[i] = nil
		postedAt := task.postedAt
		task.postedAt = 0
		task.queued.Store(false)
		task.loop.probe.DueAt = postedAt
		runFor(task.conn, task.run)
		task.loop.probe.DueAt = 0
	}
}

// runFor runs a callback that belongs to a connection, or to the loop if c is nil.
func runFor(c *Conn, run func()) {
	if c == nil {
		run()
	} else {
		c.invoke(run)
	}
}

// closeDescriptor closes *fd if it is open and marks it closed.
func closeDescriptor(fd *int) error {
	if *fd < 0 {
		return nil
	}
	err := unix.Close(*fd)
	*fd = -1
	return os.NewSyscallError("close", err)
}
