package kafkaapi_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// consume takes a classic member through a join and a sync as an eager consumer,
// which assigns itself the given partitions if it leads. It returns what it got.
func (m *wireMember) consume(topic brokertest.Topic, partitions ...int32) (assigned []int32) {
	m.t.Helper()
	join := m.joinRequest()
	join.ProtocolType, join.Protocols[0].Metadata = "consumer", (&kmsg.ConsumerMemberMetadata{Topics: []string{topic.Name}}).AppendTo(nil)
	joined := m.tryJoin(join)
	if m.memberID = joined.MemberID; errcode.Code(joined.ErrorCode) == errcode.MemberIDRequired {
		return m.consume(topic, partitions...)
	}
	m.wantCode("join", joined.ErrorCode, errcode.None)
	m.generation = joined.Generation

	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic.Name, Partitions: partitions}}}
	sync := m.syncRequest(m)
	sync.ProtocolType, sync.GroupAssignment[0].MemberAssignment = new("consumer"), assignment.AppendTo(nil)
	synced := brokertest.Do[*kmsg.SyncGroupResponse](m.own, sync)
	m.wantCode("sync", synced.ErrorCode, errcode.None)
	if err := assignment.ReadFrom(synced.MemberAssignment); err != nil {
		m.t.Fatal(err)
	}
	for _, topic := range assignment.Topics {
		assigned = append(assigned, topic.Partitions...)
	}
	return assigned
}

func TestAClassicGroupIsUpgradedAndDowngradedWithItsOffsets(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(2)
	classic, modern := g.member(9, ""), g.wireConsumer("modern", topic)
	classic.consume(topic, 0, 1)
	g.wantCode("commit", g.commitAs(8, classic.memberID, 1, topic, 0), errcode.None)
	g.wantCode("ConsumerGroupDescribe", g.describeConsumers().ErrorCode, errcode.GroupIDNotFound)

	modern.beatUntilAssigned(0)
	g.want("upgraded", []any{modern.epoch, g.listed()}, "[2 consumer consumer Reconciling]")
	g.wantCode("classic heartbeat", classic.heartbeat(), errcode.RebalanceInProgress)
	g.wantCode("classic commit", g.commitAs(8, classic.memberID, 1, topic, 0), errcode.None)
	g.want("classic share", []int{len(classic.consume(topic)), int(classic.generation)}, "[1 2]")
	modern.beatUntilAssigned(1)
	g.wantCode("classic heartbeat", classic.heartbeat(), errcode.None)
	g.wantCode("classic commit from the future", g.commitAs(8, classic.memberID, 3, topic, 0), errcode.IllegalGeneration)
	g.wantCode("join of another protocol type", g.member(3, "").tryJoin(g.member(3, "").joinRequest()).ErrorCode, errcode.InconsistentGroupProtocol)

	modern.beat(atEpoch(-1))
	g.want("downgraded", g.listed(), "classic consumer PreparingRebalance")
	g.wantCode("classic heartbeat", classic.heartbeat(), errcode.RebalanceInProgress)
	g.want("classic share", []any{classic.consume(topic, 0, 1), classic.generation}, "[[0 1] 3]")
	g.want("offset", g.fetchAs(nil, -1).Topics[0].Partitions[0].Offset, 7)
}

func TestAGroupOfAnotherProtocolTypeIsNotUpgraded(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	m := g.member(9, "a")
	m.join()
	g.wantCode("while it has members", g.wireConsumer("a", topic).beat().ErrorCode, errcode.GroupIDNotFound)
	m.leave()
	g.wantCode("once empty", g.wireConsumer("a", topic).beat().ErrorCode, errcode.None)
}

// ledger notes which franz-go consumer owns each partition, and how often each record is read.
type ledger struct {
	mu     sync.Mutex
	owners map[int32]string
	reads  map[string]int
	faults []string
}

func (l *ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *ledger) own(name string, gained bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
		if !gained {
			_ = client.CommitUncommittedOffsets(ctx) // a failure shows as records read twice
		}
		l.locked(func() {
			for _, partitions := range topics {
				for _, partition := range partitions {
					if owner := l.owners[partition]; gained && owner != "" && owner != name {
						l.faults = append(l.faults, fmt.Sprintf("%s got partition %d from under %s", name, partition, owner))
					}
					if delete(l.owners, partition); gained {
						l.owners[partition] = name
					}
				}
			}
		})
	}
}

