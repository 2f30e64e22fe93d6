package cluster

// Registration is what a broker tells the controller when it starts.
type Registration struct {
	ClusterID string // empty if its data directory belongs to no cluster yet
	Broker    Broker // without the fields that the controller sets
	// CleanEpoch is the broker epoch in which it last stopped with every log synced, or zero.
	CleanEpoch int64
}

// Phase is how far a broker has come in its life.
type Phase int8

// The phases, in the order in which a broker goes through them.
const (
	PhaseStarting Phase = iota // it is opening its logs
	PhaseReady                 // it can serve
	PhaseStopping              // it wants others to take over
	PhaseStopped               // it serves no more
)

// Heartbeat keeps a broker's session alive.
type Heartbeat struct {
	ID    int32
	Epoch int64
	Phase Phase
}

// ISRChange is a leader's proposal for a partition's ISR. One that leaves out the leader is its resignation.
type ISRChange struct {
	Topic                                  TopicID
	Partition, LeaderEpoch, PartitionEpoch int32
	ISR                                    []Member
}

// Member is a replica in a proposed ISR.
type Member struct {
	ID int32
	// Epoch is the broker epoch that the leader saw it fetch with, or -1 for
	// one that is in the ISR already and has not fetched.
	Epoch int64
}

// PartitionRef names a partition.
type PartitionRef struct {
	Topic     string
	Partition int32
}

// PartitionResult is the answer about one partition of a request.
type PartitionResult struct {
	PartitionRef
	Err error
}

// Election asks for new leaders.
type Election struct {
	// Unclean asks for any leader where there is none, even if records are lost.
	// Otherwise the request is for the preferred leaders.
	Unclean bool
	// All stands for every partition. Those that need no election then get no result.
	All        bool
	Partitions []PartitionRef
}

// Reassignment asks to move a partition.
type Reassignment struct {
	PartitionRef
	// Replicas are the ones to end with, the preferred leader first. Nil cancels the reassignment under way.
	Replicas []int32
	// KeepFactor refuses a change in the number of replicas.
	KeepFactor bool
}
