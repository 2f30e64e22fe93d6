package batch

import "encoding/binary"

// Marker ends a producer's transaction in one partition. It is stored as a
// control batch of one record:
//
//	key:   int16 version | int16 type (0 abort, 1 commit)
//	value: int16 version | int32 coordinator epoch
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
}

const (
	markerKeyBytes   = 4
	markerValueBytes = 6
	abortType        = 0
	commitType       = 1
)

// Batch returns the marker's control batch, at base offset 0.
func (m Marker) Batch(timestampMillis int64) Batch {
	var key [markerKeyBytes]byte
	var value [markerValueBytes]byte
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], commitType)
	}
	binary.BigEndian.PutUint32(value[2:], uint32(m.CoordinatorEpoch))

	var builder Builder
	builder.Add(&Record{Timestamp: timestampMillis, Key: key[:], Value: value[:]})
	b := builder.Finish(Options{Idempotent: true, ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, BaseSequence: absent, Transactional: true})
	b[flagsAt] |= controlFlag
	b.updateCRC()
	return b
}

// Marker returns the marker that b holds. It reports false for data, for other
// control batches, and for one that compaction has emptied.
func (b Batch) Marker() (Marker, bool) {
	if !b.Control() || !b.whole() || b.Compression() != None || b.RecordCount() < 1 {
		return Marker{}, false
	}
	var record Record
	in := cursor{rest: b[HeaderBytes:b.Size()]}
	if headers, _ := in.record(&record); headers.err != nil || len(record.Key) < markerKeyBytes || len(record.Value) < markerValueBytes {
		return Marker{}, false
	}
	kind := binary.BigEndian.Uint16(record.Key[2:])
	return Marker{
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
		Commit: kind == commitType, CoordinatorEpoch: int32(binary.BigEndian.Uint32(record.Value[2:])),
	}, kind == abortType || kind == commitType
}
