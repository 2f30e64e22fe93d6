// Package native encodes and decodes Penstock's native protocol, for both ends
// of a connection. docs/native-protocol.md specifies it. The package does no I/O.
//
// Produce, Acks, Records and Credit are the data path: they have functions of
// their own, which allocate nothing and alias their input. Everything else is a
// Message, and goes through AppendFrame and Decode.
package native

import (
	"encoding/binary"
	"fmt"
)

const (
	// Magic is the first four bytes that each side sends. As the length of a
	// Kafka frame it is negative, so neither protocol can pass for the other.
	Magic = "\x89PNS"
	// Version is the protocol version that this package speaks.
	Version = 1
	// HeaderBytes is the size of the header that starts every frame.
	HeaderBytes = 10
)

// Opcode says what a frame is. An answer has the opcode of its request.
type Opcode uint8

// The opcodes.
const (
	OpGoodbye      Opcode = 0 // from the broker: a Failure, after which it closes
	OpHello        Opcode = 1 // Hello, answered by Welcome
	OpAuthenticate Opcode = 2 // Authenticate, answered by Authenticated
	OpPing         Opcode = 3 // Empty, answered by Empty
	OpDelay        Opcode = 4 // from the broker, with id 0: Delay

	OpOpen        Opcode = 16 // Open, answered by Opened
	OpRelease     Opcode = 17 // Handle, answered by Empty
	OpProduce     Opcode = 18 // Produce, answered by Acks
	OpFetch       Opcode = 19 // Read, answered by Records
	OpSubscribe   Opcode = 20 // Read, answered by Records without batches
	OpPush        Opcode = 21 // from the broker: Records, under the id of the Subscribe
	OpCredit      Opcode = 22 // Credit, not answered
	OpUnsubscribe Opcode = 23 // Handle, answered by Empty
	OpEpochEnd    Opcode = 24 // EpochQuery, answered by EpochEnd

	OpMetadata     Opcode = 32 // MetadataQuery, answered by Metadata
	OpCreateTopic  Opcode = 33 // CreateTopic, answered by Topic
	OpDeleteTopic  Opcode = 34 // DeleteTopic, answered by Empty
	OpTopicConfigs Opcode = 35 // Name, answered by Configs
	OpListOffsets  Opcode = 36 // OffsetQueries, answered by FoundOffsets
	OpInitProducer Opcode = 37 // Empty, answered by Producer

	OpFindCoordinator Opcode = 48 // Name, answered by Broker
	OpJoinGroup       Opcode = 49 // Join, answered by Joined
	OpSyncGroup       Opcode = 50 // Sync, answered by Synced
	OpHeartbeat       Opcode = 51 // Membership, answered by Empty
	OpLeaveGroup      Opcode = 52 // Membership, answered by Empty
	OpCommitOffsets   Opcode = 53 // Commit, answered by Outcomes
	OpFetchOffsets    Opcode = 54 // CommittedQuery, answered by Committed
	OpListGroups      Opcode = 55 // Empty, answered by Groups
	OpDescribeGroup   Opcode = 56 // Name, answered by GroupDescription
)

var opcodeNames = [...]string{
	OpGoodbye: "Goodbye", OpHello: "Hello", OpAuthenticate: "Authenticate", OpPing: "Ping", OpDelay: "Delay",
	OpOpen: "Open", OpRelease: "Release", OpProduce: "Produce", OpFetch: "Fetch", OpSubscribe: "Subscribe",
	OpPush: "Push", OpCredit: "Credit", OpUnsubscribe: "Unsubscribe", OpEpochEnd: "EpochEnd",
	OpMetadata: "Metadata", OpCreateTopic: "CreateTopic", OpDeleteTopic: "DeleteTopic", OpTopicConfigs: "TopicConfigs",
	OpListOffsets: "ListOffsets", OpInitProducer: "InitProducer",
	OpFindCoordinator: "FindCoordinator", OpJoinGroup: "JoinGroup", OpSyncGroup: "SyncGroup", OpHeartbeat: "Heartbeat",
	OpLeaveGroup: "LeaveGroup", OpCommitOffsets: "CommitOffsets", OpFetchOffsets: "FetchOffsets",
	OpListGroups: "ListGroups", OpDescribeGroup: "DescribeGroup",
}

func (op Opcode) String() string {
	if int(op) < len(opcodeNames) && opcodeNames[op] != "" {
		return opcodeNames[op]
	}
	return fmt.Sprintf("opcode %d", uint8(op))
}

// Flags qualify a frame. Their meaning depends on the opcode, except for FlagFailure.
type Flags uint8

const (
	// FlagFailure marks a frame from the broker whose payload is a Failure.
	FlagFailure Flags = 0x80
	// FlagAppendTimes marks Acks that carry the broker's time of append.
	FlagAppendTimes Flags = 0x01
)

// Header starts every frame:
//
//	uint8 opcode | uint8 flags | uint32 request id | uint32 payload length
type Header struct {
	Opcode       Opcode
	Flags        Flags
	ID           uint32
	PayloadBytes uint32
}

const lengthAt = 6

// DecodeHeader reads the first HeaderBytes of frame, which must have that many.
func DecodeHeader(frame []byte) Header {
	_ = frame[HeaderBytes-1]
	return Header{Opcode(frame[0]), Flags(frame[1]), binary.BigEndian.Uint32(frame[2:]), binary.BigEndian.Uint32(frame[lengthAt:])}
}

// Append appends the header to dst.
func (h Header) Append(dst []byte) []byte {
	dst = append(dst, byte(h.Opcode), byte(h.Flags))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, h.ID), h.PayloadBytes)
}

// Failed reports whether the payload is a Failure.
func (h Header) Failed() bool { return h.Flags&FlagFailure != 0 }
