package behaviour

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// scene is one run of a behaviour: what is changed through writer is seen through reader.
type scene struct {
	*testing.T
	writer, reader port
	// Neither exists at the start.
	topic, group string
}

var behaviours = map[string]func(*scene){
	"a topic has the partitions and settings it was created with": func(s *scene) {
		settings := map[string]string{"retention.ms": "86400000", "cleanup.policy": "compact"}
		s.equal(s.writer.createTopic(s.topic, 3, settings), errcode.None)
		s.yields(3)(s.reader.partitionCount(s.topic, false))
		s.equal(s.reader.overrides(s.topic), settings)
		s.equal(s.reader.createTopic(s.topic, 1, nil), errcode.TopicAlreadyExists)
	},
	"a bad topic is refused": func(s *scene) {
		s.equal(s.writer.createTopic("a/b", 1, nil), errcode.InvalidTopic)
		s.equal(s.writer.createTopic(s.topic, 0, nil), errcode.InvalidPartitions)
		s.equal(s.writer.createTopic(s.topic, 1, map[string]string{"no.such": "1"}), errcode.InvalidConfig)
		s.fails(errcode.InvalidTopic)(s.reader.partitionCount("a/b", true))
	},
	"only metadata that asks for it creates a topic": func(s *scene) {
		s.fails(errcode.UnknownTopicOrPartition)(s.writer.produce(s.topic, 0, values("v")))
		s.fails(errcode.UnknownTopicOrPartition)(s.reader.partitionCount(s.topic, false))
		s.yields(1)(s.writer.partitionCount(s.topic, true))
		s.yields(1)(s.reader.partitionCount(s.topic, false))
	},
	"a deleted topic is gone, and its successor starts empty": func(s *scene) {
		s.create()
		s.write(0, values("v"))
		s.equal(s.writer.deleteTopic(s.topic), errcode.None)
		s.fails(errcode.UnknownTopicOrPartition)(s.reader.fetch(s.topic, 0, 1000))
		s.fails(errcode.UnknownTopicOrPartition)(s.reader.offsetAt(s.topic, -1))
		s.equal(s.reader.deleteTopic(s.topic), errcode.UnknownTopicOrPartition)
		s.create()
		s.write(0, values("v"))
	},
	"key, value, headers and timestamp arrive intact in every codec": func(s *scene) {
		s.create()
		for offset, codec := range []batch.Compression{0, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
			sent := batch.Record{
				Offset: int64(offset), Timestamp: 1234, Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 20_000),
				Headers: []batch.Header{{Key: []byte("h"), Value: []byte("1")}, {Key: []byte("null")}},
			}
			s.write(sent.Offset, batchOf(codec, sent))
			s.equal(s.firstRecord(sent.Offset), sent)
		}
	},
	"the time of append replaces the producer's where the topic says so": func(s *scene) {
		s.create("message.timestamp.type", "LogAppendTime")
		before := time.Now().UnixMilli()
		result, code := s.writer.produce(s.topic, 0, batchOf(0, batch.Record{Timestamp: 1}))
		s.equal(code == errcode.None && result.appendTimeMillis >= before, true)
		s.equal(s.firstRecord(0).Timestamp, result.appendTimeMillis)
	},
	"a bad batch is refused and leaves no trace": func(s *scene) {
		s.create("max.message.bytes", "1000", "cleanup.policy", "compact")
		damaged := values("v")
		damaged[len(damaged)-2]++
		s.fails(errcode.CorruptMessage)(s.writer.produce(s.topic, 0, damaged))
		s.fails(errcode.MessageTooLarge)(s.writer.produce(s.topic, 0, values(strings.Repeat("v", 1000))))
		s.fails(errcode.InvalidRecord)(s.writer.produce(s.topic, 0, values("no key")))
		s.fails(errcode.UnknownTopicOrPartition)(s.writer.produce(s.topic, 1, values("v")))
		s.yields(int64(0))(s.reader.offsetAt(s.topic, -1))
	},
	"an internal topic takes no writes": func(s *scene) {
		s.findGroup()
		s.fails(errcode.InvalidTopic)(s.writer.produce("__consumer_offsets", 0, values("v")))
	},
	"a retry is written once, and a gap or an old epoch is refused": func(s *scene) {
		s.create()
		id := s.writer.initProducer()
		sequenced := func(epoch int16, sequence int32) []byte {
			return brokertest.Batch(batch.Options{Idempotent: true, ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence}, "a", "b")
		}
		s.write(0, sequenced(1, 0))
		s.write(2, sequenced(1, 2))
		s.write(0, sequenced(1, 0))
		s.fails(errcode.OutOfOrderSequenceNumber)(s.writer.produce(s.topic, 0, sequenced(1, 5)))
		s.fails(errcode.InvalidProducerEpoch)(s.writer.produce(s.topic, 0, sequenced(0, 4)))
		s.yields(int64(4))(s.reader.offsetAt(s.topic, -1))
		s.equal(s.reader.initProducer() != id, true)
	},
	"an acknowledged record of a synced topic can be read at once": func(s *scene) {
		s.create("flush.messages", "1")
		for offset := range int64(3) {
			s.write(offset, values("v"))
			s.equal(s.firstRecord(offset).Offset, offset)
		}
	},
	"a fetch gives whole batches within its limit, and always one": func(s *scene) {
		s.create()
		batchBytes := len(values("a", "b"))
		for offset := int64(0); offset < 6; offset += 2 {
			s.write(offset, values("a", "b"))
		}
		for limitBytes, batches := range map[int]int{1: 1, 2*batchBytes + 1: 2, 1 << 20: 3} {
			got, code := s.reader.fetch(s.topic, 1, int32(limitBytes))
			s.equal([]any{len(got.batches), got.highWatermark, code}, []any{batches * batchBytes, int64(6), errcode.None})
		}
		atEnd, code := s.reader.fetch(s.topic, 6, 1000)
		s.equal(len(atEnd.batches) == 0 && code == errcode.None, true)
		s.fails(errcode.OffsetOutOfRange)(s.reader.fetch(s.topic, 7, 1000))
		s.fails(errcode.OffsetOutOfRange)(s.reader.fetch(s.topic, -1, 1000))
	},
	"offsets are found by position and by time": func(s *scene) {
		s.create("retention.ms", "-1")
		s.write(0, batchOf(batch.LZ4, batch.Record{Timestamp: 100}, batch.Record{Timestamp: 300}, batch.Record{Timestamp: 200}))
		for timestampMillis, offset := range map[int64]int64{-2: 0, -1: 3, -3: 1, 100: 0, 101: 1, 301: -1} {
			s.yields(offset)(s.reader.offsetAt(s.topic, timestampMillis))
		}
	},
	"a commit from outside a group is kept with its epoch and metadata": func(s *scene) {
		s.create()
		s.findGroup()
		outsider := &member{group: s.group, generation: -1}
		s.yields(position{-1, -1, ""})(s.reader.committed(s.group, s.topic))
		s.equal(s.writer.commit(outsider, s.topic, position{7, 3, "note"}), errcode.None)
		s.equal(s.writer.commit(outsider, s.topic, position{8, 3, strings.Repeat("m", 5000)}), errcode.OffsetMetadataTooLarge)
		s.equal(s.writer.commit(outsider, "missing", position{}), errcode.UnknownTopicOrPartition)
		s.yields(position{7, 3, "note"})(s.reader.committed(s.group, s.topic))
	},
	"a member joins, is fenced by generation, and leaves": func(s *scene) {
		s.create()
		s.findGroup()
		s.fails(errcode.GroupIDNotFound)(s.reader.groupState(s.group))
		s.equal(s.writer.join(&member{group: s.group, sessionTimeoutMillis: 1}), errcode.InvalidSessionTimeout)
		m := &member{group: s.group, sessionTimeoutMillis: 60_000}
		s.equal(s.writer.join(m), errcode.None)
		s.yields("share")(s.writer.sync(m, "share"))
		s.yields("Stable")(s.reader.groupState(s.group))
		s.equal(s.reader.heartbeat(m), errcode.None)
		s.equal(s.writer.commit(m, s.topic, position{offset: 1}), errcode.None)

		stale := &member{group: s.group, id: m.id, generation: m.generation - 1}
		s.equal(s.reader.heartbeat(stale), errcode.IllegalGeneration)
		s.equal(s.writer.commit(stale, s.topic, position{offset: 2}), errcode.IllegalGeneration)
		s.equal(s.writer.commit(&member{group: s.group, generation: -1}, s.topic, position{offset: 2}), errcode.UnknownMemberID)

		s.equal(s.writer.leave(m), errcode.None)
		s.equal(s.reader.leave(m), errcode.UnknownMemberID)
		s.yields("Empty")(s.reader.groupState(s.group))
		s.yields(position{offset: 1})(s.reader.committed(s.group, s.topic))
	},
}

