package native

// The values that stand for a position instead of a time in an OffsetQuery.
const (
	Latest       int64 = -1
	Earliest     int64 = -2
	MaxTimestamp int64 = -3
)

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (m *TopicPartition) fields(c *coder) {
	c.string(&m.Topic)
	c.int32(&m.Partition)
}

// OffsetQueries asks the leader of some partitions for offsets.
type OffsetQueries struct {
	// CommittedOnly looks no further than the last stable offset.
	CommittedOnly bool
	Queries       []OffsetQuery
}

func (m *OffsetQueries) fields(c *coder) {
	c.bool(&m.CommittedOnly)
	structs(c, &m.Queries)
}

// OffsetQuery asks for a position, or for the first record at or after a time.
type OffsetQuery struct {
	TopicPartition
	// LeaderEpoch is as in Open.
	LeaderEpoch     int32
	TimestampMillis int64
}

func (m *OffsetQuery) fields(c *coder) {
	m.TopicPartition.fields(c)
	c.int32(&m.LeaderEpoch)
	c.int64(&m.TimestampMillis)
}

// FoundOffsets has an entry for each query, in order.
type FoundOffsets struct{ Offsets []FoundOffset }

func (m *FoundOffsets) fields(c *coder) { structs(c, &m.Offsets) }

// FoundOffset answers an OffsetQuery. Fields that do not apply are -1, as are
// all of them when no record matches.
type FoundOffset struct {
	Outcome                 Outcome
	Offset, TimestampMillis int64
	LeaderEpoch             int32
}

func (m *FoundOffset) fields(c *coder) {
	m.Outcome.fields(c)
	c.int64(&m.Offset)
	c.int64(&m.TimestampMillis)
	c.int32(&m.LeaderEpoch)
}

// GroupOffset is a group's position in a partition. Offset is -1 if it has none.
type GroupOffset struct {
	TopicPartition
	Offset int64
	// LeaderEpoch is that of the last record consumed, or -1.
	LeaderEpoch int32
	Metadata    string
}

func (m *GroupOffset) fields(c *coder) {
	m.TopicPartition.fields(c)
	c.int64(&m.Offset)
	c.int32(&m.LeaderEpoch)
	c.string(&m.Metadata)
}

// Commit stores offsets. From outside the group it has no member id and a generation of -1.
type Commit struct {
	Membership
	Offsets []GroupOffset
}

func (m *Commit) fields(c *coder) {
	m.Membership.fields(c)
	structs(c, &m.Offsets)
}

// Outcomes has an entry for each offset of a Commit, in order.
type Outcomes struct{ Outcomes []Outcome }

func (m *Outcomes) fields(c *coder) { structs(c, &m.Outcomes) }

// CommittedQuery asks for a group's offsets.
type CommittedQuery struct {
	Group string
	// All asks for every offset that the group has, in place of Partitions.
	All bool
	// Stable fails the request while a transaction may yet change one of the offsets.
	Stable     bool
	Partitions []TopicPartition
}

func (m *CommittedQuery) fields(c *coder) {
	c.string(&m.Group)
	c.bool(&m.All)
	c.bool(&m.Stable)
	structs(c, &m.Partitions)
}

// Committed has the offsets in the order asked for, or all of them sorted.
type Committed struct{ Offsets []GroupOffset }

func (m *Committed) fields(c *coder) { structs(c, &m.Offsets) }
