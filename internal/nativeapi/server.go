// Package nativeapi speaks the native protocol over the broker core.
// docs/native-protocol.md specifies it.
//
// Requests on handles run on the connection's reactor, in order. The others are
// control requests: each runs on a goroutine as a plain blocking function, while
// the connection carries on.
package nativeapi

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/admission"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/outbound"
	"github.com/penstock-broker/penstock/netloop"
)

// Server is the native endpoint of a broker.
type Server struct {
	ctx        context.Context // the life of every control request
	broker     *broker.Broker
	workspaces []*workspace

	gate *admission.Gate
	// concurrency pays for the control requests that run beside their connection.
	concurrency *semaphore.Weighted
	// meteredHandles counts the handles beyond each connection's free ones.
	meteredHandles atomic.Int64
	goroutines     sync.WaitGroup
}

// workspace is the scratch state of one reactor, shared by its connections.
type workspace struct {
	counters *metrics.Counters
	sender   *outbound.Sender
	// acks is empty between callbacks.
	acks   native.AckWriter
	buffer []byte

	spareAcks     *waitingAck
	spareAckCount int
}

// New returns an endpoint for an engine with the given number of reactors.
// Ending ctx answers the control requests that are waiting, such as joins.
func New(ctx context.Context, core *broker.Broker, traffic *metrics.Traffic, reactors int) *Server {
	s := &Server{ctx: ctx, broker: core, gate: admission.NewGate(), concurrency: semaphore.NewWeighted(maxConcurrentBytes)}
	names := map[int]string{}
	for op := range operations {
		if operations[op].served() {
			names[op] = native.Opcode(op).String()
		}
	}
	counters := traffic.AddProtocol("native", names, reactors)
	for i := range counters {
		s.workspaces = append(s.workspaces, &workspace{counters: &counters[i], sender: outbound.NewSender(&counters[i])})
	}
	return s
}

// At returns what makes the handler for each new connection to a listener.
func (s *Server) At(entrance *auth.Entrance) func(*netloop.Conn) netloop.Handler {
	return func(conn *netloop.Conn) netloop.Handler {
		c := &connection{server: s, conn: conn, probe: conn.Probe(), work: s.workspaces[conn.Reactor()]}
		c.caller.ctx, c.cancel = context.WithCancel(s.ctx)
		if err := c.admit(entrance); err != nil {
			c.goodbye(err)
		}
		return c
	}
}

// Wait returns once nothing uses the core any more. Call it after the engine has shut down.
func (s *Server) Wait() { s.goroutines.Wait() }
