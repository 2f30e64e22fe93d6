package kafkaapi_test

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const guardedGroup, guardedTxn = "guarded-group", "guarded-txn"

// guarded is one use of an API, and the rights that it takes.
type guarded struct {
	request kmsg.Request
	needs   []brokertest.Right
	// hides is set for a request that is refused by leaving this out of the answer.
	hides          string
	oldest, newest int16 // 0 for the API's own
}

// openAPIs need no right, as in Kafka. The last tells what Metadata must tell any client.
var openAPIs = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster}

func guardedUses(t brokertest.Topic) []guarded {
	type rights = []brokertest.Right
	on := func(r auth.Resource) func(auth.Operation) brokertest.Right {
		return func(op auth.Operation) brokertest.Right { return brokertest.Right{Operation: op, Resource: r} }
	}
	topic, fresh, group, txn, cluster := on(auth.Topic(t.Name)), on(auth.Topic("fresh")), on(auth.Group(guardedGroup)), on(auth.TransactionalID(guardedTxn)), on(auth.Cluster)
	use := func(request kmsg.Request, needs ...brokertest.Right) guarded {
		return guarded{request: request, needs: needs}
	}
	zero, g, x := []int32{0}, guardedGroup, guardedTxn

	inTxn := t.ProduceRequest(0, brokertest.Batch(batch.Options{Idempotent: true, Transactional: true, ProducerID: 99}, "v"))
	inTxn.TransactionID = &x
	settings := func(kind kmsg.ConfigResourceType, name string, right func(auth.Operation) brokertest.Right) []guarded {
		return []guarded{
			use(&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, right(auth.DescribeConfigs)),
			use(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, right(auth.AlterConfigs)),
			use(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}, right(auth.AlterConfigs)),
		}
	}
	anyACL := kmsg.DeleteACLsRequestFilter{ResourceType: auth.Any, ResourcePatternType: auth.Any, Operation: auth.Any, PermissionType: auth.Any}
	return slices.Concat(settings(kmsg.ConfigResourceTypeTopic, t.Name, topic), settings(kmsg.ConfigResourceTypeGroupConfig, g, group), settings(kmsg.ConfigResourceTypeBroker, "", cluster), []guarded{
		{request: t.ProduceRequest(0, plainBatch("v")), needs: rights{topic(auth.Write)}, oldest: 3},
		{request: inTxn, needs: rights{topic(auth.Write), txn(auth.Write)}, oldest: 3},
		use(t.FetchRequest(0, 0), topic(auth.Read)),
		use(t.ListOffsetsRequest(0, 0, -1), topic(auth.Describe)),
		use(&kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: t.Name, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)}}}, topic(auth.Describe)),
		use(metadataFor(0, t.Name), topic(auth.Describe)),
		{request: &kmsg.MetadataRequest{}, needs: rights{topic(auth.Describe)}, hides: t.Name},
		{request: &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.ID}}}, needs: rights{topic(auth.Describe)}, hides: t.Name, oldest: 12},
		use(&kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("fresh")}}}, fresh(auth.Describe), fresh(auth.Create)),
		use(&kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: t.Name}}}, topic(auth.Describe)),
		{request: &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100}, needs: rights{topic(auth.Describe)}, hides: t.Name},
		use(&kmsg.CreateTopicsRequest{Topics: []wantedTopic{wantTopicNamed("fresh")}}, fresh(auth.Create)),
		use(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{growthOf(t.Name, 2)}}, topic(auth.Alter)),
		use(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.Name, Partitions: zero}}}, topic(auth.Read)),
		use(&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: t.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: -1}}}}}, topic(auth.Delete)),

		use(&kmsg.FindCoordinatorRequest{CoordinatorKey: g, CoordinatorKeys: []string{g}}, group(auth.Describe)),
		use(&kmsg.JoinGroupRequest{Group: g}, group(auth.Read)),
		use(&kmsg.SyncGroupRequest{Group: g, ProtocolType: new("consumer"), Protocol: new("range")}, group(auth.Read)),
		use(&kmsg.HeartbeatRequest{Group: g}, group(auth.Read)),
		use(&kmsg.LeaveGroupRequest{Group: g}, group(auth.Read)),
		use(&kmsg.ConsumerGroupHeartbeatRequest{Group: g, SubscribedTopicNames: []string{t.Name}}, group(auth.Read), topic(auth.Describe)),
		use(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{g}}, group(auth.Describe)),
		use(&kmsg.DescribeGroupsRequest{Groups: []string{g}}, group(auth.Describe)),
		{request: &kmsg.ListGroupsRequest{}, needs: rights{group(auth.Describe)}, hides: g},
		use(commitOf(t, 2), group(auth.Read), topic(auth.Read)),
		use(&kmsg.OffsetFetchRequest{Group: g, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: t.Name, Partitions: zero}}, Groups: []kmsg.OffsetFetchRequestGroup{
			{Group: g, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.Name, TopicID: t.ID, Partitions: zero}}},
		}}, group(auth.Describe), topic(auth.Describe)),
		{request: &kmsg.OffsetFetchRequest{Group: g}, needs: rights{group(auth.Describe), topic(auth.Describe)}, hides: t.Name, oldest: 2, newest: 7},
		use(&kmsg.OffsetDeleteRequest{Group: g, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: t.Name, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}}, group(auth.Delete), topic(auth.Read)),
		use(&kmsg.DeleteGroupsRequest{Groups: []string{g}}, group(auth.Delete)),

		{request: &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: x, CoordinatorKeys: []string{x}}, needs: rights{txn(auth.Describe)}, oldest: 1},
		use(&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}, cluster(auth.IdempotentWrite)),
		use(initOfGuardedTxn(), txn(auth.Write)),
		{request: &kmsg.AddPartitionsToTxnRequest{TransactionalID: x, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.Name, Partitions: zero}}}, needs: rights{txn(auth.Write), topic(auth.Write)}, newest: 3},
		{request: &kmsg.AddPartitionsToTxnRequest{}, needs: rights{cluster(auth.ClusterAction)}, oldest: 4},
		use(&kmsg.AddOffsetsToTxnRequest{TransactionalID: x, Group: g}, txn(auth.Write), group(auth.Read)),
		use(&kmsg.TxnOffsetCommitRequest{TransactionalID: x, Group: g, Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: t.Name, TopicID: t.ID, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)},
		}}, txn(auth.Write), group(auth.Read), topic(auth.Read)),
		use(&kmsg.EndTxnRequest{TransactionalID: x}, txn(auth.Write)),
		use(&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.Name, Partitions: zero}}}}}, cluster(auth.ClusterAction)),
		use(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x}}, txn(auth.Describe)),
		{request: &kmsg.ListTransactionsRequest{DurationFilterMillis: -1}, needs: rights{txn(auth.Describe)}, hides: x},

		{request: &kmsg.DescribeLogDirsRequest{}, needs: rights{cluster(auth.Describe)}, hides: t.Name},
		use(&kmsg.ListConfigResourcesRequest{}, cluster(auth.DescribeConfigs)),
		use(&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.Name, Partitions: zero}}}, cluster(auth.Alter)),
		use(&kmsg.AlterPartitionAssignmentsRequest{}, cluster(auth.Alter)),
		use(&kmsg.ListPartitionReassignmentsRequest{}, cluster(auth.Describe)),
		use(&kmsg.DescribeQuorumRequest{}, cluster(auth.Describe)),
		use(&kmsg.UnregisterBrokerRequest{BrokerID: 7}, cluster(auth.Alter)),
		use(&kmsg.DescribeUserSCRAMCredentialsRequest{}, cluster(auth.Describe)),
		use(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "mallory", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)},
		}}, cluster(auth.Alter)),
		use(&kmsg.DescribeClientQuotasRequest{}, cluster(auth.DescribeConfigs)),
		use(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("bob")}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
		}}}, cluster(auth.AlterConfigs)),
		use(&kmsg.DescribeACLsRequest{ResourceType: auth.Any, ResourcePatternType: auth.Any, Operation: auth.Any, PermissionType: auth.Any}, cluster(auth.Describe)),
		use(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, ResourceName: "*",
			Principal: "User:alice", Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}}, cluster(auth.Alter)),
		use(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{anyACL}}, cluster(auth.Alter)),

		use(&kmsg.DeleteTopicsRequest{TopicNames: []string{t.Name}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.ID}}}, topic(auth.Delete)),
	})
}

