// Package batch reads, builds and validates Kafka record batches of format 2,
// the unit that Penstock receives, stores and serves. It does no I/O.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// HeaderBytes is the size of the fixed header that starts every batch.
const HeaderBytes = 61

// Positions of the header's big-endian fields. The length counts the bytes
// after itself, and the CRC-32C covers the attributes and all that follows.
const (
	baseOffsetAt      = 0  // int64
	lengthAt          = 8  // int32
	leaderEpochAt     = 12 // int32
	magicAt           = 16 // int8
	crcAt             = 17 // uint32
	attributesAt      = 21 // int16
	lastOffsetDeltaAt = 23 // int32
	baseTimestampAt   = 27 // int64
	maxTimestampAt    = 35 // int64
	producerIDAt      = 43 // int64
	producerEpochAt   = 51 // int16
	baseSequenceAt    = 53 // int32
	recordCountAt     = 57 // int32
)

// Bits of the attributes, all of which lie in the field's second byte.
const (
	flagsAt           = attributesAt + 1
	compressionMask   = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const (
	// prefixBytes is the part of a batch that its length field does not count.
	prefixBytes  = leaderEpochAt
	currentMagic = 2
	// absent stands for a missing timestamp, producer id, epoch, sequence, key or value.
	absent = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a view of one encoded batch. Its methods panic on a slice shorter
// than HeaderBytes, and only CRCValid looks beyond the header.
type Batch []byte

// BaseOffset returns the offset of the first record that the batch was written with.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset returns the offset of the last record that the batch was written with.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// Size returns the bytes of the whole batch according to its length field. In
// damaged data it can be anything, even negative.
func (b Batch) Size() int { return prefixBytes + int(b.int32At(lengthAt)) }

// LeaderEpoch returns the epoch of the partition leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// Magic returns the format number. The other accessors assume that it is 2.
func (b Batch) Magic() int8 { return int8(b[magicAt]) }

// Compression returns how the records after the header are compressed.
func (b Batch) Compression() Compression { return Compression(b[flagsAt] & compressionMask) }

// LogAppendTime reports whether MaxTimestamp is the broker's time of append and
// replaces the timestamp of every record.
func (b Batch) LogAppendTime() bool { return b[flagsAt]&logAppendTimeFlag != 0 }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b[flagsAt]&transactionalFlag != 0 }

// Control reports whether the batch holds a broker's marker instead of data.
func (b Batch) Control() bool { return b[flagsAt]&controlFlag != 0 }

// DeleteHorizon returns the Unix milliseconds from which compaction may remove the
// batch's tombstones or its marker, or -1 if compaction has not set that yet.
func (b Batch) DeleteHorizon() int64 {
	if b[flagsAt]&deleteHorizonFlag == 0 {
		return absent
	}
	return b.baseTimestamp()
}

// LastOffsetDelta returns LastOffset minus BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// RecordCount returns the number of records, which compaction can leave below
// the number of offsets.
func (b Batch) RecordCount() int32 { return b.int32At(recordCountAt) }

// baseTimestamp returns the Unix milliseconds that records' timestamps are relative to.
func (b Batch) baseTimestamp() int64 { return b.int64At(baseTimestampAt) }

// MaxTimestamp returns the largest record timestamp in Unix milliseconds, or -1.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID returns the id of an idempotent producer, or a negative number.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch returns the epoch that goes with ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the producer's sequence number for the first record, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence returns the sequence number of the last record, or -1 if the
// batch has none. Sequence numbers wrap from the largest int32 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return absent
	}
	return (b.BaseSequence() + b.LastOffsetDelta()) & math.MaxInt32
}

// CRCValid reports whether b starts with a whole batch that matches its
// checksum. It accepts a slice of any length.
func (b Batch) CRCValid() bool {
	return b.whole() && b.checksum() == binary.BigEndian.Uint32(b[crcAt:])
}

// Stamp sets the two fields that the broker owns. The CRC covers neither.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	b.putInt64(baseOffsetAt, baseOffset)
	b.putInt32(leaderEpochAt, leaderEpoch)
}

func (b Batch) whole() bool {
	return len(b) >= HeaderBytes && b.Size() >= HeaderBytes && b.Size() <= len(b)
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:b.Size()], castagnoli) }

func (b Batch) updateCRC() { binary.BigEndian.PutUint32(b[crcAt:], b.checksum()) }

func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }

func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
