package native

// Handle is a number that a client has given to a partition, on one connection.
// It is also the payload of Release and Unsubscribe.
type Handle uint16

func (h *Handle) fields(c *coder) { number(c, h, 2) }

// Open binds a handle to a partition, in place of whatever it was bound to.
type Open struct {
	Handle Handle
	Topic  string
	// TopicID, unless zero, refuses a later topic of the same name.
	TopicID   [16]byte
	Partition int32
	// LeaderEpoch is the latest that the client has seen, or -1. A broker that is behind it refuses.
	LeaderEpoch int32
}

func (m *Open) fields(c *coder) {
	m.Handle.fields(c)
	c.string(&m.Topic)
	c.id(&m.TopicID)
	c.int32(&m.Partition)
	c.int32(&m.LeaderEpoch)
}

// Opened says what a handle is bound to.
type Opened struct {
	TopicID     [16]byte
	LeaderEpoch int32
	// MaxBatchBytes is the topic's max.message.bytes.
	MaxBatchBytes int32
}

func (m *Opened) fields(c *coder) {
	c.id(&m.TopicID)
	c.int32(&m.LeaderEpoch)
	c.int32(&m.MaxBatchBytes)
}

// EpochQuery asks where a leader epoch ended.
type EpochQuery struct {
	Handle      Handle
	LeaderEpoch int32
}

func (m *EpochQuery) fields(c *coder) {
	m.Handle.fields(c)
	c.int32(&m.LeaderEpoch)
}

// EpochEnd is the latest epoch not above the one asked for, and the offset
// after its last record. Both are -1 if the epoch is unknown.
type EpochEnd struct {
	LeaderEpoch int32
	EndOffset   int64
}

func (m *EpochEnd) fields(c *coder) {
	c.int32(&m.LeaderEpoch)
	c.int64(&m.EndOffset)
}
