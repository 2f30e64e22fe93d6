package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// member keeps a consumer in its group. Partitions come and go inside Poll,
// the one moment at which the program is known to be done with earlier records.
type member struct {
	*consumer
	// cooperative members keep their partitions through a join. That is safe
	// only if the group cannot choose an assignor that knows nothing of it.
	cooperative bool

	// Guarded by mu.
	native.Membership
	joining bool

	finishing    sync.Mutex
	joinCutShort bool // guarded by finishing, and set as run ends

	// For run alone, and after it for finishJoin and quit.
	ownedGeneration int32
	plan            *plan                // nil unless the member leads the group
	parting         []native.GroupOffset // of revoked partitions, until they are committed
}

func newMember(c *consumer) *member {
	return &member{
		consumer: c, ownedGeneration: noGeneration,
		cooperative: !slices.ContainsFunc(c.Assignors, func(a Assignor) bool { return a != CooperativeSticky }),
		Membership:  native.Membership{Group: c.Group, InstanceID: c.InstanceID, Generation: noGeneration},
	}
}

var errIdle = fmt.Errorf("%w: Poll was not called within MaxPollInterval", ErrNotAssigned)

func (m *member) run() {
	var delay backoff
	var joined bool
	for m.life.Err() == nil {
		assigned, err := m.join(m.life)
		if joined = err == nil; joined {
			delay = backoff{}
			err = m.serve(assigned)
		}
		switch {
		case err == nil || codeOf(err) == errcode.RebalanceInProgress:
		case errors.Is(err, ErrFenced):
			m.lose(err)
			m.mu.Lock()
			m.fatal = err
			m.interrupt()
			m.mu.Unlock()
			return
		case errors.Is(err, ErrNotAssigned):
			m.lose(err)
		default:
			m.mention("consumer cannot join its group", fmt.Errorf("join group %s: %w", m.Group, err))
			sleep(m.life, delay.next())
		}
	}
	m.finishing.Lock()
	defer m.finishing.Unlock()
	m.joinCutShort = !joined
}

// serve takes the member through one generation. It returns nil when it is time to join the next.
func (m *member) serve(assigned []TopicPartition) error {
	// generation ends when the member is out of the group, and stable as soon as a rebalance begins.
	generation, expel := context.WithCancelCause(m.life)
	stable, unsettle := context.WithCancel(generation)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer expel(nil)
	defer unsettle()
	beating.Go(func() { expel(m.keepBeating(generation, unsettle)) })

	owned := m.assignment()
	revoked := without(owned, assigned)
	m.revoke(generation, revoked)
	m.gain(generation, without(assigned, owned))
	if len(revoked) == 0 { // or else the next generation is needed at once, to hand them on
		m.awaitChange(stable)
	}
	if !m.cooperative {
		m.revoke(generation, m.assignment())
	}
	return context.Cause(generation)
}

// without returns the elements of all that are not in some. Both are sorted.
func without(all, some []TopicPartition) []TopicPartition {
	return slices.DeleteFunc(slices.Clone(all), func(tp TopicPartition) bool {
		_, found := slices.BinarySearchFunc(some, tp, compareTopicPartitions)
		return found
	})
}

// keepBeating returns why the member is out of the group, or nil when ctx ends.
func (m *member) keepBeating(ctx context.Context, rebalancing func()) error {
	var polls uint64
	activeAt := time.Now()
	for sleep(ctx, m.HeartbeatInterval) {
		m.mu.Lock()
		membership := m.Membership
		if m.polling || m.polls != polls {
			polls, activeAt = m.polls, time.Now()
		}
		m.mu.Unlock()
		if time.Since(activeAt) > m.MaxPollInterval {
			_ = m.leave(ctx) // if this fails, the session runs out
			return errIdle
		}
		// A coordinator that has gone silent must be noticed while its successor still keeps the session.
		timeout := min(m.client.config.RequestTimeout, m.SessionTimeout/2)
		switch err := m.coordinator.callWithin(ctx, timeout, native.OpHeartbeat, &membership, &native.Empty{}); {
		case err == nil || ctx.Err() != nil:
		case codeOf(err) == errcode.RebalanceInProgress:
			rebalancing()
		case errors.Is(err, ErrNotAssigned) || errors.Is(err, ErrFenced):
			return err
		default:
			m.mention("consumer cannot reach its group's coordinator", err)
		}
	}
	return nil
}

