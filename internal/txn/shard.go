package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// patience is how long a request waits for a load, or for the markers of the
	// transaction before it. That spares the client a retry and its back-off.
	patience = time.Second
	// commitTimeout bounds the wait for the log, well within a client's request timeout.
	commitTimeout = 10 * time.Second
)

// shard drives one machine with a lock, a clock and a log.
type shard struct {
	coordinator *Coordinator
	index       int32
	log         Log
	epoch       int32
	leading     context.Context // ends when the shard stops
	resign      context.CancelFunc
	loadEnded   chan struct{}

	mu        sync.Mutex
	machine   *machine // nil while loading and once unusable
	unusable  error    // why there is no machine
	endOffset int64    // of the log, committed or not
	// completing has a channel for each prepared transaction. It is closed when
	// that has completed or the shard has stopped.
	completing map[string]chan struct{}
}

// outcome is a decision that has been stored.
type outcome struct {
	decision
	// endOffset is how far the log must commit before the answer may leave.
	endOffset int64
	completed <-chan struct{} // nil unless the id's transaction is prepared
}

func newShard(c *Coordinator, index int32, log Log) *shard {
	s := &shard{
		coordinator: c, index: index, log: log, epoch: log.LeaderEpoch(),
		loadEnded: make(chan struct{}), completing: map[string]chan struct{}{},
		unusable: errcode.New(errcode.CoordinatorLoadInProgress, "%s-%d is still being loaded", StateTopic, index),
	}
	s.leading, s.resign = context.WithCancel(context.Background())
	return s
}

func (s *shard) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resign()
	if s.machine != nil {
		s.machine.discard()
	}
	s.machine, s.unusable = nil, errNotCoordinator
}

// await reports whether done was closed before ctx ended. A nil channel counts as closed.
func await(ctx context.Context, done <-chan struct{}) bool {
	if done == nil {
		return true
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// ask applies an event for one id, and waits until its answer may be sent.
func (s *shard) ask(ctx context.Context, id string, event func(*machine) decision) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	defer context.AfterFunc(s.leading, cancel)()
	patient, losePatience := context.WithTimeout(ctx, patience)
	defer losePatience()

	await(patient, s.loadEnded)
	result, err := s.decide(ctx, id, event)
	for err == nil && errors.Is(result.err, errCompleting) && !result.writes() && patient.Err() == nil && await(patient, result.completed) {
		result, err = s.decide(ctx, id, event)
	}
	if err != nil {
		return outcome{}, err
	}
	// Refusals wait too: a producer must not be fenced by an epoch that is then lost.
	switch err := s.log.AwaitCommitted(ctx, result.endOffset); {
	case s.leading.Err() != nil: // the offset may since hold another leader's records
		return outcome{}, errNotCoordinator
	case err != nil:
		return outcome{}, logError(err)
	}
	if errors.Is(result.err, errFull) {
		s.coordinator.logger.Warn("the transaction coordinator is out of memory", "transactional_id", id, "limit_bytes", s.coordinator.memory.limitBytes)
	}
	return result, result.err
}

// decide is step with a producer id fetched, outside the lock, if one is needed.
func (s *shard) decide(ctx context.Context, id string, event func(*machine) decision) (outcome, error) {
	result, err := s.step(id, event)
	if err != nil || !errors.Is(result.err, errNeedsProducerID) {
		return result, err
	}
	spareID, err := s.coordinator.options.NextProducerID(ctx)
	if err != nil {
		return outcome{}, errcode.New(errcode.CoordinatorLoadInProgress, "cannot get a producer id: %v", err)
	}
	return s.step(id, func(m *machine) decision {
		m.spareID = spareID
		return event(m)
	})
}

// step applies an event and stores what it decides.
func (s *shard) step(id string, event func(*machine) decision) (outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.machine
	if m == nil {
		return outcome{}, s.unusable
	}
	m.nowMillis = time.Now().UnixMilli()
	d := event(m)
	if d.writes() {
		if err := s.append(id, d.store, m.nowMillis); err != nil {
			return outcome{}, err
		}
		m.apply(id, d.store)
		delete(s.completing, id)
		if d.store != nil && d.store.prepared() {
			s.startCompleting(d.store)
		}
	}
	return outcome{d, s.endOffset, s.completing[id]}, nil
}

// sweep applies an event to each id that is due. The event checks again, as the
// lock is let go in between. After a failure the next sweep carries on.
func (s *shard) sweep(due func(*machine, *entry) bool, event func(*machine, string) decision, done func(id string)) {
	var ids []string
	_, _ = s.step("", func(m *machine) decision { // a shard that is not loaded has none
		ids = m.idsWhere(due)
		return decision{}
	})
	for _, id := range ids {
		ctx, cancel := context.WithTimeout(s.leading, commitTimeout)
		result, err := s.decide(ctx, id, func(m *machine) decision { return event(m, id) })
		cancel()
		if err == nil && result.writes() {
			done(id)
		}
	}
}

func (s *shard) abortTimedOut() {
	s.sweep((*machine).timedOut, (*machine).abortIfTimedOut, func(id string) {
		s.coordinator.logger.Info("aborting a transaction that has timed out", "transactional_id", id)
	})
}

func (s *shard) forgetExpired() {
	s.sweep((*machine).expired, (*machine).forgetIfExpired, func(id string) {
		s.coordinator.logger.Debug("a transactional id has expired", "transactional_id", id)
	})
}
