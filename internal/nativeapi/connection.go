package nativeapi

import (
	"context"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/admission"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/internal/throttle"
	"github.com/penstock-broker/penstock/netloop"
)

// connection is the protocol state of one client.
type connection struct {
	server *Server
	conn   *netloop.Conn
	probe  *probe.Conn
	work   *workspace
	caller caller // fixed once welcomed
	cancel context.CancelFunc

	login      *broker.Login // nil without SASL
	clientID   []byte        // for the throttle
	loginTimer *netloop.Timer
	throttle   throttle.Throttle

	welcomed, inputEnded bool
	// offloadedBytes is the frame, still at the head of the input, that was handed off the loop.
	offloadedBytes int
	// clock is the time for one read's worth of requests, or zero if not read yet.
	clock time.Time

	// request is the one that is being dispatched, or is off the loop.
	request probe.Request
	queued  queuedAnswer

	handles    map[native.Handle]*handle
	acks       ackState
	pushes     pushState
	controls   controlState
	background mailbox
	// coldFetch is the result of a Fetch that is off the loop.
	coldFetch *partition.Fetched
	// drained resumes what congestion has held back.
	drained *netloop.Task
}

// progress is what became of a frame.
type progress uint8

const (
	handled   progress = iota
	taken              // its handler finishes it, now or later
	offloaded          // handled off the loop, which reads it in place
	postponed          // not started: it is offered again when earlier answers have gone
)

// Receive implements netloop.Handler.
func (c *connection) Receive(input []byte) (consumedBytes, frameBytes int) {
	defer c.flushAcks()
	consumedBytes, c.offloadedBytes, c.clock = c.offloadedBytes, 0, time.Time{}
	if c.throttle.Holding() {
		return consumedBytes, 0
	}
	if !c.welcomed {
		if consumedBytes, frameBytes = c.handshake(input); !c.welcomed {
			return consumedBytes, frameBytes
		}
	}
	for consumedBytes < len(input) && !c.conn.Congested() && !c.throttle.Holding() {
		rest := input[consumedBytes:]
		if len(rest) < native.HeaderBytes {
			return consumedBytes, native.HeaderBytes
		}
		header := native.DecodeHeader(rest)
		if err := c.checkHeader(header); err != nil {
			c.goodbye(err)
			return len(input), 0
		}
		sizeBytes := native.HeaderBytes + int(header.PayloadBytes)
		if len(rest) < sizeBytes {
			if header.Opcode == native.OpProduce && c.throttle.PostponesUpload(c.clientID) {
				return consumedBytes, 0
			}
			return consumedBytes, sizeBytes
		}
		switch c.dispatch(header, rest[native.HeaderBytes:sizeBytes]) {
		case handled, taken:
			consumedBytes += sizeBytes
		case offloaded:
			c.offloadedBytes = sizeBytes
			return consumedBytes, 0
		case postponed:
			return consumedBytes, 0
		}
	}
	return consumedBytes, 0
}

// checkHeader judges a frame before memory is set aside for it.
func (c *connection) checkHeader(header native.Header) error {
	if header.Opcode == native.OpAuthenticate || c.login.Pending() {
		return c.checkLoginHeader(header)
	}
	s := c.server
	limitBytes, limit := s.maxRequestBytes(), "the limit"
	if header.Opcode == native.OpProduce {
		limitBytes, limit = s.broker.Settings.SocketRequestMaxBytes, "socket.request.max.bytes"
	}
	if int(header.PayloadBytes) > limitBytes {
		return errcode.New(errcode.MessageTooLarge, "a payload of %d bytes for %v is over %s (%d)", header.PayloadBytes, header.Opcode, limit, limitBytes)
	}
	return nil
}

func (s *Server) maxRequestBytes() int {
	return min(admission.MaxRequestBytes, s.broker.Settings.SocketRequestMaxBytes)
}

func (c *connection) dispatch(header native.Header, payload []byte) (outcome progress) {
	served := &operations[header.Opcode]
	if !served.served() {
		c.fail(header, nil, errcode.New(errcode.UnsupportedVersion, "%v is not a request that this broker serves", header.Opcode))
		c.queued = queuedAnswer{}
		return handled
	}
	if !c.login.Pending() && c.throttle.Begin(c.clientID) {
		if header.Opcode == native.OpProduce && c.throttle.Postpones(quota.Produce) || header.Opcode == native.OpFetch && c.throttle.Postpones(quota.Fetch) {
			return postponed
		}
	}
	switch c.request = c.begin(header); {
	case header.Flags != 0 && header.Opcode != native.OpProduce:
		outcome = c.fail(header, nil, errcode.New(errcode.InvalidRequest, "%v takes no flags, and got %#02x", header.Opcode, header.Flags))
	case served.onLoop != nil:
		outcome = served.onLoop(c, header, payload)
	default:
		outcome = c.control(served, header, payload)
	}
	if outcome == postponed {
		c.request.Drop()
		return outcome
	}
	c.work.counters.Requests[header.Opcode].Add(1)
	if header.Opcode == native.OpProduce {
		c.throttle.Settle(quota.Produce, len(payload))
	} else {
		c.throttle.Settle(quota.Requests, 0)
	}
	if outcome == handled {
		c.finish(c.request, header.Opcode)
	}
	return outcome
}

// offload is netloop's Offload for the frame that is being dispatched.
func (c *connection) offload(header native.Header, work func(payload []byte), done func()) progress {
	c.conn.Offload(func(unread []byte) { work(unread[native.HeaderBytes:][:header.PayloadBytes]) }, done)
	return offloaded
}

func (c *connection) now() time.Time {
	if c.clock.IsZero() {
		c.clock = c.probe.Now()
	}
	return c.clock
}

// awaitDrain has the pushes and control answers resumed when congestion ends.
func (c *connection) awaitDrain() {
	if c.drained == nil {
		c.drained = c.conn.NewDrainTask(func() {
			c.pushes.congested = false
			c.passTurn()
			c.push()
		})
	}
	c.conn.PostWhenDrained(c.drained)
}

func (c *connection) ping(*native.Empty) (native.Message, *handle, error) {
	return &native.Empty{}, nil, nil
}

// Busy implements netloop.Handler. A subscription does not count, so that a
// client that has vanished meets the idle timeout.
func (c *connection) Busy() bool {
	return c.acks.waiting > 0 || c.controls.running > 0 || c.throttle.Holding()
}

// InputEnded implements netloop.Handler.
func (c *connection) InputEnded() {
	c.inputEnded = true
	c.throttle.Lift()
}

// Closed implements netloop.Handler.
func (c *connection) Closed() {
	c.cancel()
	c.throttle.Stop()
	for _, timer := range []*netloop.Timer{c.loginTimer, c.acks.timer, c.pushes.resume} {
		if timer != nil {
			timer.Stop()
		}
	}
	c.background.close()
	c.controls.close()
	if c.coldFetch != nil {
		c.coldFetch.Release()
	}
	for _, h := range c.handles {
		h.endSubscription()
		h.ackWatch.Stop()
		for a := h.firstAck; a != nil; a = a.next {
			a.request.Drop()
		}
		c.forget(h)
	}
}
