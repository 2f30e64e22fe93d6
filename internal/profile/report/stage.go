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

type stageStyle struct {
	stage Stage
	label string
	// hint says what happens in the stage.
	hint string
}

var stageStyles = []stageStyle{
	{Read, "socket read", "Taking the request from its socket."},
	{Queue, "queued", "Behind other requests, or on the way between threads."},
	{Decode, "decode", "Parsing the request."},
	{Validate, "validation", "Checksums, counts and timestamps, inside compression too."},
	{Append, "append", "Copying batches into the log, under the partition's lock."},
	{Handle, "handling", "Finding records, or the work of a control request."},
	{ColdRead, "cold read", "Reading records that had left the page cache."},
	{SyncWait, "wait for sync", "Waiting for the disk, as flush.messages demands."},
	{ReplicaWait, "wait for replicas", "Waiting for the in-sync followers, as acks=all demands."},
	{LongPoll, "long-poll wait", "Waiting for records, as the client asked. This is no fault."},
	{Encode, "encode", "Building the answer."},
	{Write, "write", "Sending the answer from memory."},
	{Sendfile, "sendfile", "Sending records from the page cache."},
}

// order puts a stage that is not listed last.
func (s Stage) order() int {
	for i, style := range stageStyles {
		if style.stage == s {
			return i
		}
	}
	return len(stageStyles)
}

func (s Stage) style() stageStyle {
	if i := s.order(); i < len(stageStyles) {
		return stageStyles[i]
	}
	return stageStyle{stage: "other", label: printable(string(s))}
}

func (c Cause) label() string {
	switch c {
	case Runnable:
		return "waiting for a CPU"
	case PageFaults:
		return "in page faults"
	case Syscalls:
		return "in system calls"
	default:
		return printable(string(c))
	}
}
