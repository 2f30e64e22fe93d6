package nativeapi_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/nativeapi"
)

const guardedGroup = "guarded-group"

// openOpcodes concern the connection alone, and so need no right.
var openOpcodes = []native.Opcode{native.OpHello, native.OpAuthenticate, native.OpPing, native.OpRelease, native.OpCredit, native.OpUnsubscribe}

// guarded is one use of an opcode, and the rights that it takes.
type guarded struct {
	op    native.Opcode
	frame func(id uint32) []byte
	// answer is set if error codes can lie inside it.
	answer native.Message
	// hides is set for a request that is refused by leaving this out of the answer.
	hides string
	needs []brokertest.Right
}

func (u guarded) inside(answer native.Message) guarded {
	u.answer = answer
	return u
}

func (u guarded) hiding(name string) guarded {
	u.hides = name
	return u
}

func (u guarded) refused(conn *brokertest.NativeConn, rights ...brokertest.Right) bool {
	id := conn.NextID()
	conn.SendBytes(u.frame(id))
	frame := conn.Await(id)
	switch {
	case u.hides != "":
		return !bytes.Contains(frame.Payload, []byte(u.hides))
	case frame.Failed() || u.answer == nil:
		return brokertest.Denies(brokertest.Codes(conn.Failure(frame)), rights...)
	}
	conn.Decode(frame, u.answer)
	return brokertest.Denies(brokertest.Codes(u.answer), rights...)
}

func rightsOn(r auth.Resource) func(auth.Operation) brokertest.Right {
	return func(op auth.Operation) brokertest.Right { return brokertest.Right{Operation: op, Resource: r} }
}

func commitIn(topic string) *native.Commit {
	return &native.Commit{Membership: native.Membership{Group: guardedGroup, Generation: -1}, Offsets: []native.GroupOffset{{TopicPartition: native.TopicPartition{Topic: topic}}}}
}

func guardedUses(name string) []guarded {
	topic, fresh, group := rightsOn(auth.Topic(name)), rightsOn(auth.Topic("fresh")), rightsOn(auth.Group(guardedGroup))
	use := func(op native.Opcode, request native.Message, needs ...brokertest.Right) guarded {
		return guarded{op: op, frame: func(id uint32) []byte { return frameOf(op, id, request) }, needs: needs}
	}
	first, member, named := native.TopicPartition{Topic: name}, native.Membership{Group: guardedGroup}, &native.Name{Name: guardedGroup}
	return []guarded{
		use(native.OpOpen, &native.Open{Handle: 1, Topic: name, LeaderEpoch: -1}, topic(auth.Describe)),
		{op: native.OpProduce, frame: func(id uint32) []byte { return new(plain(0, "v")).AppendFrame(nil, id) }, needs: []brokertest.Right{topic(auth.Write)}},
		use(native.OpFetch, &native.Read{LastEpoch: -1, Bytes: 1 << 20}, topic(auth.Read)),
		use(native.OpSubscribe, &native.Read{LastEpoch: -1}, topic(auth.Read)),
		use(native.OpEpochEnd, &native.EpochQuery{}, topic(auth.Describe)),
		use(native.OpMetadata, &native.MetadataQuery{Topics: []string{name}}, topic(auth.Describe)).inside(&native.Metadata{}),
		use(native.OpMetadata, &native.MetadataQuery{All: true}, topic(auth.Describe)).hiding(name),
		use(native.OpMetadata, &native.MetadataQuery{Create: true, Topics: []string{"fresh"}}, fresh(auth.Describe), fresh(auth.Create)).inside(&native.Metadata{}),
		use(native.OpCreateTopic, &native.CreateTopic{Name: "fresh", Partitions: 1, ReplicationFactor: 1}, fresh(auth.Create)),
		use(native.OpTopicConfigs, &native.Name{Name: name}, topic(auth.DescribeConfigs)),
		use(native.OpListOffsets, &native.OffsetQueries{Queries: []native.OffsetQuery{{TopicPartition: first}}}, topic(auth.Describe)).inside(&native.FoundOffsets{}),
		use(native.OpInitProducer, &native.Empty{}, rightsOn(auth.Cluster)(auth.IdempotentWrite)),
		use(native.OpFindCoordinator, named, group(auth.Describe)),
		use(native.OpJoinGroup, &native.Join{Membership: member}, group(auth.Read)),
		use(native.OpSyncGroup, &native.Sync{Membership: member}, group(auth.Read)),
		use(native.OpHeartbeat, &member, group(auth.Read)),
		use(native.OpLeaveGroup, &member, group(auth.Read)),
		use(native.OpCommitOffsets, commitIn(name), group(auth.Read), topic(auth.Read)).inside(&native.Outcomes{}),
		use(native.OpFetchOffsets, &native.CommittedQuery{Group: guardedGroup, Partitions: []native.TopicPartition{first}}, group(auth.Describe), topic(auth.Describe)),
		use(native.OpFetchOffsets, &native.CommittedQuery{Group: guardedGroup, All: true}, group(auth.Describe), topic(auth.Describe)).hiding(name),
		use(native.OpListGroups, &native.Empty{}, group(auth.Describe)).hiding(guardedGroup),
		use(native.OpDescribeGroup, named, group(auth.Describe)),
		use(native.OpDeleteTopic, &native.DeleteTopic{Name: name}, topic(auth.Delete)),
	}
}

