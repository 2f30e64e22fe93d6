package kafkaapi

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
)

// caller is who sent a control request.
type caller struct {
	*broker.Caller
	// ctx ends when the broker begins to shut down.
	ctx      context.Context
	clientID string
	// login is the connection's. The reactor leaves it alone while a control request runs.
	login *login
	// mutations has the quotas, and how long they hold the client back after this request.
	mutations broker.Mutations
	// farewell, if a handler sets it, closes the connection after the answer.
	farewell error
}

// control answers the frame at the head of the input from another goroutine.
func (c *connection) control(served *api, frame []byte) progress {
	var answer []byte
	var err error
	from, frameBytes := &caller{Caller: c.caller, ctx: c.server.ctx, login: &c.login}, len(frame)
	if header, _, err := splitFrame(frame, math.MaxInt16); err == nil && !c.login.Pending() {
		c.throttle.Begin(header.ClientID)
		from.mutations.Gauges = c.throttle.Gauges
	}
	c.request.Enter(probe.Queue)
	c.conn.Offload(func(unread []byte) {
		answer, err = c.answer(from, served, unread[:frameBytes])
		c.request.Enter(probe.Queue)
	}, func() {
		if err != nil {
			c.conn.Close(err)
			return
		}
		c.conn.Output().AddBytes(answer)
		c.answered(c.request, served.key, len(answer), false)
		c.throttle.Hold(from.mutations.Delay)
		c.afterLoginStep(from.farewell)
	})
	return offloaded
}

// answer handles a control request and returns its response frame. An error
// closes the connection.
func (c *connection) answer(from *caller, served *api, frame []byte) ([]byte, error) {
	s, span := c.server, c.request.Span
	release := s.gate.Decode(len(frame))
	defer release()

	span.Enter(probe.Decode)
	// kmsg aliases its input, and handlers may keep parts of a request.
	header, request, err := decodeControl(served, bytes.Clone(frame))
	span.Decoded(probe.Handle, header.ClientID)
	switch {
	case err != nil:
		return nil, malformed(&header, err)
	case request == nil:
		c.work.counters.CountError(int(served.key), errcode.UnsupportedVersion)
		return encodeResponse(header.CorrelationID, apiVersionsFallback(served)), nil
	case served.parks:
		release()
		span.Enter(probe.LongPoll)
	case served.wide:
		defer s.gate.Widen()()
	}
	from.clientID = string(header.ClientID)
	var response kmsg.Response
	delay := broker.Metered(from.mutations.Gauges, served.parks, func() { response = served.handle(s, from, request) })
	from.mutations.Delay = max(from.mutations.Delay, delay)
	if told, ok := response.(kmsg.SetThrottleResponse); ok {
		told.SetThrottle(int32(from.mutations.Delay.Milliseconds()))
	}
	c.work.counters.CountErrorsIn(int(served.key), response)
	span.Enter(probe.Encode)
	response.SetVersion(header.APIVersion)
	return encodeResponse(header.CorrelationID, response), nil
}

// decodeControl returns a nil request for a version that is not served, which
// only ApiVersions gets this far with.
func decodeControl(served *api, frame []byte) (kafka.RequestHeader, kmsg.Request, error) {
	header, body, err := splitFrame(frame, math.MaxInt16)
	if err != nil || !served.supports(header.APIVersion) {
		return header, nil, err
	}
	request := served.key.Request()
	request.SetVersion(header.APIVersion)
	if request.IsFlexible() {
		if body, err = kafka.SkipTaggedFields(body); err != nil {
			return header, nil, err
		}
	}
	return header, request, request.ReadFrom(body)
}

func encodeResponse(correlationID int32, response kmsg.Response) []byte {
	frame := binary.BigEndian.AppendUint32(make([]byte, lengthBytes, 256), uint32(correlationID))
	// A client reads the ApiVersions header before it knows what the broker speaks.
	if response.IsFlexible() && response.Key() != int16(kmsg.ApiVersions) {
		frame = append(frame, 0)
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
	return frame
}
