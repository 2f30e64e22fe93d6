package client

import (
	"context"
	"sync"

	"github.com/penstock-broker/penstock/codec/native"
)

// lookup asks a partition's leader for an offset.
type lookup struct {
	TopicPartition
	route           route
	timestampMillis int64 // or native.Earliest or native.Latest

	offset int64
	err    error
}

// lookUp makes one attempt at each lookup. A time after every record finds the end.
func (c *Client) lookUp(ctx context.Context, lookups []lookup, committedOnly bool) {
	byLeader := map[int32][]*lookup{}
	for i := range lookups {
		l := &lookups[i]
		if l.route.leader == noBroker {
			l.err = transientf("%v has no leader", l.TopicPartition)
			continue
		}
		byLeader[l.route.leader] = append(byLeader[l.route.leader], l)
	}
	var asking sync.WaitGroup
	for leader, led := range byLeader {
		asking.Go(func() {
			if err := c.askLeader(ctx, leader, led, committedOnly); err != nil {
				for _, l := range led {
					l.err = err
				}
			}
		})
	}
	asking.Wait()
}

func (c *Client) askLeader(ctx context.Context, leader int32, lookups []*lookup, committedOnly bool) error {
	ends, times := native.OffsetQueries{CommittedOnly: committedOnly}, native.OffsetQueries{CommittedOnly: committedOnly}
	var timed []*lookup
	for _, l := range lookups {
		query := native.OffsetQuery{TopicPartition: native.TopicPartition(l.TopicPartition), LeaderEpoch: l.route.epoch, TimestampMillis: l.timestampMillis}
		if l.timestampMillis >= 0 {
			times.Queries, timed = append(times.Queries, query), append(timed, l)
			query.TimestampMillis = native.Latest
		}
		ends.Queries = append(ends.Queries, query)
	}
	// The end is read first, or it could lie past a matching record that arrived after the search.
	if err := c.listOffsets(ctx, leader, &ends, lookups); err != nil || len(timed) == 0 {
		return err
	}
	return c.listOffsets(ctx, leader, &times, timed)
}

// listOffsets records what is found in lookups, and leaves them alone where nothing is.
func (c *Client) listOffsets(ctx context.Context, leader int32, request *native.OffsetQueries, lookups []*lookup) error {
	var answer native.FoundOffsets
	if err := c.call(ctx, leader, native.OpListOffsets, request, &answer); err != nil {
		return err
	}
	if len(answer.Offsets) != len(lookups) {
		return protocolErrorf("asked for %d offsets and got %d", len(lookups), len(answer.Offsets))
	}
	for i, found := range answer.Offsets {
		if err := errorOf(found.Outcome); err != nil {
			lookups[i].err = err
		} else if found.Offset >= 0 {
			lookups[i].offset = found.Offset
		}
	}
	return nil
}
