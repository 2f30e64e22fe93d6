package nativeapi_test

import (
	"math"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// readTo takes a subscription's pushes from one offset to another, and wants each batch once and intact.
func (f *fixture) readTo(id uint32, offset, endOffset int64) {
	f.t.Helper()
	for offset < endOffset {
		records := f.Records(f.Await(id))
		for rest := batch.Batch(records.Batches); len(rest) > 0; rest = rest[rest.Size():] {
			if !rest.CRCValid() || rest.BaseOffset() != offset {
				f.t.Fatalf("got a batch at %d (intact: %t) when %d was due", rest.BaseOffset(), rest.CRCValid(), offset)
			}
			offset = rest.LastOffset() + 1
		}
		expectEqual(f.t, "next offset", records.NextOffset, offset)
	}
	expectEqual(f.t, "offset reached", offset, endOffset)
}

func TestAnAppendIsPushedWithTheHighWatermark(t *testing.T) {
	f := start(t, 1)
	reader := f.connect(f.broker.NativeSocket, 0, 1)
	id := reader.subscribe(0, 0, 1<<20)
	for offset := range int64(3) {
		f.broker.Dial().Append(f.topic, "v")
		push := reader.Await(id)
		records := reader.Records(push)
		expectEqual(t, "opcode", push.Opcode, native.OpPush)
		expectEqual(t, "offsets", [4]int64{batch.Batch(records.Batches).BaseOffset(), records.NextOffset, records.HighWatermark, records.LastStableOffset},
			[4]int64{offset, offset + 1, offset + 1, offset + 1})
	}
}

func TestPushesKeepToTheirCredit(t *testing.T) {
	f := start(t, 1)
	batchBytes := f.write(0, 10, 1000)
	id := f.subscribe(0, 0, 0)
	f.expectSilence()

	f.grant(0, 2*batchBytes, 0)
	f.readTo(id, 0, 2)
	f.expectSilence()

	f.grant(0, 1, 0) // any credit lets one batch through, and leaves a debt
	f.readTo(id, 2, 3)
	f.grant(0, batchBytes-1, 0)
	f.write(0, 1, 1000)
	f.expectSilence()

	f.grant(0, math.MaxUint32, 0)
	f.readTo(id, 3, 11)
}

func TestSubscriptionsShareTheWindowInTurn(t *testing.T) {
	const partitions = 3
	f := start(t, partitions)
	var batchBytes int
	for handle := range native.Handle(partitions) {
		batchBytes = f.write(handle, 5, 1000)
	}
	reader := f.connect(f.broker.NativeAddr, uint32(batchBytes), partitions)
	var ids []uint32
	for handle := range native.Handle(partitions) {
		ids = append(ids, reader.subscribe(handle, 0, 1<<20))
	}
	pushes := map[uint32]int{}
	for range 10 {
		push := reader.Next()
		expectEqual(t, "bytes pushed", len(reader.Records(push).Batches), batchBytes)
		pushes[push.ID]++
		reader.expectSilence()
		reader.grant(99, 0, batchBytes)
	}
	for _, id := range ids {
		if pushes[id] < 3 {
			t.Fatalf("pushes by subscription: %v", pushes)
		}
	}
}

func TestABacklogStarvesNeitherOtherPartitionsNorRequests(t *testing.T) {
	const backlog = 200 // 40 MB, far more than the sockets hold
	f := start(t, 2)
	f.write(0, backlog, 200_000)
	f.write(1, 1, 10)
	reader := f.connect(f.broker.NativeSocket, 0, 2)
	long := reader.subscribe(0, 0, math.MaxUint32)
	short := reader.Send(native.OpSubscribe, &native.Read{Handle: 1, LastEpoch: -1, Bytes: 1000})
	described := reader.Send(native.OpTopicConfigs, &native.Name{Name: f.topic.Name})

	var offset int64
	for waiting := 2; waiting > 0; {
		switch frame := reader.Next(); {
		case frame.ID == long:
			if offset = reader.Records(frame).NextOffset; offset == backlog {
				t.Fatal("the whole backlog came first")
			}
		case frame.ID == described, frame.ID == short && frame.Opcode == native.OpPush:
			waiting--
		}
	}
	reader.readTo(long, offset, backlog)
	if sent := f.metric(`penstock_fetched_bytes_total{method="sendfile",protocol="native"}`); sent < backlog*200_000 {
		t.Errorf("only %v bytes went by sendfile", sent)
	}
}

func TestSeekingAndUnsubscribing(t *testing.T) {
	f := start(t, 1)
	f.write(0, 3, 10)
	f.readTo(f.subscribe(0, 2, 1<<20), 2, 3)
	id := f.subscribe(0, 0, 1<<20)
	f.write(0, 1, 10)
	f.readTo(id, 0, 4)
	f.expectSilence()

	for _, end := range []func(){
		func() { f.Do(native.OpUnsubscribe, new(native.Handle), &native.Empty{}) },
		func() { f.Open(0, f.topic.Name, 0) },
		func() {
			expectCode(t, f.Try(native.OpSubscribe, &native.Read{Offset: 99, LastEpoch: -1}, nil), errcode.OffsetOutOfRange)
		},
	} {
		f.subscribe(0, f.endOffset(), 1<<20)
		end()
		f.grant(0, 1<<20, 0)
		f.write(0, 1, 10)
		f.expectSilence()
	}
}

// After a restart the sealed segments are not open, so reading them leaves the reactor.
func TestColdRecordsAreFetchedAndPushed(t *testing.T) {
	f := start(t, 1, "segment.bytes", "1048576")
	batchBytes := f.write(0, 20, 300_000)
	f.broker.Restart()
	f = f.connect(f.broker.NativeAddr, 1<<30, 1)
	records := f.Records(f.Await(f.Send(native.OpFetch, &native.Read{Offset: 7, LastEpoch: -1, Bytes: 1})))
	expectEqual(t, "fetched", [2]int64{int64(len(records.Batches)), records.NextOffset}, [2]int64{int64(batchBytes), 8})

	// The first subscription is replaced while its read may be under way.
	first, second := f.NextID(), f.NextID()
	f.SendBytes(frameOf(native.OpSubscribe, first, &native.Read{Offset: 12, LastEpoch: -1, Bytes: 1 << 30}))
	f.SendBytes(frameOf(native.OpSubscribe, second, &native.Read{LastEpoch: -1, Bytes: 1 << 30}))
	f.readTo(second, 0, 20)
}

func TestPushesStepOverWhatCompactionRemoved(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"log.cleaner.backoff.ms": "10"})
	topic := b.CreateTopic(1, "cleanup.policy", "compact", "segment.bytes", "1048576", "min.cleanable.dirty.ratio", "0")
	f := (&fixture{t: t, broker: b, topic: topic}).connect(b.NativeAddr, 0, 1)
	const count = 20
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: 1, Key: []byte("k"), Value: make([]byte, 300_000)})
	request := native.Produce{Batch: builder.Finish(batch.Options{})}
	for range count {
		expectCode(t, f.Produce(request)[0].Code, errcode.None)
	}
	brokertest.Eventually(t, "a subscriber reaches the end of a shorter log", func() bool {
		id, pushedBytes := f.subscribe(0, 0, 1<<30), 0
		for offset := int64(0); offset < count; {
			records := f.Records(f.Await(id))
			offset, pushedBytes = records.NextOffset, pushedBytes+len(records.Batches)
		}
		return pushedBytes < count/2*len(request.Batch)
	})
}

func TestPositionsAreCheckedByLeaderEpoch(t *testing.T) {
	f := start(t, 1)
	f.write(0, 2, 10)
	epoch := f.Open(0, f.topic.Name, 0).LeaderEpoch
	f.broker.Restart()
	f = f.connect(f.broker.NativeAddr, 0, 1)
	f.write(0, 2, 10)
	for _, op := range []native.Opcode{native.OpFetch, native.OpSubscribe} {
		expectCode(t, f.Try(op, &native.Read{Offset: 2, LastEpoch: epoch}, nil), errcode.None)
		expectCode(t, f.Try(op, &native.Read{Offset: 3, LastEpoch: epoch}, nil), errcode.PositionOutOfRange)
		expectCode(t, f.Try(op, &native.Read{Offset: 3, LastEpoch: epoch + 99}, nil), errcode.UnknownLeaderEpoch)
	}
	var end native.EpochEnd
	f.Do(native.OpEpochEnd, &native.EpochQuery{LeaderEpoch: epoch}, &end)
	expectEqual(t, "end of the epoch", end, native.EpochEnd{LeaderEpoch: epoch, EndOffset: 2})
}
