package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// memberOf configures a member of the group "g".
func memberOf(topic string, assignors ...client.Assignor) client.ConsumerConfig {
	return client.ConsumerConfig{
		Group: "g", Topics: []string{topic}, Assignors: assignors, HeartbeatInterval: 20 * time.Millisecond, CommitInterval: time.Hour,
	}
}

// tally checks that every record is seen once, and in its partition's order, by whichever member.
type tally struct {
	t     *testing.T
	mu    sync.Mutex
	next  map[int32]int
	total int
}

func newTally(t *testing.T) *tally { return &tally{t: t, next: map[int32]int{}} }

func (y *tally) see(partition int32, value string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if value != strconv.Itoa(y.next[partition]) {
		y.t.Errorf("partition %d gave %s where %d was due", partition, value, y.next[partition])
	}
	seen, _ := strconv.Atoi(value)
	y.next[partition] = seen + 1
	y.total++
}

func (y *tally) await(total int) {
	y.t.Helper()
	brokertest.Eventually(y.t, fmt.Sprint(total, " records are read"), func() bool {
		y.mu.Lock()
		defer y.mu.Unlock()
		return y.total >= total
	})
}

// drain polls in the background until stop, which closes the consumer.
func (f *fixture) drain(c *consumer, y *tally) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			records, err := c.Poll(ctx)
			if err != nil && ctx.Err() == nil {
				f.Errorf("poll: %v", err)
			}
			for _, r := range records {
				y.see(r.Partition, r.Value)
			}
		}
	})
	f.Cleanup(polling.Wait)
	return func() {
		cancel()
		polling.Wait()
		f.must(c.Close(f.ctx))
	}
}

// pump writes rising numbers to every partition until stop, which returns how many records that was.
func (f *fixture) pump(topic string, partitions int, config client.ProducerConfig) (stop func() int) {
	p := f.producer(config)
	ctx, cancel := context.WithCancel(f.ctx)
	var sending sync.WaitGroup
	sent := 0
	sending.Go(func() {
		for pace := time.Tick(time.Millisecond); ; sent++ {
			if sent%50 == 0 {
				<-pace
			}
			number := sent / partitions
			err := p.Send(ctx, message{Topic: topic, Partition: new(int32(sent % partitions)), Value: strconv.Itoa(number)}, func(r client.Receipt, err error) {
				if err != nil && f.ctx.Err() == nil || r.Offset != int64(number) && r.Offset != -1 {
					f.Errorf("message %d: %v, %v", number, r, err)
				}
			})
			if err != nil {
				if ctx.Err() == nil {
					f.Errorf("send: %v", err)
				}
				return
			}
		}
	})
	f.Cleanup(sending.Wait)
	return func() int {
		cancel()
		sending.Wait()
		f.must(p.Close(f.ctx))
		return sent
	}
}

// awaitShares waits until the group is stable and its members have these numbers of partitions, in rising order.
func (f *fixture) awaitShares(want ...int) {
	f.Helper()
	brokertest.Eventually(f.T, fmt.Sprint("the shares are ", want), func() bool {
		described, _ := f.DescribeGroup(f.ctx, "g")
		var shares []int
		for _, m := range described.Members {
			shares = append(shares, len(m.Partitions))
		}
		return described.State == "Stable" && slices.Equal(slices.Sorted(slices.Values(shares)), want)
	})
}

func (f *fixture) lag(group string) (total int64) {
	f.Helper()
	offsets, err := f.GroupOffsets(f.ctx, group)
	f.must(err)
	for _, offset := range offsets {
		total += offset.Lag
	}
	if len(offsets) == 0 {
		return -1
	}
	return total
}

func (f *fixture) franzMember(topic string, balancer kgo.GroupBalancer, y *tally) (stop func()) {
	member := f.broker.Client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics(topic), kgo.Balancers(balancer),
		kgo.HeartbeatInterval(20*time.Millisecond), kgo.FetchMaxWait(20*time.Millisecond), kgo.BlockRebalanceOnPoll(), kgo.DisableAutoCommit())
	ctx, cancel := context.WithCancel(f.ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		for ; ctx.Err() == nil; member.AllowRebalance() {
			member.PollFetches(ctx).EachRecord(func(r *kgo.Record) { y.see(r.Partition, string(r.Value)) })
			for member.CommitUncommittedOffsets(f.ctx) != nil && f.ctx.Err() == nil {
				continue
			}
		}
	})
	f.Cleanup(polling.Wait)
	return func() {
		cancel()
		polling.Wait()
		member.Close()
	}
}

// The oldest member leads, so each client leads the other in turn.
func TestRebalancesUnderLoadWithFranzGo(t *testing.T) {
	for assignor, balancer := range map[client.Assignor]kgo.GroupBalancer{
		client.Range: kgo.RangeBalancer(), client.RoundRobin: kgo.RoundRobinBalancer(), client.CooperativeSticky: kgo.CooperativeStickyBalancer(),
	} {
		t.Run(string(assignor), func(t *testing.T) {
			f := start(t)
			topic, y := f.topic(6), newTally(t)
			stopPump := f.pump(topic, 6, client.ProducerConfig{})
			stopFirst := f.drain(f.consumer(memberOf(topic, assignor)), y)
			f.awaitShares(6)
			stopFranz := f.franzMember(topic, balancer, y)
			f.awaitShares(3, 3)
			stopFirst()
			f.awaitShares(6)
			stopSecond := f.drain(f.consumer(memberOf(topic, assignor)), y)
			f.awaitShares(3, 3)
			stopThird := f.drain(f.consumer(memberOf(topic, assignor)), y)
			f.awaitShares(2, 2, 2)
			stopFranz()
			f.awaitShares(3, 3)
			y.await(stopPump())
			stopSecond()
			stopThird()
			if lag := f.lag("g"); lag != 0 {
				t.Errorf("the group ends with a lag of %d", lag)
			}
		})
	}
}

