//go:build conformance

package conformance

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	// someSettings hold some that are refused, alone or in pairs, and none that lets records expire.
	someSettings = []string{
		"cleanup.policy=compact", "cleanup.policy=delete,compact", "cleanup.policy=never", "retention.ms=-1", "retention.ms=-2", "retention.ms=86400000",
		"max.message.bytes=64", "max.message.bytes=big", "segment.bytes=1048576", "segment.bytes=14", "compression.type=gzip", "compression.type=rar",
		"message.timestamp.type=LogAppendTime", "min.compaction.lag.ms=500", "max.compaction.lag.ms=100", "flush.messages=1", "no.such.setting=1",
	}
	someSettingNames = []string{"cleanup.policy", "retention.ms", "max.message.bytes", "segment.bytes", "compression.type", "min.compaction.lag.ms"}
)

func generateAdmin(s session) {
	name := func() string { return s.name(mostly(s, pick(s, "a", "b", "c.d"), "c_d", "no spaces")) }
	settings := func() (chosen []string) {
		for range s.random.IntN(3) {
			chosen = append(chosen, pick(s, someSettings...))
		}
		return chosen
	}
	create := func() {
		asked := replicated(newTopic(name(), mostly[int32](s, 2, -1, 0, 1), settings()...), mostly[int16](s, -1, 0, 1, 9))
		s.do(with(createTopics(asked), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = s.oneIn(6) }))
		s.existing(asked.Topic)
	}
	s.since(kmsg.Metadata, 4)
	s.act(generatedSteps/2,
		create, create, create,
		func() { s.do(deleteTopics(name())) },
		func() { s.do(createPartitions(name(), s.random.Int32N(5))) },
		func() { s.do(alterConfigs(name(), settings()...)) },
		func() {
			change := pick(s, "delete "+pick(s, someSettingNames...), pick(s, "append ", "subtract ")+pick(s, someSettings...))
			s.do(alterIncrementally(topicResource, name(), append(settings(), change)...))
		},
		func() {
			s.do(with(describeConfigs(topicResource, name(), someSettingNames...), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = s.oneIn(2) }))
		},
		func() { s.do(pick(s, metadata(name(), name()), &kmsg.MetadataRequest{})) },
		func() {
			s.do(describeTopicPartitions(1+s.random.Int32N(6), slices.Compact([]string{name(), name()})...))
		},
		func() {
			t := s.existing(name())
			s.at(12).do(t.produce(0, s.plain(pick(s, "k=v", "keyless"))))
		},
	)
}
