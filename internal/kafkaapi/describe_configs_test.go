package kafkaapi_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

type (
	configResource = kmsg.DescribeConfigsRequestResource
	configEntry    = kmsg.DescribeConfigsResponseResourceConfig
)

func topicResource(name string, keys ...string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: keys}
}

func brokerResource(name string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: name}
}

func askDescribeConfigs(conn *brokertest.Conn, resources ...configResource) []kmsg.DescribeConfigsResponseResource {
	request := &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, Resources: resources}
	return brokertest.Do[*kmsg.DescribeConfigsResponse](conn, request).Resources
}

func configsOf(conn *brokertest.Conn, resource configResource) map[string]configEntry {
	byName := make(map[string]configEntry)
	for _, c := range askDescribeConfigs(conn, resource)[0].Configs {
		byName[c.Name] = c
	}
	return byName
}

func topicConfigs(conn *brokertest.Conn, name string) map[string]configEntry {
	return configsOf(conn, topicResource(name))
}

func configLine(c configEntry) string {
	value := "null"
	if c.Value != nil {
		value = *c.Value
	}
	line := fmt.Sprintf("%s=%s %v %v", c.Name, value, c.ConfigType, c.Source)
	for _, s := range c.ConfigSynonyms {
		line += fmt.Sprintf(" {%v %s=%s}", s.Source, s.Name, *s.Value)
	}
	return line
}

func TestDescribeConfigsGivesEveryTopicSettingWithKafkasDefaultTypeAndSynonyms(t *testing.T) {
	b := brokertest.Start(t)
	var got []string
	for _, c := range topicConfigs(b.Dial(), b.CreateTopic(1).Name) {
		if c.ReadOnly || c.IsSensitive {
			t.Errorf("%s is read-only or sensitive", c.Name)
		}
		// A new Kafka cluster sets min.insync.replicas to its default once more, as a cluster-wide setting.
		if brokertest.OnKafka() && c.Source == kmsg.ConfigSourceDynamicDefaultBrokerConfig {
			c.Source, c.ConfigSynonyms = kmsg.ConfigSourceDefaultConfig, c.ConfigSynonyms[1:]
		}
		got = append(got, configLine(c))
	}
	const path = "testdata/topic_defaults.txt" // Kafka 4.4's answer
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(got)
	if text := strings.Join(got, "\n") + "\n"; text != string(content) {
		t.Errorf("differs from %s:\n%s", path, text)
	}
}

// Against Kafka, this checks each of Penstock's broker defaults, types and synonyms.
func TestDescribeConfigsGivesBrokerSettingsAsDefined(t *testing.T) {
	settings, err := config.Parse(nil)
	if err != nil {
		t.Fatal(err)
	}
	described := configsOf(brokertest.Start(t).Dial(), brokerResource("1"))
	for _, e := range settings.Describe(nil) {
		got, listed := described[e.Name]
		ownDefault := slices.Contains([]string{"max.partitions", "listener.security.protocol.map", "sasl.enabled.mechanisms", "super.users", "allow.everyone.if.no.acl.found"}, e.Name)
		if e.Name == "listeners" || brokertest.OnKafka() && (ownDefault || listed && got.Source != kmsg.ConfigSourceDefaultConfig) {
			continue
		}
		if !reflect.DeepEqual(got.Value, e.Value) || got.ConfigType != kmsg.ConfigType(e.Type) || len(got.ConfigSynonyms) != len(e.Synonyms) {
			t.Errorf("got %s, want %+v", configLine(got), e)
		}
	}
}

func TestDescribeConfigsReadsBackWhatFrameworksSet(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	for _, c := range []struct{ name, given, want string }{
		{"cleanup.policy", "compact", "compact"},
		{"cleanup.policy", "compact,delete", "compact,delete"},
		{"cleanup.policy", " delete , compact ", "delete,compact"},
		{"cleanup.policy", "delete,delete", "delete"},
		{"cleanup.policy", "", ""},
		{"retention.ms", "-1", "-1"},
		{"retention.ms", "604800000", "604800000"},
		{"retention.bytes", " +007 ", "7"},
		{"segment.bytes", "52428800", "52428800"},
		{"internal.segment.bytes", "1000", "1000"},
		{"min.compaction.lag.ms", "86400000", "86400000"},
		{"message.timestamp.type", "LogAppendTime", "LogAppendTime"},
		{"min.insync.replicas", "2", "2"},
		{"preallocate", "TRUE", "true"},
		{"min.cleanable.dirty.ratio", "1", "1.0"},
		{"min.cleanable.dirty.ratio", "0.00001", "1.0E-5"},
		{"leader.replication.throttled.replicas", "0:1, 1:1", "0:1,1:1"},
		{"leader.replication.throttled.replicas", "0:1,0:1", "0:1,0:1"},
		{"follower.replication.throttled.replicas", "*", "*"},
	} {
		described := topicConfigs(conn, b.CreateTopic(1, c.name, c.given).Name)
		got := described[c.name]
		if got.Value == nil || *got.Value != c.want || got.Source != kmsg.ConfigSourceDynamicTopicConfig ||
			got.ConfigSynonyms[0].Source != got.Source || *got.ConfigSynonyms[0].Value != c.want {
			t.Errorf("%s=%q reads back as %s", c.name, c.given, configLine(got))
		}
		for name, other := range described {
			if name != c.name && other.Source == kmsg.ConfigSourceDynamicTopicConfig {
				t.Errorf("setting %s also overrides %s", c.name, name)
			}
		}
	}
}

