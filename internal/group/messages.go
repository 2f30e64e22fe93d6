package group

import (
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// The values that stand for "none" in requests and results.
const (
	NoGeneration  int32 = -1
	NoOffset      int64 = -1
	NoLeaderEpoch int32 = -1
)

// Identity names a member of a group.
type Identity struct {
	MemberID   string  // empty until the coordinator has given one
	InstanceID *string // nil unless the member is static
}

// Protocol is a way of assigning work that a member supports, with the
// member's opaque input to it, usually its subscription.
type Protocol struct {
	Name     string
	Metadata []byte
}

// JoinRequest asks for a place in a group's next generation.
type JoinRequest struct {
	Group string
	Identity
	ClientID, ClientHost             string
	SessionTimeout, RebalanceTimeout time.Duration
	ProtocolType                     string
	Protocols                        []Protocol // most preferred first

	// RequireMemberID makes a new dynamic member fetch its id first and join
	// again with it, so that a lost answer leaves no phantom member behind.
	RequireMemberID bool
	// CanSkipAssignment says that the client honours JoinResult.SkipAssignment.
	CanSkipAssignment bool
}

// JoinResult describes the generation that a member has joined. Beside an
// error, only MemberID means anything.
type JoinResult struct {
	MemberID, LeaderID     string
	Generation             int32
	ProtocolType, Protocol string
	Members                []Member // for the leader alone
	SkipAssignment         bool     // the leader must leave the assignment as it is
}

// Member describes a member. Its byte slices are shared and must not be changed.
type Member struct {
	Identity
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// SyncRequest asks for a member's assignment. The leader's carries everyone's.
type SyncRequest struct {
	Group string
	Identity
	Generation             int32
	ProtocolType, Protocol *string           // checked against the group's unless nil
	Assignments            map[string][]byte // by member id
}

// SyncResult is a member's assignment, which is shared and must not be changed.
type SyncResult struct {
	ProtocolType, Protocol string
	Assignment             []byte
}

// HeartbeatRequest keeps a member's session alive.
type HeartbeatRequest struct {
	Group string
	Identity
	Generation int32
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Offset is a group's position in one partition.
type Offset struct {
	TopicPartition
	// TopicID is the topic that the offset belongs to. A commit may leave it
	// zero, for whichever topic has the name now.
	TopicID     [16]byte
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Err is UNSTABLE_OFFSET_COMMIT where a fetch with RequireStable must be tried again.
	Err error
}

// CommitRequest stores offsets. With NoGeneration it comes from outside the
// group, which must then be empty or missing. In a consumer group, Generation
// is the member's epoch.
type CommitRequest struct {
	Group string
	Identity
	Generation      int32
	RetentionMillis *int64 // stored with the offsets; nil leaves it to the broker
	Offsets         []Offset
	Transaction     *Transaction // nil for offsets that count at once
	// PredatesMemberEpochs marks a version that members of the consumer protocol must not use.
	PredatesMemberEpochs bool
}

// Transaction keeps the offsets of a commit pending until Coordinator.EndTransaction.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Append stands in for Log.AppendInternal, and refuses the batch if the
	// transaction is not open on the partition. It runs under the coordinator's lock.
	Append func(batch.Batch) (endOffset int64, err error)
}

// FetchRequest asks for committed offsets.
type FetchRequest struct {
	Group      string
	All        bool // every offset of the group, in place of Partitions
	Partitions []TopicPartition
	// RequireStable sets Offset.Err for partitions with an offset in an open transaction.
	RequireStable bool
	// Member is checked if the group is a consumer group. It is nil for an outsider.
	Member *MemberAtEpoch
}

// State is where a group is in its life. Tools match these exact strings.
type State string

// The states of a classic group. Dead is how a missing group is described.
const (
	Empty               State = "Empty"
	PreparingRebalance  State = "PreparingRebalance"
	CompletingRebalance State = "CompletingRebalance"
	Stable              State = "Stable"
	Dead                State = "Dead"
)

// ListRequest filters groups, ignoring case. An empty filter passes them all.
type ListRequest struct {
	States, Types []string
}

// Summary is a group's line in a listing.
type Summary struct {
	Group, Type, ProtocolType string
	State                     State
}

// Description is a group in full. Protocol, and the members' metadata, are shown
// only while the group is stable. During a rebalance the assignments are the last ones.
type Description struct {
	Summary
	Protocol string
	Members  []Member
	// Assigned is what the members of a KIP-848 group hold. A classic group's assignments are opaque.
	Assigned []PartitionID
}