// servedOpcodes asks the broker. A flag makes each of them fail without effect.
func servedOpcodes(conn *brokertest.NativeConn) (served []native.Opcode) {
	for op := range native.Opcode(255) {
		if slices.Contains(openOpcodes, op) || op == nativeapi.OpStalledProduce {
			continue
		}
		id := conn.NextID()
		conn.SendBytes(native.Header{Opcode: op, Flags: 0x40, ID: id}.Append(nil))
		if errcode.Code(conn.Failure(conn.Await(id)).Code) != errcode.UnsupportedVersion {
			served = append(served, op)
		}
	}
	return served
}

func TestEveryOpcodeRefusesACallerWithoutRights(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	topic, root, alice := broker.CreateTopic(1), broker.DialNative(), broker.DialNativeAs("alice")
	root.Do(native.OpFindCoordinator, &native.Name{Name: guardedGroup}, &native.Broker{})
	brokertest.Eventually(t, "an offset is committed", func() bool {
		var outcomes native.Outcomes
		return root.Try(native.OpCommitOffsets, commitIn(topic.Name), &outcomes) == errcode.None && brokertest.Codes(outcomes) == nil
	})
	uses, served := guardedUses(topic.Name), servedOpcodes(root)
	for _, op := range served {
		if !slices.ContainsFunc(uses, func(u guarded) bool { return u.op == op }) {
			t.Errorf("%v is served, and this test does not know its rights", op)
		}
	}

	// The handle is opened with a right that is then taken away.
	broker.SetRights(rightsOn(auth.Topic(topic.Name))(auth.All))
	alice.Open(0, topic.Name, 0)
	broker.SetRights()
	image := broker.Metadata().Image()
	for _, u := range uses {
		if !slices.Contains(served, u.op) || !u.refused(alice, u.needs...) {
			t.Errorf("%v was served to a caller without rights, or is not served at all", u.op)
		}
		stranger := brokertest.DialNative(t, broker.NativeSASLAddr, 0)
		stranger.SendBytes(u.frame(1))
		expectCode(t, stranger.ExpectGoodbye().Code, errcode.IllegalSaslState)
	}
	if broker.Metadata().Image() != image || broker.Dial().ListOffset(topic, 1, -1).Offset != 0 {
		t.Error("the refused requests changed something")
	}

	for _, u := range uses {
		var resources []auth.Resource
		for _, right := range u.needs {
			resources = append(resources, right.Resource)
		}
		for _, lacking := range u.needs {
			if broker.SetRights(brokertest.AllBut(lacking, resources...)...); !u.refused(alice, lacking) {
				t.Errorf("%v was served to a caller with every right but %v", u.op, lacking)
			}
		}
		if broker.SetRights(u.needs...); u.refused(alice, u.needs...) {
			t.Errorf("%v was refused to a caller with %v", u.op, u.needs)
		}
	}
}

