package native

import "encoding/binary"

// Read is the payload of Fetch and of Subscribe.
type Read struct {
	Handle Handle
	Offset int64
	// LastEpoch is the leader epoch of the batch before Offset, or -1. With it
	// the broker checks that what the client has read is still in the log.
	LastEpoch int32
	// Bytes limits a fetch, and is the first credit of a subscription.
	Bytes uint32
	// CommittedOnly stops at the last stable offset and lists aborted transactions.
	CommittedOnly bool
}

func (m *Read) fields(c *coder) {
	m.Handle.fields(c)
	c.int64(&m.Offset)
	c.int32(&m.LastEpoch)
	c.uint32(&m.Bytes)
	c.bool(&m.CommittedOnly)
}

// DecodeRead is Decode without an allocation.
func DecodeRead(payload []byte) (Read, error) {
	var read Read
	c := coder{data: payload, decoding: true}
	read.fields(&c)
	return read, c.finish()
}

// Aborted is a transaction whose batches a reader of committed data must drop,
// from FirstOffset until its producer's next control batch.
type Aborted struct{ ProducerID, FirstOffset int64 }

// Records is the payload of a push, and of the answers to Fetch and Subscribe:
//
//	int64 next offset | int64 high watermark | int64 last stable offset | int64 start offset |
//	uint32 count | count × (int64 producer id | int64 first offset) | batches
type Records struct {
	// NextOffset is where the reader stands after these batches.
	NextOffset                                   int64
	HighWatermark, LastStableOffset, StartOffset int64
	Aborted                                      []Aborted
	// Batches are whole, as stored. The first may start below the offset asked for.
	Batches []byte
}

const (
	abortedCountAt    = 32
	recordsFieldBytes = abortedCountAt + 4
	abortedBytes      = 16
)

// AppendPrefix appends the frame up to its batches. It ignores r.Batches:
// batchesBytes of them must be sent next, which may come straight from a file.
func (r *Records) AppendPrefix(dst []byte, op Opcode, id uint32, batchesBytes int) []byte {
	dst = Header{Opcode: op, ID: id, PayloadBytes: uint32(recordsFieldBytes + abortedBytes*len(r.Aborted) + batchesBytes)}.Append(dst)
	for _, offset := range [...]int64{r.NextOffset, r.HighWatermark, r.LastStableOffset, r.StartOffset} {
		dst = appendInt64(dst, offset)
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(r.Aborted)))
	for _, aborted := range r.Aborted {
		dst = appendInt64(appendInt64(dst, aborted.ProducerID), aborted.FirstOffset)
	}
	return dst
}

// Decode fills r. It reuses the memory of r.Aborted, and r.Batches aliases the payload.
func (r *Records) Decode(payload []byte) error {
	if len(payload) < recordsFieldBytes {
		return errCutShort
	}
	count, rest := binary.BigEndian.Uint32(payload[abortedCountAt:]), payload[recordsFieldBytes:]
	if uint64(count) > uint64(len(rest)/abortedBytes) {
		return errCutShort
	}
	r.NextOffset, r.HighWatermark = int64At(payload, 0), int64At(payload, 8)
	r.LastStableOffset, r.StartOffset = int64At(payload, 16), int64At(payload, 24)
	r.Aborted = r.Aborted[:0]
	for range count {
		r.Aborted = append(r.Aborted, Aborted{int64At(rest, 0), int64At(rest, 8)})
		rest = rest[abortedBytes:]
	}
	r.Batches = rest
	return nil
}

// Credit lets the broker push more bytes of batches:
//
//	uint16 handle | uint32 subscription bytes | uint32 connection bytes
type Credit struct {
	Handle Handle
	// SubscriptionBytes go to the handle's subscription, if it has one.
	SubscriptionBytes uint32
	// ConnectionBytes go to the window that Hello asked for, if it did.
	ConnectionBytes uint32
}

const creditBytes = 10

// AppendFrame appends the whole frame. Its id is 0, as it has no answer.
func (c Credit) AppendFrame(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(Header{Opcode: OpCredit, PayloadBytes: creditBytes}.Append(dst), uint16(c.Handle))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, c.SubscriptionBytes), c.ConnectionBytes)
}

// DecodeCredit reads a whole payload.
func DecodeCredit(payload []byte) (Credit, error) {
	switch {
	case len(payload) < creditBytes:
		return Credit{}, errCutShort
	case len(payload) > creditBytes:
		return Credit{}, errLeftOver
	}
	return Credit{Handle(binary.BigEndian.Uint16(payload)), binary.BigEndian.Uint32(payload[2:]), binary.BigEndian.Uint32(payload[6:])}, nil
}