func TestAutomaticCommitsTrailTheProgram(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 10)
	config := memberOf(tp.Topic)
	config.MaxPollRecords, config.CommitInterval = 1, time.Millisecond
	c := f.consumer(config)
	f.expect(c, 0, 4)
	brokertest.Eventually(t, "three records are committed", func() bool { return f.lag("g") == 7 })
	f.must(c.Close(f.ctx))
	offsets, err := f.GroupOffsets(f.ctx, "g")
	if f.must(err); !slices.Equal(offsets, []client.GroupOffset{{TopicPartition: tp, Committed: 4, End: 10, Lag: 6}}) {
		t.Errorf("the offsets are %v", offsets)
	}
	groups, err := f.ListGroups(f.ctx)
	if f.must(err); len(groups) != 1 || groups[0].Name != "g" || groups[0].State != "Empty" {
		t.Errorf("the groups are %v", groups)
	}
	f.wantError(c.Commit(f.ctx), client.ErrClosed)

	outside := f.consumer(client.ConsumerConfig{Group: "g", Partitions: []client.TopicPartition{tp}, ManualCommit: true})
	f.expect(outside, 4, 10)
	f.wantError(outside.CommitOffsets(f.ctx, map[client.TopicPartition]int64{partition("other", 0): 1}), client.ErrNotAssigned)
	f.must(outside.CommitOffsets(f.ctx, map[client.TopicPartition]int64{tp: 8}))
	f.must(outside.Close(f.ctx))
	f.expect(f.consumer(config), 8, 10)
}

func TestAnAutomaticCommitUnderWayDoesNotUndoTheLastOne(t *testing.T) {
	f := start(t)
	const rounds = 300
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 2*rounds)
	config := client.ConsumerConfig{Group: "g", Partitions: []client.TopicPartition{tp}, MaxPollRecords: 1, CommitInterval: time.Nanosecond}
	for round := range rounds {
		c := f.consumer(config)
		f.expect(c, 2*round, 2*round+2)
		f.must(c.Close(f.ctx))
	}
}

func TestCallbacksOfACooperativeMember(t *testing.T) {
	f := start(t)
	topic := f.topic(2)
	var c *consumer
	var events []string
	config := memberOf(topic, client.CooperativeSticky)
	config.ManualCommit = true
	config.OnAssigned = func(_ context.Context, partitions []client.TopicPartition) {
		events = append(events, fmt.Sprint("assigned ", len(partitions)))
		for _, tp := range partitions {
			f.must(c.Seek(tp, 2))
		}
	}
	config.OnRevoked = func(ctx context.Context, partitions []client.TopicPartition) {
		events = append(events, fmt.Sprint("revoked ", len(partitions)))
		f.must(c.Commit(ctx))
	}
	f.fill(partition(topic, 0), 0, 3)
	f.fill(partition(topic, 1), 0, 3)
	c = f.consumer(config)
	if got := f.read(c, 2); got[0].Value != "2" || got[1].Value != "2" {
		t.Fatalf("read %v", got)
	}
	other := f.consumer(memberOf(topic, client.CooperativeSticky))
	brokertest.Eventually(t, "a partition has moved", func() bool {
		if again := slices.Concat(f.pollBriefly(c), f.pollBriefly(other)); len(again) > 0 {
			t.Fatalf("read %v again", again)
		}
		return len(other.Assignment()) == 1 && f.position(other, other.Assignment()[0]) == 3
	})
	f.must(c.Close(f.ctx))
	if want := []string{"assigned 2", "revoked 1", "revoked 1"}; !slices.Equal(events, want) {
		t.Errorf("the events are %q, not %q", events, want)
	}
}

func TestAMemberThatStopsPollingLosesItsPartitions(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 3)
	var lost []client.TopicPartition
	config := memberOf(tp.Topic)
	config.MaxPollInterval = 500 * time.Millisecond
	config.OnLost = func(_ context.Context, partitions []client.TopicPartition) { lost = partitions }
	c := f.consumer(config)
	f.expect(c, 0, 3)
	brokertest.Eventually(t, "the member has left", func() bool {
		group, err := f.DescribeGroup(f.ctx, "g")
		return errors.Is(err, client.ErrUnknownGroup) || group.State == "Empty"
	})
	f.wantError(c.Commit(f.ctx), client.ErrNotAssigned)
	if f.expect(c, 0, 3); !slices.Equal(lost, []client.TopicPartition{tp}) {
		t.Errorf("lost %v", lost)
	}
}

func TestAStaticMemberIsReplaced(t *testing.T) {
	f := start(t)
	config := memberOf("made-later")
	config.InstanceID = "one"
	old := f.consumer(config)
	f.awaitShares(0)
	f.fill(partition("made-later", 0), 0, 3)
	f.expect(old, 0, 3)
	f.must(old.Commit(f.ctx))

	successor := f.consumer(config)
	for range 2 {
		_, err := old.Poll(f.ctx)
		f.wantError(err, client.ErrFenced)
	}
	f.fill(partition("made-later", 0), 3, 5)
	f.expect(successor, 3, 5)
	f.must(successor.Close(f.ctx))
	f.awaitShares(1)
}
