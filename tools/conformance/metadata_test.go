//go:build conformance

package conformance

import (
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var metadataScenarios = []scenario{
	{name: "null and empty topic lists", run: func(s session) {
		a, b := s.topic("a", 3), s.topic("b", 1)
		for version := range s.versions(kmsg.Metadata) {
			s.do(metadata(a.name, b.name, a.name))
			s.do(metadata())
			if version >= 1 {
				s.do(&kmsg.MetadataRequest{})
			}
			s.do(with(metadata(a.name), func(r *kmsg.MetadataRequest) {
				r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
			}))
		}
	}},
	{name: "topics by id", run: func(s session) {
		t := s.topic("t", 2)
		s.since(kmsg.Metadata, 12)
		for range s.versions(kmsg.Metadata) {
			s.do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}, {TopicID: s.missingTopic().id}}})
			s.do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id, Topic: new("")}}})
			s.do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{}}})
			s.expecting(namesBesideIDs).do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}, {Topic: new(s.name("other"))}}})
		}
		for _, version := range []int16{10, 11} {
			s.at(version).do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id, Topic: &t.name}}})
			s.at(version).do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}})
		}
	}},
	{name: "only Metadata creates topics", run: func(s session) {
		missing := s.missingTopic()
		s.do(missing.produce(0, s.plain("a")))
		s.do(missing.fetch(0, 0))
		s.do(missing.listOffsets(0, latest))
		for version := range s.versions(kmsg.Metadata) {
			creating := func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }
			if version >= 4 {
				s.do(metadata(missing.name))
			}
			s.do(with(metadata(s.name("no spaces"), "", ".", "..", s.name(strings.Repeat("x", 250))), creating))
			if version%4 != 0 {
				continue
			}
			name := s.name("new" + strconv.Itoa(int(version)))
			s.expecting(promptCreation).do(with(metadata(name), creating))
			s.await("the topic exists", func() bool { return s.lookUp(name).ErrorCode == 0 })
			s.awaitMetadata()
			s.do(metadata(name))
		}
	}},
	{name: "a recreated topic has a new id and an empty log", run: func(s session) {
		old := s.topic("t", 1)
		s.do(old.produce(0, s.plain("a")))
		s.at(12).do(metadata(old.name))
		s.do(deleteTopics(old.name))
		t := s.topic("t", 2)
		s.at(12).do(metadata(t.name))
		s.at(12).do(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: old.id}}})
		s.at(13).do(old.produce(0, s.plain("b")))
		s.at(13).do(old.fetch(0, 0))
		s.do(t.fetch(0, 0))
	}},
	{name: "DescribeCluster", run: func(s session) {
		for version := range s.versions(kmsg.DescribeCluster) {
			s.do(&kmsg.DescribeClusterRequest{EndpointType: 1})
			s.do(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
			for endpoint := range int8(4) {
				if version >= 1 {
					s.do(&kmsg.DescribeClusterRequest{EndpointType: endpoint})
				}
			}
		}
	}},
	{name: "DescribeTopicPartitions in pages", run: func(s session) {
		a, b, c := s.topic("a", 3), s.topic("b", 2), s.topic("c", 1)
		for range s.versions(kmsg.DescribeTopicPartitions) {
			s.do(describeTopicPartitions(2000))
			s.do(describeTopicPartitions(2000, c.name, s.name("absent"), a.name, a.name, s.name("no spaces")))
			for _, limit := range []int32{1, 2, 3, 5, 6} {
				for request := describeTopicPartitions(limit, c.name, a.name, b.name); ; {
					next := ask[*kmsg.DescribeTopicPartitionsResponse](s, request).NextCursor
					if next == nil {
						break
					}
					request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: next.Topic, Partition: next.Partition}
				}
			}
			s.do(describeTopicPartitions(0, a.name))
			for _, cursor := range []kmsg.DescribeTopicPartitionsRequestCursor{{Topic: c.name}, {Topic: a.name, Partition: -1}, {Topic: a.name, Partition: 7}} {
				s.do(with(describeTopicPartitions(10, a.name, b.name), func(r *kmsg.DescribeTopicPartitionsRequest) { r.Cursor = &cursor }))
			}
		}
	}},
	{name: "DescribeLogDirs", run: func(s session) {
		t := s.topic("t", 3)
		s.do(t.produce(1, s.plain("a", "b")))
		for range s.versions(kmsg.DescribeLogDirs) {
			s.do(&kmsg.DescribeLogDirsRequest{})
			s.do(&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
			s.do(&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{
				{Topic: t.name, Partitions: []int32{1, 2, 9}}, {Topic: s.name("absent"), Partitions: []int32{0}},
			}})
		}
	}},
	{name: "FindCoordinator", run: func(s session) {
		for version := range s.versions(kmsg.FindCoordinator) {
			s.do(findCoordinator(groupKey, s.name("a"), s.name("b")))
			s.do(findCoordinator(groupKey, ""))
			if version >= 1 {
				s.do(findCoordinator(transactionKey, s.name("a"), s.name("b")))
				s.do(findCoordinator(transactionKey, ""))
				s.once().do(findCoordinator(2, s.name("a")))
				s.once().do(findCoordinator(9, s.name("a")))
			}
			if version >= 4 {
				s.do(&kmsg.FindCoordinatorRequest{})
				s.expecting(repeatedName).do(findCoordinator(groupKey, s.name("a"), s.name("a")))
			}
		}
	}},
}
