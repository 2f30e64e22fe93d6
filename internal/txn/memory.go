package txn

import (
	"sync/atomic"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// defaultMemoryBytes has room for about 700,000 idle ids or 30,000 open transactions.
	defaultMemoryBytes = 256 << 20

	entryOverheadBytes     = 240
	partitionOverheadBytes = 32
	// openOverheadBytes is for the goroutine that will write the markers.
	openOverheadBytes = 8 << 10

	// maxPartitionListBytes keeps a record well within the default
	// max.message.bytes, so that an open transaction can always be ended.
	maxPartitionListBytes = 768 << 10
)

// memory is the budget that all machines of a coordinator share.
type memory struct {
	limitBytes int64
	usedBytes  atomic.Int64
}

// sizeBytes accepts nil.
func (e *entry) sizeBytes() int64 {
	if e == nil {
		return 0
	}
	size := entryOverheadBytes + len(e.ID)
	if !e.idle() {
		size += openOverheadBytes
	}
	for _, p := range e.Partitions {
		size += partitionOverheadBytes + len(p.Topic)
	}
	return int64(size)
}

// admit refuses growth past the ceiling. New ids get only three quarters of
// it, so that they cannot keep established producers from their transactions.
func (m *machine) admit(next *entry) error {
	current, limitBytes := m.entries[next.ID], m.memory.limitBytes
	if current == nil {
		limitBytes -= limitBytes / 4
	}
	if growth := next.sizeBytes() - current.sizeBytes(); growth > 0 && m.memory.usedBytes.Load()+growth > limitBytes {
		return errFull
	}
	listBytes := 0
	next.EachTopic(func(topic string, indexes []int32) { listBytes += len(topic) + 4*len(indexes) + 6 })
	if listBytes > maxPartitionListBytes {
		return errcode.New(errcode.InvalidRequest, "the transaction's list of partitions would take %d bytes, and the limit is %d", listBytes, maxPartitionListBytes)
	}
	return nil
}

func (m *machine) charge(bytes int64) {
	m.usedBytes += bytes
	m.memory.usedBytes.Add(bytes)
}

// discard gives back the memory of a machine that will not be used again.
func (m *machine) discard() { m.charge(-m.usedBytes) }
