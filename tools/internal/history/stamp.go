package history

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

const keyBytes = 16

// Stamp names a record. It is the record's key, and its value follows from it.
// A producer numbers what it sends to each partition, in the order of sending.
type Stamp struct{ Producer, Partition, Sequence int32 }

func (s Stamp) String() string {
	return fmt.Sprintf("record %d of producer %d in partition %d", s.Sequence, s.Producer, s.Partition)
}

// Payload returns the key and the value of the record.
func (s Stamp) Payload(valueBytes int) (key, value []byte) {
	for _, field := range []int32{s.Producer, s.Partition, s.Sequence, int32(valueBytes)} {
		key = binary.BigEndian.AppendUint32(key, uint32(field))
	}
	return key, bytes.Repeat(key, valueBytes/keyBytes+1)[:valueBytes]
}

// Entry is a record as a consumer found it.
type Entry struct {
	Stamp
	Offset int64
	// Altered is set unless the record is exactly what its stamp makes.
	Altered bool
}

// Parse recognises a record. It keeps neither key nor value.
func Parse(partition int32, offset int64, key, value []byte) Entry {
	e := Entry{Stamp: Stamp{Partition: partition}, Offset: offset, Altered: true}
	if len(key) == keyBytes {
		e.Producer, e.Sequence = int32(binary.BigEndian.Uint32(key)), int32(binary.BigEndian.Uint32(key[8:]))
		wantKey, wantValue := e.Payload(len(value))
		e.Altered = !bytes.Equal(key, wantKey) || !bytes.Equal(value, wantValue)
	}
	return e
}
