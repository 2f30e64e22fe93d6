package txn

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// State is where a transactional id stands. Its String is Kafka's name for it.
type State = kmsg.TransactionState

// The states that are stored.
const (
	Empty          = kmsg.TransactionStateEmpty
	Ongoing        = kmsg.TransactionStateOngoing
	PrepareCommit  = kmsg.TransactionStatePrepareCommit
	PrepareAbort   = kmsg.TransactionStatePrepareAbort
	CompleteCommit = kmsg.TransactionStateCompleteCommit
	CompleteAbort  = kmsg.TransactionStateCompleteAbort
)

// Producer is one incarnation of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a client sends that has none yet.
var NoProducer = Producer{-1, -1}

// lastEpoch is the highest epoch that a client is given. The one above it is
// kept for the markers that fence it.
const lastEpoch = math.MaxInt16 - 1

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func comparePartitions(a, b TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Transaction is a transactional id and its latest transaction.
type Transaction struct {
	ID            string
	Producer      Producer
	State         State
	TimeoutMillis int32
	StartMillis   int64 // -1 while Empty
	// Partitions is sorted, and shared: it must not be modified.
	Partitions []TopicPartition
}

// entry is all that is stored for a transactional id. A change makes a new one.
type entry struct {
	Transaction
	updatedMillis int64
	// bumps is set under transaction version 2: a prepared transaction has the
	// epoch after that of its records.
	bumps bool
	// previousID is the producer id that ran out of epochs, and nextID the one
	// that takes over when the prepared transaction completes. Both may be -1.
	previousID, nextID int64
	// retryEpoch is the epoch that a producer still has if it missed the answer
	// that gave it the current one, or -1.
	retryEpoch int16
}

func (e *entry) prepared() bool { return e.State == PrepareCommit || e.State == PrepareAbort }

func (e *entry) completed() bool { return e.State == CompleteCommit || e.State == CompleteAbort }

func (e *entry) commits() bool { return e.State == PrepareCommit || e.State == CompleteCommit }

// idle reports whether no partition waits for a marker.
func (e *entry) idle() bool { return e.State == Empty || e.completed() }

func (e *entry) has(partition TopicPartition) bool {
	_, found := slices.BinarySearchFunc(e.Partitions, partition, comparePartitions)
	return found
}

// successor is who may start the next transaction.
func (e *entry) successor() Producer {
	if e.nextID >= 0 {
		return Producer{e.nextID, 0}
	}
	return e.Producer
}

func (e *entry) movedTo(state State, nowMillis int64) *entry {
	next := *e
	next.State, next.updatedMillis = state, nowMillis
	return &next
}

// EachTopic visits the transaction's partitions, topic by topic.
func (t *Transaction) EachTopic(visit func(topic string, indexes []int32)) {
	for partitions := t.Partitions; len(partitions) > 0; {
		topic := partitions[0].Topic
		var indexes []int32
		for ; len(partitions) > 0 && partitions[0].Topic == topic; partitions = partitions[1:] {
			indexes = append(indexes, partitions[0].Partition)
		}
		visit(topic, indexes)
	}
}
