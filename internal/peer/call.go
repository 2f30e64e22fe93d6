package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxCallsPerMethod is how many calls of one method a link has under way. More wait their
// turn, so that a flood of one kind cannot keep heartbeats out.
const maxCallsPerMethod = 32

// Call runs a method on another broker. An error of its handler comes back as
// an *errcode.Error. After any other error, the handler may or may not have run.
func Call[Req, Resp any](ctx context.Context, n *Node, to int32, address, method string, request *Req) (*Resp, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	question := message{label: method, body: body}
	if !question.fits() {
		return nil, errcode.New(errcode.InvalidRequest, "the request takes %d bytes, and brokers pass on at most %d", len(body), maxFrameBytes)
	}
	l := n.linkTo(target{to, address})
	answer, err := l.call(ctx, question)
	if err != nil {
		return nil, err
	}
	if answer.label == failureLabel {
		var f failure
		if err := json.Unmarshal(answer.body, &f); err != nil {
			return nil, l.to.failure(err)
		}
		return nil, &errcode.Error{Code: f.Code, Message: f.Message}
	}
	response := new(Resp)
	if err := json.Unmarshal(answer.body, response); err != nil {
		return nil, l.to.failure(err)
	}
	return response, nil
}

// link is the connection that carries all calls to one target. It is not used again once it has failed.
type link struct {
	to     target
	outbox chan []byte
	// life ends with the reason why the link failed.
	life context.Context
	fail context.CancelCauseFunc

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan message
	turns   map[string]*semaphore.Weighted // by method
}

func (n *Node) linkTo(to target) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.links[to]; l != nil && l.life.Err() == nil {
		return l
	}
	l := &link{to: to, outbox: make(chan []byte), waiting: map[uint64]chan message{}, turns: map[string]*semaphore.Weighted{}}
	l.life, l.fail = context.WithCancelCause(context.Background())
	if membership := n.membership; membership.Err() != nil {
		l.fail(errClosed)
	} else {
		n.links[to] = l
		n.running.Go(func() { n.runLink(membership, l) })
	}
	return l
}

func (n *Node) runLink(membership context.Context, l *link) {
	defer context.AfterFunc(membership, func() { l.fail(errClosed) })()
	conn, err := n.dial(l.life, l.to, callsChannel)
	if err != nil {
		l.fail(err)
	} else {
		l.carry(conn)
	}
	n.mu.Lock()
	if n.links[l.to] == l {
		delete(n.links, l.to)
	}
	tell := n.onBreak
	n.mu.Unlock()
	if err == nil && membership.Err() == nil {
		tell(l.to.node)
	}
}

// carry sends requests and hands out answers until the link fails.
func (l *link) carry(conn net.Conn) {
	limitResending(conn)
	context.AfterFunc(l.life, func() { _ = socketOf(conn).Close() })
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for {
			select {
			case frame := <-l.outbox:
				if _, err := conn.Write(frame); err != nil {
					l.fail(l.to.failure(err))
				}
			case <-l.life.Done():
				return
			}
		}
	})
	for source := bufio.NewReader(conn); ; {
		answer, err := readMessage(source)
		if err != nil {
			l.fail(l.to.failure(err))
			return
		}
		if caller := l.forget(answer.id); caller != nil {
			caller <- answer
		}
	}
}

func (l *link) call(ctx context.Context, question message) (message, error) {
	turn := l.turnOf(question.label)
	if err := turn.Acquire(ctx, 1); err != nil {
		return message{}, l.to.failure(err)
	}
	defer turn.Release(1)

	answered := make(chan message, 1)
	l.mu.Lock()
	l.lastID++
	question.id = l.lastID
	l.waiting[question.id] = answered
	l.mu.Unlock()
	defer l.forget(question.id)

	for outbox, frame := l.outbox, question.encode(); ; {
		select {
		case outbox <- frame:
			outbox = nil
		case answer := <-answered:
			return answer, nil
		case <-l.life.Done():
			if len(answered) > 0 {
				return <-answered, nil
			}
			return message{}, context.Cause(l.life)
		case <-ctx.Done():
			return message{}, l.to.failure(ctx.Err())
		}
	}
}

func (l *link) turnOf(method string) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turns[method] == nil {
		l.turns[method] = semaphore.NewWeighted(maxCallsPerMethod)
	}
	return l.turns[method]
}

// forget returns where the answer to a call was awaited, or nil if it no longer is.
func (l *link) forget(id uint64) chan message {
	l.mu.Lock()
	defer l.mu.Unlock()
	caller := l.waiting[id]
	delete(l.waiting, id)
	return caller
}
