package compat

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func allOpcodes() (all []native.Opcode) {
	for number := range 256 {
		if op := native.Opcode(number); !strings.HasPrefix(op.String(), "opcode") {
			all = append(all, op)
		}
	}
	return all
}

// recorder writes down what it sends and receives.
type recorder struct {
	*wire
	lines  []string
	lastID uint32
}

func record(b *broker) []string {
	r := &recorder{wire: newWire(b), lines: []string{transcriptLegend}}
	r.converse()
	return r.lines
}

func (r *recorder) note(direction, frame string) {
	payload := frame[headerDigits:]
	for name, value := range r.values {
		payload = strings.ReplaceAll(payload, value, "{"+name+"}")
	}
	r.lines = append(r.lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %s %s", direction, frame[:2], frame[2:4], frame[4:headerDigits], payload)))
}

// vary names bytes of the last answer that differ from run to run.
func (r *recorder) vary(name string, value []byte) {
	r.values[name] = hex.EncodeToString(value)
	last := &r.lines[len(r.lines)-1]
	*last = strings.Replace(*last, r.values[name], fmt.Sprintf("{%s:%d}", name, len(value)), 1)
}

// promiseOnly replaces the payload of the last answer with a pattern.
func (r *recorder) promiseOnly(pattern string) {
	last := &r.lines[len(r.lines)-1]
	*last = strings.Join(append(strings.Fields(*last)[:4], pattern), " ")
}

func (r *recorder) sendFrame(frame []byte) {
	text := hex.EncodeToString(frame[:headerDigits/2]) + hex.EncodeToString(frame[native.HeaderBytes:])
	r.lines = append(r.lines, "# "+native.Opcode(frame[0]).String())
	r.note(">", text)
	r.send(text)
}

func (r *recorder) request(op native.Opcode, request native.Message) {
	r.lastID++
	r.sendFrame(try(native.AppendFrame(nil, op, r.lastID, request)).or(r.t))
}

// expect returns the payload of the next frame. The wording of a failure is no promise.
func (r *recorder) expect(op native.Opcode, code errcode.Code) []byte {
	r.t.Helper()
	text := r.receive()
	r.note("<", text)
	frame := try(hex.DecodeString(text)).or(r.t)
	payload := frame[headerDigits/2:]
	var failure native.Failure
	if native.Flags(frame[1])&native.FlagFailure != 0 {
		fixture.Must(r.t, "decode a failure", native.Decode(payload, &failure))
		r.promiseOnly(hex.EncodeToString(payload[:10]) + "*")
	}
	if native.Opcode(frame[0]) != op || errcode.Code(failure.Code) != code {
		r.t.Fatalf("got %v with %+v, want %v with %v", native.Opcode(frame[0]), failure, op, code)
	}
	return payload
}

func (r *recorder) do(op native.Opcode, request, answer native.Message) {
	r.t.Helper()
	r.request(op, request)
	if payload := r.expect(op, 0); answer != nil {
		fixture.Must(r.t, "decode "+op.String(), native.Decode(payload, answer))
	}
}

func (r *recorder) refused(op native.Opcode, request native.Message, code errcode.Code) {
	r.t.Helper()
	r.request(op, request)
	r.expect(op, code)
}

func (r *recorder) produce(request native.Produce) {
	r.lastID++
	r.sendFrame(request.AppendFrame(nil, r.lastID))
}

func (r *recorder) open(listener string) {
	r.lines, r.lastID = append(r.lines, "", "connect "+listener), 0
	r.connect(listener)
}

func (r *recorder) greet(listener, clientID string) {
	r.open(listener)
	r.do(native.OpHello, &native.Hello{MinVersion: 1, MaxVersion: 1, ClientID: clientID, PushWindowBytes: 1 << 20}, nil)
}

func (r *recorder) goodbye(code errcode.Code) {
	r.expect(native.OpGoodbye, code)
	r.lines = append(r.lines, "closed")
	r.wantClosed()
}

// converse uses every opcode, with a broker that holds what fill made.
func (r *recorder) converse() {
	r.greet("open", "fixture")
	r.do(native.OpPing, &native.Empty{}, nil)
	r.refused(255, &native.Empty{}, errcode.UnsupportedVersion)
	r.converseOfReading()
	r.converseOfWriting()
	r.converseOfGroups()

	r.greet("open", "early") // its quota is a byte a second
	r.do(native.OpOpen, &native.Open{Topic: "early", LeaderEpoch: -1}, nil)
	r.produce(native.Produce{Acks: native.AckNone, Batch: batchOf(batch.Options{}, "", "over the quota")})
	r.expect(native.OpDelay, 0)
	r.promiseOnly("{delay:4}")

	r.greet("sasl", "fixture")
	r.do(native.OpAuthenticate, &native.Authenticate{Mechanism: "PLAIN", Token: []byte("\x00late\x00" + password)}, nil)
	r.do(native.OpOpen, &native.Open{Topic: "late", LeaderEpoch: -1}, nil)
	r.refused(native.OpOpen, &native.Open{Topic: "records", LeaderEpoch: -1}, errcode.TopicAuthorizationFailed)

	r.greet("sasl", "fixture")
	r.request(native.OpAuthenticate, &native.Authenticate{Mechanism: "PLAIN", Token: []byte("\x00late\x00wrong")})
	r.goodbye(errcode.SaslAuthenticationFailed)

	r.open("open")
	r.request(native.OpHello, &native.Hello{MinVersion: 65535, MaxVersion: 65535})
	r.goodbye(errcode.UnsupportedVersion)
}

func (r *recorder) converseOfReading() {
	r.do(native.OpMetadata, &native.MetadataQuery{Topics: []string{"records", "ledger"}}, nil)
	r.do(native.OpListOffsets, &native.OffsetQueries{CommittedOnly: true, Queries: []native.OffsetQuery{
		{TopicPartition: native.TopicPartition{Topic: "ledger"}, LeaderEpoch: -1, TimestampMillis: native.Latest},
		{TopicPartition: native.TopicPartition{Topic: "records"}, LeaderEpoch: -1, TimestampMillis: firstTimestamp + 6500},
	}}, nil)
	r.do(native.OpOpen, &native.Open{Handle: 1, Topic: "ledger", LeaderEpoch: -1}, nil)
	r.do(native.OpFetch, &native.Read{Handle: 1, LastEpoch: -1, Bytes: 1 << 16, CommittedOnly: true}, nil)
	r.refused(native.OpFetch, &native.Read{Handle: 1, Offset: 1000, LastEpoch: -1, Bytes: 1}, errcode.OffsetOutOfRange)
	r.do(native.OpEpochEnd, &native.EpochQuery{Handle: 1}, nil)
	r.do(native.OpSubscribe, &native.Read{Handle: 1, LastEpoch: -1, Bytes: 1}, nil)
	var pushed native.Records
	fixture.Must(r.t, "decode a push", pushed.Decode(r.expect(native.OpPush, 0)))
	r.sendFrame(native.Credit{Handle: 1, SubscriptionBytes: uint32(len(pushed.Batches)), ConnectionBytes: uint32(len(pushed.Batches))}.AppendFrame(nil))
	r.expect(native.OpPush, 0)
	r.do(native.OpUnsubscribe, new(native.Handle(1)), nil)
	r.do(native.OpRelease, new(native.Handle(1)), nil)
	r.refused(native.OpFetch, &native.Read{Handle: 1, LastEpoch: -1}, errcode.InvalidRequest)
}

func (r *recorder) converseOfWriting() {
	var topic native.Topic
	r.do(native.OpCreateTopic, &native.CreateTopic{Name: "new", Partitions: 1, ReplicationFactor: -1, Settings: []native.Setting{{Name: "retention.bytes", Value: "123456"}}}, &topic)
	r.vary("topic", topic.ID[:])
	r.do(native.OpTopicConfigs, &native.Name{Name: "new"}, nil)
	r.promiseOnly("*" + hexString("retention.bytes") + hexString("123456") + "01" + hexString("retention.ms") + hexString("-1") + "00*") // settings may be added
	r.do(native.OpInitProducer, &native.Empty{}, nil)
	r.promiseOnly("{producer:8}0000")
	r.do(native.OpOpen, &native.Open{Handle: 2, Topic: "new", TopicID: topic.ID, LeaderEpoch: -1}, nil)
	for _, step := range []struct {
		acks     native.AckMode
		sequence int32
		code     errcode.Code
	}{{native.AckAll, 0, 0}, {native.AckLeader, 1, 0}, {native.AckAll, 0, 0}, {native.AckNone, 5, errcode.OutOfOrderSequenceNumber}} {
		// The checksum covers the producer id, so this is one that the stored data has used.
		r.produce(native.Produce{Handle: 2, Acks: step.acks, TimeoutMillis: 120_000, Batch: idempotentBatch(0, step.sequence)})
		r.expect(native.OpProduce, step.code)
	}
	r.do(native.OpFetch, &native.Read{Handle: 2, LastEpoch: -1, Bytes: 1 << 16}, nil)
	r.do(native.OpDeleteTopic, &native.DeleteTopic{Name: "new"}, nil)
	r.refused(native.OpFetch, &native.Read{Handle: 2, LastEpoch: -1}, errcode.UnknownTopicOrPartition)
}

func (r *recorder) converseOfGroups() {
	r.do(native.OpFindCoordinator, &native.Name{Name: "native"}, nil)
	join := &native.Join{
		Membership: native.Membership{Group: "native"}, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "workers", Protocols: []native.NamedBytes{{Name: "round", Bytes: []byte("metadata")}},
	}
	var joined native.Joined
	r.do(native.OpJoinGroup, join, &joined)
	r.vary("member", []byte(joined.MemberID))
	join.MemberID = joined.MemberID
	r.do(native.OpJoinGroup, join, &joined)
	member := native.Membership{Group: "native", MemberID: joined.MemberID, Generation: joined.Generation}
	r.do(native.OpSyncGroup, &native.Sync{Membership: member, Assignments: []native.NamedBytes{{Name: member.MemberID, Bytes: []byte("assignment")}}}, nil)
	r.do(native.OpHeartbeat, &member, nil)
	r.do(native.OpCommitOffsets, &native.Commit{Membership: member, Offsets: []native.GroupOffset{{TopicPartition: native.TopicPartition{Topic: "records"}, Offset: 3, Metadata: "note"}}}, nil)
	r.do(native.OpFetchOffsets, &native.CommittedQuery{Group: "native", All: true}, nil)
	r.refused(native.OpFetchOffsets, &native.CommittedQuery{Group: openTransactionID, Stable: true, Partitions: []native.TopicPartition{{Topic: "records"}}}, errcode.UnstableOffsetCommit)
	r.do(native.OpDescribeGroup, &native.Name{Name: "native"}, nil)
	r.do(native.OpListGroups, &native.Empty{}, nil)
	r.promiseOnly("*" + hexString("native") + hexString("classic") + hexString("workers") + hexString("Stable") + "*") // in any order
	r.do(native.OpLeaveGroup, &member, nil)
	r.refused(native.OpHeartbeat, &member, errcode.UnknownMemberID)
}
