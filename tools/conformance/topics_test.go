//go:build conformance

package conformance

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func assigned(name string, replicas map[int32][]int32) kmsg.CreateTopicsRequestTopic {
	asked := newTopic(name, -1)
	for index := range int32(4) {
		if ids, listed := replicas[index]; listed {
			asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index, Replicas: ids})
		}
	}
	return asked
}

func replicated(asked kmsg.CreateTopicsRequestTopic, factor int16) kmsg.CreateTopicsRequestTopic {
	asked.ReplicationFactor = factor
	return asked
}

var topicScenarios = []scenario{
	{name: "CreateTopics and its errors", run: func(s session) {
		taken, home := s.topic("taken.name", 1), s.cluster.home()
		for version := range s.versions(kmsg.CreateTopics) {
			name := func(base string) string { return s.name(fmt.Sprint(base, version)) }
			request := createTopics(
				newTopic(name("defaults"), -1), replicated(newTopic(name("sized"), 2, "retention.ms=-1"), 1),
				assigned(name("assigned"), map[int32][]int32{0: {home}, 1: {home}}),
				newTopic(taken.name, 1), newTopic(s.name("taken_name"), 1),
				newTopic(name("no spaces"), 1), newTopic("", 1), newTopic("..", 1), newTopic(name(strings.Repeat("x", 250)), 1),
				newTopic(name("zero"), 0), newTopic(name("negative"), -2),
				replicated(newTopic(name("unreplicated"), 1), 0), replicated(newTopic(name("overreplicated"), 1), 9),
				newTopic(name("unknown"), 1, "no.such.setting=1"), newTopic(name("null"), 1, "retention.ms"), newTopic(name("bad"), 1, "retention.ms=soon"),
				assigned(name("stranger"), map[int32][]int32{0: {77}}), assigned(name("gap"), map[int32][]int32{0: {home}, 2: {home}}),
				assigned(name("doubled"), map[int32][]int32{0: {home, home}}), assigned(name("nobody"), map[int32][]int32{0: {}}),
				replicated(assigned(name("both"), map[int32][]int32{0: {home}}), 1),
				newTopic(name("twice"), 1), newTopic(name("twice"), 2),
			)
			for _, request.ValidateOnly = range []bool{true, false} {
				s.do(request)
				s.at(12).do(&kmsg.MetadataRequest{})
			}
			s.do(createTopics())
		}
	}},
	{name: "CreateTopics at the edges", run: func(s session) {
		s.do(createTopics(newTopic("__cluster_metadata", 1)))
		s.do(createTopics(newTopic(s.name("huge"), 10_001), newTopic(s.name("small"), 1)))
		s.expecting(collidingNames).at(4).do(createTopics(newTopic(s.name("a.b"), 1), newTopic(s.name("a_b"), 1)))
		s.expecting(zeroTimeout).at(4).do(with(createTopics(newTopic(s.name("hurried"), 1)), func(r *kmsg.CreateTopicsRequest) { r.TimeoutMillis = 0 }))
	}},
	{name: "DeleteTopics", run: func(s session) {
		for version := range s.versions(kmsg.DeleteTopics) {
			t := s.topic("t", 1)
			s.do(deleteTopics(t.name, t.name))
			s.do(deleteTopics(t.name, s.name("absent"), s.name("no spaces"), ""))
			s.do(deleteTopics())
			s.at(12).do(metadata(t.name))
			s.do(t.produce(0, s.plain("a")))
			if version < 6 {
				continue
			}
			a, b := s.topic("a", 1), s.topic("b", 1)
			for _, topics := range [][]kmsg.DeleteTopicsRequestTopic{
				{{}, {Topic: &a.name, TopicID: a.id}, {TopicID: t.id}},
				{{TopicID: a.id}, {TopicID: a.id}},
				{{Topic: &a.name}, {TopicID: a.id}},
				{{TopicID: a.id}, {Topic: &b.name}},
			} {
				s.do(&kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis})
			}
		}
	}},
	{name: "CreatePartitions", run: func(s session) {
		t, replicas := s.topic("t", 1), s.cluster.replicas()
		placing := func(assignment ...[]int32) func(*kmsg.CreatePartitionsRequest) {
			return func(r *kmsg.CreatePartitionsRequest) {
				r.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
				for _, ids := range assignment {
					r.Topics[0].Assignment = append(r.Topics[0].Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: ids})
				}
			}
		}
		for range s.versions(kmsg.CreatePartitions) {
			count := s.existing(t.name).partitions
			for _, refused := range []int32{count, count - 1, -1} {
				s.do(createPartitions(t.name, refused))
			}
			s.do(createPartitions(s.name("absent"), 2))
			s.do(createPartitions(s.name("no spaces"), 2))
			for _, assignment := range [][][]int32{{}, {replicas, replicas}, {{77}}, {{}}, {append(replicas[:1:1], replicas...)}} {
				s.do(with(createPartitions(t.name, count+1), placing(assignment...)))
			}
			s.do(with(createPartitions(t.name, count+1), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics[0]) }))
			s.do(with(createPartitions(t.name, count+5), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
			s.do(with(createPartitions(t.name, count+1), placing(replicas)))
			s.do(createPartitions(t.name, count+2))
			s.do(metadata(t.name))
			s.do(t.produce(count+1, s.plain("a")))
		}
	}},
}
