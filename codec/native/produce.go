package native

import (
	"encoding/binary"
	"errors"
)

// AckMode says when a Produce is acknowledged. It travels as the frame's flags.
type AckMode uint8

// The modes. A failure is reported in all of them.
const (
	AckAll    AckMode = 0 // once every in-sync replica has the batch
	AckLeader AckMode = 1 // once the leader has it
	AckNone   AckMode = 2 // never
)

// ProducePrefixBytes is what a Produce frame has before its batch.
const ProducePrefixBytes = HeaderBytes + produceFieldBytes

const produceFieldBytes = 6

var (
	errAckMode = errors.New("the flags of a Produce must be 0, 1 or 2")
	errAcks    = errors.New("acknowledgements are missing or cut short")
)

// Produce appends one record batch to a partition:
//
//	uint16 handle | uint32 timeout | batch
type Produce struct {
	Handle Handle
	Acks   AckMode
	// TimeoutMillis limits the wait for the acknowledgement, unless it is 0.
	TimeoutMillis uint32
	Batch         []byte
}

// AppendPrefix appends the frame up to its batch, which must be sent next.
func (p *Produce) AppendPrefix(dst []byte, id uint32) []byte {
	dst = Header{OpProduce, Flags(p.Acks), id, uint32(produceFieldBytes + len(p.Batch))}.Append(dst)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(p.Handle)), p.TimeoutMillis)
}

// AppendFrame appends the whole frame.
func (p *Produce) AppendFrame(dst []byte, id uint32) []byte {
	return append(p.AppendPrefix(dst, id), p.Batch...)
}

// DecodeProduce returns a request whose Batch aliases the payload.
func DecodeProduce(flags Flags, payload []byte) (Produce, error) {
	switch {
	case len(payload) < produceFieldBytes:
		return Produce{}, errCutShort
	case AckMode(flags) > AckNone:
		return Produce{}, errAckMode
	}
	return Produce{
		Handle: Handle(binary.BigEndian.Uint16(payload)), Acks: AckMode(flags),
		TimeoutMillis: binary.BigEndian.Uint32(payload[2:]), Batch: payload[produceFieldBytes:],
	}, nil
}

// Ack says that the batch of one Produce is written.
type Ack struct {
	ID uint32
	// BaseOffset is -1 for a retry of a batch that was written so long ago
	// that the partition no longer knows where.
	BaseOffset int64
	// AppendTimeMillis replaces the records' timestamps, unless it is -1.
	AppendTimeMillis int64
}

// Acks is a decoded answer to a run of Produce requests with consecutive ids.
type Acks struct {
	firstID    uint32
	entryBytes int
	entries    []byte
}

func ackEntryBytes(flags Flags) int {
	if flags&FlagAppendTimes != 0 {
		return 16
	}
	return 8
}

// DecodeAcks returns a view of the payload.
func DecodeAcks(header Header, payload []byte) (Acks, error) {
	entryBytes := ackEntryBytes(header.Flags)
	if len(payload) == 0 || len(payload)%entryBytes != 0 {
		return Acks{}, errAcks
	}
	return Acks{header.ID, entryBytes, payload}, nil
}

// Len returns the number of requests that are acknowledged.
func (a Acks) Len() int { return len(a.entries) / max(a.entryBytes, 1) }

// At returns an acknowledgement, for i below Len.
func (a Acks) At(i int) Ack {
	entry := a.entries[i*a.entryBytes:][:a.entryBytes]
	ack := Ack{ID: a.firstID + uint32(i), BaseOffset: int64At(entry, 0), AppendTimeMillis: -1}
	if len(entry) > 8 {
		ack.AppendTimeMillis = int64At(entry, 8)
	}
	return ack
}

// AckWriter packs acknowledgements into as few frames as their ids allow. The zero value is ready.
type AckWriter struct {
	frames []byte
	last   Header
	lastAt int // where last is in frames
	nextID uint32
}

// Add appends an acknowledgement.
func (w *AckWriter) Add(ack Ack) {
	var flags Flags
	if ack.AppendTimeMillis != -1 {
		flags = FlagAppendTimes
	}
	if len(w.frames) == 0 || ack.ID != w.nextID || flags != w.last.Flags {
		w.last, w.lastAt = Header{Opcode: OpProduce, Flags: flags, ID: ack.ID}, len(w.frames)
		w.frames = w.last.Append(w.frames)
	}
	w.frames = appendInt64(w.frames, ack.BaseOffset)
	if flags != 0 {
		w.frames = appendInt64(w.frames, ack.AppendTimeMillis)
	}
	w.nextID = ack.ID + 1
	binary.BigEndian.PutUint32(w.frames[w.lastAt+lengthAt:], uint32(len(w.frames)-w.lastAt-HeaderBytes))
}

// Take returns the frames so far, which are valid until the next Add, and empties the writer.
func (w *AckWriter) Take() []byte {
	frames := w.frames
	w.frames = frames[:0]
	return frames
}

func int64At(data []byte, at int) int64 { return int64(binary.BigEndian.Uint64(data[at:])) }

func appendInt64(dst []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(value))
}
