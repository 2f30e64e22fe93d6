package native

// Outcome is how one item of a request went. The zero value is success.
type Outcome struct {
	// Code is one of Kafka's error codes.
	Code    int16
	Message string
}

func (m *Outcome) fields(c *coder) {
	c.int16(&m.Code)
	c.string(&m.Message)
}

// MetadataQuery asks for the brokers and for some or all topics.
type MetadataQuery struct {
	// All asks for every topic, in place of Topics.
	All bool
	// Create makes missing Topics, if the broker's settings allow that.
	Create bool
	Topics []string
}

func (m *MetadataQuery) fields(c *coder) {
	c.bool(&m.All)
	c.bool(&m.Create)
	list(c, &m.Topics, (*coder).string)
}

// Metadata describes a cluster. Its topics are sorted by name, and each is listed once.
type Metadata struct {
	ControllerID int32
	Brokers      []Broker
	Topics       []Topic
}

func (m *Metadata) fields(c *coder) {
	c.int32(&m.ControllerID)
	structs(c, &m.Brokers)
	structs(c, &m.Topics)
}

// Broker is a broker and its native TCP address. Port is 0 if it has none.
type Broker struct {
	ID   int32
	Host string
	Port uint16
	Rack string
}

func (m *Broker) fields(c *coder) {
	c.int32(&m.ID)
	c.string(&m.Host)
	c.uint16(&m.Port)
	c.string(&m.Rack)
}

// Topic describes a topic. With a failed Outcome only Name means anything.
type Topic struct {
	Name       string
	Outcome    Outcome
	ID         [16]byte
	Internal   bool
	Partitions []Partition // by index
}

func (m *Topic) fields(c *coder) {
	c.string(&m.Name)
	m.Outcome.fields(c)
	c.id(&m.ID)
	c.bool(&m.Internal)
	structs(c, &m.Partitions)
}

// Partition says where a partition lives. Leader is -1 while it has none.
type Partition struct {
	Leader, LeaderEpoch int32
	Replicas, InSync    []int32
}

func (m *Partition) fields(c *coder) {
	c.int32(&m.Leader)
	c.int32(&m.LeaderEpoch)
	list(c, &m.Replicas, (*coder).int32)
	list(c, &m.InSync, (*coder).int32)
}

// CreateTopic makes a topic.
type CreateTopic struct {
	Name string
	// Partitions and ReplicationFactor are -1 for the broker's defaults.
	Partitions        int32
	ReplicationFactor int16
	Settings          []Setting
	ValidateOnly      bool
	// TimeoutMillis limits the wait, unless it is 0.
	TimeoutMillis uint32
}

func (m *CreateTopic) fields(c *coder) {
	c.string(&m.Name)
	c.int32(&m.Partitions)
	c.int16(&m.ReplicationFactor)
	structs(c, &m.Settings)
	c.bool(&m.ValidateOnly)
	c.uint32(&m.TimeoutMillis)
}

// Setting is a topic setting under Kafka's name.
type Setting struct{ Name, Value string }

func (m *Setting) fields(c *coder) {
	c.string(&m.Name)
	c.string(&m.Value)
}

// DeleteTopic deletes a topic and its records.
type DeleteTopic struct {
	Name string
	// TimeoutMillis limits the wait, unless it is 0.
	TimeoutMillis uint32
}

func (m *DeleteTopic) fields(c *coder) {
	c.string(&m.Name)
	c.uint32(&m.TimeoutMillis)
}

// Configs is the settings in force on a topic, sorted by name.
type Configs struct{ Configs []Config }

func (m *Configs) fields(c *coder) { structs(c, &m.Configs) }

// Config is a setting in force.
type Config struct {
	Setting
	// Overridden is set if the topic has its own value, and clear if it has the broker's.
	Overridden bool
}

func (m *Config) fields(c *coder) {
	m.Setting.fields(c)
	c.bool(&m.Overridden)
}

// Producer is a fresh identity for an idempotent producer.
type Producer struct {
	ID    int64
	Epoch int16
}

func (m *Producer) fields(c *coder) {
	c.int64(&m.ID)
	c.int16(&m.Epoch)
}
