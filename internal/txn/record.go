package txn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The records are Kafka's TransactionLogKey and TransactionLogValue.
const (
	keyType      = 0
	valueVersion = 1
	// retryEpochTag is a tagged field of Penstock's own, far from Kafka's, whose
	// tools skip it. Without it a restart would fence a producer that is retrying.
	retryEpochTag = 10_000
	// bumpingVersion is the transaction version that ends an epoch with each transaction.
	bumpingVersion = 2
)

func encodeKey(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyType, TransactionalID: id}).AppendTo(nil)
}

// encodeValue returns a tombstone for nil.
func encodeValue(e *entry) []byte {
	if e == nil {
		return nil
	}
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: e.Producer.ID, ProducerEpoch: e.Producer.Epoch,
		TimeoutMillis: e.TimeoutMillis, State: e.State, LastUpdateTimestamp: e.updatedMillis, StartTimestamp: e.StartMillis,
		PreviousProducerID: e.previousID, NextProducerID: e.nextID, NextProducerEpoch: -1,
	}
	if e.bumps {
		value.ClientTransactionVersion = bumpingVersion
	}
	if e.retryEpoch >= 0 {
		value.UnknownTags.Set(retryEpochTag, binary.BigEndian.AppendUint16(nil, uint16(e.retryEpoch)))
	}
	e.EachTopic(func(topic string, indexes []int32) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	})
	return value.AppendTo(nil)
}

// replay is the event for a record that was read from the log.
func (m *machine) replay(key, value []byte) error {
	if len(key) < 2 {
		return errors.New("a key is shorter than two bytes")
	}
	if binary.BigEndian.Uint16(key) != keyType {
		return nil // as in Kafka, a type from a later release is passed over
	}
	var decodedKey kmsg.TxnMetadataKey
	if err := decodedKey.ReadFrom(key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	id := decodedKey.TransactionalID
	e, err := decodeValue(id, value)
	if err != nil {
		return fmt.Errorf("transactional id %.100q: %w", id, err)
	}
	m.apply(id, e)
	return nil
}

func decodeValue(id string, encoded []byte) (*entry, error) {
	if encoded == nil {
		return nil, nil
	}
	var value kmsg.TxnMetadataValue
	switch err := value.ReadFrom(encoded); {
	case value.Version < 0 || value.Version > valueVersion:
		return nil, fmt.Errorf("the value has version %d, and the newest known is %d", value.Version, valueVersion)
	case err != nil:
		return nil, err
	case value.State < Empty || value.State > CompleteAbort:
		return nil, fmt.Errorf("state %d is not one that is stored", value.State)
	}
	e := &entry{
		Transaction: Transaction{
			ID: id, Producer: Producer{value.ProducerID, value.ProducerEpoch}, State: value.State,
			TimeoutMillis: value.TimeoutMillis, StartMillis: value.StartTimestamp,
		},
		updatedMillis: value.LastUpdateTimestamp, bumps: value.ClientTransactionVersion >= bumpingVersion,
		previousID: value.PreviousProducerID, nextID: value.NextProducerID, retryEpoch: -1,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == retryEpochTag && len(field) == 2 {
			e.retryEpoch = int16(binary.BigEndian.Uint16(field))
		}
	})
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			e.Partitions = append(e.Partitions, TopicPartition{topic.Topic, index})
		}
	}
	slices.SortFunc(e.Partitions, comparePartitions)
	return e, nil
}
