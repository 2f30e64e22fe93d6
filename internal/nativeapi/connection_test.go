package nativeapi_test

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/harness"
)

func frameOf(op native.Opcode, id uint32, m native.Message) []byte {
	frame, _ := native.AppendFrame(nil, op, id, m)
	return frame
}

func preface(minVersion, maxVersion uint16) []byte {
	return append([]byte(native.Magic), frameOf(native.OpHello, 1, &native.Hello{MinVersion: minVersion, MaxVersion: maxVersion})...)
}

func TestStrangersAreToldWhyAtOnce(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	for _, tc := range []struct {
		name, address string
		start         []byte
		code          errcode.Code
		cause         string
	}{
		{"Kafka on the native port", b.NativeAddr, harness.Frame(kmsg.NewPtrApiVersionsRequest()), errcode.InvalidRequest, "served at " + b.KafkaAddr},
		{"native on the Kafka port", b.KafkaAddr, preface(1, 1), errcode.InvalidRequest, "served at " + b.NativeAddr},
		{"HTTP", b.NativeAddr, []byte("GET / HTTP/1.1\r\n"), errcode.InvalidRequest, "admin port"},
		{"TLS", b.NativeSocket, []byte{0x16, 3, 1}, errcode.InvalidRequest, "TLS"},
		{"later versions only", b.NativeAddr, preface(2, 3), errcode.UnsupportedVersion, "versions 2 to 3"},
		{"no Hello", b.NativeAddr, append([]byte(native.Magic), frameOf(native.OpPing, 1, &native.Empty{})...), errcode.InvalidRequest, "must be a Hello"},
		{"a huge Hello", b.NativeAddr, native.Header{Opcode: native.OpHello, PayloadBytes: 1 << 20}.Append([]byte(native.Magic)), errcode.InvalidRequest, "1048576 bytes"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := brokertest.ConnectNative(t, tc.address)
			c.SendBytes(tc.start)
			c.ExpectMagic()
			failure := c.ExpectGoodbye()
			expectCode(t, failure.Code, tc.code)
			expectText(t, failure.Message, tc.cause)
			expectText(t, b.Log(), tc.cause)
		})
	}
}

func TestRequestsMayFollowHelloInAnyPieces(t *testing.T) {
	f := start(t, 1)
	produce := plain(5, "v")
	stream := append(preface(1, 9), frameOf(native.OpOpen, 2, &native.Open{Handle: 5, Topic: f.topic.Name})...)
	stream = produce.AppendFrame(stream, 3)
	for offset, pieceBytes := range []int{len(stream), 1, 7} {
		c := brokertest.ConnectNative(t, f.broker.NativeSocket)
		for rest := stream; len(rest) > 0; rest = rest[min(pieceBytes, len(rest)):] {
			c.SendBytes(rest[:min(pieceBytes, len(rest))])
			f.expectSilence() // gives the broker time to read the piece alone
		}
		c.ExpectMagic()
		c.Decode(c.Await(1), &c.Welcome)
		expectEqual(t, "version", c.Welcome.Version, 1)
		acked := c.Await(3)
		acks, _ := native.DecodeAcks(acked.Header, acked.Payload)
		expectEqual(t, "acknowledgement", acks.At(0), native.Ack{ID: 3, BaseOffset: int64(offset), AppendTimeMillis: -1})
	}
}

func TestBadRequestsFailAndTheConnectionGoesOn(t *testing.T) {
	f := start(t, 1)
	unopened := plain(9, "v")
	badAcks := native.Produce{Acks: 3}
	for cause, tc := range map[string]struct {
		frame []byte
		code  errcode.Code
	}{
		"opcode 200 is not":  {frameOf(200, 1, &native.Name{Name: "x"}), errcode.UnsupportedVersion},
		"Push is not":        {frameOf(native.OpPush, 1, &native.Empty{}), errcode.UnsupportedVersion},
		"already done":       {frameOf(native.OpHello, 1, &native.Hello{}), errcode.InvalidRequest},
		"takes no flags":     {native.Header{Opcode: native.OpPing, Flags: 1, ID: 1}.Append(nil), errcode.InvalidRequest},
		"must be 0, 1 or 2":  {badAcks.AppendFrame(nil, 1), errcode.InvalidRequest},
		"malformed Open":     {frameOf(native.OpOpen, 1, &native.Empty{}), errcode.InvalidRequest},
		"malformed Metadata": {frameOf(native.OpMetadata, 1, &native.Empty{}), errcode.InvalidRequest},
		"malformed Credit":   {frameOf(native.OpCredit, 1, &native.Empty{}), errcode.InvalidRequest},
		"handle is not open": {unopened.AppendFrame(nil, 1), errcode.InvalidRequest},
		"is not open":        {frameOf(native.OpSubscribe, 1, &native.Read{Handle: 9}), errcode.InvalidRequest},
		"not open":           {frameOf(native.OpRelease, 1, new(native.Handle(9))), errcode.InvalidRequest},
		"handle count":       {frameOf(native.OpOpen, 1, &native.Open{Handle: native.Handle(f.Welcome.MaxHandles)}), errcode.InvalidRequest},
	} {
		f.SendBytes(tc.frame)
		failure := f.Failure(f.Await(1))
		expectText(t, failure.Message, cause)
		expectCode(t, failure.Code, tc.code)
	}
	f.write(0, 1, 1)
}

