package native

// Membership names a member of a group in one generation. LeaveGroup and
// JoinGroup ignore the generation.
type Membership struct {
	Group    string
	MemberID string // empty until the coordinator has given one
	// InstanceID is empty unless the member is static.
	InstanceID string
	Generation int32
}

func (m *Membership) fields(c *coder) {
	c.string(&m.Group)
	c.string(&m.MemberID)
	c.string(&m.InstanceID)
	c.int32(&m.Generation)
}

// Join asks for a place in a group's next generation.
type Join struct {
	Membership
	SessionTimeoutMillis, RebalanceTimeoutMillis uint32
	// ProtocolType is "consumer" for members that share out partitions.
	ProtocolType string
	// Protocols are assignors and the member's subscription for each, most preferred first.
	Protocols []NamedBytes
}

func (m *Join) fields(c *coder) {
	m.Membership.fields(c)
	c.uint32(&m.SessionTimeoutMillis)
	c.uint32(&m.RebalanceTimeoutMillis)
	c.string(&m.ProtocolType)
	structs(c, &m.Protocols)
}

// NamedBytes is bytes that the broker passes on without reading them.
type NamedBytes struct {
	Name  string
	Bytes []byte
}

func (m *NamedBytes) fields(c *coder) {
	c.string(&m.Name)
	c.bytes(&m.Bytes)
}

// Joined describes the generation that a member has joined. With a Generation
// of -1 it has only been given its MemberID, and must join again with that.
type Joined struct {
	MemberID   string
	Generation int32
	LeaderID   string
	Protocol   string
	// SkipAssignment tells the leader to sync without assignments.
	SkipAssignment bool
	// Members is empty except for the leader.
	Members []Member
}

func (m *Joined) fields(c *coder) {
	c.string(&m.MemberID)
	c.int32(&m.Generation)
	c.string(&m.LeaderID)
	c.string(&m.Protocol)
	c.bool(&m.SkipAssignment)
	structs(c, &m.Members)
}

// Member describes a member. In Joined, only its ids and Metadata are certain to be set.
type Member struct {
	MemberID, InstanceID string
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

func (m *Member) fields(c *coder) {
	c.string(&m.MemberID)
	c.string(&m.InstanceID)
	c.string(&m.ClientID)
	c.string(&m.ClientHost)
	c.bytes(&m.Metadata)
	c.bytes(&m.Assignment)
}

// Sync asks for a member's assignment.
type Sync struct {
	Membership
	// Assignments are named by member id. Only the leader sends them.
	Assignments []NamedBytes
}

func (m *Sync) fields(c *coder) {
	m.Membership.fields(c)
	structs(c, &m.Assignments)
}

// Synced is a member's assignment.
type Synced struct{ Assignment []byte }

func (m *Synced) fields(c *coder) { c.bytes(&m.Assignment) }

// Groups is the groups that one broker coordinates, sorted by name.
type Groups struct{ Groups []GroupSummary }

func (m *Groups) fields(c *coder) { structs(c, &m.Groups) }

// GroupSummary is a group's line in a listing. Type and State are Kafka's words.
type GroupSummary struct{ Group, Type, ProtocolType, State string }

func (m *GroupSummary) fields(c *coder) {
	c.string(&m.Group)
	c.string(&m.Type)
	c.string(&m.ProtocolType)
	c.string(&m.State)
}

// GroupDescription is a group in full.
type GroupDescription struct {
	GroupSummary
	Protocol string
	Members  []Member
}

func (m *GroupDescription) fields(c *coder) {
	m.GroupSummary.fields(c)
	c.string(&m.Protocol)
	structs(c, &m.Members)
}
