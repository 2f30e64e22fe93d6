package nativeapi

import (
	"bytes"

	"github.com/penstock-broker/penstock/codec/native"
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
	var costBytes int64
	if state.running >= freeControls || len(payload) > freeControlBytes {
		costBytes = int64(len(payload)*expansion + goroutineBytes)
	}
	if !c.server.concurrency.TryAcquire(costBytes) {
		// Nothing more is read until this answer is queued, so it needs no turn.
		var frame []byte
		return c.offload(header, func(payload []byte) {
			reply, err := c.server.answer(served, &c.caller, header.Opcode, payload)
			frame = appendAnswer(nil, header, reply, err)
		}, func() { c.send(frame) })
	}

	state.running++
	payload = bytes.Clone(payload)
	c.spawn(func() completion {
		defer c.server.concurrency.Release(costBytes)
		frame := c.answerInTurn(served, header, payload)
		return completion{finish: func() {
			state.running--
			c.send(frame)
			state.sent = true
			c.passTurn()
		}}
	})
	return handled
}

// answerInTurn returns an answer's frame, holding sendTurn, or nil if the connection has closed.
func (c *connection) answerInTurn(served *operation, header native.Header, payload []byte) []byte {
	state := &c.controls
	if served.wide {
		if !state.await(state.wideTurn) {
			return nil
		}
		defer func() { <-state.wideTurn }()
	}
	reply, err := c.server.answer(served, &c.caller, header.Opcode, payload)
	if !state.await(state.sendTurn) {
		return nil
	}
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

func (s *Server) answer(served *operation, from *caller, op native.Opcode, payload []byte) (native.Message, error) {
	release := s.gate.Decode(len(payload))
	defer release()
	call, err := served.offLoop(payload)
	switch {
	case err != nil:
		return nil, malformed(op, err)
	case served.parks:
		release()
	case served.wide:
		defer s.gate.Widen()()
	}
	return call(s, from)
}
