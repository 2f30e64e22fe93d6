package txn

import (
	"context"

	"github.com/penstock-broker/penstock/codec/batch"
)

// InitRequest asks for a transactional id's next producer.
type InitRequest struct {
	ID            string
	TimeoutMillis int32
	// Current is the producer that the client has, or NoProducer.
	Current Producer
}

// AddRequest puts partitions into a producer's transaction.
type AddRequest struct {
	ID         string
	Producer   Producer
	Partitions []TopicPartition
	// VerifyOnly asks whether they are in it, and changes nothing.
	VerifyOnly bool
	// Bumps is set under transaction version 2.
	Bumps bool
}

// EndRequest commits or aborts a producer's transaction.
type EndRequest struct {
	ID       string
	Producer Producer
	Commit   bool
	// Bumps is set under transaction version 2.
	Bumps bool
}

// Marker is a transaction's outcome on its way to the partitions.
type Marker struct {
	batch.Marker
	// Bumped says that the epoch is the one after that of the transaction's records.
	Bumped bool
}

// MarkerWriter reaches the leaders of partitions, wherever they are.
type MarkerWriter interface {
	// WriteMarkers returns one result for each partition: nil once the marker
	// is committed there, UNKNOWN_TOPIC_OR_PARTITION only if the partition no
	// longer exists, or why it has to be tried again.
	WriteMarkers(ctx context.Context, marker Marker, partitions []TopicPartition) []error
}

// Registrar reaches the coordinator of a transactional id, wherever it is. A
// partition's leader asks it before the first write of each transaction.
type Registrar interface {
	// AddPartitions returns one error or nil for each partition.
	AddPartitions(ctx context.Context, request *AddRequest) []error
}

// Log is a partition of the transaction topic that this broker leads.
type Log interface {
	// AppendInternal appends the batch, or on an error nothing, and returns the new end offset.
	AppendInternal(b batch.Batch) (endOffset int64, err error)
	// AwaitCommitted waits until the high watermark reaches endOffset.
	AwaitCommitted(ctx context.Context, endOffset int64) error
	// Scan visits every batch, in order.
	Scan(ctx context.Context, visit func(batch.Batch) error) error
	// LeaderEpoch goes into markers, where it fences earlier coordinators.
	LeaderEpoch() int32
}