func TestBothProtocols(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"offsets.topic.num.partitions": "2"})
	dial := map[string]func(*testing.T) port{
		"kafka":  func(t *testing.T) port { return kafkaPort{b.Dial().For(t)} },
		"native": func(t *testing.T) port { return nativePort{brokertest.DialNative(t, b.NativeAddr, 0)} },
	}
	for name, behaviour := range behaviours {
		for from, dialWriter := range dial {
			for to, dialReader := range dial {
				t.Run(name+"/"+from+" to "+to, func(t *testing.T) {
					behaviour(&scene{t, dialWriter(t), dialReader(t), brokertest.UniqueName("topic"), brokertest.UniqueName("group")})
				})
			}
		}
	}
}

func (s *scene) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %v, want %v", got, want)
	}
}

func (s *scene) yields(want any) func(any, errcode.Code) {
	return func(got any, code errcode.Code) {
		s.Helper()
		s.equal([]any{got, code}, []any{want, errcode.None})
	}
}

func (s *scene) fails(want errcode.Code) func(any, errcode.Code) {
	return func(_ any, code errcode.Code) {
		s.Helper()
		s.equal(code, want)
	}
}

// create makes the topic with one partition. settings are keys and values in turn.
func (s *scene) create(settings ...string) {
	s.Helper()
	byName := map[string]string{}
	for i := 0; i < len(settings); i += 2 {
		byName[settings[i]] = settings[i+1]
	}
	s.equal(s.writer.createTopic(s.topic, 1, byName), errcode.None)
}

func (s *scene) write(wantOffset int64, data []byte) {
	s.Helper()
	s.yields(produced{wantOffset, -1})(s.writer.produce(s.topic, 0, data))
}

func (s *scene) firstRecord(offset int64) (record batch.Record) {
	s.Helper()
	got, code := s.reader.fetch(s.topic, offset, 1)
	s.equal(code, errcode.None)
	var reader batch.Reader
	if err := reader.Reset(got.batches, 1<<20); err != nil || !reader.Next(&record) {
		s.Fatalf("no record at %d: %v, %v", offset, err, reader.Err())
	}
	return record
}

func (s *scene) findGroup() {
	s.Helper()
	s.equal(s.writer.findCoordinator(s.group), errcode.None)
	brokertest.Eventually(s, "the coordinator has loaded", func() bool {
		_, code := s.writer.committed(s.group, s.topic)
		return code == errcode.None
	})
}

func values(texts ...string) []byte { return brokertest.Batch(batch.Options{}, texts...) }

func batchOf(codec batch.Compression, records ...batch.Record) []byte {
	var builder batch.Builder
	for _, record := range records {
		builder.Add(&record)
	}
	return builder.Finish(batch.Options{Compression: codec})
}
