package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// maxRequestBytesHeld bounds the requests that are being handled, from all brokers
	// together. Each counts as at least callCostBytes, so there are at most 16,384.
	maxRequestBytesHeld = 4 * maxFrameBytes
	callCostBytes       = 16 << 10
)

type method func(ctx context.Context, from int32, body []byte) (response any, err error)

// failure is an error on its way to the caller.
type failure struct {
	Code    errcode.Code `json:"code"`
	Message string       `json:"message"`
}

// Handle serves a method. Each call has a goroutine of its own, and a context that ends with its connection.
func Handle[Req, Resp any](n *Node, name string, handle func(ctx context.Context, from int32, request *Req) (*Resp, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.methods[name] = func(ctx context.Context, from int32, body []byte) (any, error) {
		request := new(Req)
		if err := json.Unmarshal(body, request); err != nil {
			return nil, errcode.New(errcode.InvalidRequest, "a call of %s cannot be read: %v", name, err)
		}
		return handle(ctx, from, request)
	}
}

func (n *Node) serveCalls(ctx context.Context, from int32, conn net.Conn) {
	limitResending(conn)
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = socketOf(conn).Close() })

	var writing sync.Mutex
	send := func(answer message) {
		writing.Lock()
		defer writing.Unlock()
		if _, err := conn.Write(answer.encode()); err != nil {
			hangUp()
		}
	}
	for source := bufio.NewReader(conn); ; {
		question, err := readMessage(source)
		if err != nil {
			if errors.Is(err, errMalformed) {
				n.logger.Warn("closed a connection to the cluster port", "node", from, "from", conn.RemoteAddr(), "cause", err)
			}
			return
		}
		cost := int64(max(len(question.body), callCostBytes))
		if !n.requestBytes.TryAcquire(cost) {
			send(failed(question.id, errcode.New(errcode.BrokerNotAvailable, "node %d has too many calls under way", n.id)))
			continue
		}
		handlers.Go(func() {
			defer n.requestBytes.Release(cost)
			send(n.answer(ctx, from, question))
		})
	}
}

func (n *Node) answer(ctx context.Context, from int32, question message) message {
	n.mu.Lock()
	handle := n.methods[question.label]
	n.mu.Unlock()
	if handle == nil {
		return failed(question.id, errcode.New(errcode.BrokerNotAvailable, "node %d is not serving %q", n.id, question.label))
	}
	response, err := handle(ctx, from, question.body)
	if err != nil {
		return failed(question.id, err)
	}
	answer := message{id: question.id}
	if answer.body, err = json.Marshal(response); err != nil {
		return failed(question.id, err)
	}
	if !answer.fits() {
		return failed(question.id, errcode.New(errcode.InvalidRequest, "the answer takes %d bytes, and brokers pass on at most %d", len(answer.body), maxFrameBytes))
	}
	return answer
}

func failed(id uint64, err error) message {
	body, _ := json.Marshal(failure{Code: errcode.Of(err), Message: *errcode.MessageOf(err)}) // a number and a string cannot fail
	return message{id: id, label: failureLabel, body: body}
}
