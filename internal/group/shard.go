package group

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// shard drives one machine with a lock, a clock and a log. It has no goroutine
// of its own: requests and the alarm take turns under the lock.
type shard struct {
	coordinator *Coordinator
	index       int32
	log         Log
	leading     context.Context // ends when the shard stops
	resign      context.CancelFunc
	loadEnded   chan struct{}

	mu         sync.Mutex
	machine    *machine // nil while loading and once unusable
	unusable   error    // why the load failed or the shard stopped
	endOffset  int64    // of the log, committed or not
	lastTicket ticket
	waiters    table[ticket, chan delivery] // at most one for each caller that is blocked
	alarm      *time.Timer
	alarmAt    time.Time // zero when the alarm is not set
}

// delivery is an answer, and how far the log must commit before it may leave.
type delivery struct {
	answer
	endOffset int64
}

func newShard(c *Coordinator, index int32, log Log) *shard {
	s := &shard{coordinator: c, index: index, log: log, loadEnded: make(chan struct{})}
	s.leading, s.resign = context.WithCancel(context.Background())
	return s
}

func (s *shard) stop() {
	s.resign()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machine != nil {
		s.machine.discard()
	}
	if s.alarm != nil {
		s.alarm.Stop()
	}
	s.machine, s.unusable = nil, errNotCoordinator
}

// run applies an event as soon as the shard has loaded.
func (s *shard) run(ctx context.Context, event func(*machine)) error {
	if err := s.awaitLoad(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step(event)
	return s.unusable
}

func (s *shard) runIfLoaded(event func(*machine)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step(event)
}

// ask applies an event and waits until its answer may be sent.
func (s *shard) ask(ctx context.Context, event func(*machine, ticket)) (any, error) {
	var issued ticket
	mailbox := make(chan delivery, 1)
	err := s.run(ctx, func(m *machine) {
		s.lastTicket++
		issued = s.lastTicket
		s.waiters.put(issued, mailbox)
		event(m, issued)
	})
	if err != nil {
		return nil, err
	}
	select {
	case delivered := <-mailbox:
		if delivered.err != nil {
			return delivered.result, delivered.err
		}
		return delivered.result, s.awaitCommitted(ctx, delivered.endOffset)
	case <-s.leading.Done():
		return nil, errNotCoordinator
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiters.remove(issued)
		return nil, abandoned(ctx)
	}
}

// abandoned is for a caller that has stopped waiting. If its client still
// listens, the broker is shutting down, and the client should look elsewhere.
func abandoned(ctx context.Context) error {
	return errcode.New(errcode.NotCoordinator, "the request was given up: %v", ctx.Err())
}

// step applies an event and carries out all that follows. The lock is held.
func (s *shard) step(event func(*machine)) {
	m := s.machine
	if m == nil {
		return
	}
	m.now = time.Now()
	event(m)
	for w, ok := m.nextWrite(); ok; w, ok = m.nextWrite() {
		w.done(s.append(&w, m.now))
	}
	answers, notices := m.takeOutput()
	for _, a := range answers {
		if mailbox := s.waiters.get(a.to); mailbox != nil {
			s.waiters.remove(a.to)
			mailbox <- delivery{a, s.endOffset}
		}
	}
	for _, n := range notices {
		s.coordinator.logger.Log(s.leading, n.level, n.message, n.attrs...)
	}
	s.setAlarm()
}

// setAlarm only ever makes the alarm ring sooner. Heartbeats push
// deadlines back all the time, and one needless ring is cheaper than following them.
func (s *shard) setAlarm() {
	at, ok := s.machine.timers.earliest()
	if !ok || (!s.alarmAt.IsZero() && !at.Before(s.alarmAt)) {
		return
	}
	s.alarmAt = at
	if s.alarm != nil {
		s.alarm.Reset(time.Until(at))
		return
	}
	s.alarm = time.AfterFunc(time.Until(at), func() {
		s.runIfLoaded(func(*machine) { s.alarmAt = time.Time{} })
	})
}
