package txn

import (
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxInflatedBytes is far above any batch of the transaction topic.
const maxInflatedBytes = 16 << 20

// append stores an entry, or a tombstone for nil. The lock is held.
func (s *shard) append(id string, e *entry, nowMillis int64) error {
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: nowMillis, Key: encodeKey(id), Value: encodeValue(e)})
	endOffset, err := s.log.AppendInternal(builder.Finish(batch.Options{}))
	if err != nil {
		s.coordinator.logger.Warn("cannot store transaction state", "topic", StateTopic, "partition", s.index, "error", err)
		return logError(err)
	}
	s.endOffset = endOffset
	return nil
}

// logError turns a failure of the log into a code that producers know. They
// retry all but the one for a record that is too large.
func logError(err error) error {
	code := errcode.CoordinatorNotAvailable
	if cause := errcode.Of(err); cause == errcode.NotLeaderOrFollower || cause == errcode.KafkaStorageError {
		code = errcode.NotCoordinator
	} else if cause == errcode.MessageTooLarge || cause == errcode.RecordListTooLarge {
		code = errcode.UnknownServerError
	}
	return errcode.New(code, "cannot store the transaction's state: %v", err)
}

// load replays the log into a new machine and puts that into service.
func (s *shard) load() {
	defer close(s.loadEnded)
	m := newMachine(s.coordinator.options.Settings, &s.coordinator.memory)
	var endOffset int64
	var reader batch.Reader
	err := s.log.Scan(s.leading, func(b batch.Batch) error {
		endOffset = b.LastOffset() + 1
		if err := m.replayBatch(&reader, b); err != nil {
			return fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
		}
		return nil
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	if stopped := s.leading.Err() != nil; stopped || err != nil {
		m.discard()
		if !stopped {
			s.coordinator.logger.Error("cannot load transactions", "topic", StateTopic, "partition", s.index, "error", err)
			s.unusable = errcode.New(errcode.CoordinatorNotAvailable, "cannot load %s-%d: %v", StateTopic, s.index, err)
		}
		return
	}
	s.machine, s.endOffset = m, endOffset
	for _, e := range m.entries {
		if e.prepared() {
			s.startCompleting(e)
		}
	}
}

func (m *machine) replayBatch(reader *batch.Reader, b batch.Batch) error {
	if b.Control() {
		return nil
	}
	err := reader.Reset(b, maxInflatedBytes)
	for record := new(batch.Record); err == nil && reader.Next(record); {
		err = m.replay(record.Key, record.Value)
	}
	if err != nil {
		return err
	}
	return reader.Err()
}
