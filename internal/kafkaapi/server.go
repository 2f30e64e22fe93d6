// Package kafkaapi speaks Kafka's wire protocol over the broker core. Each
// request has a file of its own.
//
// Produce and Fetch run on the connection's reactor. Every other request is a
// control request: it runs off the loop as a plain blocking function. Either
// way a connection's requests take effect, and are answered, in order.
package kafkaapi

import (
	"context"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/admission"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/outbound"
	"github.com/penstock-broker/penstock/netloop"
)

// maxIdleBufferBytes bounds what a reactor keeps after one very wide answer.
const maxIdleBufferBytes = 1 << 20

// Server is the Kafka endpoint of a broker.
type Server struct {
	ctx        context.Context // the life of every control request
	broker     *broker.Broker
	apis       []*api // by key; nil where not served
	workspaces []*workspace

	gate        *admission.Gate
	fetchBudget fetchBudget
}

// workspace is the scratch state of one reactor, shared by its connections.
type workspace struct {
	counters *metrics.Counters
	sender   *outbound.Sender
	buffer   []byte

	produceRequest kafka.ProduceRequest
	spareAnswers   []*produceAnswer
	fetchRequest   kafka.FetchRequest
	fetchResponse  kafka.FetchResponse
}

// keep holds on to an encoded answer's memory for the next one.
func (w *workspace) keep(frame []byte) {
	if cap(frame) <= maxIdleBufferBytes {
		w.buffer = frame[:0]
	}
}

// New returns an endpoint for an engine with the given number of reactors.
// Ending ctx answers the control requests that are waiting, such as joins.
func New(ctx context.Context, core *broker.Broker, traffic *metrics.Traffic, reactors int) *Server {
	s := &Server{ctx: ctx, broker: core, apis: indexAPIs(), gate: admission.NewGate()}
	s.fetchBudget.maxSessions = int64(core.Settings.FetchSessionSlots)

	names := map[int]string{}
	for key, served := range s.apis {
		if served != nil {
			names[key] = served.key.Name()
		}
	}
	counters := traffic.AddProtocol("kafka", names, reactors)
	for i := range counters {
		s.workspaces = append(s.workspaces, &workspace{counters: &counters[i], sender: outbound.NewSender(&counters[i])})
	}
	return s
}

// At returns what makes the handler for each new connection to a listener.
func (s *Server) At(entrance *auth.Entrance) func(*netloop.Conn) netloop.Handler {
	return func(conn *netloop.Conn) netloop.Handler {
		c := &connection{server: s, conn: conn, probe: conn.Probe(), work: s.workspaces[conn.Reactor()]}
		if err := c.admit(entrance); err != nil {
			conn.Close(err)
		}
		return c
	}
}