func TestASubscriptionEndsWithItsRight(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	topic := broker.CreateTopic(1)
	broker.SetRights(rightsOn(auth.Topic(topic.Name))(auth.Read))
	idle, paused := broker.DialNativeAs("alice"), broker.DialNativeAs("alice")
	for conn, creditBytes := range map[*brokertest.NativeConn]uint32{idle: 1 << 20, paused: 0} {
		conn.Open(0, topic.Name, 0)
		conn.SendBytes(frameOf(native.OpSubscribe, 100, &native.Read{LastEpoch: -1, Bytes: creditBytes}))
		conn.Records(conn.Await(100))
	}
	broker.Dial().Append(topic, "allowed")
	idle.Records(idle.Next())

	broker.SetRights()
	paused.SendBytes((&native.Credit{SubscriptionBytes: 1 << 20}).AppendFrame(nil))
	for _, conn := range []*brokertest.NativeConn{idle, paused} {
		frame := conn.Next()
		expectEqual(t, "opcode", frame.Opcode, native.OpPush)
		expectCode(t, conn.Failure(frame).Code, errcode.TopicAuthorizationFailed)
	}
	broker.Dial().Append(topic, "secret")
	expectEqual(t, "later frames", len(idle.Settle()), 0)
}

func TestADeniedOpenTellsNothingOfTheTopic(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	alice := broker.DialNativeAs("alice")
	open := func(topic string) native.Failure {
		return alice.Failure(alice.Await(alice.Send(native.OpOpen, &native.Open{Topic: topic, LeaderEpoch: -1})))
	}
	expectEqual(t, "the failure", open(broker.CreateTopic(1).Name), open("missing"))
}

func TestAFailedLoginEndsInGoodbye(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	for want, request := range map[errcode.Code]native.Authenticate{
		errcode.SaslAuthenticationFailed: {Mechanism: auth.Plain, Token: brokertest.PlainToken("alice", "wrong")},
		errcode.UnsupportedSaslMechanism: {Mechanism: "GSSAPI"},
	} {
		conn := brokertest.DialNative(t, broker.NativeSASLAddr, 0)
		expectEqual(t, "mechanisms", strings.Join(conn.Welcome.Mechanisms, " "), "PLAIN SCRAM-SHA-256 SCRAM-SHA-512")
		expectEqual(t, "the Kafka address", conn.Welcome.KafkaAddress, broker.SASLAddr)
		conn.SendBytes(append(frameOf(native.OpAuthenticate, 1, &request), frameOf(native.OpPing, 2, &native.Empty{})...))
		expectCode(t, conn.ExpectGoodbye().Code, want)
	}
	large := brokertest.DialNative(t, broker.NativeSASLAddr, 0)
	large.SendBytes(native.Header{Opcode: native.OpAuthenticate, PayloadBytes: auth.MaxLoginBytes + 1}.Append(nil))
	expectCode(t, large.ExpectGoodbye().Code, errcode.MessageTooLarge)

	open := broker.DialNative()
	open.Send(native.OpAuthenticate, &native.Authenticate{Mechanism: auth.Plain})
	expectCode(t, open.ExpectGoodbye().Code, errcode.IllegalSaslState)
}

func TestASessionEndsAtItsLifetime(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, map[string]string{"connections.max.reauth.ms": "50"})
	expectText(t, broker.DialNativeAs("alice").ExpectGoodbye().Message, "connections.max.reauth.ms (50)")
}

func TestAConsumerGroupHidesTopicsThatMayNotBeDescribed(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	topic, root, alice := broker.CreateTopic(1), broker.Dial(), broker.DialNativeAs("alice")
	brokertest.Do[kmsg.Response](root, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	heartbeat := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{topic.Name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	brokertest.Eventually(t, "the member has the topic", func() bool {
		answer := brokertest.Do[*kmsg.ConsumerGroupHeartbeatResponse](root, heartbeat)
		heartbeat.MemberEpoch = answer.MemberEpoch
		return answer.Assignment != nil && len(answer.Assignment.Topics) > 0
	})
	seeGroup := rightsOn(auth.Group("g"))(auth.Describe)
	var described native.GroupDescription
	broker.SetRights(seeGroup)
	expectEqual(t, "without the topic", alice.Try(native.OpDescribeGroup, &native.Name{Name: "g"}, &described), errcode.TopicAuthorizationFailed)
	broker.SetRights(seeGroup, rightsOn(auth.Topic(topic.Name))(auth.Describe))
	if alice.Do(native.OpDescribeGroup, &native.Name{Name: "g"}, &described); !bytes.Contains(described.Members[0].Assignment, []byte(topic.Name)) {
		t.Errorf("with the topic: %+v", described)
	}
}
