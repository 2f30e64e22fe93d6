package batch

import "encoding/binary"

// Rewriter makes batches out of others: with fewer records, or in another codec.
// Offsets, timestamps and the producer's fields keep their values. The zero value
// is ready, and one that is reused allocates nothing once its buffers have grown.
// A batch that it returns is valid until the next Filter or Recompress.
type Rewriter struct {
	reader       Reader
	record       Record
	kept         []byte // the encoded records that passed the filter
	keptCount    int32
	maxTimestamp int64
	rebased      []byte
	out          []byte
}

func (w *Rewriter) reset(b Batch, maxInflatedBytes int) error {
	w.kept, w.rebased, w.out = reuse(w.kept), reuse(w.rebased), reuse(w.out)
	w.keptCount, w.maxTimestamp = 0, absent
	return w.reader.Reset(b, maxInflatedBytes)
}

// Recompress returns b with its records in another codec. The level is on the
// scale of Kafka's compression.*.level settings, and 0 is the codec's default.
// Recompress panics if to is not one of this package's constants.
func (w *Rewriter) Recompress(b Batch, maxInflatedBytes int, to Compression, level int) (Batch, error) {
	if err := w.reset(b, maxInflatedBytes); err != nil {
		return nil, err
	}
	out := w.assemble(w.reader.records.rest, to, level)
	out.updateCRC()
	return out, nil
}

// Filter offers each record of b to keep, and returns how many it accepted.
func (w *Rewriter) Filter(b Batch, maxInflatedBytes int, keep func(*Record) bool) (keptCount int32, err error) {
	if err := w.reset(b, maxInflatedBytes); err != nil {
		return 0, err
	}
	for rest := w.reader.records.rest; w.reader.Next(&w.record); rest = w.reader.records.rest {
		if keep(&w.record) {
			w.kept = append(w.kept, rest[:len(rest)-len(w.reader.records.rest)]...)
			w.keptCount++
			w.maxTimestamp = max(w.maxTimestamp, w.record.Timestamp)
		}
	}
	return w.keptCount, w.reader.Err()
}

// Finish returns the batch of the records that a successful Filter kept, which
// may be none. It spans the same offsets as the original, which must still be
// valid, and has the given DeleteHorizon; -1 keeps the original's.
func (w *Rewriter) Finish(deleteHorizonMillis int64) Batch {
	original := w.reader.batch
	var out Batch
	switch {
	case w.keptCount == 0: // as Kafka writes it
		out = w.assemble(nil, None, 0)
		out[flagsAt] &^= deleteHorizonFlag
		out.putInt64(baseTimestampAt, absent)
	case deleteHorizonMillis == absent:
		out = w.assemble(w.kept, original.Compression(), 0)
	default:
		w.rebased = appendRebased(w.rebased[:0], w.kept, original.baseTimestamp()-deleteHorizonMillis)
		out = w.assemble(w.rebased, original.Compression(), 0)
		out[flagsAt] |= deleteHorizonFlag
		out.putInt64(baseTimestampAt, deleteHorizonMillis)
	}
	if w.keptCount > 0 {
		out.putInt64(maxTimestampAt, w.maxTimestamp)
	}
	out.putInt32(recordCountAt, w.keptCount)
	out.updateCRC()
	return out
}

// assemble puts records behind the original's header, and leaves the CRC to the caller.
func (w *Rewriter) assemble(records []byte, codec Compression, level int) Batch {
	w.out = append(w.out[:0], w.reader.batch[:HeaderBytes]...)
	if codec == None {
		w.out = append(w.out, records...)
	} else {
		w.out = codecs[codec].compress(w.out, records, level)
	}
	out := Batch(w.out)
	out[flagsAt] = out[flagsAt]&^compressionMask | byte(codec)
	out.putInt32(lengthAt, int32(len(out)-prefixBytes))
	return out
}

// appendRebased copies well-formed records, adding shiftMillis to each timestamp delta.
func appendRebased(dst, records []byte, shiftMillis int64) []byte {
	for in := (cursor{rest: records}); len(in.rest) > 0; {
		body := cursor{rest: in.take(in.varint32())}
		attributes := body.take(1)
		delta := body.varint64() + shiftMillis
		dst = binary.AppendVarint(dst, int64(len(attributes)+varintBytes(delta)+len(body.rest)))
		dst = append(binary.AppendVarint(append(dst, attributes...), delta), body.rest...)
	}
	return dst
}
