package probe

import (
	"sync/atomic"
	"unsafe"
)

// Stage is what a request is doing. It is in exactly one from its arrival until
// its answer has been sent, and may come back to one.
type Stage uint8

// The stages. docs/profiling.md says what each covers.
const (
	Queue Stage = iota
	Read
	Decode
	Handle
	Validate
	Append
	Encode
	Write
	Sendfile
	// From here on the request waits for something other than its reactor.
	ColdRead
	SyncWait
	ReplicaWait
	LongPoll
	StageCount
)

// Operation is a protocol plus an API key or opcode below MaxOperations.
type Operation uint16

// MaxOperations is the room for each protocol's operations.
const MaxOperations = 128

// The protocols.
const (
	Kafka Operation = iota * MaxOperations
	Native
	Replica
	OperationCount
)

// Span names a sampled request to the profiler. The others have the zero Span,
// whose methods do nothing. Any goroutine may use a span, one at a time.
type Span uint64

// MaxReactors is the room for a reactor's index at the low end of a span.
const MaxReactors = 1024

var (
	spanCount atomic.Uint64
	// hits counts the markers of each reactor's requests.
	hits [MaxReactors]atomic.Uint32
)

func newSpan(reactor int) Span {
	return Span(spanCount.Add(1)*MaxReactors + uint64(reactor%MaxReactors))
}

// Sampled reports whether the methods do anything.
func (s Span) Sampled() bool { return compiledIn && s != 0 }

// Enter ends the present stage and starts another.
func (s Span) Enter(stage Stage) {
	if compiledIn && s != 0 {
		emit(EventStage, s, uint64(stage), 0, 0, "")
	}
}

// Decoded enters a stage and names the client.
func (s Span) Decoded(stage Stage, clientID []byte) {
	if compiledIn && s != 0 {
		s.enterWithText(stage, TextClient, unsafe.String(unsafe.SliceData(clientID), len(clientID)), 0)
	}
}

// From is Decoded for a client id that is a string.
func (s Span) From(stage Stage, clientID string) {
	if compiledIn && s != 0 {
		s.enterWithText(stage, TextClient, clientID, 0)
	}
}

// Carry enters a stage, and says that the request or its answer has recordBytes more of a topic's batches.
func (s Span) Carry(stage Stage, topic string, recordBytes int) {
	if compiledIn && s != 0 {
		s.enterWithText(stage, TextTopic, topic, recordBytes)
	}
}

//go:noinline
func (s Span) enterWithText(stage Stage, kind uint64, text string, recordBytes int) {
	emit(EventStage, s, uint64(stage)|kind<<8|uint64(len(text))<<16, 0, uint64(recordBytes), text)
}

// Drop forgets a request that has not really begun, or will never be answered.
func (s Span) Drop() {
	if compiledIn && s != 0 {
		emit(EventDrop, s, 0, 0, 0, "")
	}
}
