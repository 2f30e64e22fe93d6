// Package config defines, validates and describes broker and topic settings
// under Apache Kafka's names.
package config

import "time"

// Broker holds a broker's settings. It is not changed once in use.
type Broker struct {
	NodeID int32
	// AdvertisedListener is where Kafka clients are told to connect. Nil means
	// the address that the broker listens on.
	AdvertisedListener *Address
	Rack               string // empty for none

	NumPartitions     int32
	ReplicationFactor int16
	AutoCreateTopics  bool
	DeleteTopics      bool
	// MaxPartitions caps the partitions of all topics together.
	MaxPartitions int

	SocketRequestMaxBytes int
	FetchMaxBytes         int
	FetchSessionSlots     int
	MaxConnections        int
	ConnectionsMaxIdle    time.Duration // not positive: never close

	RetentionCheckInterval time.Duration
	ProducerIDExpiration   time.Duration

	Groups Groups

	// Ignored names, in order, the given settings that have no meaning here.
	Ignored []string

	given         map[string]string // the defined settings that were given, normalized
	topicDefaults values
	defaultTopic  *Topic
}

// Address is a host and port that clients connect to.
type Address struct {
	Host string
	Port int32
}

// Groups holds the settings of the group coordinator.
type Groups struct {
	OffsetsTopicPartitions   int32
	OffsetsTopicSegmentBytes int
	OffsetMetadataMaxBytes   int
	MaxSize                  int
	InitialRebalanceDelay    time.Duration
	MinSessionTimeout        time.Duration
	MaxSessionTimeout        time.Duration
	CommitTimeout            time.Duration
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

	LogAppendTime            bool
	TimestampBeforeMaxMillis int64
	TimestampAfterMaxMillis  int64

	MinInSyncReplicas int
}
