package group

// The member epochs that have a meaning of their own in a ConsumerHeartbeat.
const (
	joinEpoch        int32 = 0
	leaveEpoch       int32 = -1
	staticLeaveEpoch int32 = -2 // the member will be back, and keeps its partitions
)

// unchangedTimeout is the RebalanceTimeoutMillis of a heartbeat that gives none.
const unchangedTimeout int32 = -1

// The states that only a consumer group has, beside Empty and Stable.
const (
	Assigning   State = "Assigning"   // the target assignment is out of date
	Reconciling State = "Reconciling" // members have yet to reach it
)

// ConsumerHeartbeatRequest is all that a member of a consumer group ever sends
// (KIP-848). What is nil has not changed since its last heartbeat.
type ConsumerHeartbeatRequest struct {
	Group string
	Identity
	// MemberEpoch is 0 to join, -1 to leave, and -2 for a static member that will be back.
	MemberEpoch            int32
	ClientID, ClientHost   string
	RebalanceTimeoutMillis int32 // -1 if unchanged
	RackID, Assignor       *string
	Topics                 []string
	Regex                  *string
	Owned                  []PartitionID

	// ChoosesMemberID says that the client must name itself even when it joins.
	ChoosesMemberID bool
	Sight           Sight
}

// Sight is which topics a member may know of. The zero value sees all.
type Sight struct {
	// Version changes when anyone's rights do.
	Version uint64
	// Sees is kept, and must not block.
	Sees func(topic string) bool
}

// ConsumerHeartbeatResult tells a member where it stands.
type ConsumerHeartbeatResult struct {
	MemberID                string
	MemberEpoch             int32
	HeartbeatIntervalMillis int32
	// Assignment is sorted and shared. It means nothing without HasAssignment,
	// which is set when the member may not know it yet.
	Assignment    []PartitionID
	HasAssignment bool
}

// MemberAtEpoch is who a member of a consumer group believes itself to be.
type MemberAtEpoch struct {
	MemberID string
	Epoch    int32
}

// ConsumerDescription is a consumer group in full.
type ConsumerDescription struct {
	Summary
	Epoch, AssignmentEpoch int32
	Assignor               string
	Members                []ConsumerMember
}

// ConsumerMember describes a member. Its slices are sorted and shared.
type ConsumerMember struct {
	Identity
	Epoch                int32
	ClientID, ClientHost string
	RackID               *string
	Topics               []string
	Regex                string
	Assignment, Target   []PartitionID // the first includes what it has yet to let go of
	Classic              bool          // it speaks the classic protocol
}
