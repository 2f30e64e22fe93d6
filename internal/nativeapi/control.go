package nativeapi

import (
	"bytes"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
)

const (
	maxControlsPerConnection = 32
	// maxConcurrentBytes is the broker's memory for requests that run beside
	// their connection. One costs goroutineBytes, and its payload times expansion
	// for the decoded request and the answer. Beyond it, a request pauses its connection.
	maxConcurrentBytes = 32 << 20
	goroutineBytes     = 16 << 10
	expansion          = 8
	// Each connection may run a few small requests without a share, so that
	// nobody else can make its join hold up its heartbeats or its records.
	freeControls     = 2
	freeControlBytes = 4 << 10
	// maxQueuedAnswerBytes of unsent output in memory holds back further answers.
	maxQueuedAnswerBytes = 64 << 10
)

// controlState is a connection's control requests under way.
//
// A client that does not read must not have many large answers built for it. So
// the requests take turns, each by putting a token into a channel with room for one.
type controlState struct {
	running int
	// wideTurn is held from before a wide answer is built until it is encoded.
	wideTurn chan struct{}
	// sendTurn is held from before any answer is encoded until it has left the output queue.
	sendTurn chan struct{}
	// sent is set once the holder of sendTurn is in the queue.
	sent bool
	// closed ends the waits for a turn. A shutdown must not, as answers are still owed.
	closed chan struct{}
}

func (c *connection) control(served *operation, header native.Header, payload []byte) progress {
	state := &c.controls
	if state.running >= maxControlsPerConnection {
		return postponed
	}
	if state.closed == nil {
		state.wideTurn, state.sendTurn, state.closed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	}
	request, from := c.request, new(c.caller)
	from.mutations = broker.Mutations{Gauges: c.throttle.Gauges, Strict: true}
	request.Enter(probe.Queue)
	var costBytes int64
	if state.running >= freeControls || len(payload) > freeControlBytes {
		costBytes = int64(len(payload)*expansion + goroutineBytes)
	}
	if !c.server.concurrency.TryAcquire(costBytes) {
		// Nothing more is read until this answer is queued, so it needs no turn.
		var frame []byte
		return c.offload(header, func(payload []byte) {
			reply, err := c.answer(from, served, header.Opcode, payload, request.Span)
			frame = encodeAnswer(header, reply, err, request.Span)
		}, func() {
			c.send(frame)
			c.finish(request, header.Opcode)
			c.throttle.Hold(from.mutations.Delay)
		})
	}

	state.running++
	payload = bytes.Clone(payload)
	c.spawn(func() completion {
		defer c.server.concurrency.Release(costBytes)
		frame := c.answerInTurn(from, served, header, payload, request.Span)
		return completion{abandon: request.Drop, finish: func() {
			state.running--
			c.send(frame)
			c.finish(request, header.Opcode)
			c.throttle.Hold(from.mutations.Delay)
			state.sent = true
			c.passTurn()
		}}
	})
	return taken
}

// answerInTurn returns an answer's frame, holding sendTurn, or nil if the connection has closed.
func (c *connection) answerInTurn(from *caller, served *operation, header native.Header, payload []byte, span probe.Span) []byte {
	state := &c.controls
	if served.wide {
		if !state.await(state.wideTurn) {
			return nil
		}
		defer func() { <-state.wideTurn }()
	}
	reply, err := c.answer(from, served, header.Opcode, payload, span)
	span.Enter(probe.Queue)
	if !state.await(state.sendTurn) {
		return nil
	}
	return encodeAnswer(header, reply, err, span)
}

func encodeAnswer(header native.Header, reply native.Message, err error, span probe.Span) []byte {
	span.Enter(probe.Encode)
	defer span.Enter(probe.Queue)
	return appendAnswer(nil, header, reply, err)
}

func (s *controlState) await(turn chan<- struct{}) bool {
	select {
	case turn <- struct{}{}:
		return true
	case <-s.closed:
		return false
	}
}

func (s *controlState) close() {
	if s.closed != nil {
		close(s.closed)
	}
}

// passTurn lets the next answer be encoded, once there is room for it.
func (c *connection) passTurn() {
	switch state := &c.controls; {
	case !state.sent:
	case c.conn.Output().MemoryBytes() >= maxQueuedAnswerBytes:
		c.awaitDrain()
	default:
		state.sent = false
		<-state.sendTurn
	}
}

// answer runs off the loop, and uses only what does not change in the connection.
func (c *connection) answer(from *caller, served *operation, op native.Opcode, payload []byte, span probe.Span) (reply native.Message, err error) {
	defer func() {
		if err != nil {
			c.work.counters.CountError(int(op), errcode.Of(err))
		} else {
			c.work.counters.CountErrorsIn(int(op), reply)
		}
	}()
	s := c.server
	release := s.gate.Decode(len(payload))
	defer release()
	span.Enter(probe.Decode)
	call, err := served.offLoop(payload)
	span.From(probe.Handle, from.clientID)
	switch {
	case err != nil:
		return nil, malformed(op, err)
	case served.parks:
		release()
		span.Enter(probe.LongPoll)
	case served.wide:
		defer s.gate.Widen()()
	}
	delay := broker.Metered(from.mutations.Gauges, served.parks, func() { reply, err = call(s, from) })
	from.mutations.Delay = max(from.mutations.Delay, delay)
	return reply, err
}
