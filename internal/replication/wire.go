package replication

import (
	"encoding/binary"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/replica"
)

// A follower sends requests and a leader answers, each of a fixed size and big-endian:
//
//	request: kind u8 | 3 unused | ticket u32 | topic id 16 | partition i32 | leader epoch i32 |
//	         last epoch i32 | max bytes i32 | start offset i64 | end offset i64 | broker epoch i64
//	answer:  kind u8 | 1 unused | code i16 | ticket u32 | topic id 16 | partition i32 | requests read u32 |
//	         shared epoch i32 | records bytes i32 | start offset i64 | offset i64 | then the records
//
// Each partition has one fetch outstanding, which waits until the leader has
// records. A later fetch replaces it, and the ticket tells their answers apart.
const (
	requestBytes = 64
	answerBytes  = 56

	// window is how many requests a follower may have sent and not heard of as
	// read. Neither side reads while its output is blocked, so the requests
	// must always fit in the sockets' buffers.
	window = 256
)

type requestKind uint8

const (
	fetchRequest requestKind = iota + 1
	dropRequest              // the follower wants no more of the partition
	pingRequest
)

type answerKind uint8

const (
	recordsAnswer  answerKind = iota + 1 // offset is the high watermark
	noticeAnswer                         // the same without records; the fetch still waits
	mismatchAnswer                       // offset is where the shared epoch ends
	refusalAnswer
	pongAnswer
)

// key names a partition.
type key struct {
	topicID [16]byte
	index   int32
}

func keyOf(p *partition.Partition) key { return key{p.ID.TopicID, p.ID.Index} }

type request struct {
	kind   requestKind
	ticket uint32
	key
	replica.Position
	maxBytes    int32 // 0 asks for an answer at once, without records
	brokerEpoch int64
}

type answer struct {
	kind   answerKind
	code   errcode.Code
	ticket uint32
	key
	requestsRead        uint32
	sharedEpoch         int32
	recordsBytes        int32
	startOffset, offset int64
}

var order = binary.BigEndian

func (r *request) encode(b *[requestBytes]byte) {
	order.PutUint32(b[0:], uint32(r.kind)<<24)
	order.PutUint32(b[4:], r.ticket)
	copy(b[8:], r.topicID[:])
	order.PutUint32(b[24:], uint32(r.index))
	order.PutUint32(b[28:], uint32(r.LeaderEpoch))
	order.PutUint32(b[32:], uint32(r.LastEpoch))
	order.PutUint32(b[36:], uint32(r.maxBytes))
	order.PutUint64(b[40:], uint64(r.StartOffset))
	order.PutUint64(b[48:], uint64(r.EndOffset))
	order.PutUint64(b[56:], uint64(r.brokerEpoch))
}

func decodeRequest(b []byte) request {
	return request{
		kind: requestKind(b[0]), ticket: order.Uint32(b[4:]), key: key{[16]byte(b[8:]), int32(order.Uint32(b[24:]))},
		Position: replica.Position{
			LeaderEpoch: int32(order.Uint32(b[28:])), LastEpoch: int32(order.Uint32(b[32:])),
			StartOffset: int64(order.Uint64(b[40:])), EndOffset: int64(order.Uint64(b[48:])),
		},
		maxBytes: int32(order.Uint32(b[36:])), brokerEpoch: int64(order.Uint64(b[56:])),
	}
}

func (a *answer) encode(b *[answerBytes]byte) {
	order.PutUint32(b[0:], uint32(a.kind)<<24|uint32(uint16(a.code)))
	order.PutUint32(b[4:], a.ticket)
	copy(b[8:], a.topicID[:])
	order.PutUint32(b[24:], uint32(a.index))
	order.PutUint32(b[28:], a.requestsRead)
	order.PutUint32(b[32:], uint32(a.sharedEpoch))
	order.PutUint32(b[36:], uint32(a.recordsBytes))
	order.PutUint64(b[40:], uint64(a.startOffset))
	order.PutUint64(b[48:], uint64(a.offset))
}

func decodeAnswer(b []byte) answer {
	return answer{
		kind: answerKind(b[0]), code: errcode.Code(order.Uint16(b[2:])), ticket: order.Uint32(b[4:]),
		key: key{[16]byte(b[8:]), int32(order.Uint32(b[24:]))}, requestsRead: order.Uint32(b[28:]),
		sharedEpoch: int32(order.Uint32(b[32:])), recordsBytes: int32(order.Uint32(b[36:])),
		startOffset: int64(order.Uint64(b[40:])), offset: int64(order.Uint64(b[48:])),
	}
}
