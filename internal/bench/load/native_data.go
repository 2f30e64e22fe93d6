package load

import (
	"encoding/binary"
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
)

const (
	idAtByte     = 2
	handleAtByte = native.HeaderBytes
	// creditBytes is a subscription's credit, which is given back in halves.
	creditBytes = 4 << 20
)

var nativeAcks = map[Acks]native.AckMode{AcksAll: native.AckAll, AcksLeader: native.AckLeader, AcksNone: native.AckNone}

type nativeProducer struct {
	writer *writer
	ring   frameRing
}

func (d *nativeDialect) producing(w *writer) produceWire {
	return &nativeProducer{w, newFrameRing(w, func(records batch.Batch) []byte {
		return (&native.Produce{Acks: nativeAcks[d.traffic.Acks], TimeoutMillis: timeoutMillis, Batch: records}).AppendFrame(nil, 0)
	})}
}

func (p *nativeProducer) frames(first int64, count int) []byte {
	return p.ring.window(first, count, func(frame []byte, request int64) {
		handle, _ := p.writer.partitionOf(request)
		binary.BigEndian.PutUint32(frame[idAtByte:], uint32(request))
		binary.BigEndian.PutUint16(frame[handleAtByte:], uint16(handle))
	})
}

func (*nativeProducer) acks(into []ack, frame []byte) ([]ack, error) {
	if isDelay(frame) {
		return into, nil
	}
	header, payload, err := openFrame(frame)
	if err != nil {
		return nil, fmt.Errorf("produce: %w", err)
	}
	acks, err := native.DecodeAcks(header, payload)
	for i := range acks.Len() {
		into = append(into, ack{acks.At(i).ID, acks.At(i).BaseOffset})
	}
	return into, err
}

// nativeReader subscribes to tail, and otherwise fetches from one partition after another. A request's id is its handle.
type nativeReader struct {
	reader     *reader
	owedBytes  []int // of credit, by handle
	next       int
	waiting    bool
	out, spare []byte // frames to send, and those being sent
	records    native.Records
}

func (*nativeDialect) reading(r *reader) readWire {
	n := &nativeReader{reader: r, owedBytes: make([]int, len(r.cursors))}
	for handle := 0; r.tails && handle < len(r.cursors); handle++ {
		n.read(native.OpSubscribe, handle, creditBytes)
	}
	return n
}

func (n *nativeReader) read(op native.Opcode, handle int, sizeBytes uint32) {
	request := native.Read{Handle: native.Handle(handle), Offset: n.reader.cursors[handle].offset, LastEpoch: -1, Bytes: sizeBytes}
	n.out, _ = native.AppendFrame(n.out, op, uint32(handle), &request) // it has no field that can be too long
}

func (n *nativeReader) request() []byte {
	for tried := 0; !n.reader.tails && !n.waiting && tried < len(n.owedBytes); tried++ {
		if n.next = (n.next + 1) % len(n.owedBytes); n.reader.wants(n.next) {
			n.waiting = true
			n.read(native.OpFetch, n.next, partitionMaxBytes)
		}
	}
	n.out, n.spare = n.spare[:0], n.out
	return n.spare
}

func (n *nativeReader) answer(frame []byte, take func(int, batch.Batch) error) error {
	if isDelay(frame) {
		return nil
	}
	header, payload, err := openFrame(frame)
	if err == nil {
		err = n.records.Decode(payload)
	}
	handle := int(header.ID)
	switch {
	case err != nil:
		return fmt.Errorf("fetch: %w", err)
	case handle >= len(n.owedBytes):
		return errUnasked
	case header.Opcode == native.OpPush:
		if n.owedBytes[handle] += len(n.records.Batches); n.owedBytes[handle] >= creditBytes/2 {
			n.out = native.Credit{Handle: native.Handle(handle), SubscriptionBytes: uint32(n.owedBytes[handle])}.AppendFrame(n.out)
			n.owedBytes[handle] = 0
		}
	}
	n.waiting = false
	return take(handle, n.records.Batches)
}
