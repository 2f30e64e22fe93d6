package group

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxStringBytes is the longest string that the record formats can hold.
const maxStringBytes = math.MaxInt16

// record is one entry of the offsets topic, in Kafka's format. A key starts
// with its int16 type, and a value with its int16 version.
type record interface {
	appendKey(dst []byte) []byte
	// appendValue returns nil for a tombstone.
	appendValue(dst []byte) []byte
	// apply makes memory agree with the record. It keeps nothing of a request.
	apply(m *machine)
}

// The types of key.
const (
	oldOffsetKeyType = 0
	offsetKeyType    = 1
	classicKeyType   = 2

	// The parts of a consumer group.
	epochKeyType      = 3
	profileKeyType    = 5
	assignmentKeyType = 6
	targetKeyType     = 7
	holdingKeyType    = 8
	patternKeyType    = 16
)

// noProducerID stands for a batch outside any transaction.
const noProducerID int64 = -1

// apply makes memory agree with a record. Only offsets take part in transactions.
func (m *machine) apply(r record, producerID int64) {
	if offset, ok := r.(*offsetRecord); ok && producerID != noProducerID && !offset.tombstone {
		offset.applyPending(m, producerID)
		return
	}
	r.apply(m)
}

// replay is the event for a record that was read from the log.
func (m *machine) replay(key, value []byte, producerID int64) error {
	keyType, err := leadingInt16(key)
	if err != nil {
		return fmt.Errorf("key: %w", err)
	}
	var decoded record
	switch keyType {
	case oldOffsetKeyType, offsetKeyType:
		decoded, err = decodeOffsetRecord(key, value)
	case classicKeyType:
		decoded, err = decodeClassicRecord(key, value)
	case epochKeyType, profileKeyType, assignmentKeyType, targetKeyType, holdingKeyType, patternKeyType:
		decoded, err = decodeConsumerRecord(key, value)
	default:
		return nil // as in Kafka, a type from a later release is passed over
	}
	if err != nil {
		return fmt.Errorf("record of type %d: %w", keyType, err)
	}
	m.apply(decoded, producerID)
	return nil
}

// The types of control record that end a transaction. A control key is an
// int16 version and then its int16 type.
const (
	abortMarkerType  = 0
	commitMarkerType = 1
)

// replayControl is replay for a record of a control batch.
func (m *machine) replayControl(key []byte, producerID int64) error {
	controlType, err := leadingInt16(key[min(2, len(key)):])
	if err != nil {
		return fmt.Errorf("type of control record: %w", err)
	}
	if controlType == abortMarkerType || controlType == commitMarkerType {
		m.endTransaction(producerID, controlType == commitMarkerType)
	}
	return nil
}

func leadingInt16(b []byte) (int16, error) {
	if len(b) < 2 {
		return 0, errors.New("shorter than two bytes")
	}
	return int16(binary.BigEndian.Uint16(b)), nil
}

// decodeValue refuses versions whose layout is unknown, rather than misread them.
func decodeValue(into interface{ ReadFrom([]byte) error }, value []byte, newestVersion int16) error {
	version, err := leadingInt16(value)
	if err != nil {
		return fmt.Errorf("value: %w", err)
	}
	if version < 0 || version > newestVersion {
		return fmt.Errorf("value has version %d, and the newest known is %d", version, newestVersion)
	}
	return into.ReadFrom(value)
}

// checkStorable refuses a string that is too long for a record.
func checkStorable(what, s string) error {
	if len(s) > maxStringBytes {
		return errcode.New(errcode.InvalidRequest, "the %s has %d bytes, and the limit is %d", what, len(s), maxStringBytes)
	}
	return nil
}