// run starts a consumer that commits when it gives partitions up.
func (l *ledger) run(g *wireGroup, topic brokertest.Topic, name string, options ...kgo.Opt) (stop func()) {
	client := g.broker.Client(append(options,
		kgo.ConsumerGroup(g.id), kgo.ConsumeTopics(topic.Name), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.HeartbeatInterval(20*time.Millisecond), kgo.FetchMaxWait(20*time.Millisecond), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.OnPartitionsAssigned(l.own(name, true)), kgo.OnPartitionsRevoked(l.own(name, false)), kgo.OnPartitionsLost(l.own(name, false)))...)
	ctx, cancel := context.WithCancel(g.t.Context())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { l.locked(func() { l.reads[string(r.Value)]++ }) })
			client.AllowRebalance()
		}
	})
	return func() {
		cancel()
		polling.Wait()
		client.Close()
	}
}

func (l *ledger) awaitEvenShares(t *testing.T, consumers, each int) {
	t.Helper()
	brokertest.Eventually(t, "the partitions are shared evenly", func() (even bool) {
		shares := map[string]int{}
		l.locked(func() {
			for _, owner := range l.owners {
				shares[owner]++
			}
		})
		even = len(shares) == consumers
		for _, share := range shares {
			even = even && share == each
		}
		return even
	})
}

// produceSteadily writes numbered records until stop, which returns their count.
func produceSteadily(t *testing.T, broker *brokertest.Broker, topic brokertest.Topic) (stop func() int) {
	producer := broker.Client(kgo.DefaultProduceTopic(topic.Name), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(time.Millisecond))
	ctx, cancel := context.WithTimeout(t.Context(), 4*brokertest.Timeout)
	produced := make(chan int, 1)
	go func() {
		count := 0
		for ctx.Err() == nil && producer.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint(count))).FirstErr() == nil {
			count++
		}
		produced <- count
	}()
	return func() int {
		cancel()
		return <-produced
	}
}

func TestConsumersRollToTheConsumerProtocolAndBackUnderLoad(t *testing.T) {
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			broker := brokertest.StartPenstock(t, map[string]string{
				"group.consumer.min.heartbeat.interval.ms": "20", "group.consumer.heartbeat.interval.ms": "20", "group.consumer.assignment.interval.ms": "0",
			})
			g, topic := newWireGroup(t, broker), broker.CreateTopic(6)
			l := &ledger{owners: map[int32]string{}, reads: map[string]int{}}
			stopProducing := produceSteadily(t, broker, topic)
			var stops [3]func()
			for round, protocol := range []string{"classic", "consumer", "classic"} {
				options := []kgo.Opt{kgo.Balancers(balancer)}
				if protocol == "consumer" {
					options = append(options, kgo.ServerSideBalancer())
				}
				for i := range stops {
					if round > 0 {
						stops[i]()
						l.awaitEvenShares(t, 2, 3)
					}
					stops[i] = l.run(g, topic, fmt.Sprint(round, "-", i), options...)
					consumers := min(3, 3*round+i+1)
					l.awaitEvenShares(t, consumers, 6/consumers)
				}
				brokertest.Eventually(t, "the group is stable", func() bool { return g.listed() == protocol+" consumer Stable" })
			}
			produced := stopProducing()
			brokertest.Eventually(t, "every record is read", func() (all bool) {
				l.locked(func() { all = len(l.reads) == produced })
				return all
			})
			for _, stop := range stops {
				stop()
			}
			repeats := 0
			for _, reads := range l.reads {
				repeats += reads - 1
			}
			if repeats > 0 || len(l.faults) > 0 || produced == 0 {
				t.Errorf("%d of %d records were read again; %v", repeats, produced, l.faults)
			}
		})
	}
}

func TestAConsumerGroupSurvivesARestart(t *testing.T) {
	broker := brokertest.StartPenstock(t, map[string]string{"group.consumer.assignment.interval.ms": "0"})
	g, topic := newWireGroup(t, broker), broker.CreateTopic(2)
	a, b := g.wireConsumer("a", topic), g.wireConsumer("b", topic)
	a.beat()
	b.beat()
	a.beatUntilAssigned(1)
	before := g.describeConsumers()

	broker.Restart()
	g.connect()
	after := g.describeConsumers()
	g.want("group", []any{after.State, after.Epoch, after.Members[1].TargetAssignment}, []any{"Reconciling", before.Epoch, before.Members[1].TargetAssignment})
	b.beat()
	g.want("assigned before the revocation", b.assigned, "[]")
	a.beat()
	b.beat()
	g.want("after it", []any{len(b.assigned), b.epoch}, []any{1, before.Epoch})
}
