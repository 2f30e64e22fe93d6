// Package report is what a profile found, and the ways to show it: text, a live
// terminal view, JSON and HTML.
//
// The types are also the JSON format. Fields and constants may be added within
// a Version, but none may be removed, renamed or given another meaning. Fill
// them with unrounded figures and raw names: every renderer rounds and escapes.
package report

import "time"

// Version is that of the JSON format.
const Version = 1

// Report is one profile of one broker.
type Report struct {
	// Version is set by WriteJSON.
	Version  int           `json:"version"`
	Broker   Broker        `json:"broker"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration_ns"`
	Method   Method        `json:"method"`

	Operations  []Operation `json:"operations"`
	Overhead    []Overhead  `json:"overhead"`
	Reactors    []Reactor   `json:"reactors"`
	Slow        Slow        `json:"slow,omitzero"`
	Unavailable []Gap       `json:"unavailable"`
}

// Broker is the process that was profiled.
type Broker struct {
	PID    int    `json:"pid"`
	Host   string `json:"host"`
	Kernel string `json:"kernel"`
}

// Method says how far the figures can be trusted.
type Method struct {
	// SampleEvery is n if on average one request in n was timed, so 1 without
	// sampling. It is 0 if the figures come from the broker's metrics, not from probes.
	SampleEvery uint64 `json:"sample_every"`
	// ProbeCost is the calibrated time of one probe hit. It has been taken out of every figure.
	ProbeCost time.Duration `json:"probe_cost_ns"`
	// Resolution is the finest step of a single measurement, and so of a percentile.
	Resolution time.Duration `json:"resolution_ns"`
	// MeanResolution is the finest step of a mean, in which the probes' jitter
	// cancels and only the calibration's error remains. Zero means Resolution.
	MeanResolution time.Duration `json:"mean_resolution_ns"`
	// BucketPercent is the most by which a histogram's bucket ends above its start.
	BucketPercent float64 `json:"bucket_percent"`
	// SyscallShare is the part of the reactors' time, from 0 to 1, in which system
	// calls were timed. Their figures have been scaled up to the whole.
	SyscallShare float64 `json:"syscall_share"`
	// Lost counts the requests whose timing was begun and had to be given up.
	Lost uint64 `json:"lost"`
}

// The protocols.
const (
	Kafka  = "kafka"
	Native = "native"
)

// Operation is the requests of one kind.
type Operation struct {
	Protocol string `json:"protocol"`
	Name     string `json:"operation"`
	// Requests is how many the broker handled, timed or not: an estimate
	// under sampling. Zero means Total.Count.
	Requests uint64 `json:"requests"`
	// Total is the timed requests' whole time in the broker.
	Total  Latency        `json:"total"`
	Stages []StageLatency `json:"stages"`
	// Timeline is Total over time: the heat map. Build it with AppendInterval.
	Timeline []Interval `json:"timeline"`
}

// StageLatency covers the timed requests that went through a stage.
type StageLatency struct {
	Stage Stage `json:"stage"`
	Latency
}

// Overhead is what a protocol costs one operation. Figures are means for one request and its answer.
type Overhead struct {
	Protocol  string `json:"protocol"`
	Operation string `json:"operation"`
	Count     uint64 `json:"count"`

	Decode time.Duration `json:"decode_ns"`
	Encode time.Duration `json:"encode_ns"`
	// Work is the request's time without the stages that wait. Shares are of this.
	Work time.Duration `json:"work_ns"`

	// FramingBytes is all on the wire that is not a record batch, and RecordBytes the rest.
	FramingBytes float64 `json:"framing_bytes"`
	RecordBytes  float64 `json:"record_bytes"`
}

// AllThreads is the Index of a Reactor that stands for the whole process.
const AllThreads = -1

// Reactor is where the kernel saw one event loop's time go. A part that could
// not be measured is nil.
type Reactor struct {
	Index int `json:"index"`
	// Busy is the time spent handling events, not waiting for them. The other
	// parts lie within it and do not overlap.
	Busy time.Duration `json:"busy_ns"`
	// Runnable is time off the CPU while ready to run, and Blocked time off the CPU asleep.
	Runnable *Spent `json:"runnable"`
	Blocked  *Spent `json:"blocked"`
	// PageFaults includes sleeping in one. Syscalls is time on the CPU only.
	PageFaults *Spent `json:"page_faults"`
	Syscalls   *Spent `json:"syscalls"`
	// Calls divides Syscalls by name, if that is known.
	Calls []Call `json:"calls,omitempty"`
}

// Spent is time that went in a number of episodes. A figure that is not known is zero.
type Spent struct {
	Count uint64        `json:"count"`
	Sum   time.Duration `json:"sum_ns"`
	Max   time.Duration `json:"max_ns"`
}

// Call is the time in one system call.
type Call struct {
	Name string `json:"name"`
	Spent
}

// Slow is the requests that took at least Threshold. It is zero if they were not asked for.
type Slow struct {
	Threshold time.Duration `json:"threshold_ns"`
	// Count includes those that were not kept in Requests.
	Count    uint64        `json:"count"`
	Requests []SlowRequest `json:"requests"`
}

// SlowRequest is a single request.
type SlowRequest struct {
	// At is when it began, counted from the report's Start.
	At        time.Duration `json:"at_ns"`
	Protocol  string        `json:"protocol"`
	Operation string        `json:"operation"`
	Reactor   int           `json:"reactor"`
	// ClientID and Topic are a client's own bytes, or empty if unknown.
	ClientID string `json:"client_id"`
	Topic    string `json:"topic"`

	Total  time.Duration `json:"total_ns"`
	Stages []StageTime   `json:"stages"`
	Kernel KernelTime    `json:"kernel"`
	// Stage is the one to blame. Cause is the kernel's part in that, or empty if it had none to speak of.
	Stage Stage `json:"main_stage"`
	Cause Cause `json:"kernel_cause"`
}

// StageTime is one request's time in one stage.
type StageTime struct {
	Stage Stage         `json:"stage"`
	Time  time.Duration `json:"time_ns"`
}

// KernelTime is the kernel's part in one request. It lies within the stages.
type KernelTime struct {
	Runnable   time.Duration `json:"runnable_ns"`
	Blocked    time.Duration `json:"blocked_ns"`
	PageFaults time.Duration `json:"page_faults_ns"`
	Syscalls   time.Duration `json:"syscalls_ns"`
}

// Gap is something that the report lacks.
type Gap struct {
	// What is missing from the report, Why, and the Remedy: each a short sentence or phrase.
	What   string `json:"what"`
	Why    string `json:"why"`
	Remedy string `json:"remedy"`
}
