package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const noGeneration = -1

// offsetSource says what to commit. It is called with mu held, anew for each attempt.
type offsetSource func() ([]native.GroupOffset, error)

func (c *consumer) commit(ctx context.Context, source offsetSource) error {
	if c.coordinator == nil {
		return errors.New("a consumer without a Group has nowhere to commit")
	}
	err := c.client.retry(ctx, patient, func() error {
		err := c.tryCommit(ctx, source)
		if err != nil && c.member != nil {
			return c.member.finishJoin(ctx, err)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("commit for group %s: %w", c.Group, err)
	}
	return nil
}

// tryCommit makes one attempt. A broker handles requests in any order, so an attempt keeps its turn
// until it is answered, even if ctx ends first: it could undo a later commit otherwise.
func (c *consumer) tryCommit(ctx context.Context, source offsetSource) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.committing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	request, err := c.commitRequest(source)
	if err != nil || len(request.Offsets) == 0 {
		<-c.committing
		return err
	}
	outcome := make(chan error, 1)
	go func() {
		outcome <- c.sendCommit(context.WithoutCancel(ctx), &request)
		<-c.committing
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *consumer) commitRequest(source offsetSource) (request native.Commit, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fatal != nil {
		return request, c.fatal
	}
	request.Membership = c.membership()
	request.Offsets, err = source()
	if len(request.Offsets) > 0 && c.member != nil && request.MemberID == "" {
		return request, ErrNotAssigned // it would pass for a commit from outside the group
	}
	return request, err
}

func (c *consumer) sendCommit(ctx context.Context, request *native.Commit) error {
	err := c.coordinator.commit(ctx, request)
	c.mu.Lock()
	defer c.mu.Unlock()
	// A cooperative member keeps its partitions through a join, which may have overtaken this commit.
	overtaken := c.member != nil && (c.member.joining || c.member.Generation != request.Generation)
	if code := codeOf(err); c.life.Err() == nil && (code == errcode.RebalanceInProgress || code == errcode.IllegalGeneration && overtaken) {
		return transientError{err}
	}
	return err
}

func (c *consumer) membership() native.Membership {
	if c.member != nil {
		return c.member.Membership
	}
	return native.Membership{Group: c.Group, Generation: noGeneration}
}

func appendOffset(offsets []native.GroupOffset, tp TopicPartition, at position) []native.GroupOffset {
	if at.offset < 0 {
		return offsets
	}
	return append(offsets, native.GroupOffset{TopicPartition: native.TopicPartition(tp), Offset: at.offset, LeaderEpoch: at.epoch})
}

// returnedOffsets covers all that Poll has returned.
func (c *consumer) returnedOffsets() ([]native.GroupOffset, error) {
	for _, cur := range c.cursors {
		cur.processed = cur.position // or an automatic commit could go back on this one
	}
	return c.processedOffsets()
}

// processedOffsets covers what was returned before the latest Poll.
func (c *consumer) processedOffsets() (offsets []native.GroupOffset, _ error) {
	for tp, cur := range c.cursors {
		offsets = appendOffset(offsets, tp, cur.processed)
	}
	return offsets, nil
}

func (c *consumer) givenOffsets(given map[TopicPartition]int64) (offsets []native.GroupOffset, _ error) {
	for tp, offset := range given {
		cur, err := c.cursorOf(tp)
		switch {
		case err != nil:
			return nil, err
		case offset < 0:
			return nil, fmt.Errorf("the offset %d for %v is negative", offset, tp)
		case offset == cur.position.offset:
			offsets = appendOffset(offsets, tp, cur.position)
		default:
			offsets = appendOffset(offsets, tp, position{offset, noEpoch})
		}
	}
	return offsets, nil
}

func (c *consumer) keepCommitting() {
	for sleep(c.life, c.CommitInterval) {
		// The next commit makes up for this one, and a member that was put out of its group hears so by heartbeat.
		err := c.tryCommit(c.life, c.processedOffsets)
		if c.member != nil && errors.Is(err, ErrNotAssigned) || errors.Is(err, ErrFenced) {
			continue
		}
		if err != nil {
			c.mention("consumer cannot commit", fmt.Errorf("commit for group %s: %w", c.Group, err))
		}
	}
}
