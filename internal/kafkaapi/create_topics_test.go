package kafkaapi_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var illegalTopicNames = []string{"", ".", "..", "a b", "../a", "a/b", "é", "a\x00", strings.Repeat("x", 250)}

type wantedTopic = kmsg.CreateTopicsRequestTopic

// wantTopic asks for a topic with a unique name. configs are of the form name=value.
func wantTopic(partitions int32, replicationFactor int16, configs ...string) wantedTopic {
	topic := wantedTopic{Topic: brokertest.UniqueName("new"), NumPartitions: partitions, ReplicationFactor: replicationFactor}
	for _, pair := range configs {
		name, value, hasValue := strings.Cut(pair, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name})
		if hasValue {
			topic.Configs[len(topic.Configs)-1].Value = &value
		}
	}
	return topic
}

func wantTopicNamed(name string) wantedTopic {
	return wantedTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
}

// wantAssigned takes one list for each assignment: a partition, then its replicas.
func wantAssigned(partitions int32, replicationFactor int16, assignments ...[]int32) wantedTopic {
	topic := wantTopic(partitions, replicationFactor)
	for _, a := range assignments {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: a[0], Replicas: a[1:]})
	}
	return topic
}

func askCreateTopics(conn *brokertest.Conn, version int16, validateOnly bool, topics ...wantedTopic) []kmsg.CreateTopicsResponseTopic {
	return brokertest.Do[*kmsg.CreateTopicsResponse](conn, &kmsg.CreateTopicsRequest{
		Version: version, ValidateOnly: validateOnly, TimeoutMillis: int32(brokertest.Timeout.Milliseconds()), Topics: topics,
	}).Topics
}

func TestCreateTopicsTakesMinusOneAsTheDefaultInEveryVersion(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	for version := int16(2); version <= 7; version++ {
		topic := wantTopic(-1, -1)
		got := askCreateTopics(conn, version, false, topic)[0]
		if got.Topic != topic.Topic || got.ErrorCode != 0 || got.ErrorMessage != nil ||
			version >= 5 && (got.NumPartitions != 1 || got.ReplicationFactor != 1) || version >= 7 && got.TopicID == [16]byte{} {
			t.Errorf("v%d: %+v", version, got)
		}
		brokertest.Eventually(t, "the topic exists", func() bool { return topicIsListed(conn, topic.Topic) })
	}
}

func TestCreateTopicsAnswersWithTheEffectiveSettings(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	got := make(map[string]string)
	for _, c := range askCreateTopics(conn, 5, false, wantTopic(1, 1, "retention.ms=5"))[0].Configs {
		got[c.Name] = fmt.Sprint(*c.Value, " ", kmsg.ConfigSource(c.Source))
	}
	if len(got) != 37 || got["retention.ms"] != "5 DYNAMIC_TOPIC_CONFIG" || got["cleanup.policy"] != "delete DEFAULT_CONFIG" {
		t.Errorf("%d settings: %v", len(got), got)
	}
}

func TestARefusedTopicHasAnEmptyListOfSettings(t *testing.T) {
	if got := askCreateTopics(brokertest.Start(t).Dial(), 5, false, wantTopic(0, 1))[0].Configs; got == nil || len(got) > 0 {
		t.Errorf("settings = %#v", got)
	}
}

func TestCreateTopicsRefusalsHaveKafkasCodesAndCreateNothing(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	dotted := brokertest.UniqueName("a.b")
	askCreateTopics(conn, 7, false, wantTopicNamed(dotted))
	existingAndInvalid := wantTopic(0, 0, "x=y")
	existingAndInvalid.Topic = dotted

	refusals := map[errcode.Code][]wantedTopic{
		errcode.TopicAlreadyExists:       {wantTopicNamed(dotted), existingAndInvalid},
		errcode.InvalidTopic:             {wantTopicNamed(strings.Replace(dotted, ".", "_", 1))},
		errcode.InvalidPartitions:        {wantTopic(0, 1), wantTopic(-2, 1), wantTopic(0, 2)},
		errcode.InvalidReplicationFactor: {wantTopic(1, 0), wantTopic(1, -2), wantTopic(1, 2), wantTopic(0, 0)},
		errcode.PolicyViolation:          {wantTopic(10_001, 1), wantTopic(math.MaxInt32, 1)},
		errcode.InvalidRequest: {
			wantTopicNamed("__cluster_metadata"), wantAssigned(1, -1, []int32{0, 1}), wantAssigned(-1, 1, []int32{0, 1}),
		},
		errcode.InvalidReplicaAssignment: {
			wantAssigned(-1, -1, []int32{0}), wantAssigned(-1, -1, []int32{0, 7}), wantAssigned(-1, -1, []int32{0, 1, 1}),
			wantAssigned(-1, -1, []int32{1, 1}), wantAssigned(-1, -1, []int32{-1, 1}), wantAssigned(-1, -1, []int32{0, 1}, []int32{0, 1}),
		},
		errcode.InvalidConfig: {wantTopic(0, 0, "x=y"), wantTopic(1, 1, "min.compaction.lag.ms=2", "max.compaction.lag.ms=1")},
	}
	for _, name := range illegalTopicNames {
		refusals[errcode.InvalidTopic] = append(refusals[errcode.InvalidTopic], wantTopicNamed(name))
	}
	for _, pair := range []string{
		"retention.ms", "log.retention.ms=1", "retention.ms=", "retention.ms=1.0", "retention.ms=1_000", "preallocate=yes",
		"cleanup.policy=Compact", "cleanup.policy=compact,", "compression.type=none", "compression.gzip.level=0",
		"message.timestamp.type=createtime", "min.cleanable.dirty.ratio=1.1", "remote.storage.enable=true",
		"leader.replication.throttled.replicas=1", "leader.replication.throttled.replicas=*,0:1",
	} {
		refusals[errcode.InvalidConfig] = append(refusals[errcode.InvalidConfig], wantTopic(1, 1, pair))
	}

	for want, topics := range refusals {
		for i, topic := range topics {
			for _, validateOnly := range []bool{true, false} {
				got := askCreateTopics(conn, 7, validateOnly, topic)[0]
				if errcode.Code(got.ErrorCode) != want || got.ErrorMessage == nil || got.NumPartitions != -1 || got.TopicID != [16]byte{} {
					t.Errorf("%v case %d, validate only = %v: got %v with %d partitions", want, i, validateOnly, errcode.Code(got.ErrorCode), got.NumPartitions)
				}
			}
			if topic.Topic != dotted && topicIsListed(conn, topic.Topic) {
				t.Errorf("%v case %d was created", want, i)
			}
		}
	}
}

