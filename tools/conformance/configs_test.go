//go:build conformance

package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

// frameworkSettings are what Streams, Connect and Spring set and read back.
var frameworkSettings = []string{
	"cleanup.policy=compact,delete", "retention.ms=-1", "retention.bytes=-1", "segment.bytes=52428800",
	"min.compaction.lag.ms=1000", "message.timestamp.type=CreateTime", "min.insync.replicas=1",
}

// probeValues are tried on every topic setting.
var probeValues = []string{"", "x", "-3", "-2", "-1", "0", "1", " 7 ", "0.5", "1048576", "2147483648", "9223372036854775808", "true", "FALSE"}

var configScenarios = []scenario{
	{name: "every topic setting with its source", run: func(s session) {
		plain, set := s.topic("plain", 1), s.topic("set", 1, frameworkSettings...)
		for range s.versions(kmsg.DescribeConfigs) {
			s.do(plain.describeConfigs())
			s.do(with(set.describeConfigs(), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms, r.IncludeDocumentation = true, true }))
			s.do(set.describeConfigs([]string{}...))
			s.do(set.describeConfigs("retention.ms", "no.such.setting", "retention.ms"))
			s.do(s.missingTopic().describeConfigs())
			s.do(topic{name: s.name("no spaces")}.describeConfigs())
			s.do(&kmsg.DescribeConfigsRequest{})
		}
	}},
	{name: "which values each topic setting takes", run: func(s session) {
		var names []string
		for _, c := range ask[*kmsg.DescribeConfigsResponse](s, s.topic("t", 1).describeConfigs()).Resources[0].Configs {
			names = append(names, c.Name)
		}
		slices.Sort(names)
		for _, name := range names {
			request := createTopics()
			for i, value := range probeValues {
				request.Topics = append(request.Topics, newTopic(s.name(fmt.Sprint(name, "-", i)), 1, name+"="+value))
			}
			request.ValidateOnly = true
			s.at(4).send(request).receive()
		}
	}},
	{name: "broker settings", run: func(s session) {
		home := strconv.Itoa(int(s.cluster.home()))
		for range s.versions(kmsg.DescribeConfigs) {
			s.do(describeConfigs(brokerResource, home, "num.partitions", "auto.create.topics.enable", "message.max.bytes", "log.retention.hours", "no.such.setting"))
			s.do(describeConfigs(brokerResource, "", "message.max.bytes"))
			s.do(describeConfigs(brokerResource, "77"))
			s.do(describeConfigs(brokerResource, "x"))
		}
		s.expecting(foreignSettings).do(describeConfigs(brokerResource, home, "num.io.threads"))
		s.expecting(foreignResources).do(describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, home, "root"))
		s.expecting(foreignResources).do(describeConfigs(kmsg.ConfigResourceTypeClientMetrics, s.name("m"), "interval.ms"))
		s.do(describeConfigs(groupResource, s.name("g"), "consumer.session.timeout.ms"))
		s.do(describeConfigs(3, "x"))
	}},
	{name: "altering broker settings", run: func(s session) {
		// Nothing is stored, since the brokers serve other scenarios.
		check := func(kind kmsg.ConfigResourceType, name, change string) kmsg.Request {
			return with(alterIncrementally(kind, name, change), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true })
		}
		for _, name := range []string{"", strconv.Itoa(int(s.cluster.home())), "77", "x"} {
			for _, change := range []string{"log.retention.ms=1000", "log.retention.ms=soon", "auto.create.topics.enable=false"} {
				s.do(check(brokerResource, name, change))
			}
		}
		for _, change := range []string{"consumer.session.timeout.ms=50000", "consumer.session.timeout.ms=1", "no.such.setting=1"} {
			s.do(check(groupResource, s.name("g"), change))
		}
		s.expecting(unknownBrokerSetting).do(check(brokerResource, "", "no.such.setting=1"))
		s.do(check(3, "x", "a=b"))
	}},
	{name: "AlterConfigs replaces all settings", run: func(s session) {
		t := s.topic("t", 1, "retention.bytes=5000000")
		for version := range s.versions(kmsg.AlterConfigs) {
			for _, settings := range [][]string{
				{fmt.Sprint("retention.ms=10000000", version), "cleanup.policy=compact"},
				{"retention.ms=soon"}, {"no.such.setting=1"}, {"retention.ms"}, {"retention.ms=100000000", "retention.ms=200000000"}, {},
			} {
				s.do(alterConfigs(t.name, settings...))
				s.do(t.describeConfigs("retention.ms", "retention.bytes", "cleanup.policy"))
			}
			s.do(with(alterConfigs(t.name, "retention.ms=5"), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
			s.do(t.describeConfigs("retention.ms"))
			s.do(alterConfigs(s.name("absent"), "retention.ms=5"))
			s.do(alterConfigs("", "retention.ms=5"))
		}
	}},
	{name: "IncrementalAlterConfigs", run: func(s session) {
		for version := range s.versions(kmsg.IncrementalAlterConfigs) {
			t := s.topic(fmt.Sprint("t", version), 1)
			for _, changes := range []string{
				"retention.ms=100000000; append cleanup.policy=compact", "append cleanup.policy=compact", "subtract cleanup.policy=delete",
				"subtract cleanup.policy=compact", "append cleanup.policy=delete,compact", "append cleanup.policy=shred", "delete cleanup.policy",
				"append retention.ms=1", "delete no.such.setting", "no.such.setting=1", "retention.ms", "unknown retention.ms=1",
				"retention.ms=200000000; delete retention.ms", "retention.ms=300000000; segment.bytes=1", "cleanup.policy=delete, delete",
				"min.compaction.lag.ms=10; max.compaction.lag.ms=5",
			} {
				s.do(t.alter(strings.Split(changes, "; ")...))
				s.do(t.describeConfigs("retention.ms", "cleanup.policy"))
			}
			s.do(t.alter())
			s.do(with(t.alter("retention.ms=5"), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }))
			s.do(with(t.alter("retention.ms=5"), func(r *kmsg.IncrementalAlterConfigsRequest) { r.Resources = append(r.Resources, r.Resources[0]) }))
			s.do(t.describeConfigs("retention.ms"))
			s.do(s.missingTopic().alter("retention.ms=5"))
			s.do(topic{}.alter("retention.ms=5"))
		}
	}},
	{name: "altered settings act at once", run: func(s session) {
		t := s.topic("t", 1)
		for _, change := range []string{
			"max.message.bytes=64", "delete max.message.bytes", "cleanup.policy=compact", "cleanup.policy=delete",
			"message.timestamp.before.max.ms=1000", "message.timestamp.type=LogAppendTime",
		} {
			s.do(t.alter(change))
			s.do(t.produce(0, s.plain("keyless")))
		}
		s.do(t.fetch(0, 0))
	}},
	{name: "ListConfigResources", run: func(s session) {
		s.topic("t", 1)
		for range s.versions(kmsg.ListConfigResources) {
			for _, kinds := range [][]int8{nil, {2}, {4}, {2, 2, 16}, {8, 32}, {3}} {
				s.do(&kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
			}
		}
	}},
}
