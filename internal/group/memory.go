package group

import (
	"log/slog"
	"sync/atomic"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// defaultMemoryBytes holds a million committed offsets, or 100,000 groups.
const defaultMemoryBytes = 256 << 20

// What each thing costs beside its strings and bytes: its struct, its timer,
// and its slots in maps that may be half empty. A test holds these against the
// real heap.
const (
	groupOverheadBytes    = 1536 // with the first eight slots of its offsets
	memberOverheadBytes   = 1024 // with the first eight slots of three tables
	protocolOverheadBytes = 128
	pendingOverheadBytes  = 384
	offsetOverheadBytes   = 224

	consumerGroupOverheadBytes = 1536 // with the first eight slots of its tables
	consumerOverheadBytes      = 768
	patternOverheadBytes       = 512
	topicNameOverheadBytes     = 96
	assignedPartitionBytes     = 128 // in a target, in a holding and among the holders

	// A pending offset may be the only one of its partition and of its producer,
	// and so bear the first eight slots of two tables.
	pendingOffsetOverheadBytes = 1536
)

// memory is the ceiling that all machines of a coordinator share. Each checks
// and then charges under its own lock, so together they can pass the limit by
// one request each. What is already in the log is always loaded.
type memory struct {
	limitBytes int64
	usedBytes  atomic.Int64
}

// admit refuses growth past the ceiling. What needs no more room is always
// admitted, so established groups carry on while newcomers are turned away.
func (m *machine) admit(groupID string, growthBytes int) error {
	if growthBytes <= 0 || m.memory.usedBytes.Load()+int64(growthBytes) <= m.memory.limitBytes {
		return nil
	}
	err := errcode.New(errcode.CoordinatorNotAvailable,
		"no room for %d more bytes: groups, members and offsets are limited to %d bytes of memory",
		growthBytes, m.memory.limitBytes)
	m.notify(slog.LevelWarn, "the group coordinator is out of memory", "group", groupID, "error", err)
	return err
}

func (m *machine) charge(bytes int) {
	m.usedBytes += int64(bytes)
	m.memory.usedBytes.Add(int64(bytes))
}

// discard gives back the memory of a machine that will not be used again.
func (m *machine) discard() { m.charge(-int(m.usedBytes)) }

func groupBytes(id string) int { return groupOverheadBytes + len(id) }

func pendingBytes(memberID string) int { return pendingOverheadBytes + len(memberID) }

func offsetBytes(topic, metadata string) int {
	return offsetOverheadBytes + len(topic) + len(metadata)
}

func pendingOffsetBytes(topic, metadata string) int {
	return pendingOffsetOverheadBytes + len(topic) + len(metadata)
}

func (p *profile) sizeBytes() int {
	size := memberOverheadBytes + len(p.MemberID) + len(p.clientID) + len(p.clientHost)
	if p.InstanceID != nil {
		size += len(*p.InstanceID)
	}
	return size + protocolsBytes(p.protocols)
}

func protocolsBytes(protocols []Protocol) (size int) {
	for _, protocol := range protocols {
		size += protocolOverheadBytes + len(protocol.Name) + len(protocol.Metadata)
	}
	return size
}

// sizeBytes charges for a target as if it were already held, so that reaching it needs no more room.
func (mb *consumer) sizeBytes() int {
	partitions := max(len(mb.target), len(mb.assigned.partitionSet)+len(mb.revoking.partitionSet))
	return consumerOverheadBytes + len(mb.id) + mb.consumerProfile.sizeBytes() + partitions*assignedPartitionBytes
}

func (p *consumerProfile) sizeBytes() int {
	size := len(orEmpty(p.instanceID)) + len(orEmpty(p.rackID)) + len(p.clientID) + len(p.clientHost) + len(p.regex)
	if p.classic != nil {
		size += protocolsBytes(p.classic.protocols)
	}
	return size + topicNamesBytes(p.topics)
}

func (p *pattern) sizeBytes() int {
	return patternOverheadBytes + len(p.regex) + topicNamesBytes(p.topics())
}

func topicNamesBytes(names []string) (size int) {
	for _, name := range names {
		size += topicNameOverheadBytes + len(name)
	}
	return size
}
