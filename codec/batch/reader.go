package batch

// maxKeptHeaders keeps a Reader's header list, at 48 bytes each, to 192 KiB between batches.
const maxKeptHeaders = 4096

// Reader walks the records of one batch after another. The zero value is ready,
// and one that is reused allocates nothing once its buffers have grown.
type Reader struct {
	batch    Batch
	records  cursor
	index    int32 // of the next record
	err      error
	inflated []byte
	headers  []Header
}

// Reset points the reader at the batch that b starts with, and inflates its
// records if they are compressed, into at most maxInflatedBytes. It does not
// check the CRC: see CRCValid.
func (r *Reader) Reset(b Batch, maxInflatedBytes int) error {
	if cap(r.headers) > maxKeptHeaders {
		r.headers = nil
	}
	*r = Reader{inflated: reuse(r.inflated), headers: r.headers}
	switch {
	case !b.whole():
		r.err = fault(ErrCorrupt, "%d bytes do not hold a whole batch", len(b))
	case b.Magic() != currentMagic:
		r.err = fault(ErrInvalid, "format %d is not supported, only format 2", b.Magic())
	case b.RecordCount() < 0:
		r.err = fault(ErrInvalid, "the record count is %d", b.RecordCount())
	default:
		r.batch = b
		r.records.rest, r.err = b.records(&r.inflated, maxInflatedBytes)
	}
	return r.err
}

// Next decodes the next record into record. It returns false at the end of the
// batch or on an error, which Err then returns. Keys and values alias the batch
// or the reader and last until Reset; the Headers slice lasts until the next call.
func (r *Reader) Next(record *Record) bool {
	if r.err != nil || r.batch == nil {
		return false
	}
	if r.index == r.batch.RecordCount() {
		r.err = checkNoneLeft(r.records.rest, r.index)
		return false
	}
	headers, headerCount := r.records.record(record)
	record.Headers = nil
	if headerCount > 0 {
		r.headers = r.headers[:0]
		for ; headerCount > 0 && headers.err == nil; headerCount-- {
			r.headers = append(r.headers, headers.header())
		}
		record.Headers = r.headers
	}
	if err := headers.end(); err != nil {
		r.err = malformed(r.index, r.batch, err)
		return false
	}
	record.Offset += r.batch.BaseOffset()
	record.Timestamp = r.batch.timestamp(record.Timestamp)
	r.index++
	return true
}

// Err returns the error that stopped the reader since the last Reset, if any.
func (r *Reader) Err() error { return r.err }

// timestamp returns the timestamp of a record that is stored with the given delta.
func (b Batch) timestamp(delta int64) int64 {
	if b.LogAppendTime() {
		return b.MaxTimestamp()
	}
	return b.baseTimestamp() + delta
}

func malformed(index int32, b Batch, cause error) error {
	return fault(ErrInvalid, "record %d of %d is malformed: %v", index, b.RecordCount(), cause)
}

func checkNoneLeft(rest []byte, recordCount int32) error {
	if len(rest) > 0 {
		return fault(ErrInvalid, "%d bytes follow the %d records that the header counts", len(rest), recordCount)
	}
	return nil
}