// awaitChange returns when ctx ends or, for the leader, when the group's topics have gained or lost partitions.
func (m *member) awaitChange(ctx context.Context) {
	if m.plan == nil {
		<-ctx.Done()
		return
	}
	interval := m.client.config.MetadataInterval
	if len(m.plan.partitionCounts) < len(m.plan.topics) {
		interval = min(interval, missingTopicInterval)
	}
	for sleep(ctx, interval) {
		if counts, err := m.countPartitions(ctx, m.plan.topics); err == nil && !maps.Equal(counts, m.plan.partitionCounts) {
			return
		}
	}
}

// inPoll has Poll run task, and waits for that unless ctx ends before it has begun.
func (m *member) inPoll(ctx context.Context, task func()) {
	if ctx.Err() != nil {
		return
	}
	done := make(chan struct{})
	m.mu.Lock()
	m.task = func() {
		defer close(done)
		task()
	}
	m.interrupt()
	m.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
		m.mu.Lock()
		begun := m.task == nil
		m.task = nil
		m.mu.Unlock()
		if begun {
			<-done
		}
	}
}

func notify(ctx context.Context, callback func(context.Context, []TopicPartition), partitions []TopicPartition) {
	if callback != nil && len(partitions) > 0 {
		callback(ctx, slices.Clone(partitions))
	}
}

func (m *member) gain(ctx context.Context, partitions []TopicPartition) {
	if len(partitions) == 0 {
		return
	}
	m.inPoll(ctx, func() {
		m.mu.Lock()
		m.add(partitions)
		m.mu.Unlock()
		notify(m.life, m.OnAssigned, partitions)
	})
}

// revoke gives up partitions in good order.
func (m *member) revoke(ctx context.Context, partitions []TopicPartition) {
	if len(partitions) == 0 {
		return
	}
	m.inPoll(ctx, func() {
		notify(m.life, m.OnRevoked, partitions)
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, tp := range partitions {
			m.parting = appendOffset(m.parting, tp, m.cursors[tp].position)
		}
		m.remove(partitions)
	})
	if err := m.commitParting(ctx); err != nil && ctx.Err() == nil {
		m.client.log.Warn("consumer gave up partitions without committing", "error", err)
	}
}

// commitParting keeps the offsets if closing cuts it short, for quit to commit.
func (m *member) commitParting(ctx context.Context) (err error) {
	if m.commitsItself() {
		err = m.commit(ctx, func() ([]native.GroupOffset, error) { return m.parting, nil })
	}
	if err == nil || m.life.Err() == nil {
		m.parting = nil
	}
	return err
}

// lose gives up partitions that are no longer the member's. It waits for Poll
// even if there are none, so that a program that has stopped polling stays out.
func (m *member) lose(cause error) {
	m.client.log.Warn("consumer is out of its group", "group", m.Group, "error", cause)
	m.mu.Lock()
	if m.Generation, m.ownedGeneration = noGeneration, noGeneration; codeOf(cause) != errcode.IllegalGeneration {
		m.MemberID = ""
	}
	m.mu.Unlock()
	m.inPoll(m.life, func() {
		lost := m.assignment()
		m.mu.Lock()
		m.remove(lost)
		m.mu.Unlock()
		notify(m.life, m.OnLost, lost)
	})
}

// quit is the member's part of Close. run has ended.
func (m *member) quit(ctx context.Context) (err error) {
	owned := m.assignment()
	m.mu.Lock()
	out := m.Generation == noGeneration
	m.mu.Unlock()
	if out {
		notify(ctx, m.OnLost, owned)
		return m.leave(ctx)
	}
	notify(ctx, m.OnRevoked, owned)
	m.mu.Lock()
	returned, _ := m.returnedOffsets()
	m.mu.Unlock()
	m.parting = append(m.parting, returned...)
	return errors.Join(m.commitParting(ctx), m.leave(ctx))
}

// leave spares the group a wait for the session to run out. A static member wants that wait.
func (m *member) leave(ctx context.Context) error {
	m.mu.Lock()
	membership := m.Membership
	m.mu.Unlock()
	if membership.MemberID == "" || membership.InstanceID != "" {
		return nil
	}
	err := m.client.retry(ctx, prompt, func() error { return m.coordinator.call(ctx, native.OpLeaveGroup, &membership, &native.Empty{}) })
	if err != nil && !errors.Is(err, ErrNotAssigned) {
		return fmt.Errorf("leave group %s: %w", membership.Group, err)
	}
	return nil
}
