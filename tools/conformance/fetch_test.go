//go:build conformance

package conformance

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// forever is a wait that the test does not outlast: a fetch that sits it out fails.
const forever = 10 * timeoutMillis

func waiting(minBytes, maxWaitMillis int32) func(*kmsg.FetchRequest) {
	return func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = minBytes, maxWaitMillis }
}

func inSession(id, epoch int32) func(*kmsg.FetchRequest) {
	return func(r *kmsg.FetchRequest) { r.SessionID, r.SessionEpoch = id, epoch }
}

// filled returns a topic with three batches in each partition, of two records and 379 bytes each.
func (s session) filled(base string, partitions int32) topic {
	t := s.topic(base, partitions)
	for partition := range 3 * partitions {
		s.aside().do(t.produce(partition%partitions, s.plain(strings.Repeat("x", 150), strings.Repeat("y", 150))))
	}
	return t
}

var fetchScenarios = []scenario{
	{name: "offsets in and out of range", run: func(s session) {
		t, empty := s.filled("t", 1), s.topic("empty", 1)
		for range s.versions(kmsg.Fetch) {
			for _, offset := range []int64{-1, 0, 3, 6, 7} {
				s.do(t.fetch(0, offset))
			}
			s.do(fetch(t.from(1, 0), empty.from(0, 0), s.missingTopic().from(0, 0), t.from(0, 4), t.from(-1, 0)))
			s.do(with(fetch(t.from(0, 5), empty.from(0, 1), t.from(1, 0)), func(r *kmsg.FetchRequest) { r.IsolationLevel = readCommitted }))
			s.do(fetch(t.from(0, 0), t.from(0, 4)))
		}
	}},
	{name: "size limits are soft once", run: func(s session) {
		t := s.filled("t", 3)
		for _, partitionBytes := range []int32{0, 1, 378, 379, 758, ampleBytes} {
			for _, requestBytes := range []int32{0, 1, 379, 758, 1137, ampleBytes} {
				request := fetch(t.from(2, 6), t.from(1, 1), t.from(0, 0))
				for i := range request.Topics {
					request.Topics[i].Partitions[0].PartitionMaxBytes = partitionBytes
				}
				request.MaxBytes = requestBytes
				s.do(request)
			}
		}
	}},
	{name: "long poll", run: func(s session) {
		t := s.topic("t", 2)
		s.do(with(t.fetch(0, 0), waiting(1, 50)))
		s.do(with(t.fetch(0, 0), waiting(0, forever)))
		s.do(with(fetch(), waiting(1, forever)))
		s.do(with(fetch(t.from(0, 0), t.from(1, 5)), waiting(1, forever)))
		s.at(12).do(with(fetch(t.from(0, 0), t.from(2, 0)), waiting(1, 50)))

		// Neither batch is enough alone.
		parked := s.as("consumer").send(with(fetch(t.from(0, 0), t.from(1, 0)), waiting(100, forever)))
		s.do(t.produce(0, s.plain("a")))
		s.do(t.produce(1, s.plain("b")))
		parked.receive()
		s.do(with(t.fetch(0, 0), waiting(1000, 50)))
	}},
	{name: "session ids and epochs", run: func(s session) {
		t := s.filled("t", 1)
		s.since(kmsg.Fetch, 7)
		for range s.versions(kmsg.Fetch) {
			id := ask[*kmsg.FetchResponse](s, with(t.fetch(0, 6), inSession(0, 0))).SessionID
			s.do(with(fetch(), inSession(id, 2)))
			s.do(with(fetch(), inSession(id, 1)))
			s.do(with(fetch(), inSession(id, 1)))
			s.do(with(fetch(), inSession(id^1, 2)))
			s.do(with(fetch(), inSession(0, 2)))
			replacement := ask[*kmsg.FetchResponse](s, with(t.fetch(0, 6), inSession(id, 0))).SessionID
			s.do(with(fetch(), inSession(id, 2)))
			s.do(with(t.fetch(0, 6), inSession(replacement, -1)))
			s.do(with(fetch(), inSession(replacement, 1)))
			s.do(with(fetch(), inSession(0, 0)))
		}
		id := ask[*kmsg.FetchResponse](s.at(12), with(t.fetch(0, 6), inSession(0, 0))).SessionID
		s.at(13).do(with(fetch(), inSession(id, 1)))
		s.as("another connection").expecting(sessionPerConnection).at(12).do(with(fetch(), inSession(id, 1)))
	}},
	{name: "incremental fetches carry only news", run: func(s session) {
		for _, version := range []int16{7, 12, 13, 18} {
			t := s.filled(fmt.Sprint("t", version), 3)
			id := ask[*kmsg.FetchResponse](s.at(version), with(fetch(t.from(0, 6), t.from(1, 6)), inSession(0, 0))).SessionID
			epoch := int32(0)
			next := func(request *kmsg.FetchRequest) {
				epoch++
				s.at(version).do(with(request, inSession(id, epoch)))
			}
			next(fetch())
			s.do(t.produce(1, s.plain("news")))
			next(fetch())
			next(t.fetch(1, 7))
			next(t.fetch(2, 6))
			next(t.fetch(3, 0))
			next(fetch())
			next(with(fetch(), t.forget(3)))

			// With room for one batch, the partitions take turns.
			small := func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }
			next(with(fetch(t.from(0, 0), t.from(1, 0), t.from(2, 0)), small))
			for range 4 {
				next(with(fetch(), small))
			}
			s.do(deleteTopics(t.name))
			s := s
			if version >= 13 {
				s = s.expecting(deletedInSession)
			}
			epoch++
			s.at(version).do(with(fetch(), inSession(id, epoch)))
			s.topic(strings.TrimPrefix(t.name, s.prefix), 1)
			epoch++
			s.at(version).do(with(fetch(), inSession(id, epoch)))
			next(with(fetch(), t.forget(0, 1, 2)))
			next(fetch())
		}
	}},
	{name: "leader epochs are checked", run: func(s session) {
		t := s.filled("t", 1)
		for _, epoch := range []int32{-2, -1, 0, 1} {
			s.at(11).do(with(t.fetch(0, 4), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
			s.at(17).do(with(t.fetch(0, 4), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
			s.at(5).do(with(t.listOffsets(0, latest), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
			for range s.versions(kmsg.OffsetForLeaderEpoch) {
				s.do(t.endOfEpoch(0, epoch, 0))
				s.do(t.endOfEpoch(0, -1, epoch))
			}
		}
		s.do(t.endOfEpoch(1, -1, 0))
		s.do(s.missingTopic().endOfEpoch(0, -1, 0))
		s.do(s.topic("empty", 1).endOfEpoch(0, 0, 0))
	}},
	{name: "a fetch from a diverged log", run: func(s session) {
		t := s.filled("t", 1)
		s.since(kmsg.Fetch, 12)
		for _, lastEpoch := range []int32{0, 1} {
			for _, offset := range []int64{4, 9} {
				s.do(with(with(t.fetch(0, offset), waiting(1, forever)), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].LastFetchedEpoch = lastEpoch }))
			}
		}
	}},
	{name: "requests that claim to be from a replica", run: func(s session) {
		t := s.filled("t", 1)
		for _, replica := range []int32{-2, 77} {
			for _, version := range []int16{8, 12, 17} {
				s := s.at(version)
				if replica >= 0 && version >= 16 {
					s = s.expecting(claimedReplica)
				}
				s.do(with(t.fetch(0, 4), func(r *kmsg.FetchRequest) {
					if r.ReplicaID = replica; version >= 15 {
						r.ReplicaState.ID = replica
					}
				}))
			}
			s.do(with(t.listOffsets(0, latest), func(r *kmsg.ListOffsetsRequest) { r.ReplicaID = replica }))
		}
	}},
	{name: "an unknown isolation level", run: func(s session) {
		t := s.filled("t", 1)
		request := with(t.fetch(0, 4), func(r *kmsg.FetchRequest) { r.IsolationLevel = 2 })
		s.at(6).do(request)
		s.expecting(unknownIsolation).at(13).do(request)
		s.at(5).do(with(t.listOffsets(0, latest), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 2 }))
	}},
	{name: "special timestamps", run: func(s session) {
		t, empty := s.filled("t", 1), s.topic("empty", 1)
		for range s.versions(kmsg.ListOffsets) {
			for timestamp := int64(-7); timestamp <= 0; timestamp++ {
				s.do(with(t.listOffsets(0, timestamp), func(r *kmsg.ListOffsetsRequest) {
					r.Topics = append(r.Topics, empty.listOffsets(0, timestamp).Topics[0], s.missingTopic().listOffsets(0, timestamp).Topics[0])
				}))
			}
			s.do(with(t.listOffsets(0, latest), func(r *kmsg.ListOffsetsRequest) {
				r.Topics = append(r.Topics, t.listOffsets(0, earliest).Topics[0], t.listOffsets(1, earliest).Topics[0])
			}))
		}
	}},
	{name: "time lookups are exact to the record", run: func(s session) {
		t, first := s.topic("t", 1), s.recordMillis
		for _, codec := range codecs[:4] {
			records := s.records("a", "b", "c")
			records[1].Timestamp, records[2].Timestamp = records[2].Timestamp, records[1].Timestamp
			s.do(t.produce(0, build(batch.Options{Compression: codec}, records)))
		}
		s.do(t.produce(0, build(batch.Options{}, []batch.Record{{Timestamp: first}, {Timestamp: s.recordMillis}})))
		for timestamp := first; timestamp <= s.recordMillis+5; timestamp += 5 {
			s.do(t.listOffsets(0, timestamp))
		}
		s.do(t.listOffsets(0, math.MaxInt64))
		s.at(7).do(t.listOffsets(0, maxTimestamp))
	}},
	{name: "DeleteRecords keeps the offsets", run: func(s session) {
		compacted := s.topic("compacted", 1, "cleanup.policy=compact")
		for version := range s.versions(kmsg.DeleteRecords) {
			t := s.filled(fmt.Sprint("t", version), 1)
			for _, offset := range []int64{0, 3, 1, 7, -2, -1} {
				s.do(t.deleteRecords(0, offset))
				s.do(t.listOffsets(0, earliest))
				s.do(t.listOffsets(0, 0))
				s.do(t.fetch(0, 2))
				s.do(t.fetch(0, 3))
			}
			s.expecting(readableMaxTimestamp).at(7).do(t.listOffsets(0, maxTimestamp))
			s.do(t.produce(0, s.plain("after")))
			s.at(7).do(t.listOffsets(0, maxTimestamp))
			s.do(t.endOfEpoch(0, -1, 0))
			s.do(t.deleteRecords(1, 0))
			s.do(s.missingTopic().deleteRecords(0, 0))
			s.do(compacted.deleteRecords(0, 0))
		}
		s.do(s.topic("both", 1, "cleanup.policy=compact,delete").deleteRecords(0, 0))
		s.do(s.topic("neither", 1, "cleanup.policy=").deleteRecords(0, 0))
	}},
}

func (t topic) forget(partitions ...int32) func(*kmsg.FetchRequest) {
	return func(r *kmsg.FetchRequest) {
		r.ForgottenTopics = append(r.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: t.name, TopicID: t.id, Partitions: partitions})
	}
}
