//go:build conformance

package conformance

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

var codecs = []batch.Compression{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// damages are ways to spoil a batch of at least two records.
var damages = []func([]byte) []byte{
	func([]byte) []byte { return []byte{} },
	func(b []byte) []byte { return b[:len(b)-1] },
	func(b []byte) []byte { return b[:30] },
	func(b []byte) []byte { return b[:5] },
	func(b []byte) []byte { return slices.Concat(b, b) },
	func(b []byte) []byte { return slices.Concat(b[:len(b)-1], []byte{^b[len(b)-1]}) },
	forging(func(h *kmsg.RecordBatch) { h.Magic = 1 }),
	forging(func(h *kmsg.RecordBatch) { h.Magic = 3 }),
	forging(func(h *kmsg.RecordBatch) { h.FirstOffset = 7 }),
	forging(func(h *kmsg.RecordBatch) { h.Attributes |= 0x20 }),
	forging(func(h *kmsg.RecordBatch) { h.Attributes |= 0x08 }),
	forging(func(h *kmsg.RecordBatch) { h.LastOffsetDelta++ }),
	forging(func(h *kmsg.RecordBatch) { h.NumRecords++ }),
	forging(func(h *kmsg.RecordBatch) { h.NumRecords, h.LastOffsetDelta = h.NumRecords-1, h.LastOffsetDelta-1 }),
	forging(func(h *kmsg.RecordBatch) { h.NumRecords, h.LastOffsetDelta, h.Records = 0, -1, nil }),
	forging(func(h *kmsg.RecordBatch) { h.ProducerID, h.ProducerEpoch, h.FirstSequence = madeUpProducer, 0, -1 }),
}

// madeUpProducer is an id that no broker has given out.
const madeUpProducer = 1 << 40

func forging(edit func(*kmsg.RecordBatch)) func([]byte) []byte {
	return func(b []byte) []byte { return forge(b, edit) }
}

var produceScenarios = []scenario{
	{name: "every codec in each Produce version", run: func(s session) {
		t := s.topic("t", 2)
		for range s.versions(kmsg.Produce) {
			for _, codec := range codecs {
				records := s.records("k=v", "no key", "tombstone=", "")
				records[0].Headers = []batch.Header{{Key: []byte("h"), Value: []byte("1")}, {Key: []byte("h")}}
				s.do(t.produce(0, build(batch.Options{Compression: codec}, records)))
			}
			s.do(produce(t.batchFor(1, s.plain("a")), t.batchFor(2, s.plain("b")), t.batchFor(-1, s.plain("c")), s.missingTopic().batchFor(0, s.plain("d"))))
		}
		for range s.versions(kmsg.Fetch) {
			s.do(fetch(t.from(0, 100), t.from(1, 0)))
		}
	}},
	{name: "acks", run: func(s session) {
		t := s.topic("t", 1)
		for range s.versions(kmsg.Produce) {
			for _, acks := range []int16{-1, 1, 2, -2} {
				s.do(with(produce(t.batchFor(0, s.plain("a")), s.missingTopic().batchFor(0, s.plain("b"))), func(r *kmsg.ProduceRequest) { r.Acks = acks }))
			}
			s.produceUnacknowledged(t.produce(0, s.plain("silent")))
			s.produceUnacknowledged(produce(t.batchFor(0, s.plain("kept")), t.batchFor(1, s.plain("lost"))))
		}
		s.do(t.produce(0, s.plain("last")))
		s.do(t.fetch(0, 0))
	}},
	{name: "odd Produce requests", run: func(s session) {
		t := s.topic("t", 1)
		for range s.versions(kmsg.Produce) {
			s.do(topic{name: s.name("no spaces")}.produce(0, s.plain("a")))
			s.do(produce(kmsg.ProduceRequestTopic{Topic: t.name, TopicID: t.id}))
			s.do(produce())
		}
		s.expecting(repeatedPartition).do(produce(t.batchFor(0, s.plain("first")), t.batchFor(0, s.plain("second"))))
	}},
	{name: "internal topics refuse writes", run: func(s session) {
		s.aside().do(findCoordinator(groupKey, s.name("g")))
		s.awaitMetadata()
		for range s.versions(kmsg.Produce) {
			s.do(s.existing("__consumer_offsets").produce(0, s.plain("k=v")))
		}
	}},
	{name: "damaged batches", run: func(s session) {
		t := s.topic("t", 1)
		s.do(t.produce(0, s.plain("first")))
		s.since(kmsg.Produce, 7)
		for _, codec := range []batch.Compression{batch.None, batch.LZ4} {
			for _, damage := range damages {
				s.do(t.produce(0, damage(build(batch.Options{Compression: codec}, s.records("a", "b")))))
			}
		}
		s.do(t.fetch(0, 0))
	}},
	{name: "batches that no client writes", run: func(s session) {
		t := s.topic("t", 1)
		s.since(kmsg.Produce, 8)
		s.do(t.produce(0, forge(s.plain("a"), func(h *kmsg.RecordBatch) { h.Attributes |= 7 })))
		s.do(t.produce(0, forge(s.plain("a"), func(h *kmsg.RecordBatch) { h.NumRecords, h.LastOffsetDelta = 2, 1 })))
		for _, codec := range codecs[1:] {
			s.do(t.produce(0, forge(s.plain("not compressed"), func(h *kmsg.RecordBatch) { h.Attributes |= int16(codec) })))
		}
		s.do(t.produce(0, forge(s.plain("a", "b"), func(h *kmsg.RecordBatch) { h.Records = h.Records[1:] })))
		s.expecting(severalFaults).do(with(t.produce(0, []byte{}), func(r *kmsg.ProduceRequest) { r.Acks = 3 }))
		s = s.expecting(stricterBatches)
		s.do(t.produce(0, append(s.plain("a"), 0, 0, 0)))
		s.do(t.produce(0, forge(s.plain("a", "b"), func(h *kmsg.RecordBatch) { h.Records = bytes.Repeat(h.Records[:len(h.Records)/2], 2) })))
	}},
	{name: "the broker stamps the batch and recomputes its largest timestamp", run: func(s session) {
		t := s.topic("t", 1)
		for _, codec := range codecs[:4] {
			for _, claimed := range []int64{-1, 0, math.MaxInt64} {
				records := s.records("a", "b", "c")
				records[1].Timestamp += 15
				s.do(t.produce(0, forge(build(batch.Options{Compression: codec}, records), func(h *kmsg.RecordBatch) {
					h.MaxTimestamp, h.PartitionLeaderEpoch = claimed, 42
				})))
				s.at(7).do(t.listOffsets(0, maxTimestamp))
			}
		}
		s.do(t.fetch(0, 0))
	}},
	{name: "LogAppendTime", run: func(s session) {
		t := s.topic("t", 1, "message.timestamp.type=LogAppendTime", "message.timestamp.before.max.ms=1000")
		for version := range s.versions(kmsg.Produce) {
			s.do(t.produce(0, build(batch.Options{Compression: codecs[version%4]}, s.records("a", "b"))))
		}
		s.do(t.fetch(0, 0))
		s.do(t.listOffsets(0, s.recordMillis))
	}},
	{name: "topic rules have their own codes", run: func(s session) {
		small, compacted := s.topic("small", 1, "max.message.bytes=200"), s.topic("compacted", 1, "cleanup.policy=compact")
		punctual := s.topic("punctual", 1, "message.timestamp.before.max.ms=60000")
		for version := range s.versions(kmsg.Produce) {
			options := batch.Options{Compression: codecs[version%4]}
			s.do(small.produce(0, s.plain(strings.Repeat("x", 130))))
			s.do(small.produce(0, s.plain(strings.Repeat("x", 131))))
			s.do(small.produce(0, build(batch.Options{Compression: batch.Gzip}, s.records(strings.Repeat("x", 2000)))))
			s.do(compacted.produce(0, build(options, s.records("k=v", "keyless", "k=", "keyless"))))
			s.do(punctual.produce(0, build(options, s.records("old", "old"))))
			early := s.records("k=on time", "k=tomorrow", "keyless")
			early[1].Timestamp += (24 * time.Hour).Milliseconds()
			s.do(compacted.produce(0, build(options, early)))
			s.do(punctual.produce(0, build(options, []batch.Record{{Timestamp: -1}})))
		}
		t := s.topic("default", 1)
		const batchOverheadBytes = 72
		s.do(t.produce(0, s.plain(strings.Repeat("x", 1048588-batchOverheadBytes))))
		s.do(t.produce(0, s.plain(strings.Repeat("x", 1048589-batchOverheadBytes))))
		s.do(s.topic("segments", 1, "segment.bytes=1048576").produce(0, s.plain(strings.Repeat("x", 1048577-batchOverheadBytes))))
	}},
	{name: "min.insync.replicas is capped at the replica count", run: func(s session) {
		t := s.topic("t", 1, "min.insync.replicas=5")
		s.do(t.produce(0, s.plain("a")))
		s.do(t.fetch(0, 0))
	}},
	{name: "compression.type recompresses", run: func(s session) {
		s.since(kmsg.Produce, 7)
		s.since(kmsg.Fetch, 10)
		t := s.topic("t", 1)
		for _, target := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd", "producer"} {
			s.do(t.alter("compression.type=" + target))
			for _, codec := range codecs {
				s.do(t.produce(0, build(batch.Options{Compression: codec}, s.records("k=v", "w"))))
			}
		}
		s.do(t.fetch(0, 0))
		s.do(t.alter("compression.type=zstd"))
		s.at(6).do(t.produce(0, s.plain("a")))
		s.at(9).do(t.fetch(0, 0))
	}},
	{name: "a duplicate is a success", run: func(s session) {
		t, p := s.topic("t", 1), s.idempotentProducer()
		var sent [][]byte
		for sequence := range int32(7) {
			sent = append(sent, p.batch(2*sequence, s.records("a", "b")))
			s.do(t.produce(0, sent[sequence]))
		}
		for _, again := range sent {
			s.do(t.produce(0, again))
		}
		s.do(t.produce(0, p.batch(12, s.records("shorter"))))
		s.do(t.fetch(0, 0))
		s.do(t.describeProducers(0))
	}},
	{name: "sequence and epoch errors", run: func(s session) {
		t, p := s.topic("t", 1), s.idempotentProducer()
		s.expecting(firstSequence).do(s.topic("empty", 1).produce(0, p.batch(5, s.records("not from 0"))))
		s.do(t.produce(0, p.batch(0, s.records("a"))))
		s.do(t.produce(0, p.batch(2, s.records("gap"))))
		p.epoch = 2
		s.do(t.produce(0, p.batch(1, s.records("new epoch, not from 0"))))
		s.do(t.produce(0, p.batch(0, s.records("new epoch"))))
		p.epoch = 1
		s.do(t.produce(0, p.batch(0, s.records("old epoch"))))

		stranger := producer{id: madeUpProducer}
		s.do(t.produce(0, stranger.batch(math.MaxInt32-1, s.records("starts", "anywhere"))))
		s.do(t.produce(0, stranger.batch(0, s.records("wraps"))))
		stranger.id++
		s.do(t.produce(0, stranger.batch(math.MaxInt32, s.records("wraps", "inside"))))
		s.do(t.produce(0, stranger.batch(1, s.records("goes on"))))
		s.do(t.fetch(0, 0))
		for range s.versions(kmsg.DescribeProducers) {
			s.do(t.describeProducers(0, 1))
			s.do(s.missingTopic().describeProducers(0))
			s.do(topic{name: s.name("no spaces")}.describeProducers(0))
		}
	}},
}

// produceUnacknowledged sends with acks=0, and sees whether the connection still answers.
func (s session) produceUnacknowledged(request *kmsg.ProduceRequest) {
	request.Acks = 0
	s.send(request)
	s.to(s.route(request)).send(metadata()).receive()
}
