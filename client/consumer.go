package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
)

// The offsets that [Consumer.Seek] takes for the two ends of a partition.
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// A Consumer reads records with keys of type K and values of type V. One
// goroutine at a time may call Poll, and any may call the other methods.
type Consumer[K, V any] struct {
	keys    Deserializer[K]
	values  Deserializer[V]
	records []Record[K, V]
	core    *consumer
}

// NewConsumer returns a consumer, which must be closed.
func NewConsumer[K, V any](c *Client, keys Deserializer[K], values Deserializer[V], config ConsumerConfig) (*Consumer[K, V], error) {
	if keys == nil || values == nil {
		return nil, errors.New("a consumer needs a deserializer for keys and one for values")
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	typed := &Consumer[K, V]{keys: keys, values: values}
	typed.core = newConsumer(c, config, typed.deserialize)
	if err := c.adopt(typed.core, typed.core.start, typed.core.stop); err != nil {
		return nil, err
	}
	return typed, nil
}

// Poll waits for records and returns at least one, or an error. Each partition's come in order.
//
// The slice, and the bytes that its headers and any [Bytes] refer to, are valid until the next call.
//
// Brokers that are down are waited for, not reported. Only [ErrClosed] and
// [ErrFenced] are final: after any other error, such as ctx's or a
// [*PartitionError], Poll may be called again and nothing has been skipped.
func (c *Consumer[K, V]) Poll(ctx context.Context) ([]Record[K, V], error) {
	count, err := c.core.poll(ctx)
	if err != nil {
		return nil, err
	}
	return c.records[:count:count], nil
}

// deserialize makes r record number index of this Poll.
func (c *Consumer[K, V]) deserialize(index int, tp TopicPartition, r *batch.Record, headers []Header) (err error) {
	c.records = append(c.records[:index], Record[K, V]{TopicPartition: tp, Offset: r.Offset, Headers: headers, Tombstone: r.Value == nil})
	record := &c.records[index]
	if r.Timestamp >= 0 {
		record.Timestamp = time.UnixMilli(r.Timestamp)
	}
	if r.Key != nil {
		if record.Key, err = c.keys.Deserialize(r.Key); err != nil {
			return fmt.Errorf("deserialize the key: %w", err)
		}
	}
	if r.Value != nil {
		if record.Value, err = c.values.Deserialize(r.Value); err != nil {
			return fmt.Errorf("deserialize the value: %w", err)
		}
	}
	return nil
}

// Commit stores, for every assigned partition, the position after the records that Poll has returned.
// It fails with [ErrNotAssigned] if the group has moved on without this consumer.
func (c *Consumer[K, V]) Commit(ctx context.Context) error {
	return c.core.commit(ctx, c.core.returnedOffsets)
}

// CommitOffsets stores the given offsets, each that of the next record to read:
// a record's Offset plus one. It is meant for use with ManualCommit.
func (c *Consumer[K, V]) CommitOffsets(ctx context.Context, offsets map[TopicPartition]int64) error {
	return c.core.commit(ctx, func() ([]native.GroupOffset, error) { return c.core.givenOffsets(offsets) })
}

// Assignment returns the partitions that the consumer has now, in order.
func (c *Consumer[K, V]) Assignment() []TopicPartition { return c.core.assignment() }

// Assign adds partitions to a consumer that was given no Topics.
func (c *Consumer[K, V]) Assign(partitions ...TopicPartition) error {
	return c.core.reassign(partitions, nil)
}

// Unassign takes partitions from a consumer that was given no Topics. It does not commit.
func (c *Consumer[K, V]) Unassign(partitions ...TopicPartition) error {
	return c.core.reassign(nil, partitions)
}

// Position returns the offset at which reading goes on in a partition. It waits while that is being looked up.
func (c *Consumer[K, V]) Position(ctx context.Context, tp TopicPartition) (int64, error) {
	return c.core.position(ctx, tp)
}

// Seek has reading go on at an offset, or at [Earliest] or [Latest].
func (c *Consumer[K, V]) Seek(tp TopicPartition, offset int64) error {
	switch {
	case offset < Earliest:
		return fmt.Errorf("cannot seek to offset %d", offset)
	case offset < 0:
		return c.core.change([]TopicPartition{tp}, func(cur *cursor) { c.core.seekTime(cur, offset) })
	default:
		return c.core.change([]TopicPartition{tp}, func(cur *cursor) { c.core.seek(cur, position{offset, noEpoch}) })
	}
}

// SeekTime has reading go on at the first record whose timestamp is at or after t, or at the end if there is none.
func (c *Consumer[K, V]) SeekTime(tp TopicPartition, t time.Time) error {
	return c.core.change([]TopicPartition{tp}, func(cur *cursor) { c.core.seekTime(cur, max(t.UnixMilli(), 0)) })
}

// Pause keeps Poll from returning records of the partitions until they are resumed, or revoked and assigned again.
func (c *Consumer[K, V]) Pause(partitions ...TopicPartition) error {
	return c.core.change(partitions, func(cur *cursor) {
		cur.paused = true
		c.core.forgive(cur)
		cur.unsubscribe()
	})
}

// Resume undoes Pause.
func (c *Consumer[K, V]) Resume(partitions ...TopicPartition) error {
	return c.core.change(partitions, func(cur *cursor) { cur.paused = false })
}

// Close ends a Poll that is waiting, gives up the consumer's partitions and
// leaves its group. Unless commits are manual it first commits all that Poll
// has returned, so Seek back to a record that was not dealt with. That may
// have to wait for a rebalance. The consumer is closed even if ctx ends or an
// error is returned.
func (c *Consumer[K, V]) Close(ctx context.Context) error { return c.core.close(ctx) }