func TestOversizedFramesEndTheConnectionAtTheHeader(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	limits := b.DialNative().Welcome
	for op, limitBytes := range map[native.Opcode]uint32{native.OpProduce: limits.MaxProduceBytes, native.OpJoinGroup: limits.MaxRequestBytes, 200: limits.MaxRequestBytes} {
		c := b.DialNative()
		c.SendBytes(native.Header{Opcode: op, PayloadBytes: limitBytes + 1}.Append(nil))
		failure := c.ExpectGoodbye()
		expectCode(t, failure.Code, errcode.MessageTooLarge)
		expectText(t, failure.Message, op.String())
	}
}

func TestHandlesGoStaleAndNeverMoveToAnotherTopic(t *testing.T) {
	f := start(t, 1)
	subscription := f.subscribe(0, 0, 1000)
	f.Do(native.OpDeleteTopic, &native.DeleteTopic{Name: f.topic.Name}, &native.Empty{})
	expectCode(t, f.Failure(f.Await(subscription)).Code, errcode.UnknownTopicOrPartition)

	var reborn native.Topic
	f.Do(native.OpCreateTopic, &native.CreateTopic{Name: f.topic.Name, Partitions: 1, ReplicationFactor: -1}, &reborn)
	stale := f.Produce(plain(0, "v"))[0].Failure
	expectCode(t, stale.Code, errcode.UnknownTopicOrPartition)
	expectEqual(t, "leader of a deleted topic", stale.Leader, -1)

	expectCode(t, f.Try(native.OpOpen, &native.Open{Topic: f.topic.Name, TopicID: f.topic.ID}, nil), errcode.UnknownTopicID)
	expectCode(t, f.Produce(plain(0, "v"))[0].Code, errcode.UnknownTopicID)
	expectEqual(t, "topic id", f.Open(0, f.topic.Name, 0).TopicID, reborn.ID)
	f.write(0, 1, 1)
}

func TestFailuresNameTheLeader(t *testing.T) {
	f := start(t, 1)
	f.broker.Restart()
	c := f.broker.DialNative()
	epoch := c.Open(0, f.topic.Name, 0).LeaderEpoch
	expectCode(t, c.Try(native.OpOpen, &native.Open{Topic: f.topic.Name, LeaderEpoch: epoch - 1}, nil), errcode.None)
	failure := c.Failure(c.Await(c.Send(native.OpOpen, &native.Open{Topic: f.topic.Name, LeaderEpoch: epoch + 1})))
	expectCode(t, failure.Code, errcode.UnknownLeaderEpoch)
	expectEqual(t, "leader and epoch", [2]int32{failure.Leader, failure.LeaderEpoch}, [2]int32{c.Welcome.BrokerID, epoch})
}

