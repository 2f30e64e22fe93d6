package batch

import "encoding/binary"

// Options are the properties of a batch that do not follow from its records.
// The zero value is an uncompressed batch without a producer id.
type Options struct {
	Compression Compression
	// Idempotent must be set for the fields below to be written, because 0 is a
	// real producer id.
	Idempotent    bool
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Transactional bool
}

// Builder assembles batches. The zero value is ready, and one that is reused
// allocates nothing once its buffers have grown. A batch cannot exceed 2 GiB:
// the caller watches Size.
type Builder struct {
	plain         []byte // room for the header, then the records
	compressed    []byte
	count         int
	baseTimestamp int64
	maxTimestamp  int64
}

// Reset starts a new batch.
func (b *Builder) Reset() {
	*b = Builder{plain: reuse(b.plain), compressed: reuse(b.compressed)}
}

// Add copies r to the end of the batch. It ignores r.Offset: records are
// numbered from 0 in the order added.
func (b *Builder) Add(r *Record) {
	if b.count == 0 {
		b.plain = append(b.plain, make([]byte, HeaderBytes)...)
		b.baseTimestamp, b.maxTimestamp = r.Timestamp, absent
	}
	b.plain = appendRecord(b.plain, r, r.Timestamp-b.baseTimestamp, int64(b.count))
	b.maxTimestamp = max(b.maxTimestamp, r.Timestamp)
	b.count++
}

// Size returns the bytes that the batch takes so far, header included, before compression.
func (b *Builder) Size() int { return max(len(b.plain), HeaderBytes) }

// Count returns the number of records added since Reset.
func (b *Builder) Count() int { return b.count }

// Finish returns the batch of the records added so far, at base offset 0, or
// nil if there are none. The batch is valid until the next Add, Finish or
// Reset. Finish panics if o.Compression is not one of this package's constants.
func (b *Builder) Finish(o Options) Batch {
	if b.count == 0 {
		return nil
	}
	out := Batch(b.plain)
	if o.Compression != None {
		b.compressed = append(b.compressed[:0], b.plain[:HeaderBytes]...)
		b.compressed = codecs[o.Compression].compress(b.compressed, b.plain[HeaderBytes:], 0)
		out = b.compressed
	}
	b.writeHeader(out, o)
	return out
}

func (b *Builder) writeHeader(out Batch, o Options) {
	if !o.Idempotent {
		o = Options{Compression: o.Compression, ProducerID: absent, ProducerEpoch: absent, BaseSequence: absent}
	}
	out.Stamp(0, absent)
	out.putInt32(lengthAt, int32(len(out)-prefixBytes))
	out[magicAt] = currentMagic
	out[flagsAt] = byte(o.Compression)
	if o.Transactional {
		out[flagsAt] |= transactionalFlag
	}
	out.putInt32(lastOffsetDeltaAt, int32(b.count-1))
	out.putInt64(baseTimestampAt, b.baseTimestamp)
	out.putInt64(maxTimestampAt, b.maxTimestamp)
	out.putInt64(producerIDAt, o.ProducerID)
	binary.BigEndian.PutUint16(out[producerEpochAt:], uint16(o.ProducerEpoch))
	out.putInt32(baseSequenceAt, o.BaseSequence)
	out.putInt32(recordCountAt, int32(b.count))
	out.updateCRC()
}
