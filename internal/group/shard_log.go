package group

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxBatchBytes stops a batch from being built that no log would take. Every
// offset's key repeats the group id, so a small request can ask for gigabytes.
const maxBatchBytes = 16 << 20

// loadPatience is how long a request waits for a load. It is well below any
// client's request timeout.
const loadPatience = time.Second

// encoder is scratch space for building a batch.
type encoder struct {
	builder    batch.Builder
	key, value []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) encode(w *write, now time.Time) (batch.Batch, error) {
	e.builder.Reset()
	for _, r := range w.records {
		e.key, e.value = r.appendKey(e.key[:0]), r.appendValue(e.value[:0])
		e.builder.Add(&batch.Record{Timestamp: now.UnixMilli(), Key: e.key, Value: e.value})
		if e.builder.Size() > maxBatchBytes {
			return nil, errcode.New(errcode.MessageTooLarge, "the records take more than %d bytes", maxBatchBytes)
		}
	}
	var options batch.Options
	if t := w.transaction; t != nil {
		options = batch.Options{Idempotent: true, Transactional: true, ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch, BaseSequence: -1}
	}
	return e.builder.Finish(options), nil
}

// append stores records as one batch, so a crash keeps all or none. The lock is held.
func (s *shard) append(w *write, now time.Time) error {
	e, _ := encoders.Get().(*encoder)
	defer encoders.Put(e)
	b, err := e.encode(w, now)
	switch {
	case err != nil:
		return s.appended(0, err)
	case w.transaction != nil:
		return s.appended(w.transaction.Append(b))
	}
	return s.appended(s.log.AppendInternal(b))
}

// appended takes note of the outcome of an append. The lock is held.
func (s *shard) appended(endOffset int64, err error) error {
	switch errcode.Of(err) {
	case errcode.None:
		s.endOffset = max(s.endOffset, endOffset)
		return nil
	case errcode.InvalidProducerEpoch, errcode.ProducerFenced, errcode.InvalidTxnState, errcode.InvalidProducerIDMapping,
		errcode.ConcurrentTransactions, errcode.TransactionCoordinatorFenced, errcode.TransactionAbortable:
		return err // the producer's affair, and no fault of the log
	default:
		s.coordinator.logger.Warn("cannot store group state", "topic", OffsetsTopic, "partition", s.index, "error", err)
		return coordinatorError(err)
	}
}

func (s *shard) awaitCommitted(ctx context.Context, endOffset int64) error {
	ctx, cancel := context.WithTimeout(ctx, s.coordinator.environment.settings.CommitTimeout)
	defer cancel()
	defer context.AfterFunc(s.leading, cancel)()
	err := s.log.AwaitCommitted(ctx, endOffset)
	switch {
	case s.leading.Err() != nil: // the offset may since hold another leader's records
		return errNotCoordinator
	case err != nil:
		return coordinatorError(err)
	}
	return nil
}

// coordinatorError turns a failure of the log into a code that group clients
// know. They retry all but the one for a batch that is too large.
func coordinatorError(err error) error {
	code := errcode.CoordinatorNotAvailable
	switch errcode.Of(err) {
	case errcode.NotLeaderOrFollower, errcode.KafkaStorageError:
		code = errcode.NotCoordinator
	case errcode.MessageTooLarge, errcode.RecordListTooLarge:
		code = errcode.UnknownServerError
	default:
	}
	return errcode.New(code, "cannot store the group's state: %v", err)
}

// load replays the log into a new machine and puts that into service.
func (s *shard) load() {
	defer close(s.loadEnded)
	m := &machine{environment: s.coordinator.environment}
	endOffset, err := replayLog(s.leading, s.log, m)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.leading.Err() != nil:
		m.discard()
		s.unusable = errNotCoordinator
	case err != nil:
		m.discard()
		s.coordinator.logger.Error("cannot load groups", "topic", OffsetsTopic, "partition", s.index, "error", err)
		s.unusable = errcode.New(errcode.CoordinatorNotAvailable, "cannot load %s-%d: %v", OffsetsTopic, s.index, err)
	default:
		s.machine, s.endOffset = m, endOffset
		s.step((*machine).loaded)
	}
}

func replayLog(ctx context.Context, log Log, m *machine) (endOffset int64, err error) {
	var reader batch.Reader
	err = log.Scan(ctx, func(b batch.Batch) error {
		endOffset = b.LastOffset() + 1
		if err := replayBatch(&reader, b, m); err != nil {
			return fmt.Errorf("batch at offset %d: %w", b.BaseOffset(), err)
		}
		return nil
	})
	return endOffset, err
}

func replayBatch(reader *batch.Reader, b batch.Batch, m *machine) error {
	if err := reader.Reset(b, maxBatchBytes); err != nil {
		return err
	}
	producerID := noProducerID
	if b.Transactional() {
		producerID = b.ProducerID()
	}
	var r batch.Record
	for reader.Next(&r) {
		var err error
		if b.Control() {
			err = m.replayControl(r.Key, producerID)
		} else {
			err = m.replay(r.Key, r.Value, producerID)
		}
		if err != nil {
			return err
		}
	}
	return reader.Err()
}

// awaitLoad spares a client the retry and its back-off when the load is short.
func (s *shard) awaitLoad(ctx context.Context) error {
	select {
	case <-s.loadEnded:
		return nil
	default:
	}
	select {
	case <-s.loadEnded:
		return nil
	case <-ctx.Done():
		return abandoned(ctx)
	case <-time.After(loadPatience):
		return errcode.New(errcode.CoordinatorLoadInProgress, "%s-%d is still being loaded", OffsetsTopic, s.index)
	}
}
