package client

import (
	"cmp"
	"strconv"
	"time"
)

// A Message is what a [Producer] sends. Only Topic is required.
type Message[K, V any] struct {
	Topic   string
	Key     K
	Value   V
	Headers []Header
	// Timestamp is kept to the millisecond. The zero value means now.
	Timestamp time.Time
	// Partition, unless nil, overrides the producer's [Partitioner].
	Partition *int32
	// Tombstone sends a null in place of Value, which deletes Key from a compacted topic.
	Tombstone bool
}

// A Receipt says where a message was written.
type Receipt struct {
	TopicPartition
	// Offset is -1 where it is not known: with [AcksNone], after an error, and
	// for a message whose first acknowledgement was lost with its connection.
	Offset int64
}

// A Record is what a [Consumer] reads.
type Record[K, V any] struct {
	TopicPartition
	Offset  int64
	Key     K
	Value   V
	Headers []Header
	// Timestamp is the zero value for a record that has none.
	Timestamp time.Time
	// Tombstone reports that the value is null.
	Tombstone bool
}

// A Header is a named value beside a record. Keys may repeat.
type Header struct {
	Key   string
	Value []byte
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name in the form "orders-3".
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

func compareTopicPartitions(a, b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
