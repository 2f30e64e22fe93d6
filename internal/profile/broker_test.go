package profile

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

func batchOf(valueBytes int) batch.Batch {
	return brokertest.Batch(batch.Options{}, strings.Repeat("v", valueBytes))
}

func profileSelf(t *testing.T) *Session {
	t.Helper()
	return startSession(t, Options{PID: os.Getpid(), SampleEvery: 1, Slow: time.Nanosecond})
}

func TestCountsEqualTheRequestsSent(t *testing.T) {
	const rounds, pipelined = 20, 7
	requireProbes(t)
	b := brokertest.StartPenstock(t, nil)
	// Answers to the one wait for syncs, and those to the other do not.
	topics := []brokertest.Topic{b.CreateTopic(1), b.CreateTopic(1, "flush.messages", "1")}
	pushed := b.CreateTopic(1)
	s := profileSelf(t)

	conn, nativeConn, subscriber := b.Dial(), b.DialNative(), brokertest.DialNative(t, b.NativeSocket, 0)
	subscriber.Open(0, pushed.Name, 0)
	subscriber.Await(subscriber.Send(native.OpSubscribe, &native.Read{LastEpoch: -1, Bytes: 1 << 20}))
	small := batchOf(100)
	for handle, topic := range topics {
		nativeConn.Open(native.Handle(handle), topic.Name, 0)
		for range rounds {
			produce, unanswered := topic.ProduceRequest(kafka.ProduceMaxVersion, small), topic.ProduceRequest(kafka.ProduceMaxVersion, batchOf(300<<10))
			unanswered.Acks = 0
			fetch, metadata := topic.FetchRequest(kafka.FetchMaxVersion, 0), &kmsg.MetadataRequest{Version: 12}
			conn.Send(append(slices.Repeat([]kmsg.Request{produce}, pipelined), unanswered, fetch, metadata)...)
			for range pipelined + 2 {
				conn.ReceiveFrame()
			}
			conn.Append(pushed, "x")
			subscriber.Next()

			nativeConn.Produce(slices.Repeat([]native.Produce{{Handle: native.Handle(handle), Acks: native.AckAll, Batch: small}}, pipelined)...)
			nativeConn.Await(nativeConn.Send(native.OpFetch, &native.Read{Handle: native.Handle(handle), LastEpoch: -1, Bytes: 1}))
			nativeConn.Await(nativeConn.Send(native.OpInitProducer, &native.Empty{}))
			nativeConn.Await(nativeConn.Send(native.OpPing, &native.Empty{}))
		}
	}

	each := rounds * len(topics)
	want := map[operationKey]int{
		{report.Kafka, "Produce"}: each * (pipelined + 2), {report.Kafka, "Fetch"}: each, {report.Kafka, "Metadata"}: each,
		{report.Native, "Produce"}: each * pipelined, {report.Native, "Fetch"}: each, {report.Native, "Push"}: each,
		{report.Native, "InitProducer"}: each, {report.Native, "Ping"}: each,
		{report.Native, "Hello"}: 2, {report.Native, "Open"}: 3, {report.Native, "Subscribe"}: 1,
	}
	var r *report.Report
	for key, count := range want {
		r, _ = awaitCount(t, s, key.protocol, key.name, count)
	}
	for _, op := range r.Operations {
		if count := uint64(want[operationKey{op.Protocol, op.Name}]); op.Total.Count != count || op.Requests != count {
			t.Errorf("%s %s: %d timed and %d counted, of %d sent", op.Protocol, op.Name, op.Total.Count, op.Requests, count)
		}
	}
	if r.Method.Lost != 0 || r.Method.SampleEvery != 1 {
		t.Errorf("the method is %+v", r.Method)
	}
	for key, stages := range map[operationKey][]report.Stage{
		{report.Kafka, "Produce"}:  {report.Read, report.Decode, report.Validate, report.Append, report.SyncWait, report.Encode, report.Write},
		{report.Native, "Produce"}: {report.Read, report.Decode, report.Validate, report.Append, report.SyncWait, report.Encode, report.Write},
		{report.Kafka, "Fetch"}:    {report.Read, report.Decode, report.Handle, report.Encode, report.Sendfile},
		{report.Kafka, "Metadata"}: {report.Read, report.Queue, report.Decode, report.Handle, report.Encode, report.Write},
		{report.Native, "Push"}:    {report.Queue, report.Handle, report.Encode, report.Write},
	} {
		for _, stage := range stages {
			if stageIn(operationIn(r, key.protocol, key.name), stage).Count == 0 {
				t.Errorf("%v has no %s", key, stage)
			}
		}
	}
}

