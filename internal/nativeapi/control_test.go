package nativeapi_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func joinOf(member native.Membership, topics ...string) *native.Join {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &native.Join{
		Membership: member, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []native.NamedBytes{{Name: "range", Bytes: subscription.AppendTo(nil)}},
	}
}

// enrol returns a member that has an id and has yet to join with it.
func (f *fixture) enrol(group string) native.Membership {
	f.t.Helper()
	f.Do(native.OpFindCoordinator, &native.Name{Name: group}, &native.Broker{})
	var joined native.Joined
	brokertest.Eventually(f.t, "the coordinator has loaded", func() bool {
		return f.Try(native.OpJoinGroup, joinOf(native.Membership{Group: group}), &joined) == errcode.None
	})
	expectEqual(f.t, "generation of the first answer", joined.Generation, -1)
	return native.Membership{Group: group, MemberID: joined.MemberID}
}

func (f *fixture) join(member *native.Membership) (joined native.Joined) {
	f.t.Helper()
	f.Do(native.OpJoinGroup, joinOf(*member, f.topic.Name), &joined)
	member.Generation = joined.Generation
	return joined
}

func (f *fixture) awaitRebalance(member *native.Membership) {
	f.t.Helper()
	brokertest.Eventually(f.t, "a rebalance starts", func() bool { return f.Try(native.OpHeartbeat, member, nil) == errcode.RebalanceInProgress })
}

// parkJoin returns a group's only member, and the id of a second one's join, which waits for it.
func (f *fixture) parkJoin() (first native.Membership, parked uint32) {
	f.t.Helper()
	first = f.enrol("g")
	f.join(&first)
	f.Do(native.OpSyncGroup, &native.Sync{Membership: first}, &native.Synced{})
	parked = f.Send(native.OpJoinGroup, joinOf(f.enrol("g")))
	f.awaitRebalance(&first)
	return first, parked
}

func TestAParkedJoinHoldsUpNothing(t *testing.T) {
	f := start(t, 1)
	first, parked := f.parkJoin()
	id := f.subscribe(0, 0, 1000)
	f.write(0, 1, 10)
	f.readTo(id, 0, 1)
	f.Do(native.OpMetadata, &native.MetadataQuery{All: true}, &native.Metadata{})
	f.expectSilence()

	expectEqual(t, "members shown to the leader", len(f.join(&first).Members), 2)
	var second native.Joined
	f.Decode(f.Await(parked), &second)
	expectEqual(t, "generation", second.Generation, first.Generation)
}

func TestACrowdOfParkedJoinsLeavesAnotherConnectionItsOwn(t *testing.T) {
	f := start(t, 1)
	first, _ := f.parkJoin()
	late := f.connect(f.broker.NativeAddr, 0, 1)
	lateMember := late.enrol("g")
	// 21 of these take all the memory for concurrent requests, and leave less than a small one needs.
	const bulkBytes = ((32<<20)/21-16<<10)/8 - 200
	for range 21 {
		crowd := f.connect(f.broker.NativeAddr, 0, 0)
		join := joinOf(crowd.enrol("g"))
		join.Protocols[0].Bytes = make([]byte, bulkBytes)
		crowd.Send(native.OpJoinGroup, join)
		crowd.expectSilence()
	}
	late.Send(native.OpJoinGroup, joinOf(lateMember))
	expectCode(t, late.Try(native.OpHeartbeat, &first, nil), errcode.RebalanceInProgress)
	late.write(0, 1, 10)
}

func TestShutdownAnswersAParkedJoin(t *testing.T) {
	f := start(t, 1)
	_, parked := f.parkJoin()
	f.broker.Stop()
	if code := errcode.Code(f.Failure(f.Await(parked)).Code); !code.Retriable() {
		t.Fatalf("the join got %v", code)
	}
}

func TestControlRequestsBeyondTheLimitsWaitTheirTurn(t *testing.T) {
	f := start(t, 100)
	// The second kind overruns the broker's memory for concurrent requests.
	for _, tc := range []struct{ count, names int }{{500, 0}, {30, 60}} {
		query := &native.MetadataQuery{All: true, Topics: make([]string, tc.names)}
		for i := range query.Topics {
			query.Topics[i] = strings.Repeat("t", native.MaxStringBytes)
		}
		var frames []byte
		for id := range tc.count {
			frames = append(frames, frameOf(native.OpMetadata, uint32(id), query)...)
		}
		go func() { _, _ = f.Write(frames) }() // a failure shows as a missing answer
		seen := map[uint32]bool{}
		for range tc.count {
			var metadata native.Metadata
			frame := f.Next()
			f.Decode(frame, &metadata)
			seen[frame.ID] = len(metadata.Topics[0].Partitions) == 100
		}
		for id := range tc.count {
			expectEqual(t, "answered in full", seen[uint32(id)], true)
		}
	}
}

func TestBrokersAreListedByTheirNativeAddress(t *testing.T) {
	f := start(t, 1)
	var metadata native.Metadata
	var coordinator native.Broker
	local := f.connect(f.broker.NativeSocket, 0, 0)
	local.Do(native.OpMetadata, &native.MetadataQuery{}, &metadata)
	local.Do(native.OpFindCoordinator, &native.Name{Name: "g"}, &coordinator)
	expectEqual(t, "brokers", metadata.Brokers, []native.Broker{coordinator})
	expectEqual(t, "id", coordinator.ID, f.Welcome.BrokerID)
	expectEqual(t, "address", net.JoinHostPort(coordinator.Host, strconv.Itoa(int(coordinator.Port))), f.broker.NativeAddr)
}

