package faults

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func nativeFrame(op native.Opcode, m native.Message) []byte {
	frame, _ := native.AppendFrame(nil, op, 1, m) // every string here is short
	return frame
}

func TestStalledNativeClientsLeaveOthersServed(t *testing.T) {
	const backlog = "backlog"
	hello := append([]byte(native.Magic), nativeFrame(native.OpHello, &native.Hello{MinVersion: 1, MaxVersion: 1})...)
	open := func(handle native.Handle) []byte {
		return nativeFrame(native.OpOpen, &native.Open{Handle: handle, Topic: backlog})
	}
	subscriptions := func(creditBytes uint32) (frames []byte) {
		for handle := range native.Handle(50) {
			frames = slices.Concat(frames, open(handle), nativeFrame(native.OpSubscribe, &native.Read{Handle: handle, LastEpoch: -1, Bytes: creditBytes}))
		}
		return frames
	}
	for _, tc := range []struct {
		name   string
		frames []byte
	}{
		{"subscribers without credit", subscriptions(0)},
		{"subscribers with endless credit", subscriptions(math.MaxUint32)},
		{"small fetches", append(open(0), bytes.Repeat(nativeFrame(native.OpFetch, &native.Read{LastEpoch: -1, Bytes: 1000}), 5000)...)},
		{"wide metadata answers", bytes.Repeat(nativeFrame(native.OpMetadata, &native.MetadataQuery{All: true}), 5000)},
		{"an unfinished frame", append(native.Header{Opcode: native.OpProduce, PayloadBytes: maxFrameBytes}.Append(nil), make([]byte, 2<<20)...)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			broker := fixture.Penstock(t, harness.PenstockOptions{})
			fixture.CreateTopic(t, broker, "wide", 1000, nil)
			writer := newBystander(t, broker, backlog, nil)
			writer.roundTrip(10, 700)
			writer.roundTrip(16, largeValueBytes)
			testCrowd(t, broker, slices.Concat(hello, tc.frames))
		})
	}
}

// nativeRoundTrips has a new native client create a topic, and get its records pushed back.
func nativeRoundTrips(t *testing.T, broker *harness.Process) {
	t.Helper()
	c := brokertest.DialNative(t, broker.NativeAddr, 0)
	c.Do(native.OpCreateTopic, &native.CreateTopic{Name: "pushed", Partitions: 1, ReplicationFactor: 1}, &native.Topic{})
	c.Open(0, "pushed", 0)
	subscription := c.Send(native.OpSubscribe, &native.Read{LastEpoch: -1, Bytes: math.MaxUint32})
	c.Await(subscription)
	for offset, valueBytes := range []int{100, largeValueBytes, 100, largeValueBytes} {
		sent := brokertest.Batch(batch.Options{}, strings.Repeat("v", valueBytes))
		result := c.Produce(native.Produce{Batch: sent})[0]
		pushed := batch.Batch(c.Records(c.Await(subscription)).Batches)
		if result.Code != 0 || len(pushed) != len(sent) || !pushed.CRCValid() || pushed.BaseOffset() != int64(offset) {
			t.Fatalf("record %d: the produce gave %+v, and %d of %d bytes were pushed", offset, result, len(pushed), len(sent))
		}
	}
}