func TestOverheadCountsEveryByteOnTheWire(t *testing.T) {
	requireProbes(t)
	b := brokertest.StartPenstock(t, nil)
	topic, conn, nativeConn, data := b.CreateTopic(1), b.Dial(), b.DialNative(), batchOf(100)
	nativeConn.Open(0, topic.Name, 0)
	s := profileSelf(t)

	wireBytes := map[operationKey]int{}
	for _, request := range []kmsg.Request{topic.ProduceRequest(kafka.ProduceMaxVersion, data), topic.FetchRequest(kafka.FetchMaxVersion, 0)} {
		frame := conn.Frames(request)
		conn.SendBytes(frame)
		wireBytes[operationKey{report.Kafka, kmsg.NameForKey(request.Key())}] = len(frame) + 8 + len(conn.ReceiveFrame())
	}
	frame := (&native.Produce{Acks: native.AckAll, Batch: data}).AppendFrame(nil, nativeConn.NextID())
	nativeConn.SendBytes(frame)
	wireBytes[operationKey{report.Native, "Produce"}] = len(frame) + native.HeaderBytes + len(nativeConn.Next().Payload)

	r := await(t, s, "all three", func(r *report.Report) bool { return len(r.Overhead) == len(wireBytes) })
	for _, o := range r.Overhead {
		if framing := wireBytes[operationKey{o.Protocol, o.Operation}] - len(data); o.RecordBytes != float64(len(data)) || o.FramingBytes != float64(framing) {
			t.Errorf("got %+v, want %d bytes of records and %d of framing", o, len(data), framing)
		}
	}
}

func stageSum(op report.Operation) (sum time.Duration) {
	for _, stage := range op.Stages {
		sum += stage.Sum
	}
	return sum
}

// The stages come from the kernel's clock readings, and what they are held against from the broker's or the client's.
func TestStagesAddUpToTheTimeInTheBroker(t *testing.T) {
	const tolerance = 0.1
	requireProbes(t)
	b := brokertest.StartPenstock(t, nil)
	s, conn := profileSelf(t), b.Dial()
	metrics := &metricsSource{url: "http://" + b.AdminAddr + "/metrics"}

	// The broker's own timer starts at the read, so it has only some of the queueing.
	for name, topic := range map[string]brokertest.Topic{"at work": b.CreateTopic(1), "waiting for syncs": b.CreateTopic(1, "flush.messages", "1")} {
		const requests = 20
		// Validation walks every record, so the work is long beside the probes.
		data := brokertest.Batch(batch.Options{Compression: batch.Gzip}, slices.Repeat([]string{"value"}, 20_000)...)
		totals := func(count uint64) (stages, queued, own time.Duration, counted uint64) {
			_, op := awaitCount(t, s, report.Kafka, "Produce", int(count))
			brokertest.Eventually(t, "the metrics have every request", func() bool {
				scraped, err := metrics.scrape(t.Context())
				h := scraped[operationKey{report.Kafka, "Produce"}]
				own = seconds(h.GetSampleSum())
				return err == nil && h.GetSampleCount() == op.Total.Count
			})
			return stageSum(op), stageIn(op, report.Queue).Sum, own, op.Total.Count
		}
		bestOf(t, name, func() bool {
			stagesBefore, queuedBefore, ownBefore, count := totals(0)
			for range requests {
				conn.Produce(topic, data)
			}
			stages, queued, own, _ := totals(count + requests)
			stages, queued, own = stages-stagesBefore, queued-queuedBefore, own-ownBefore
			t.Logf("%s: the stages come to %v, %v of it queued, and the broker's timer to %v", name, stages, queued, own)
			return stages.Seconds() >= (1-tolerance)*own.Seconds() && (stages-queued).Seconds() <= (1+tolerance)*own.Seconds()
		})
	}

	poll, polls := b.CreateTopic(1).FetchRequest(kafka.FetchMaxVersion, 0), 0
	poll.MaxWaitMillis = 200
	var before report.Operation
	bestOf(t, "in a long poll", func() bool {
		began := time.Now()
		brokertest.Do[*kmsg.FetchResponse](conn, poll)
		took := time.Since(began)
		polls++
		_, op := awaitCount(t, s, report.Kafka, "Fetch", polls)
		stages, polled := stageSum(op)-stageSum(before), stageIn(op, report.LongPoll).Sum-stageIn(before, report.LongPoll).Sum
		before = op
		t.Logf("the stages come to %v, %v of it in the long poll, and the client waited %v", stages, polled, took)
		return math.Abs(stages.Seconds()/took.Seconds()-1) <= tolerance && polled >= 190*time.Millisecond
	})
}

// bestOf allows for a crowded machine, where another process may take any one measurement's time.
func bestOf(t *testing.T, what string, holds func() bool) {
	t.Helper()
	const attempts = 10
	for range attempts {
		if holds() {
			return
		}
	}
	t.Errorf("%s: wrong in all of %d attempts", what, attempts)
}
