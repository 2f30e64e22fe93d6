//go:build conformance

package conformance

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func noted(metadata *string) func(*kmsg.OffsetCommitRequest) {
	return func(r *kmsg.OffsetCommitRequest) { r.Topics[0].Partitions[0].Metadata = metadata }
}

var offsetScenarios = []scenario{
	{name: "an answer for every partition asked", run: func(s session) {
		t, group := s.topic("t", 3), s.name("g")
		s.do(t.commit(group, 1, 10))
		for version := range s.versions(kmsg.OffsetFetch) {
			s.do(t.offsets(group, 0, 1, 7, -1))
			s.do(t.offsets(s.name("absent"), 0))
			s.do(s.missingTopic().offsets(group, 0))
			s.do(t.offsets(group))
			s.do(t.offsets(group, 1, 1))
			if version >= 2 {
				s.do(allOffsets(group))
				s.do(allOffsets(s.name("absent")))
			}
			if version >= 8 {
				s.do(with(allOffsets(group), func(r *kmsg.OffsetFetchRequest) {
					r.Groups = append(r.Groups, t.offsets(s.name("absent"), 2).Groups[0])
				}))
			}
		}
		s.at(8).do(&kmsg.OffsetFetchRequest{})
		s.expecting(repeatedName).at(8).do(with(allOffsets(group), func(r *kmsg.OffsetFetchRequest) { r.Groups = append(r.Groups, r.Groups[0]) }))
	}},
	{name: "what a commit stores", run: func(s session) {
		t := s.topic("t", 4)
		s.since(kmsg.OffsetFetch, 5)
		for version := range s.versions(kmsg.OffsetCommit) {
			group := s.name(fmt.Sprint("g", version))
			s.do(s.missingTopic().commit(group, 0, 1))
			s.do(t.commit(group, 4, 1))
			s.do(describeGroups(group))
			s.do(with(t.commit(group, 0, 1), noted(new(strings.Repeat("x", 4097)))))
			s.do(with(t.commit(group, 0, 1), noted(new(strings.Repeat("x", 4096)))))
			s.do(with(t.commit(group, 1, -5), noted(nil)))
			s.do(with(t.commit(group, 2, 7), func(r *kmsg.OffsetCommitRequest) {
				r.RetentionTimeMillis = longMillis
				r.Topics = append(r.Topics, t.commit(group, 2, 8).Topics[0], t.commit(group, -1, 8).Topics[0], s.missingTopic().commit(group, 0, 1).Topics[0])
			}))
			s.do(with(t.commit(group, 3, 1), func(r *kmsg.OffsetCommitRequest) { r.Topics = nil }))
			s.do(allOffsets(group))
		}
	}},
	{name: "who may commit", run: func(s session) {
		t := s.topic("t", 1)
		leader, _ := s.stablePair(s.name("busy"))
		for version := range s.versions(kmsg.OffsetCommit) {
			group := s.name(fmt.Sprint("g", version))
			for _, m := range []member{{generation: 1, id: "stranger"}, {generation: -1, id: "stranger"}, {generation: 1}, {generation: -1}, {generation: -1, instance: new("i")}} {
				for _, m.group = range []string{group, leader.group} {
					s.do(m.commit(t, 0, 1))
				}
			}
		}
		s.do(t.commit("", 0, 1))
		s.do(t.offsets("", 0))
	}},
	{name: "deleting a topic deletes its offsets", run: func(s session) {
		t, kept, group := s.topic("t", 1), s.topic("kept", 1), s.name("g")
		s.do(t.commit(group, 0, 1))
		s.do(kept.commit(group, 0, 1))
		s.do(deleteTopics(t.name))
		s.await("the offset is gone", func() bool {
			return len(ask[*kmsg.OffsetFetchResponse](s.aside().at(8), allOffsets(group)).Groups[0].Topics) == 1
		})
		s.do(s.topic("t", 1).offsets(group, 0))
	}},
	{name: "DeleteGroups", run: func(s session) {
		t := s.topic("t", 1)
		leader, _ := s.stablePair(s.name("busy"))
		for range s.versions(kmsg.DeleteGroups) {
			s.do(t.commit(s.name("idle"), 0, 1))
			s.do(deleteGroups(s.name("idle"), leader.group, s.name("absent")))
			s.do(t.offsets(s.name("idle"), 0))
			s.do(describeGroups(s.name("idle")))
			s.do(deleteGroups(s.name("absent"), s.name("absent")))
			s.do(deleteGroups())
		}
	}},
	{name: "OffsetDelete", run: func(s session) {
		read, other := s.topic("read", 2), s.topic("other", 2)
		m, worker := s.member(s.name("g"), "a"), s.member(s.name("connect"), "w")
		m.metadata = subscription("a", read.name)
		m.join()
		syncAll(m)
		s.at(3).do(with(worker.joinRequest(), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
		for range s.versions(kmsg.OffsetDelete) {
			for _, t := range []topic{read, other} {
				s.do(m.commit(t, 0, 1))
				s.do(t.deleteOffsets(m.group, 0, 1, 2))
			}
			s.do(s.missingTopic().deleteOffsets(m.group, 0))
			for _, group := range []string{worker.group, s.name("absent"), ""} {
				s.do(read.deleteOffsets(group, 0))
			}
			s.at(7).do(allOffsets(m.group))
		}
		newcomer := s.member(m.group, "b")
		newcomer.metadata = subscription("b", other.name)
		joining := newcomer.beginJoin()
		s.expecting(joiningSubscriber).do(other.deleteOffsets(m.group, 0))
		s.do(m.leave())
		newcomer.finishJoin(joining)
		s.do(newcomer.leave())
		s.do(read.deleteOffsets(m.group, 0))
		s.at(7).do(allOffsets(m.group))
	}},
}
