package native

import "strings"

// Hello is the client's first frame, after Magic.
type Hello struct {
	MinVersion, MaxVersion uint16
	ClientID               string
	// PushWindowBytes is the first credit that all subscriptions on the
	// connection share, beside their own. With 0 there is no shared limit.
	PushWindowBytes uint32
}

func (m *Hello) fields(c *coder) {
	c.uint16(&m.MinVersion)
	c.uint16(&m.MaxVersion)
	c.string(&m.ClientID)
	c.uint32(&m.PushWindowBytes)
}

// Welcome is the broker's first frame, after Magic.
type Welcome struct {
	Version   uint16
	BrokerID  int32
	ClusterID string
	// MaxProduceBytes and MaxRequestBytes limit the payload of Produce and of other requests.
	MaxProduceBytes, MaxRequestBytes uint32
	// MaxHandles is above every handle that the connection may use.
	MaxHandles uint32
	// IdleTimeoutMillis is how long the connection may be silent, or 0 for ever.
	IdleTimeoutMillis uint32
	// KafkaAddress is the HOST:PORT of the broker's Kafka port, which serves the requests that this protocol lacks.
	KafkaAddress string
	// Mechanisms are the SASL mechanisms of a broker that demands authentication.
	Mechanisms []string
}

func (m *Welcome) fields(c *coder) {
	c.uint16(&m.Version)
	c.int32(&m.BrokerID)
	c.string(&m.ClusterID)
	c.uint32(&m.MaxProduceBytes)
	c.uint32(&m.MaxRequestBytes)
	c.uint32(&m.MaxHandles)
	c.uint32(&m.IdleTimeoutMillis)
	c.string(&m.KafkaAddress)
	list(c, &m.Mechanisms, (*coder).string)
}

// Authenticate carries a client's SASL token. The first of an exchange names the mechanism, and the others repeat it.
type Authenticate struct {
	Mechanism string
	Token     []byte
}

func (m *Authenticate) fields(c *coder) {
	c.string(&m.Mechanism)
	c.bytes(&m.Token)
}

// Authenticated carries the broker's SASL token.
type Authenticated struct {
	// Done ends the exchange.
	Done bool
	// LifetimeMillis, with Done, is how soon the client must authenticate again, or 0 for never.
	LifetimeMillis uint32
	Token          []byte
}

func (m *Authenticated) fields(c *coder) {
	c.bool(&m.Done)
	c.uint32(&m.LifetimeMillis)
	c.bytes(&m.Token)
}

// Delay says that a quota keeps the broker from reading the connection for a while.
type Delay struct{ Millis uint32 }

func (m *Delay) fields(c *coder) { c.uint32(&m.Millis) }

// Empty is a payload of no bytes.
type Empty struct{}

func (*Empty) fields(*coder) {}

// Name is a payload that names one topic or group.
type Name struct{ Name string }

func (m *Name) fields(c *coder) { c.string(&m.Name) }

// Failure is the payload of a frame with FlagFailure.
type Failure struct {
	// Code is one of Kafka's error codes.
	Code int16
	// Leader and LeaderEpoch say who leads the partition that the request was
	// about. Both are -1 if that is unknown or there is no such partition.
	Leader, LeaderEpoch int32
	Message             string
}

func (m *Failure) fields(c *coder) {
	c.int16(&m.Code)
	c.int32(&m.Leader)
	c.int32(&m.LeaderEpoch)
	c.string(&m.Message)
}

// maxMessageBytes keeps a message that quotes its request from growing with it.
const maxMessageBytes = 1024

// AppendFailure appends a frame that fails a request. A long message is cut.
func AppendFailure(dst []byte, op Opcode, id uint32, failure Failure) []byte {
	if len(failure.Message) > maxMessageBytes {
		failure.Message = strings.ToValidUTF8(failure.Message[:maxMessageBytes], "")
	}
	dst, _ = appendFrame(dst, Header{Opcode: op, Flags: FlagFailure, ID: id}, &failure) // only a long string fails
	return dst
}