// Every numeric setting is tried on both sides of each limit that any of them has.
func TestCreateTopicsHoldsNumericSettingsToKafkasRanges(t *testing.T) {
	const maxInt, maxLong = math.MaxInt32, math.MaxInt64
	ranges := map[[2]int64][]string{
		{math.MinInt64, maxLong}: {"retention.bytes"},
		{-2, maxLong}:            {"local.retention.bytes", "local.retention.ms"},
		{-1, maxLong}:            {"retention.ms", "remote.copy.lag.bytes", "remote.copy.lag.ms"},
		{0, maxLong}: {
			"delete.retention.ms", "file.delete.delay.ms", "flush.ms", "min.compaction.lag.ms", "segment.jitter.ms",
			"message.timestamp.after.max.ms", "message.timestamp.before.max.ms",
		},
		{1, maxLong}:      {"flush.messages", "max.compaction.lag.ms", "segment.ms"},
		{0, maxInt}:       {"index.interval.bytes", "max.message.bytes"},
		{1, maxInt}:       {"min.insync.replicas"},
		{4, maxInt}:       {"segment.index.bytes"},
		{1 << 20, maxInt}: {"segment.bytes"},
		{1, maxInt - 8}:   {"max.decompressed.message.bytes"},
		{0, 1}:            {"min.cleanable.dirty.ratio"},
		{1, 9}:            {"compression.gzip.level"},
		{1, 17}:           {"compression.lz4.level"},
		{-131072, 22}:     {"compression.zstd.level"},
	}
	conn := brokertest.Start(t).Dial()
	for limits, names := range ranges {
		for _, name := range names {
			// At the ends of int64 the steps wrap around, which still gives a fair test.
			for _, value := range []int64{limits[0] - 1, limits[0], limits[1], limits[1] + 1} {
				want := errcode.InvalidConfig
				if value >= limits[0] && value <= limits[1] {
					want = errcode.None
				}
				if got := errcode.Code(askCreateTopics(conn, 7, true, wantTopic(1, 1, fmt.Sprint(name, "=", value)))[0].ErrorCode); got != want {
					t.Errorf("%s=%d: %v, want %v", name, value, got, want)
				}
			}
		}
	}
}

func TestCreateTopicsJudgesEachTopicAloneAndRefusesARepeatedOneOnce(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	good, bad, repeated := wantAssigned(-1, -1, []int32{1, 1}, []int32{0, 1}), wantTopic(0, 1), wantTopic(1, 1)
	checked := wantTopic(1, 1)
	if got := askCreateTopics(conn, 7, true, checked)[0]; got.ErrorCode != 0 || got.NumPartitions != 1 {
		t.Errorf("validate only: %+v", got)
	}
	answers := askCreateTopics(conn, 7, false, repeated, bad, good, repeated)
	got := make(map[string]errcode.Code)
	for _, answer := range answers {
		got[answer.Topic] = errcode.Code(answer.ErrorCode)
	}
	want := map[string]errcode.Code{good.Topic: errcode.None, bad.Topic: errcode.InvalidPartitions, repeated.Topic: errcode.InvalidRequest}
	if len(answers) != 3 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d answers: %v", len(answers), got)
	}
	brokertest.Eventually(t, "the good topic has its partitions", func() bool {
		return len(askMetadata(conn, metadataFor(13, good.Topic)).Topics[0].Partitions) == 2
	})
	if topicIsListed(conn, repeated.Topic) || topicIsListed(conn, checked.Topic) {
		t.Error("a repeated topic, or one that was only validated, was created")
	}
}

func TestCreateTopicsWithTheLongestNameAndNoTimeout(t *testing.T) {
	conn := brokertest.StartPenstock(t, nil).Dial()
	topic := wantTopicNamed(strings.Repeat("x", 249))
	got := brokertest.Do[*kmsg.CreateTopicsResponse](conn, &kmsg.CreateTopicsRequest{Version: 7, Topics: []wantedTopic{topic}}).Topics[0]
	if got.ErrorCode != 0 || !topicIsListed(conn, topic.Topic) {
		t.Errorf("error = %v", errcode.Code(got.ErrorCode))
	}
}
