package faults

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Ways in which a log can break the promise made to its producers.
var (
	errLost       = errors.New("acknowledged record is lost")
	errMoved      = errors.New("record is not at its acknowledged offset")
	errDuplicated = errors.New("record is duplicated")
	errReordered  = errors.New("record is out of order")
	errAltered    = errors.New("record is altered")
)

// stream is what one producer sends to one partition.
type stream struct{ producer, partition int32 }

// stamp names a record. It is the record's key, and its value follows from it.
type stamp struct {
	stream
	sequence int32
}

func (s stamp) record(valueBytes int) *kgo.Record {
	var key []byte
	for _, field := range []int32{s.producer, s.partition, s.sequence, int32(valueBytes)} {
		key = binary.BigEndian.AppendUint32(key, uint32(field))
	}
	value := bytes.Repeat(key, valueBytes/len(key)+1)[:valueBytes]
	return &kgo.Record{Partition: s.partition, Key: key, Value: value}
}

// stampOf returns the stamp of r, if r is exactly what that stamp makes.
func stampOf(r *kgo.Record) (stamp, bool) {
	if len(r.Key) != 16 {
		return stamp{}, false
	}
	s := stamp{stream{int32(binary.BigEndian.Uint32(r.Key)), r.Partition}, int32(binary.BigEndian.Uint32(r.Key[8:]))}
	want := s.record(len(r.Value))
	return s, bytes.Equal(r.Key, want.Key) && bytes.Equal(r.Value, want.Value)
}

// ledger remembers the offset of every acknowledged record.
type ledger struct {
	mu      sync.Mutex
	offsets map[stamp]int64
}

func newLedger() *ledger { return &ledger{offsets: map[stamp]int64{}} }

func (l *ledger) acknowledge(s stamp, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets[s] = offset
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.offsets)
}

// check returns the first promise that log breaks. A record that was never
// acknowledged may be present or not, but must not be doubled or out of order.
func (l *ledger) check(log []*kgo.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := make(map[stamp]int64, len(log))
	latest := map[stream]int32{}
	for _, r := range log {
		s, intact := stampOf(r)
		if !intact {
			return fmt.Errorf("%w: partition %d offset %d", errAltered, r.Partition, r.Offset)
		}
		if first, seen := found[s]; seen {
			return fmt.Errorf("%w: %+v at offsets %d and %d", errDuplicated, s, first, r.Offset)
		}
		if s.sequence < latest[s.stream] {
			return fmt.Errorf("%w: %+v at offset %d follows sequence %d", errReordered, s, r.Offset, latest[s.stream])
		}
		found[s], latest[s.stream] = r.Offset, s.sequence
	}
	for s, acknowledged := range l.offsets {
		if _, present := found[s]; !present {
			return fmt.Errorf("%w: %+v, offset %d", errLost, s, acknowledged)
		}
	}
	for s, acknowledged := range l.offsets {
		if found[s] != acknowledged {
			return fmt.Errorf("%w: %+v is at %d, not %d", errMoved, s, found[s], acknowledged)
		}
	}
	return nil
}

func TestLedgerCatchesEveryKindOfFault(t *testing.T) {
	// Sequences 0 to 3 are acknowledged at the offsets of the same number; 4 and 5 are not.
	logOf := func(sequences ...int32) []*kgo.Record {
		var log []*kgo.Record
		for offset, sequence := range sequences {
			r := stamp{sequence: sequence}.record(100)
			r.Offset = int64(offset)
			log = append(log, r)
		}
		return log
	}
	changed := func(change func(last *kgo.Record)) []*kgo.Record {
		log := logOf(0, 1, 2, 3)
		change(log[3])
		return log
	}
	acknowledged := newLedger()
	for sequence := range int32(4) {
		acknowledged.acknowledge(stamp{sequence: sequence}, int64(sequence))
	}
	for _, tc := range []struct {
		name string
		log  []*kgo.Record
		want error
	}{
		{"exact", logOf(0, 1, 2, 3), nil},
		{"unacknowledged record present", logOf(0, 1, 2, 3, 5), nil},
		{"empty", nil, errLost},
		{"tail cut", logOf(0, 1, 2), errLost},
		{"hole", slices.Delete(logOf(0, 1, 2, 3), 1, 2), errLost},
		{"retry appended again", logOf(0, 1, 2, 3, 3), errDuplicated},
		{"unacknowledged record doubled", logOf(0, 1, 2, 3, 4, 4), errDuplicated},
		{"swapped", logOf(0, 2, 1, 3), errReordered},
		{"renumbered", changed(func(r *kgo.Record) { r.Offset++ }), errMoved},
		{"bit flipped", changed(func(r *kgo.Record) { r.Value[50] ^= 1 }), errAltered},
		{"value cut", changed(func(r *kgo.Record) { r.Value = r.Value[:99] }), errAltered},
		{"in another partition", changed(func(r *kgo.Record) { r.Partition++ }), errAltered},
	} {
		if got := acknowledged.check(tc.log); !errors.Is(got, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}