func commitOf(t brokertest.Topic, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: guardedGroup, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}},
	}}
}

func initOfGuardedTxn() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: new(guardedTxn), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
}

func mustSucceed(t *testing.T, conn *brokertest.Conn, requests ...kmsg.Request) {
	t.Helper()
	for _, request := range requests {
		brokertest.Eventually(t, kmsg.NameForKey(request.Key())+" succeeds", func() bool { return brokertest.Codes(brokertest.Do[kmsg.Response](conn, request)) == nil })
	}
}

func advertised(conn *brokertest.Conn) map[kmsg.Key]kmsg.ApiVersionsResponseApiKey {
	all := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range brokertest.Do[*kmsg.ApiVersionsResponse](conn, apiVersionsAt(0)).ApiKeys {
		all[kmsg.Key(api.ApiKey)] = api
	}
	return all
}

// refused sends a request, and reports whether it was refused for want of one of the rights.
func (u *guarded) refused(conn *brokertest.Conn, version int16, rights ...brokertest.Right) bool {
	u.request.SetVersion(version)
	response := brokertest.Do[kmsg.Response](conn, u.request)
	if u.hides != "" {
		return !bytes.Contains(response.AppendTo(nil), []byte(u.hides))
	}
	return brokertest.Denies(brokertest.Codes(response), rights...)
}

