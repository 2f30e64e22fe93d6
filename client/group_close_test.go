package client_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func (f *fixture) awaitState(want string) {
	f.Helper()
	brokertest.Eventually(f.T, "the group is in the state "+want, func() bool {
		described, _ := f.DescribeGroup(f.ctx, "g")
		return described.State == want
	})
}

func TestAMemberThatClosesDuringAJoinStillCommits(t *testing.T) {
	for _, manual := range []bool{false, true} {
		t.Run(fmt.Sprint("manual=", manual), func(t *testing.T) {
			f := start(t)
			topic := f.topic(4)
			var c, slow *consumer
			closing := false
			config := memberOf(topic, client.CooperativeSticky)
			config.ManualCommit = manual
			config.OnRevoked = func(ctx context.Context, _ []client.TopicPartition) {
				if !closing {
					return
				}
				// The join that Close has given up on now goes through.
				f.must(slow.Close(ctx))
				f.awaitState("CompletingRebalance")
				if manual {
					f.must(c.Commit(ctx))
				}
			}
			c = f.consumer(config)
			awaitAssignment := func(c *consumer, done func(partitions int) bool) {
				brokertest.Eventually(t, "the assignment has changed", func() bool {
					f.pollBriefly(c)
					return done(len(c.Assignment()))
				})
			}
			awaitAssignment(c, func(partitions int) bool { return partitions == 4 })

			// It does not hear of the rebalance that c starts by giving up a partition, and so holds it open.
			config = memberOf(topic, client.CooperativeSticky)
			config.Topics = append(config.Topics, f.topic(1))
			config.HeartbeatInterval, config.SessionTimeout = time.Minute, 5*time.Minute
			slow = f.consumer(config)
			awaitAssignment(slow, func(partitions int) bool { return partitions > 0 })
			awaitAssignment(c, func(partitions int) bool { return partitions < 4 })
			f.awaitState("PreparingRebalance")

			kept := c.Assignment()[0]
			f.fill(kept, 0, 3)
			f.expect(c, 0, 3)
			closing = true
			f.must(c.Close(f.ctx))
			offsets, err := f.GroupOffsets(f.ctx, "g")
			if f.must(err); !slices.Contains(offsets, client.GroupOffset{TopicPartition: kept, Committed: 3, End: 3}) {
				t.Errorf("%v was read to 3, and the offsets are %v", kept, offsets)
			}
			f.awaitState("Empty")
		})
	}
}