func TestListOffsetsRefusesOddQueriesOneByOne(t *testing.T) {
	f := start(t, 1)
	var queries native.OffsetQueries
	for _, when := range []int64{native.Earliest, native.Latest, 5, 6, -4} {
		queries.Queries = append(queries.Queries, native.OffsetQuery{TopicPartition: native.TopicPartition{Topic: f.topic.Name}, TimestampMillis: when})
	}
	var found native.FoundOffsets
	f.Do(native.OpListOffsets, &queries, &found)
	for i, want := range []errcode.Code{errcode.None, errcode.None, errcode.None, errcode.InvalidRequest, errcode.InvalidRequest} {
		expectCode(t, found.Offsets[i].Outcome.Code, want)
	}
}

func TestAGroupMixesNativeAndKafkaMembers(t *testing.T) {
	f := start(t, 2)
	f.write(0, 1, 1)
	f.write(1, 1, 2)
	leader := f.enrol("mixed")
	f.join(&leader)
	f.Do(native.OpSyncGroup, &native.Sync{Membership: leader}, &native.Synced{})

	consumer := f.broker.Client(kgo.ConsumerGroup("mixed"), kgo.ConsumeTopics(f.topic.Name), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	f.awaitRebalance(&leader)
	sync := native.Sync{}
	for _, member := range f.join(&leader).Members {
		var subscription kmsg.ConsumerMemberMetadata
		expectEqual(t, "error in a subscription", subscription.ReadFrom(member.Metadata), nil)
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: subscription.Topics[0], Partitions: []int32{1}}
		if member.MemberID == leader.MemberID {
			share.Partitions[0] = 0
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		sync.Assignments = append(sync.Assignments, native.NamedBytes{Name: member.MemberID, Bytes: assignment.AppendTo(nil)})
	}
	sync.Membership = leader
	f.Do(native.OpSyncGroup, &sync, &native.Synced{})

	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	records := consumer.PollFetches(ctx).Records()
	if len(records) != 1 || records[0].Partition != 1 {
		t.Fatalf("the Kafka member read %+v, want the record of partition 1", records)
	}
	expectEqual(t, "error of its commit", consumer.CommitRecords(ctx, records...), nil)

	var committed native.Committed
	f.Do(native.OpFetchOffsets, &native.CommittedQuery{Group: "mixed", All: true}, &committed)
	expectEqual(t, "committed", [2]int64{int64(committed.Offsets[0].Partition), committed.Offsets[0].Offset}, [2]int64{1, 1})
	var description native.GroupDescription
	var groups native.Groups
	f.Do(native.OpDescribeGroup, &native.Name{Name: "mixed"}, &description)
	f.Do(native.OpListGroups, &native.Empty{}, &groups)
	expectEqual(t, "groups", groups.Groups, []native.GroupSummary{{Group: "mixed", Type: "classic", ProtocolType: "consumer", State: "Stable"}})
	clients := map[string]string{}
	for _, member := range description.Members {
		clients[member.ClientID] = member.ClientHost
	}
	expectEqual(t, "clients", clients, map[string]string{brokertest.ClientID: "/127.0.0.1", "kgo": "/127.0.0.1"})
}

func TestCommittedOnlyReadsFollowTransactions(t *testing.T) {
	f := start(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	id := f.Send(native.OpSubscribe, &native.Read{LastEpoch: -1, Bytes: 1 << 20, CommittedOnly: true})
	f.Await(id)

	writer := f.broker.Client(kgo.TransactionalID("t"), kgo.DefaultProduceTopic(f.topic.Name))
	expectEqual(t, "begin", writer.BeginTransaction(), nil)
	written, err := writer.ProduceSync(ctx, kgo.StringRecord("doomed")).First()
	expectEqual(t, "produce", err, nil)
	f.expectSilence()
	open := f.Records(f.Await(f.Send(native.OpFetch, &native.Read{LastEpoch: -1, Bytes: 1000, CommittedOnly: true})))
	expectEqual(t, "while it is open", [3]int64{open.HighWatermark, open.LastStableOffset, int64(len(open.Batches))}, [3]int64{1, 0, 0})
	var found native.FoundOffsets
	f.Do(native.OpListOffsets, &native.OffsetQueries{CommittedOnly: true, Queries: []native.OffsetQuery{
		{TopicPartition: native.TopicPartition{Topic: f.topic.Name}, TimestampMillis: native.Latest},
	}}, &found)
	expectEqual(t, "stable end", found.Offsets[0].Offset, 0)

	expectEqual(t, "abort", writer.EndTransaction(ctx, kgo.TryAbort), nil)
	pushed := f.Records(f.Await(id))
	expectEqual(t, "aborted", pushed.Aborted, []native.Aborted{{ProducerID: written.ProducerID, FirstOffset: 0}})
	expectEqual(t, "offsets", [2]int64{pushed.NextOffset, pushed.LastStableOffset}, [2]int64{2, 2})
}