func TestEveryAPIRefusesACallerWithoutRights(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	topic, root, alice := broker.CreateTopic(1), broker.Dial(), broker.DialAs("alice")
	root.Append(topic, "kept")
	mustSucceed(t, root, &kmsg.FindCoordinatorRequest{CoordinatorKey: guardedGroup}, commitOf(topic, 1),
		&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: guardedTxn}, initOfGuardedTxn())
	uses, apis := guardedUses(topic), advertised(alice)
	versions := func(u *guarded) (oldest, newest int16) {
		api := apis[kmsg.Key(u.request.Key())]
		if u.newest == 0 {
			return max(u.oldest, api.MinVersion), api.MaxVersion
		}
		return max(u.oldest, api.MinVersion), u.newest
	}
	for key := range apis {
		if !slices.Contains(openAPIs, key) && !slices.ContainsFunc(uses, func(u guarded) bool { return u.request.Key() == int16(key) }) {
			t.Errorf("%s is advertised, and this test does not know its rights", key.Name())
		}
	}

	state := func() (all []byte) {
		for _, request := range []kmsg.Request{
			topic.FetchRequest(12, 0), &kmsg.OffsetFetchRequest{Version: 7, Group: guardedGroup}, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{guardedTxn}},
		} {
			all = brokertest.Do[kmsg.Response](root, request).AppendTo(all)
		}
		return all
	}
	image, before := broker.Metadata().Image(), state()
	for _, u := range uses {
		for version, newest := versions(&u); version <= newest; version++ {
			if !u.refused(alice, version, u.needs...) {
				t.Errorf("%s v%d was served to a caller without rights", kmsg.NameForKey(u.request.Key()), version)
			}
		}
	}
	if broker.Metadata().Image() != image || !bytes.Equal(state(), before) {
		t.Error("the refused requests changed something")
	}

	for _, u := range uses {
		name := kmsg.NameForKey(u.request.Key())
		_, newest := versions(&u)
		resources := map[auth.Resource]bool{}
		for _, right := range u.needs {
			resources[right.Resource] = true
		}
		for _, lacking := range u.needs {
			rights := brokertest.AllBut(lacking, slices.Collect(maps.Keys(resources))...)
			if name == "WriteTxnMarkers" { // Alter will do for it too
				rights = slices.DeleteFunc(rights, func(r brokertest.Right) bool { return r.Operation == auth.Alter })
			}
			if broker.SetRights(rights...); !u.refused(alice, newest, lacking) {
				t.Errorf("%s was served to a caller with every right but %v", name, lacking)
			}
		}
		if broker.SetRights(u.needs...); u.refused(alice, newest, u.needs...) {
			t.Errorf("%s was refused to a caller with %v", name, u.needs)
		}
	}
}

func TestNoOtherAPIIsServedBeforeAuthentication(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, map[string]string{"allow.everyone.if.no.acl.found": "true"})
	for key, api := range advertised(broker.DialGuarded()) {
		if !slices.Contains(openAPIs[:3], key) {
			conn, request := broker.DialGuarded(), key.Request()
			request.SetVersion(api.MaxVersion)
			conn.Send(request)
			conn.ExpectClosed()
		}
	}
}

func TestAParkedFetchEndsWithItsRight(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	topic, alice := broker.CreateTopic(1), broker.DialAs("alice")
	broker.SetRights(brokertest.Right{Operation: auth.Read, Resource: auth.Topic(topic.Name)})
	request := topic.FetchRequest(12, 0)
	request.MaxWaitMillis = 3_600_000
	alice.Send(request)
	brokertest.AwaitMetrics(t, broker.Metrics, map[string]int{`requests_total operation="Fetch"`: 1})
	broker.SetRights()
	if codes := brokertest.Codes(brokertest.Receive[kmsg.Response](alice, request)); !slices.Equal(codes, []errcode.Code{errcode.TopicAuthorizationFailed}) {
		t.Errorf("errors %v", codes)
	}
}

func TestARegularExpressionFollowsTheSubscribersRights(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, map[string]string{"group.consumer.assignment.interval.ms": "0"})
	first, second, alice := broker.CreateTopic(1), broker.CreateTopic(1), broker.DialAs("alice")
	mustSucceed(t, broker.Dial(), &kmsg.FindCoordinatorRequest{CoordinatorKey: guardedGroup})
	beat := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: guardedGroup, MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new("topic.*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for _, visible := range []brokertest.Topic{first, second} {
		broker.SetRights(brokertest.Right{Operation: auth.Read, Resource: auth.Group(guardedGroup)}, brokertest.Right{Operation: auth.Describe, Resource: auth.Topic(visible.Name)})
		brokertest.Eventually(t, "the member has the one topic that it may see", func() bool {
			answer := brokertest.Do[*kmsg.ConsumerGroupHeartbeatResponse](alice, beat)
			if answer.ErrorCode != 0 {
				return false
			}
			beat.MemberEpoch = answer.MemberEpoch
			assigned := answer.Assignment.Topics
			if len(assigned) > 1 {
				t.Fatalf("assigned %v", assigned)
			}
			return len(assigned) == 1 && assigned[0].TopicID == visible.ID
		})
	}
}