func TestDescribeConfigsShowsBrokerSettingsAsStatic(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"log.segment.bytes": "2000000"})
	conn := b.Dial()
	const rest = "=2000000 INT STATIC_BROKER_CONFIG {STATIC_BROKER_CONFIG log.segment.bytes=2000000} {DEFAULT_CONFIG log.segment.bytes=1073741824}"
	for name, resource := range map[string]configResource{"segment.bytes": topicResource(b.CreateTopic(1).Name), "log.segment.bytes": brokerResource("1")} {
		if got := configLine(configsOf(conn, resource)[name]); got != name+rest {
			t.Errorf("got %s", got)
		}
	}
}

func TestDescribeConfigsSendsOnlyWhatIsAskedForInEveryVersion(t *testing.T) {
	b := brokertest.Start(t)
	topic, conn := b.CreateTopic(1), b.Dial()
	empty := topicResource(topic.Name)
	empty.ConfigNames = []string{}
	for version := int16(1); version <= 4; version++ {
		for _, extras := range []bool{false, true} {
			got := brokertest.Do[*kmsg.DescribeConfigsResponse](conn, &kmsg.DescribeConfigsRequest{
				Version: version, IncludeSynonyms: extras, IncludeDocumentation: extras,
				Resources: []configResource{topicResource(topic.Name, "segment.bytes", "unknown", "segment.bytes"), topicResource(topic.Name), empty},
			}).Resources
			if len(got) != 3 || len(got[0].Configs) != 1 || len(got[1].Configs) < 30 || len(got[2].Configs) != len(got[1].Configs) {
				t.Fatalf("v%d: %+v", version, got)
			}
			// Older sarama takes any text for a failure. Kafka sends an empty string.
			if message := got[0].ErrorMessage; got[0].ErrorCode != 0 || message != nil && (*message != "" || !brokertest.OnKafka()) {
				t.Errorf("v%d: %+v", version, got[0])
			}
			if c := got[0].Configs[0]; (len(c.ConfigSynonyms) > 0) != extras || version >= 3 && (c.Documentation != nil) != extras {
				t.Errorf("v%d, extras = %v: %+v", version, extras, c)
			}
		}
	}
}

func TestDescribeConfigsAnswersEachResourceOnItsOwn(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	resources := []configResource{topicResource(brokertest.UniqueName("missing")), topicResource("a b"), brokerResource("7"), brokerResource("x"), brokerResource("")}
	want := []errcode.Code{errcode.UnknownTopicOrPartition, errcode.InvalidTopic, errcode.InvalidRequest, errcode.InvalidRequest, errcode.None}
	answers := askDescribeConfigs(conn, resources...)
	if len(answers) != len(want) {
		t.Fatalf("%d answers", len(answers))
	}
	for i, got := range answers {
		if errcode.Code(got.ErrorCode) != want[i] || got.ResourceName != resources[i].ResourceName || got.ResourceType != resources[i].ResourceType {
			t.Errorf("%q: %+v, want %v", resources[i].ResourceName, got, want[i])
		}
		// The broker with no name has only the defaults that were set on the running cluster.
		if slices.ContainsFunc(got.Configs, func(c configEntry) bool { return c.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig }) {
			t.Errorf("%q: %+v", resources[i].ResourceName, got.Configs)
		}
	}
}

func TestDescribeConfigsKeepsTopicsApartAndBoundsRepeats(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	resources := slices.Repeat([]configResource{topicResource(b.CreateTopic(1, "flush.ms", "1").Name, "flush.ms")}, 1000)
	resources = append(resources, topicResource(b.CreateTopic(1, "flush.ms", "2").Name, "flush.ms"))
	counts := make(map[string]int)
	for _, got := range askDescribeConfigs(b.Dial(), resources...) {
		if got.ErrorCode != 0 {
			counts[errcode.Code(got.ErrorCode).String()]++
		} else {
			counts[*got.Configs[0].Value]++
		}
	}
	if want := map[string]int{"1": 101, "INVALID_REQUEST": 899, "2": 1}; !reflect.DeepEqual(counts, want) {
		t.Errorf("answers = %v", counts)
	}
}

// Against Kafka, this shows that no broker setting is missing from the manual, and that the same ones are dynamic.
func TestEveryDescribedBrokerSettingIsKnown(t *testing.T) {
	for name, c := range configsOf(brokertest.Start(t).Dial(), brokerResource("1")) {
		if c.Value == nil {
			c.Value = new("")
		}
		given := map[string]string{name: *c.Value}
		if _, err := config.Parse(given); err != nil {
			if strings.HasPrefix(err.Error(), "unknown setting") {
				t.Error(err)
			}
			continue
		}
		// These few are accepted at start only because they ask for nothing there.
		startOnly := slices.Contains([]string{"config.providers", "cordoned.log.dirs", "listener.security.protocol.map", "metric.reporters", "listeners", "advertised.listeners"}, name) ||
			strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.")
		if _, err := config.CheckDynamic(given, true); (err != nil) != (c.ReadOnly || startOnly) {
			t.Errorf("%s: read-only = %v, error = %v", name, c.ReadOnly, err)
		}
	}
}
