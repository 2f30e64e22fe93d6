package kafkaapi

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/throttle"
	"github.com/penstock-broker/penstock/netloop"
)

// A frame starts with its length, then the API key and version:
//
//	int32 length | int16 key | int16 version | int32 correlation id | client id | ...
const (
	lengthBytes    = 4
	preambleBytes  = lengthBytes + 4
	minHeaderBytes = 10
)

// connection is the protocol state of one client.
type connection struct {
	server   *Server
	conn     *netloop.Conn
	probe    *probe.Conn
	work     *workspace
	caller   *broker.Caller
	login    login
	throttle throttle.Throttle
	// mayWrite is about the topic that was last produced to.
	mayWrite broker.Permit

	// request is the one that is being dispatched.
	request probe.Request
	acks    ackQueue
	fetcher *fetcher // nil until the first Fetch
	// offloadedBytes is the frame, still at the head of the input, that was
	// handed off the loop.
	offloadedBytes int
	inputEnded     bool
	// nowMillis is the clock for one read's worth of requests, or 0 if not read yet.
	nowMillis int64
}

// progress is what became of a frame.
type progress uint8

const (
	handled   progress = iota
	offloaded          // handled off the loop, which reads it in place
	postponed          // not started: it is offered again when earlier answers have gone
	refused            // the connection is closing
)

// Receive implements netloop.Handler.
func (c *connection) Receive(input []byte) (consumedBytes, frameBytes int) {
	consumedBytes, c.offloadedBytes, c.nowMillis = c.offloadedBytes, 0, 0
	for consumedBytes < len(input) && !c.conn.Congested() && !c.fetcher.busy() && !c.throttle.Holding() {
		rest := input[consumedBytes:]
		if c.login.rawTokens {
			return consumedBytes, c.receiveRawToken(rest)
		}
		served, sizeBytes, err := c.inspect(rest)
		if err != nil {
			if string(rest[:lengthBytes]) == native.Magic {
				err = c.redirectNative()
			}
			c.conn.Close(err)
			return len(input), 0
		}
		if len(rest) < sizeBytes {
			if served != nil && served.key == kmsg.Produce && c.postponesUpload(rest) {
				return consumedBytes, 0
			}
			return consumedBytes, sizeBytes
		}
		c.request = c.probe.Begin(probe.Kafka+probe.Operation(served.key), sizeBytes)
		switch c.dispatch(served, rest[:sizeBytes]) {
		case handled:
			consumedBytes += sizeBytes
			c.work.counters.Requests[served.key].Add(1)
		case offloaded:
			c.offloadedBytes = sizeBytes
			c.work.counters.Requests[served.key].Add(1)
			return consumedBytes, 0
		case postponed:
			c.request.Drop()
			return consumedBytes, 0
		case refused:
			c.request.Drop()
			return len(input), 0
		}
	}
	return consumedBytes, 0
}

// inspect judges a frame by its first bytes, so that a bad one is refused
// before memory is set aside for it. If there are too few to tell, it returns
// how many are needed.
func (c *connection) inspect(start []byte) (served *api, sizeBytes int, err error) {
	s := c.server
	if len(start) < lengthBytes {
		return nil, lengthBytes, nil
	}
	length := int(int32(binary.BigEndian.Uint32(start)))
	if limit := s.broker.Settings.SocketRequestMaxBytes; length < minHeaderBytes || length > limit {
		return nil, 0, badLength(start, length, limit)
	}
	if len(start) < preambleBytes {
		return nil, preambleBytes, nil
	}
	key, version := int16(binary.BigEndian.Uint16(start[4:])), int16(binary.BigEndian.Uint16(start[6:]))
	switch served = s.apiFor(key); {
	case served == nil:
		return nil, 0, fmt.Errorf("API key %d (%s) is not served", key, kmsg.NameForKey(key))
	case !served.supports(version) && served.key != kmsg.ApiVersions:
		return nil, 0, fmt.Errorf("%s version %d is not served; this broker has versions %d to %d", served.key.Name(), version, served.minVersion, served.maxVersion)
	case served.maxBytes > 0 && length > served.maxBytes:
		return nil, 0, fmt.Errorf("a %s request of %d bytes is over the limit of %d", served.key.Name(), length, served.maxBytes)
	case c.login.Login != nil:
		return served, lengthBytes + length, c.checkLogin(served, length)
	default:
		return served, lengthBytes + length, nil
	}
}

func (a *api) supports(version int16) bool { return a.minVersion <= version && version <= a.maxVersion }

func badLength(start []byte, length, limit int) error {
	switch {
	case start[0] == 0x16 && start[1] == 0x03:
		return fmt.Errorf("the client began a TLS handshake, and this port is plaintext (frame length %d)", length)
	case string(start[:lengthBytes]) == "GET ":
		return fmt.Errorf("the client sent HTTP, which belongs on the admin port (frame length %d)", length)
	case length > limit:
		return fmt.Errorf("a frame of %d bytes is over socket.request.max.bytes (%d)", length, limit)
	default:
		return fmt.Errorf("a frame length of %d is too short for a request header", length)
	}
}

func (c *connection) dispatch(served *api, frame []byte) progress {
	switch {
	case served.key == kmsg.Produce:
		return c.produce(frame)
	case c.acks.waiting():
		return postponed // it must see the effects of the appends before it
	case served.key == kmsg.Fetch:
		return c.fetch(frame)
	default:
		return c.control(served, frame)
	}
}

// splitFrame returns the header and body of a request whose header has tagged
// fields from flexibleVersion on.
func splitFrame(frame []byte, flexibleVersion int16) (header kafka.RequestHeader, body []byte, err error) {
	if body, err = header.Decode(frame[lengthBytes:]); err == nil && header.APIVersion >= flexibleVersion {
		body, err = kafka.SkipTaggedFields(body)
	}
	return header, body, err
}

func malformed(header *kafka.RequestHeader, cause error) error {
	return fmt.Errorf("malformed %s v%d request from client %.64q: %w", kmsg.NameForKey(header.APIKey), header.APIVersion, string(header.ClientID), cause)
}

func (c *connection) refuse(cause error) progress {
	c.conn.Close(cause)
	return refused
}

// answered tells the metrics and the profiler that a request has been answered, or needs no answer.
func (c *connection) answered(request probe.Request, key kmsg.Key, sizeBytes int, sendsFile bool) {
	c.probe.Answered(request, &c.work.counters.Latency[key], sizeBytes, sendsFile)
}

func (c *connection) now() int64 {
	if c.nowMillis == 0 {
		c.nowMillis = c.probe.Now().UnixMilli()
	}
	return c.nowMillis
}

// Busy implements netloop.Handler.
func (c *connection) Busy() bool { return c.acks.waiting() || c.fetcher.busy() || c.throttle.Holding() }

// InputEnded implements netloop.Handler.
func (c *connection) InputEnded() {
	c.inputEnded = true
	c.throttle.Lift()
	if c.login.refusal != nil {
		c.conn.Close(c.login.refusal) // so that it is logged
	}
	if c.fetcher.busy() {
		c.fetcher.expire()
	}
}

// Closed implements netloop.Handler.
func (c *connection) Closed() {
	c.acks.close()
	c.throttle.Stop()
	c.login.stopTimer()
	if c.fetcher != nil {
		c.fetcher.close()
	}
}
