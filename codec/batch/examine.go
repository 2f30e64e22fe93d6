package batch

import "slices"

// maxRecordErrors keeps an answer small when a batch has millions of bad
// records. The client fails those that are not named all the same.
const maxRecordErrors = 16

// examine decodes every record in full, and says what is wrong.
func examine(b Batch, records []byte, rules *Rules) (maxTimestamp int64, err error) {
	var blamed blame
	var record Record
	in := cursor{rest: records}
	maxTimestamp = absent
	for index := range b.RecordCount() {
		headers, headerCount := in.record(&record)
		for range headerCount {
			headers.header()
		}
		if err := headers.end(); err != nil {
			return 0, malformed(index, b, err)
		}
		if record.Offset != int64(index) {
			return 0, fault(ErrInvalid, "record %d has offset delta %d", index, record.Offset)
		}
		record.Timestamp = b.timestamp(record.Timestamp)
		maxTimestamp = max(maxTimestamp, record.Timestamp)
		blamed.judge(b, &record, rules)
	}
	if err := checkNoneLeft(in.rest, b.RecordCount()); err != nil {
		return 0, err
	}
	return maxTimestamp, blamed.err()
}

// blame collects the records that break the rules. As in Kafka a bad timestamp
// decides the error for the whole batch, so those records come first.
type blame struct {
	timestamps, keys []*RecordError
}

func (f *blame) judge(b Batch, r *Record, rules *Rules) {
	switch {
	case rules.RequireKey && r.Key == nil:
		if len(f.keys) < maxRecordErrors {
			f.keys = append(f.keys, recordError(r, fault(ErrInvalid, "a compacted topic needs a key in every record")))
		}
	case len(f.timestamps) == maxRecordErrors:
	case !rules.LogAppendTime && r.Timestamp != absent:
		if r.Timestamp < rules.MinTimestamp || r.Timestamp > rules.MaxTimestamp {
			f.timestamps = append(f.timestamps, recordError(r, fault(ErrTimestamp,
				"%d is outside the topic's range of %d to %d", r.Timestamp, rules.MinTimestamp, rules.MaxTimestamp)))
		}
	case b.LogAppendTime():
		f.timestamps = append(f.timestamps, recordError(r, fault(ErrTimestamp, "only the broker may set the type LogAppendTime")))
	}
}

func recordError(r *Record, cause error) *RecordError {
	return &RecordError{Index: int32(r.Offset), cause: cause}
}

func (f *blame) err() error {
	all := slices.Concat(f.timestamps, f.keys)
	if len(all) == 0 {
		return nil
	}
	for i := 1; i < min(len(all), maxRecordErrors); i++ {
		all[i-1].Next = all[i]
	}
	return all[0]
}
