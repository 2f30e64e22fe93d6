// Package remote gives the command line one view of a cluster over either protocol.
//
// An error that a broker answered with is an *errcode.Error.
package remote

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	// clientID is what the command line calls itself to brokers.
	clientID = "penstock-cli"
	// bufferBytes is how far a producer may run ahead of its acknowledgements, besides one batch.
	bufferBytes = 16 << 20
	linger      = 5 * time.Millisecond

	// MaxPolledRecords is the most that a consumer returns at once.
	MaxPolledRecords = 10_000
)

// The ends of a partition, for Cluster.Offsets.
const (
	Start int64 = -2
	End   int64 = -1
	// StableEnd is the end for a reader of committed transactions.
	StableEnd int64 = -3
)

// Cluster is a connection to a cluster. It is safe for concurrent use.
type Cluster interface {
	// Topics lists every topic, internal ones included.
	Topics(ctx context.Context) ([]Topic, error)
	// Topic describes one topic. With create, a broker that allows it makes a missing one, which may take several calls.
	Topic(ctx context.Context, name string, create bool) (Topic, error)
	CreateTopic(ctx context.Context, topic NewTopic) (partitions int32, err error)
	DeleteTopic(ctx context.Context, name string) error
	Settings(ctx context.Context, topic string) ([]Setting, error)
	// Offsets finds Start, End or StableEnd in each partition. It leaves out those that do not
	// exist, and with an error still returns those that it found.
	Offsets(ctx context.Context, partitions []Partition, which int64) (Offsets, error)

	Groups(ctx context.Context) ([]GroupSummary, error)
	// Group may report a group that does not exist as Dead.
	Group(ctx context.Context, id string) (Group, error)
	Committed(ctx context.Context, group string) (Offsets, error)
	// Commit stores offsets for a group that has no members.
	Commit(ctx context.Context, group string, offsets Offsets) error

	// Mechanism returns the SASL mechanism in use, if any.
	Mechanism(ctx context.Context) (string, error)
	// Operator may be called once. What it returns lasts until Close.
	Operator(ctx context.Context) (*Operator, error)

	NewProducer(ctx context.Context, o ProducerOptions) (Producer, error)
	NewConsumer(ctx context.Context, o ConsumerOptions) (Consumer, error)
	Close()
}

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic and index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Offsets is a position in each of some partitions.
type Offsets map[Partition]int64

// Topic is a topic and where its partitions are.
type Topic struct {
	Name       string
	ID         [16]byte
	Internal   bool
	Placements []Placement // by index
}

// Partitions names each of the topic's partitions.
func (t Topic) Partitions() []Partition {
	all := make([]Partition, len(t.Placements))
	for i := range all {
		all[i] = Partition{t.Name, int32(i)}
	}
	return all
}

// Placement says which brokers hold a partition.
type Placement struct {
	Leader           int32 // -1 for none
	Replicas, InSync []int32
}

// NewTopic asks for a topic. A count of -1 is the broker's default.
type NewTopic struct {
	Name              string
	Partitions        int32
	ReplicationFactor int16
	Settings          map[string]string
}

// Setting is a topic's setting in force.
type Setting struct {
	Name, Value string
	Overridden  bool // set on the topic itself
}

// GroupSummary is a group as it is listed.
type GroupSummary struct {
	ID, State string
}

// Group is a group and its members.
type Group struct {
	GroupSummary
	Assignor string
	Members  []Member
}

// Member is a member of a group.
type Member struct {
	ID, InstanceID, ClientID, Host string
	Assigned                       []Partition
}

// Record is a record and its partition.
type Record struct {
	Partition Partition
	batch.Record
}

// ProducerOptions say how to write to one topic.
type ProducerOptions struct {
	Topic         string
	Partition     int32 // -1 to choose by key
	Compression   batch.Compression
	MaxBatchBytes int
}

// Producer writes records once each, in order, and waits for every in-sync replica.
type Producer interface {
	// Send keeps the record's bytes, blocks while its buffer is full, and calls done exactly once.
	Send(ctx context.Context, record batch.Record, done func(error))
	// Flush waits for every done.
	Flush(ctx context.Context) error
	// Close gives up what has not been acknowledged.
	Close()
}

// ConsumerOptions say how to read one topic: from given offsets, or as a member of a group.
type ConsumerOptions struct {
	Topic string
	From  Offsets
	Group string
	// FromBeginning says where a group starts in a partition for which it has no offset.
	FromBeginning bool
	Uncommitted   bool
}

// Consumer reads records. It is for one goroutine.
type Consumer interface {
	// Poll waits for at least one record and returns at most limit, which last until the next call.
	// It returns none, and no error, once ctx ends.
	Poll(ctx context.Context, limit int) ([]Record, error)
	// Commit stores the group's position after the records of the last Poll.
	Commit(ctx context.Context) error
	// Position returns an offset below which Poll has returned every record of a
	// partition in From. It steps over markers, aborted records and gaps. Call it after an empty Poll.
	Position(ctx context.Context, p Partition) (int64, error)
	// Close leaves the group and commits nothing.
	Close(ctx context.Context)
}
