package nativeapi

import (
	"cmp"
	"math"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
)

const prefaceBytes = len(native.Magic) + native.HeaderBytes

var errRepeatedHello = errcode.New(errcode.InvalidRequest, "the handshake is already done")

// handshake is Receive for the magic and Hello.
func (c *connection) handshake(input []byte) (consumedBytes, frameBytes int) {
	refuse := func(cause error) (int, int) {
		c.goodbye(cause)
		return len(input), 0
	}
	if start := string(input[:min(len(input), len(native.Magic))]); start != native.Magic[:len(start)] {
		return refuse(c.strangerError(start))
	}
	if len(input) < prefaceBytes {
		return 0, prefaceBytes
	}
	header := native.DecodeHeader(input[len(native.Magic):])
	if header.Opcode != native.OpHello || header.Flags != 0 || int(header.PayloadBytes) > c.maxHelloBytes() {
		return refuse(errcode.New(errcode.InvalidRequest, "the first frame must be a Hello, and is %v with flags %#02x and %d bytes", header.Opcode, header.Flags, header.PayloadBytes))
	}
	sizeBytes := prefaceBytes + int(header.PayloadBytes)
	if len(input) < sizeBytes {
		return 0, sizeBytes
	}
	request := c.begin(header)
	var hello native.Hello
	if err := native.Decode(input[prefaceBytes:sizeBytes], &hello); err != nil {
		return refuse(malformed(native.OpHello, err))
	}
	if hello.MinVersion > native.Version || hello.MaxVersion < native.Version {
		return refuse(errcode.New(errcode.UnsupportedVersion, "client %.64q speaks versions %d to %d of the native protocol, and this broker speaks %d",
			hello.ClientID, hello.MinVersion, hello.MaxVersion, native.Version))
	}

	request.From(probe.Handle, hello.ClientID)
	c.welcomed, c.caller.clientID, c.handles = true, hello.ClientID, map[native.Handle]*handle{}
	c.clientID, c.throttle.OnHold = []byte(hello.ClientID), c.announceDelay
	c.pushes.begin(hello.PushWindowBytes)
	c.work.counters.Requests[native.OpHello].Add(1)
	c.sendScratch(appendAnswer(append(c.work.buffer, native.Magic...), header, c.welcome(), nil))
	c.finish(request, native.OpHello)
	return sizeBytes, 0
}

func (c *connection) maxHelloBytes() int {
	if c.login.Pending() {
		return auth.MaxLoginBytes
	}
	return native.MaxStringBytes + 10
}

func (c *connection) welcome() *native.Welcome {
	s := c.server
	settings := s.broker.Settings
	return &native.Welcome{
		Version: native.Version, BrokerID: settings.NodeID, ClusterID: s.broker.Cluster.Image().ClusterID,
		MaxProduceBytes: uint32(settings.SocketRequestMaxBytes), MaxRequestBytes: uint32(s.maxRequestBytes()), MaxHandles: maxHandles,
		IdleTimeoutMillis: uint32(min(max(settings.ConnectionsMaxIdle.Milliseconds(), 0), math.MaxUint32)),
		KafkaAddress:      c.kafkaAddress(), Mechanisms: c.caller.Entrance.Mechanisms,
	}
}

// kafkaAddress is empty if the listener has no Kafka port.
func (c *connection) kafkaAddress() string {
	self := c.server.broker.Self()
	if endpoint, served := self.KafkaEndpoint(c.caller.Entrance.Listener); served {
		return endpoint.Address()
	}
	return ""
}

// strangerError guesses what a client that did not send the magic was looking for.
func (c *connection) strangerError(start string) error {
	cause := "the client did not start with the native protocol's magic"
	switch {
	case start[0] == 0x16:
		cause = "the client began a TLS handshake, and this port is plaintext"
	case start == "GET ":
		cause = "the client sent HTTP, which belongs on the admin port"
	case start[0] < 0x08: // the top of a frame length below 128 MiB
		cause = "this is the native port, and the client seems to speak Kafka's protocol, which is served at " + cmp.Or(c.kafkaAddress(), "another port")
	}
	return errcode.New(errcode.InvalidRequest, "%s", cause)
}

func (c *connection) repeatedHello(*native.Hello) (native.Message, *handle, error) {
	return nil, nil, errRepeatedHello
}
