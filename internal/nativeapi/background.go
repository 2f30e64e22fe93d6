package nativeapi

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/penstock-broker/penstock/netloop"
)

// completion is what work off the loop leaves to do.
type completion struct {
	// finish runs on the reactor.
	finish func()
	// abandon, if set, runs in its place when the connection has closed.
	abandon func()
}

// mailbox carries completions to a connection's reactor.
type mailbox struct {
	task *netloop.Task

	mu      sync.Mutex
	waiting []completion
	closed  bool
}

// spawn runs work on a goroutine. Unlike an offload it leaves the connection
// running, so work must touch neither its input nor its state.
func (c *connection) spawn(work func() completion) {
	box := &c.background
	if box.task == nil {
		box.task = c.conn.NewTask(func() {
			for _, done := range box.take(false) {
				done.finish()
			}
		})
	}
	c.server.goroutines.Go(func() {
		defer func() {
			if value := recover(); value != nil {
				cause := fmt.Errorf("internal error: %v\n%s", value, debug.Stack())
				box.put(completion{finish: func() { c.conn.Close(cause) }})
			}
		}()
		box.put(work())
	})
}

func (m *mailbox) put(done completion) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.waiting = append(m.waiting, done)
		m.task.Post()
	} else if done.abandon != nil {
		done.abandon()
	}
}

func (m *mailbox) take(closing bool) []completion {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.waiting
	m.waiting, m.closed = nil, closing
	return taken
}

func (m *mailbox) close() {
	for _, done := range m.take(true) {
		if done.abandon != nil {
			done.abandon()
		}
	}
}
