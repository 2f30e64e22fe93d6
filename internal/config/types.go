// Package config defines, validates and describes broker and topic settings
// under Apache Kafka's names.
package config

import "time"

// Broker holds a broker's settings. It is not changed once in use: With makes another.
type Broker struct {
	NodeID int32
	Rack   string // empty for none

	Listeners   Listeners
	Connections Connections
	Access      Access

	NumPartitions     int32
	ReplicationFactor int16
	AutoCreateTopics  bool
	DeleteTopics      bool
	// MaxPartitions caps the partitions of all topics together.
	MaxPartitions int

	SocketRequestMaxBytes  int
	FetchMaxBytes          int
	MaxDescribedPartitions int
	FetchSessionSlots      int
	ConnectionsMaxIdle     time.Duration // not positive: never close

	RetentionCheckInterval time.Duration
	ProducerIDExpiration   time.Duration

	Cleaner      Cleaner
	Groups       Groups
	Transactions Transactions
	Replication  Replication

	// Ignored names, in order, the given settings that have no meaning here.
	Ignored []string

	defaults      values            // those that differ from a lone broker's
	given         map[string]string // the defined settings that were given, normalized
	dynamic       Dynamic
	effective     values
	topicDefaults values
	defaultTopic  *Topic
}

// Listeners holds the lists of named listeners. Broker.Listener has the security of each name.
type Listeners struct {
	// Clients and Controllers are the two parts of the setting listeners.
	Clients, Controllers []Endpoint
	// Advertised has entries for both. An empty host stands for the machine's name.
	Advertised      []Endpoint
	ControllerNames []string
	// InterBroker is the listener over which Kafka would replicate.
	InterBroker string
}

// Access holds the settings of ACLs and quotas.
type Access struct {
	Authorize       bool
	SuperUsers      []string // principals, such as User:admin
	AllowWithoutACL bool

	// These two are for the admin port. A Listener has its own.
	PrincipalRules string
	FailureDelay   time.Duration

	QuotaSamples int
	QuotaSample  time.Duration
}

// Replication holds the settings of a cluster's brokers and of the copying between them.
type Replication struct {
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	QuorumTimeout     time.Duration

	MaxLag              time.Duration
	FetchPartitionBytes int
	Fetchers            int  // connections to each leader
	RackAware           bool // consumers may be sent to a follower in their rack

	AutoLeaderRebalance     bool
	LeaderRebalanceInterval time.Duration
	ControlledShutdown      bool

	// The throttles are in bytes a second, and math.MaxInt64 when unset.
	LeaderThrottleBytes, FollowerThrottleBytes int64
}

// Cleaner holds the settings of log compaction that are not per topic.
type Cleaner struct {
	Enable            bool
	Backoff           time.Duration
	DedupeBufferBytes int64
}

// Transactions holds the settings of the transaction coordinator.
type Transactions struct {
	TopicPartitions           int32
	TopicReplicas             int16
	TopicMinInSync            int
	TopicSegmentBytes         int
	MaxTimeout                time.Duration
	TimeoutCheckInterval      time.Duration
	IDExpiration              time.Duration
	IDExpirationCheckInterval time.Duration
	VerifyPartitions          bool
}

// Groups holds the settings of the group coordinator.
type Groups struct {
	OffsetsTopicPartitions        int32
	OffsetsTopicReplicas          int16
	OffsetsTopicSegmentBytes      int
	OffsetMetadataMaxBytes        int
	OffsetsRetention              time.Duration
	OffsetsRetentionCheckInterval time.Duration
	CommitTimeout                 time.Duration

	// These four are for classic groups.
	MaxSize               int
	InitialRebalanceDelay time.Duration
	MinSessionTimeout     time.Duration
	MaxSessionTimeout     time.Duration

	Consumer ConsumerGroups
}

// ConsumerGroups holds the settings of groups that use the consumer protocol (KIP-848).
type ConsumerGroups struct {
	// Defaults apply to a group that sets nothing for itself. Min and Max bound what it may set.
	Defaults, Min, Max Group

	MaxSize   int
	Assignors []string // "uniform" and "range"; the first is the default
	// Upgrade and Downgrade let a group with members leave and return to the classic protocol.
	Upgrade, Downgrade bool
}

// Group holds the settings that one consumer group may have of its own.
type Group struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration
}

// Topic holds a topic's effective settings. It is shared and never changed.
// Durations saturate at the largest time.Duration, so take care when adding to them.
type Topic struct {
	Compact bool // cleanup.policy includes compact
	Delete  bool // cleanup.policy includes delete

	MaxMessageBytes int
	SegmentBytes    int64
	SegmentAge      time.Duration
	RetentionBytes  int64         // negative: keep
	RetentionAge    time.Duration // negative: keep
	FlushMessages   int64
	FlushInterval   time.Duration

	DeleteRetention        time.Duration
	MinCompactionLag       time.Duration
	MaxCompactionLag       time.Duration
	MinCleanableDirtyRatio float64

	CompressionType string // producer, uncompressed, gzip, snappy, lz4 or zstd
	GzipLevel       int
	LZ4Level        int
	ZstdLevel       int

	LogAppendTime            bool
	TimestampBeforeMaxMillis int64
	TimestampAfterMaxMillis  int64

	MinInSyncReplicas int
	UncleanElection   bool

	LeaderThrottled, FollowerThrottled ThrottledReplicas
}
