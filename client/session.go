package client

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// session carries requests and answers for any number of goroutines on one connection.
type session struct {
	conn  *conn
	ended chan struct{} // closed once the reader has stopped
	err   error         // why, once ended

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan<- frame
}

func newSession(c *conn) *session {
	s := &session{conn: c, ended: make(chan struct{}), waiting: map[uint32]chan<- frame{}}
	go func() {
		s.err = s.read()
		c.close()
		close(s.ended)
	}()
	return s
}

func (s *session) read() error {
	for {
		if err := s.conn.fill(); err != nil {
			return err
		}
		f, _ := s.conn.next()
		if f.Opcode == native.OpGoodbye {
			return s.conn.goodbye(f)
		}
		if answered := s.forget(f.ID); answered != nil {
			answered <- frame{f.Header, bytes.Clone(f.payload)}
		}
	}
}

func (s *session) forget(id uint32) chan<- frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	answered := s.waiting[id]
	delete(s.waiting, id)
	return answered
}

// call makes one request. A broker that lets the timeout pass is taken for dead, and its connection is closed.
func (s *session) call(ctx context.Context, timeout time.Duration, op native.Opcode, request, answer native.Message) error {
	answered := make(chan frame, 1)
	s.mu.Lock()
	s.lastID++
	id := s.lastID
	s.waiting[id] = answered
	s.mu.Unlock()
	defer s.forget(id)

	if err := s.conn.sendMessage(op, id, request); err != nil {
		return err
	}
	for sent, wait := time.Now(), timeout; wait > 0; wait = time.Until(s.conn.excusedUntil(sent).Add(timeout)) {
		select {
		case f := <-answered:
			return f.decode(answer)
		case <-s.ended:
			if len(answered) > 0 {
				return (<-answered).decode(answer)
			}
			return s.err
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.close()
	return transientf("%s did not answer %v within %v", s.conn.address, op, timeout)
}

func (s *session) alive() bool {
	select {
	case <-s.ended:
		return false
	default:
		return true
	}
}

func (s *session) close() {
	s.conn.close()
	<-s.ended
}

// sessions holds at most one session with each broker.
type sessions struct {
	mu       sync.Mutex
	byBroker map[int32]*session
	// usual takes the calls that any broker could, so that each sees what those before it changed.
	usual  *session
	closed bool
}

// find returns nil unless there is a live session with the broker, which may be anyBroker.
func (ss *sessions) find(broker int32) *session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if broker == anyBroker && ss.usual != nil && ss.usual.alive() {
		return ss.usual
	}
	for id, s := range ss.byBroker {
		if (id == broker || broker == anyBroker) && s.alive() {
			if broker == anyBroker {
				ss.usual = s
			}
			return s
		}
	}
	return nil
}

// adopt takes over c, and returns the session with its broker.
func (ss *sessions) adopt(c *conn) (*session, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.closed {
		c.close()
		return nil, ErrClosed
	}
	if s := ss.byBroker[c.welcome.BrokerID]; s != nil && s.alive() {
		c.close() // another goroutine was quicker
		return s, nil
	}
	if ss.byBroker == nil {
		ss.byBroker = map[int32]*session{}
	}
	s := newSession(c)
	if ss.byBroker[c.welcome.BrokerID] = s; ss.usual == nil {
		ss.usual = s
	}
	return s, nil
}

func (ss *sessions) close() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.closed = true
	for _, s := range ss.byBroker {
		s.close()
	}
}
