package batch

// minLengthField is the shortest message of any format. Kafka calls a smaller
// length damage, and one that overruns the data a missing batch.
const minLengthField = 14

// Rules are what a topic and a request ask of a batch.
type Rules struct {
	// MaxInflatedBytes bounds compressed records once inflated. Validate's
	// memory follows it, and its time follows it and the size of the batch.
	MaxInflatedBytes int
	// RequireKey refuses records with a null key, as compacted topics do.
	RequireKey bool
	// AllowZstd is false for requests older than that codec.
	AllowZstd bool
	// LogAppendTime stamps the batch with NowMillis instead of checking its timestamps.
	LogAppendTime bool
	// MinTimestamp and MaxTimestamp are the inclusive bounds, in Unix
	// milliseconds, on every record's timestamp other than -1.
	NowMillis, MinTimestamp, MaxTimestamp int64
}

var scratchBuffers pool[[]byte]

// Validate checks that b is exactly one batch that a producer may write, and
// then mends its largest timestamp, timestamp type and CRC in place. On an
// error b is unchanged. The error is a *RecordError if single records break the
// rules. Accepting a batch allocates nothing once pooled buffers have grown.
//
// The checks and their errors are Kafka's. Validate also refuses, with
// ErrInvalid, a few things that Kafka lets through although no client writes
// them: bytes after the batch, offset deltas that do not count up from 0, wrong
// record lengths inside compression, lengths below -1 and varints that overflow.
func Validate(b []byte, rules *Rules) error {
	if err := checkFraming(b); err != nil {
		return err
	}
	batch := Batch(b)
	if err := checkHeader(batch, rules); err != nil {
		return err
	}
	maxTimestamp, err := checkPayload(batch, rules)
	if err != nil {
		return err
	}
	flags := batch[flagsAt] &^ logAppendTimeFlag
	if rules.LogAppendTime {
		flags, maxTimestamp = flags|logAppendTimeFlag, rules.NowMillis
	}
	if flags != batch[flagsAt] || maxTimestamp != batch.MaxTimestamp() {
		batch[flagsAt] = flags
		batch.putInt64(maxTimestampAt, maxTimestamp)
		batch.updateCRC()
	}
	return nil
}

// checkFraming and checkHeader keep to Kafka's order, which decides the error
// for a batch with several faults.
func checkFraming(b Batch) error {
	if err := checkPrefix(b); err != nil {
		return err
	}
	switch {
	case len(b) <= magicAt || len(b) < b.Size():
		return fault(ErrInvalid, "%d bytes do not hold a whole batch", len(b))
	case b.Magic() != currentMagic:
		return fault(ErrInvalid, "format %d is not supported, only format 2", b.Magic())
	case len(b) > b.Size():
		if err := checkPrefix(b[b.Size():]); err != nil {
			return err
		}
		return fault(ErrInvalid, "%d bytes follow the one batch that a partition may carry", len(b)-b.Size())
	}
	return nil
}

// checkPrefix looks at the length and format, as far as b has them.
func checkPrefix(b Batch) error {
	switch {
	case len(b) >= prefixBytes && b.int32At(lengthAt) < minLengthField:
		return fault(ErrCorrupt, "the length field is %d", b.int32At(lengthAt))
	case len(b) > magicAt && b[magicAt] > currentMagic:
		return fault(ErrCorrupt, "format %d does not exist", b.Magic())
	}
	return nil
}

func checkHeader(b Batch, rules *Rules) error {
	switch {
	case b.Compression() == Zstd && !rules.AllowZstd:
		return fault(ErrCompression, "zstd needs a newer request version")
	case b.BaseOffset() != 0:
		return fault(ErrInvalid, "the base offset is %d instead of 0", b.BaseOffset())
	case len(b) < HeaderBytes:
		return fault(ErrCorrupt, "its %d bytes are less than a header", len(b))
	case !b.CRCValid():
		return fault(ErrCorrupt, "the CRC does not match the contents")
	case b.RecordCount() <= 0:
		return fault(ErrInvalid, "the record count is %d", b.RecordCount())
	case b.LastOffsetDelta() != b.RecordCount()-1:
		return fault(ErrInvalid, "the last offset delta is %d for %d records", b.LastOffsetDelta(), b.RecordCount())
	case b.Control():
		return fault(ErrInvalid, "clients may not write control batches")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return fault(ErrInvalid, "producer %d sent sequence number %d", b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// checkPayload checks what follows the header and returns the largest timestamp in it.
func checkPayload(b Batch, rules *Rules) (maxTimestamp int64, err error) {
	if b.Compression() == None {
		return checkRecords(b, b[HeaderBytes:], rules)
	}
	scratch := scratchBuffers.get()
	records, err := b.records(scratch, rules.MaxInflatedBytes)
	if err == nil {
		maxTimestamp, err = checkRecords(b, records, rules)
	}
	*scratch = reuse(*scratch)
	scratchBuffers.put(scratch)
	return maxTimestamp, err
}

func checkRecords(b Batch, records []byte, rules *Rules) (maxTimestamp int64, err error) {
	oldest, newest, ok := skim(records, b.RecordCount(), b.baseTimestamp(), rules.RequireKey)
	inRange := rules.LogAppendTime || (oldest >= rules.MinTimestamp && newest <= rules.MaxTimestamp)
	if ok && inRange && !b.LogAppendTime() {
		return max(newest, absent), nil
	}
	return examine(b, records, rules)
}
