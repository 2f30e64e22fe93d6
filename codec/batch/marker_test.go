package batch

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAMarkerIsKafkasControlRecord(t *testing.T) {
	for _, commit := range []bool{false, true} {
		marker := Marker{ProducerID: 1 << 40, ProducerEpoch: 7, Commit: commit, CoordinatorEpoch: 3}
		b := marker.Batch(1234)
		var reader Reader
		var record Record
		if err := reader.Reset(b, 0); err != nil || !reader.Next(&record) || !b.CRCValid() || !b.Transactional() || b.BaseSequence() != -1 {
			t.Fatalf("the batch is malformed: %x", []byte(b))
		}
		key := kmsg.ControlRecordKey{Type: map[bool]kmsg.ControlRecordKeyType{false: kmsg.ControlRecordKeyTypeAbort, true: kmsg.ControlRecordKeyTypeCommit}[commit]}
		value := kmsg.EndTxnMarker{CoordinatorEpoch: 3}
		if len(record.Key) != 4 || record.Key[3] != byte(key.Type) || !bytes.Equal(record.Value, value.AppendTo(nil)) {
			t.Errorf("the record has key %x and value %x", record.Key, record.Value)
		}
		if got, ok := b.Marker(); !ok || got != marker {
			t.Errorf("read back %+v, %t", got, ok)
		}
	}
}

func TestOtherBatchesHoldNoMarker(t *testing.T) {
	build := func(key []byte, control bool) Batch {
		var builder Builder
		builder.Add(&Record{Key: key, Value: make([]byte, markerValueBytes)})
		b := builder.Finish(Options{Idempotent: true, Transactional: true})
		if control {
			b[flagsAt] |= controlFlag
		}
		return b
	}
	for name, b := range map[string]Batch{
		"data": build([]byte{0, 0, 0, 1}, false), "another type": build([]byte{0, 0, 0, 2}, true),
		"a short key": build([]byte{0, 0}, true), "cut short": build([]byte{0, 0, 0, 1}, true)[:HeaderBytes],
	} {
		if marker, ok := b.Marker(); ok {
			t.Errorf("%s: found %+v", name, marker)
		}
	}
}