func TestTheBrokerBoundsHandlesAndKeepsSomeForEveryone(t *testing.T) {
	f := start(t, 1)
	// openAll returns the code for the last handle.
	openAll := func(c *brokertest.NativeConn, count uint32) (code int16) {
		for first := uint32(0); first < count; first += 512 {
			var frames []byte
			for handle := first; handle < min(first+512, count); handle++ {
				frames = append(frames, frameOf(native.OpOpen, handle, &native.Open{Handle: native.Handle(handle), Topic: f.topic.Name})...)
			}
			c.SendBytes(frames)
			for range min(512, count-first) {
				code = c.Failure(c.Next()).Code
			}
		}
		return code
	}
	greedy := f.broker.DialNative()
	expectCode(t, openAll(greedy, greedy.Welcome.MaxHandles), errcode.None)
	for range 11 {
		expectCode(t, openAll(f.broker.DialNative(), greedy.Welcome.MaxHandles), errcode.None)
	}
	expectCode(t, openAll(f.broker.DialNative(), greedy.Welcome.MaxHandles), errcode.PolicyViolation)
	expectCode(t, openAll(f.NativeConn, 64), errcode.None)
	expectCode(t, openAll(f.NativeConn, 65), errcode.PolicyViolation)
	_ = greedy.Close()
	brokertest.Eventually(t, "closing gives the handles back", func() bool { return openAll(f.NativeConn, 1000) == 0 })
}

func TestRequestsAreCounted(t *testing.T) {
	f := start(t, 1)
	batchBytes := f.write(0, 3, 100)
	f.Do(native.OpListGroups, &native.Empty{}, &native.Groups{})
	for series, want := range map[string]int{
		`penstock_requests_total{operation="Produce",protocol="native"}`:    3,
		`penstock_requests_total{operation="ListGroups",protocol="native"}`: 1,
		`penstock_produced_bytes_total{protocol="native"}`:                  3 * batchBytes,
	} {
		expectEqual(t, series, f.metric(series), float64(want))
	}
}

// FuzzFrames sends a stream of frames to a live broker, which must never panic
// and must give every failure a proper code.
func FuzzFrames(f *testing.F) {
	shared := start(f, 1)
	topic, produce := shared.topic.Name, plain(0, "v")
	member := native.Membership{Group: "g", Generation: -1}
	for _, seed := range [][]byte{
		produce.AppendFrame(frameOf(native.OpSubscribe, 1, &native.Read{LastEpoch: -1, Bytes: 100}), 2),
		append(native.Credit{SubscriptionBytes: 1}.AppendFrame(nil), frameOf(native.OpRelease, 1, new(native.Handle))...),
		append(frameOf(native.OpFetch, 1, &native.Read{Bytes: 100}), frameOf(native.OpEpochEnd, 1, &native.EpochQuery{})...),
		frameOf(native.OpMetadata, 1, &native.MetadataQuery{Topics: []string{topic}}),
		frameOf(native.OpCreateTopic, 1, &native.CreateTopic{Name: "t", Partitions: 1, ValidateOnly: true, Settings: []native.Setting{{Name: "segment.ms", Value: "1"}}}),
		frameOf(native.OpListOffsets, 1, &native.OffsetQueries{Queries: []native.OffsetQuery{{TopicPartition: native.TopicPartition{Topic: topic}}}}),
		append(frameOf(native.OpFindCoordinator, 1, &native.Name{Name: "g"}), frameOf(native.OpJoinGroup, 2, joinOf(member))...),
		frameOf(native.OpCommitOffsets, 1, &native.Commit{Membership: member, Offsets: []native.GroupOffset{{TopicPartition: native.TopicPartition{Topic: topic}}}}),
		frameOf(native.OpSyncGroup, 1, &native.Sync{Membership: member}),
	} {
		f.Add(seed)
	}
	opening := append(preface(1, 1), frameOf(native.OpOpen, 1, &native.Open{Topic: topic, LeaderEpoch: -1})...)
	f.Fuzz(func(t *testing.T, frames []byte) {
		c := brokertest.ConnectNative(t, shared.broker.NativeSocket)
		// A stream that parks a join outlasts the deadline, and that is no fault.
		_ = c.SetDeadline(time.Now().Add(time.Second))
		_, _ = c.Write(slices.Concat(opening, frames))
		_ = c.Conn.(*net.UnixConn).CloseWrite()
		answers, _ := io.ReadAll(c.Conn)
		if log := shared.broker.Log(); strings.Contains(log, "internal error") {
			t.Fatal(log)
		}
		for rest := answers[min(len(answers), len(native.Magic)):]; len(rest) >= native.HeaderBytes; {
			header := native.DecodeHeader(rest)
			rest = rest[native.HeaderBytes:]
			payload := rest[:min(len(rest), int(header.PayloadBytes))]
			rest = rest[len(payload):]
			if failure := new(native.Failure); header.Failed() && native.Decode(payload, failure) == nil && failure.Code <= 0 {
				t.Fatalf("%v failed without a proper code: %+v", header.Opcode, failure)
			}
		}
	})
}
