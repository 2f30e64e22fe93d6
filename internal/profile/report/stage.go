package report

// Stage is a part of a request's time in the broker.
type Stage string

// The stages, in the order in which a request meets them.
const (
	Read        Stage = "read"
	Queue       Stage = "queue" // behind other requests, or between threads
	Decode      Stage = "decode"
	Validate    Stage = "validate"
	Append      Stage = "append"
	Handle      Stage = "handle" // the work of a request that appends nothing
	ColdRead    Stage = "cold_read"
	SyncWait    Stage = "sync_wait"
	ReplicaWait Stage = "replica_wait"
	LongPoll    Stage = "long_poll"
	Encode      Stage = "encode"
	Write       Stage = "write"
	Sendfile    Stage = "sendfile"
)

// Cause is what the kernel did with a reactor's time.
type Cause string

// The causes, one for each field of KernelTime.
const (
	Runnable   Cause = "runnable"
	Blocked    Cause = "blocked"
	PageFaults Cause = "page_faults"
	Syscalls   Cause = "syscalls"
)
