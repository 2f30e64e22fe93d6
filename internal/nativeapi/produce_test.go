package nativeapi_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/nativeapi"
)

func (f *fixture) endOffset() int64 {
	return f.Records(f.Await(f.Send(native.OpFetch, &native.Read{LastEpoch: -1}))).HighWatermark
}

// sequenced returns count batches of one record each, numbered from first.
func sequenced(producerID int64, epoch int16, first, count int32) (requests []native.Produce) {
	for i := range count {
		options := batch.Options{Idempotent: true, ProducerID: producerID, ProducerEpoch: epoch, BaseSequence: (first + i) & math.MaxInt32}
		requests = append(requests, native.Produce{Batch: brokertest.Batch(options, "v")})
	}
	return requests
}

func offsetsOf(t *testing.T, results []brokertest.ProduceResult) (offsets []int64) {
	t.Helper()
	for _, result := range results {
		expectCode(t, result.Code, errcode.None)
		offsets = append(offsets, result.BaseOffset)
	}
	return offsets
}

func TestDeepPipelinesKeepEachPartitionsOrder(t *testing.T) {
	const partitions, count = 3, 9000 // more answers than may wait
	for _, flushMessages := range []string{"1", "1000000"} {
		f := start(t, partitions, "flush.messages", flushMessages, "segment.bytes", "1048576")
		var requests []native.Produce
		for i := range count {
			requests = append(requests, plain(native.Handle(i%partitions), strings.Repeat("v", 400)))
		}
		firstID := f.NextID() + 1
		var next [partitions]int64
		for _, result := range f.Produce(requests...) {
			expectCode(t, result.Code, errcode.None)
			index := result.ID - firstID
			expectEqual(t, "offset by request", result.BaseOffset, int64(index/partitions))
			expectEqual(t, "offset by arrival", result.BaseOffset, next[index%partitions])
			next[index%partitions]++
		}
	}
}

func TestOneFrameAcknowledgesARun(t *testing.T) {
	f := start(t, 2)
	f.write(0, 1, 1)
	f.write(1, 1, 1)
	brokertest.Eventually(t, "no append waits for its file to grow", func() bool {
		var frames []byte
		for i := range 10 {
			request := plain(native.Handle(i%2), "v")
			frames = request.AppendFrame(frames, f.NextID())
		}
		f.SendBytes(frames)
		answers := f.Settle()
		return len(answers) == 1 && answers[0].PayloadBytes == 10*8
	})
}

func TestAcksNoneHearsOnlyOfFailures(t *testing.T) {
	f := start(t, 1)
	good, bad := plain(0, "v"), native.Produce{Acks: native.AckNone, Batch: []byte("not a batch")}
	good.Acks = native.AckNone
	f.SendBytes(good.AppendFrame(bad.AppendFrame(good.AppendFrame(nil, 101), 102), 103))
	answers := f.Settle()
	if len(answers) != 1 || answers[0].ID != 102 || !answers[0].Failed() {
		t.Fatalf("got %+v, want only the failure of 102", answers)
	}
	expectEqual(t, "end offset", f.endOffset(), 2)
}

func TestAnyNumberOfBatchesCanBeRetried(t *testing.T) {
	f := start(t, 1)
	var producer native.Producer
	f.Do(native.OpInitProducer, &native.Empty{}, &producer)
	requests := sequenced(producer.ID, producer.Epoch, 0, 10)
	expectEqual(t, "offsets", offsetsOf(t, f.Produce(requests[:8]...)), []int64{0, 1, 2, 3, 4, 5, 6, 7})

	f.broker.Restart()
	f = f.connect(f.broker.NativeAddr, 0, 1)
	expectEqual(t, "offsets of the retries", offsetsOf(t, f.Produce(requests...)), []int64{-1, -1, -1, 3, 4, 5, 6, 7, 8, 9})
	expectEqual(t, "end offset", f.endOffset(), 10)

	expectCode(t, f.Produce(sequenced(producer.ID, 0, 11, 1)...)[0].Code, errcode.OutOfOrderSequenceNumber)
	expectEqual(t, "offsets in a new epoch", offsetsOf(t, f.Produce(sequenced(producer.ID, 1, 0, 7)...))[6], 16)
	expectCode(t, f.Produce(requests[0])[0].Code, errcode.InvalidProducerEpoch)
}

// If the batches behind it were let in, its retry would pass for an old duplicate and be lost.
func TestAFailedFirstBatchIsNeverTakenForADuplicate(t *testing.T) {
	f := start(t, 1)
	f.write(0, 1, 1)
	requests := sequenced(7, 0, 0, 8)
	damaged := native.Produce{Batch: slices.Clone(requests[0].Batch)}
	damaged.Batch[len(damaged.Batch)-2]++
	results := f.Produce(append([]native.Produce{damaged}, requests[1:]...)...)
	expectCode(t, results[0].Code, errcode.CorruptMessage)
	for _, result := range results[1:] {
		expectCode(t, result.Code, errcode.UnknownProducerID)
	}
	expectEqual(t, "offsets", offsetsOf(t, f.Produce(requests...)), []int64{1, 2, 3, 4, 5, 6, 7, 8})
}

func TestTransactionalBatchesAreRefused(t *testing.T) {
	f := start(t, 1)
	result := f.Produce(native.Produce{Batch: brokertest.Batch(batch.Options{Idempotent: true, Transactional: true}, "v")})[0]
	expectCode(t, result.Code, errcode.InvalidTxnState)
	expectText(t, result.Message, "Kafka port")
}

func (f *fixture) produceStalled(handle native.Handle, timeoutMillis uint32) (id uint32) {
	id = f.NextID()
	frame := (&native.Produce{Handle: handle, TimeoutMillis: timeoutMillis}).AppendFrame(nil, id)
	frame[0] = byte(nativeapi.OpStalledProduce)
	f.SendBytes(frame)
	return id
}

func TestAWaitingAckHoldsUpOnlyItsHandle(t *testing.T) {
	f := start(t, 2)
	stalled := f.produceStalled(0, 0)
	// Its handle is put to another use, and then to none.
	f.Open(0, f.topic.Name, 1)
	behind, refused := f.NextID(), f.NextID()
	request := plain(0, "v")
	f.SendBytes(request.AppendFrame(nil, behind))
	f.Do(native.OpRelease, new(native.Handle(0)), &native.Empty{})
	f.SendBytes(request.AppendFrame(nil, refused))

	expectEqual(t, "offset on another handle", f.Produce(plain(1, "v"))[0].BaseOffset, 1)
	f.expectSilence()

	f.connect(f.broker.NativeAddr, 0, 1).write(0, 1, 1)
	for _, id := range []uint32{stalled, behind, refused} {
		answer := f.Next()
		expectEqual(t, "next answer", answer.ID, id)
		expectEqual(t, "failed", answer.Failed(), id == refused)
	}
}

func TestAWaitingAckEndsWithItsTimeoutOrItsPartition(t *testing.T) {
	f := start(t, 3)
	patient, late, soon := f.produceStalled(0, math.MaxUint32), f.produceStalled(1, 40), f.produceStalled(2, 1)
	for _, id := range []uint32{soon, late} {
		expectCode(t, f.Failure(f.Await(id)).Code, errcode.RequestTimedOut)
	}
	f.expectSilence()
	f.Do(native.OpDeleteTopic, &native.DeleteTopic{Name: f.topic.Name}, &native.Empty{})
	expectCode(t, f.Failure(f.Await(patient)).Code, errcode.UnknownTopicOrPartition)
}
