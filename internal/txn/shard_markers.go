package txn

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// The delay between attempts to complete a transaction doubles within these.
const (
	minRetryDelay = 5 * time.Millisecond
	maxRetryDelay = time.Second
)

// startCompleting sees a prepared transaction through. The lock is held.
func (s *shard) startCompleting(e *entry) {
	completed, preparedOffset := make(chan struct{}), s.endOffset
	s.completing[e.ID] = completed
	s.coordinator.background.Go(func() {
		defer close(completed)
		remaining := e.Partitions
		for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
			var err error
			if remaining, err = s.tryCompleting(e, preparedOffset, remaining); err == nil || s.leading.Err() != nil {
				return
			}
			if delay == maxRetryDelay {
				s.coordinator.logger.Warn("cannot complete a transaction yet", "transactional_id", e.ID, "state", e.State, "error", err)
			}
			select {
			case <-s.leading.Done():
				return
			case <-time.After(delay):
			}
		}
	})
}

// tryCompleting returns the partitions that still lack their marker.
func (s *shard) tryCompleting(e *entry, preparedOffset int64, partitions []TopicPartition) (remaining []TopicPartition, err error) {
	ctx, cancel := context.WithTimeout(s.leading, commitTimeout)
	defer cancel()
	// Until the outcome is committed, another coordinator could decide otherwise.
	if err = s.log.AwaitCommitted(ctx, preparedOffset); err == nil {
		err = s.leading.Err()
	}
	if err != nil {
		return partitions, err
	}
	marker := Marker{
		Marker: batch.Marker{ProducerID: e.Producer.ID, ProducerEpoch: e.Producer.Epoch, Commit: e.commits(), CoordinatorEpoch: s.epoch},
		Bumped: e.bumps,
	}
	for i, failure := range s.coordinator.options.Markers.WriteMarkers(ctx, marker, partitions) {
		if !needsNoMarker(failure) {
			p := partitions[i]
			remaining, err = append(remaining, p), fmt.Errorf("marker for %s-%d: %w", p.Topic, p.Partition, failure)
		}
	}
	if err == nil {
		_, err = s.step(e.ID, func(m *machine) decision { return m.complete(e.ID) })
	}
	return remaining, err
}

// needsNoMarker holds once the marker is written, the partition is gone, or the
// producer has a later epoch there, which it gets only with no transaction open.
func needsNoMarker(result error) bool {
	code := errcode.Of(result)
	return code == errcode.None || code == errcode.UnknownTopicOrPartition || code == errcode.InvalidProducerEpoch
}
