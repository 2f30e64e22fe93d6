package kafkaapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

type alteredResource = kmsg.IncrementalAlterConfigsRequestResource

// alteration reads edits of the forms name=value, name+=items, name-=items, -name to delete, and name for a null value.
func alteration(resource configResource, edits ...string) alteredResource {
	altered := alteredResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
	for _, text := range edits {
		var edit kmsg.IncrementalAlterConfigsRequestResourceConfig
		name, value, hasValue := strings.Cut(text, "=")
		if edit.Name = strings.Trim(name, "+-"); hasValue {
			edit.Value = &value
		}
		switch {
		case strings.HasPrefix(name, "-"):
			edit.Op = kmsg.IncrementalAlterConfigOpDelete
		case strings.HasSuffix(name, "+"):
			edit.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(name, "-"):
			edit.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		altered.Configs = append(altered.Configs, edit)
	}
	return altered
}

func groupResource(name string) configResource {
	return configResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name}
}

// alterer sends alterations in one version of one of the two requests.
type alterer struct {
	replace      bool // AlterConfigs
	version      int16
	validateOnly bool
}

var everyAlterer = []alterer{{version: 0}, {version: 1}, {replace: true}, {replace: true, version: 1}, {replace: true, version: 2}}

func (a alterer) ask(conn *brokertest.Conn, resources ...alteredResource) (codes []errcode.Code) {
	if !a.replace {
		request := &kmsg.IncrementalAlterConfigsRequest{Version: a.version, ValidateOnly: a.validateOnly, Resources: resources}
		for _, r := range brokertest.Do[*kmsg.IncrementalAlterConfigsResponse](conn, request).Resources {
			codes = append(codes, errcode.Code(r.ErrorCode))
		}
		return codes
	}
	request := &kmsg.AlterConfigsRequest{Version: a.version, ValidateOnly: a.validateOnly}
	for _, r := range resources {
		replaced := kmsg.AlterConfigsRequestResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		for _, c := range r.Configs {
			replaced.Configs = append(replaced.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
		}
		request.Resources = append(request.Resources, replaced)
	}
	for _, r := range brokertest.Do[*kmsg.AlterConfigsResponse](conn, request).Resources {
		codes = append(codes, errcode.Code(r.ErrorCode))
	}
	return codes
}

func mustAlter(t *testing.T, conn *brokertest.Conn, resource configResource, edits ...string) {
	t.Helper()
	if got := (alterer{version: 1}).ask(conn, alteration(resource, edits...))[0]; got != errcode.None {
		t.Fatalf("%v: %v", edits, got)
	}
}

// overridesOf returns what a topic or group has set for itself, as sorted name=value pairs.
func overridesOf(conn *brokertest.Conn, resource configResource) string {
	var pairs []string
	for name, c := range configsOf(conn, resource) {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig || c.Source == kmsg.ConfigSourceGroupConfig {
			pairs = append(pairs, name+"="+*c.Value)
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

// expectSeen gives Kafka time to apply a change that it has acknowledged. Penstock gets none.
func expectSeen(t *testing.T, want string, look func() string) {
	t.Helper()
	got := look()
	if got != want && brokertest.OnKafka() {
		t.Logf("Kafka first shows %q", got)
		brokertest.Eventually(t, "Kafka shows "+want, func() bool { got = look(); return got == want })
	}
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func expectOverrides(t *testing.T, conn *brokertest.Conn, resource configResource, want string) {
	t.Helper()
	expectSeen(t, want, func() string { return overridesOf(conn, resource) })
}

func TestAlterConfigsReplacesAndIncrementalAlterConfigsMerges(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	for _, a := range everyAlterer {
		topic := topicResource(b.CreateTopic(1, "flush.ms", "5").Name)
		dry := a
		dry.validateOnly = true
		got := slices.Concat(dry.ask(conn, alteration(topic, "segment.ms=9")), a.ask(conn, alteration(topic, "retention.ms= 7 ")))
		if !slices.Equal(got, []errcode.Code{errcode.None, errcode.None}) {
			t.Fatalf("%+v: %v", a, got)
		}
		want := "flush.ms=5 retention.ms=7"
		if a.replace {
			want = "retention.ms=7"
		}
		expectOverrides(t, conn, topic, want)
	}
}

func TestIncrementalAlterConfigsEditsLists(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), topicResource(b.CreateTopic(1).Name)
	for _, step := range [][2]string{
		{"cleanup.policy+=compact", "cleanup.policy=delete,compact"},
		{"cleanup.policy+=compact,delete", "cleanup.policy=delete,compact"},
		{"cleanup.policy-=delete,absent", "cleanup.policy=compact"},
		{"-no.such.setting", "cleanup.policy=compact"},
		{"-cleanup.policy", ""},
		{"cleanup.policy-=delete", "cleanup.policy="},
		{"leader.replication.throttled.replicas+=0:1", "cleanup.policy= leader.replication.throttled.replicas=0:1"},
	} {
		mustAlter(t, conn, topic, step[0])
		expectOverrides(t, conn, topic, step[1])
	}
}

func TestIllegalAlterationGetsKafkasCodeAndChangesNothing(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	topic, group, self := topicResource(b.CreateTopic(1, "flush.ms", "5").Name), groupResource(brokertest.UniqueName("group")), brokerResource("1")
	missing := topicResource(brokertest.UniqueName("missing"))
	const legal = "segment.ms=9"
	for _, c := range []struct {
		altered alteredResource
		want    errcode.Code
	}{
		{alteration(topic, legal, "retention.ms=soon"), errcode.InvalidConfig},
		{alteration(topic, legal, "retention.ms=-2"), errcode.InvalidConfig},
		{alteration(topic, legal, "no.such.setting=1"), errcode.InvalidConfig},
		{alteration(topic, legal, "min.compaction.lag.ms=9", "max.compaction.lag.ms=8"), errcode.InvalidConfig},
		{alteration(topic, legal, "cleanup.policy+=shred"), errcode.InvalidConfig},
		{alteration(topic, legal, "retention.ms+=soon"), errcode.InvalidConfig},
		{alteration(topic, legal, "retention.ms"), errcode.InvalidRequest},
		{alteration(topic, legal, legal), errcode.InvalidRequest},
		{alteration(missing, legal), errcode.UnknownTopicOrPartition},
		{alteration(missing), errcode.UnknownTopicOrPartition},
		{alteration(missing, "retention.ms=soon"), errcode.InvalidConfig},
		{alteration(topicResource("a b"), legal), errcode.InvalidTopic},
		{alteration(topicResource(""), legal), errcode.InvalidRequest},
		{alteration(configResource{ResourceType: 3, ResourceName: "x"}, legal), errcode.InvalidRequest},
		{alteration(self, "log.retention.ms=soon"), errcode.InvalidRequest},
		{alteration(self, "log.segment.bytes=1"), errcode.InvalidRequest},
		{alteration(self, "log.retention.hours=1"), errcode.InvalidRequest},
		{alteration(self, "num.partitions=2"), errcode.InvalidRequest},
		{alteration(self, "min.insync.replicas=1"), errcode.InvalidConfig},
		{alteration(brokerResource(""), "num.partitions=2"), errcode.InvalidRequest},
		{alteration(brokerResource("7"), "log.roll.ms=9"), errcode.InvalidRequest},
		{alteration(brokerResource("x"), "log.roll.ms=9"), errcode.InvalidRequest},
		{alteration(group, "consumer.session.timeout.ms=44999"), errcode.InvalidConfig},
		{alteration(group, "consumer.heartbeat.interval.ms=15001"), errcode.InvalidConfig},
		{alteration(group, "consumer.assignment.interval.ms=15001"), errcode.InvalidConfig},
		{alteration(group, "consumer.session.timeout.ms=50000", "no.such.setting=1"), errcode.InvalidConfig},
		{alteration(groupResource(""), "consumer.session.timeout.ms=50000"), errcode.InvalidRequest},
	} {
		for _, a := range []alterer{{version: 1}, {version: 1, validateOnly: true}, {replace: true, version: 2}} {
			// If Kafka took one of these after all, it would disturb other tests.
			a.validateOnly = a.validateOnly || brokertest.OnKafka() && c.altered.ResourceType == kmsg.ConfigResourceTypeBroker
			if got := a.ask(conn, c.altered); !slices.Equal(got, []errcode.Code{c.want}) {
				t.Errorf("%+v, %s: %v, want %v", a, alterationText(c.altered), got, c.want)
			}
		}
	}
	expectOverrides(t, conn, topic, "flush.ms=5")
	expectOverrides(t, conn, group, "")
	for _, c := range configsOf(conn, self) {
		if c.Source == kmsg.ConfigSourceDynamicBrokerConfig && !brokertest.OnKafka() {
			t.Errorf("the broker has %s", configLine(c))
		}
	}
}

func alterationText(r alteredResource) string {
	text := fmt.Sprintf("%v %q", r.ResourceType, r.ResourceName)
	for _, c := range r.Configs {
		text += fmt.Sprintf(" %v %s %s", c.Op, c.Name, textOrNull(c.Value))
	}
	return text
}

func TestAlterationsOfOneRequestAreJudgedApart(t *testing.T) {
	b := brokertest.Start(t)
	conn := b.Dial()
	twice, once := topicResource(b.CreateTopic(1).Name), topicResource(b.CreateTopic(1).Name)
	for i, a := range everyAlterer {
		if a.replace && brokertest.OnKafka() {
			continue // it never answers an AlterConfigs that has both repeated and other resources
		}
		edit := fmt.Sprintf("flush.ms=%d", i)
		got := a.ask(conn, alteration(twice, edit), alteration(once, edit), alteration(twice, "segment.ms=9"))
		if want := []errcode.Code{errcode.InvalidRequest, errcode.None, errcode.InvalidRequest}; !slices.Equal(got, want) {
			t.Errorf("%+v: %v", a, got)
		}
		expectOverrides(t, conn, once, edit)
		expectOverrides(t, conn, twice, "")
	}
}

func TestAlteredTopicSettingsActAtOnce(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), b.CreateTopic(1)
	conn.Append(topic, "opens the log")
	produce := func() string {
		got := conn.Produce(topic, brokertest.Batch(batch.Options{}, strings.Repeat("x", 500)))
		return fmt.Sprint(errcode.Code(got.ErrorCode), " ", got.LogAppendTime > 0)
	}
	for _, step := range [][2]string{
		{"max.message.bytes=100", "MESSAGE_TOO_LARGE false"},
		{"-max.message.bytes", "NONE false"},
		{"message.timestamp.type=LogAppendTime", "NONE true"},
		{"cleanup.policy=compact", "INVALID_RECORD false"},
	} {
		mustAlter(t, conn, topicResource(topic.Name), step[0])
		expectSeen(t, step[1], produce)
	}
}

func TestShorterRetentionDropsWhatIsAlreadyStored(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"log.retention.check.interval.ms": "5"})
	conn, own, inheriting := b.Dial(), b.CreateTopic(1), b.CreateTopic(1)
	conn.Append(own, "a")
	conn.Append(inheriting, "a")
	start := func(topic brokertest.Topic) int64 { return conn.ListOffset(topic, 1, -2).Offset }

	mustAlter(t, conn, topicResource(own.Name), "retention.ms=1")
	brokertest.Eventually(t, "the topic's own retention acts", func() bool { return start(own) == 1 })
	if start(inheriting) != 0 {
		t.Fatal("another topic lost its record")
	}
	mustAlter(t, conn, brokerResource(""), "log.retention.ms=1")
	brokertest.Eventually(t, "the cluster's default acts", func() bool { return start(inheriting) == 1 })
}

func TestDynamicBrokerSettingsLayerAndSurviveARestart(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"message.max.bytes": "4000"})
	conn, topic := b.Dial(), b.CreateTopic(1, "max.message.bytes", "1000")
	group := groupResource("g")
	mustAlter(t, conn, brokerResource(""), "message.max.bytes=3000", "num.io.threads=4")
	mustAlter(t, conn, brokerResource("1"), "message.max.bytes=2000")
	mustAlter(t, conn, group, "consumer.session.timeout.ms=50000")
	b.Restart()
	conn = b.Dial()
	expectOverrides(t, conn, group, "consumer.session.timeout.ms=50000")

	synonyms := []string{
		" {DYNAMIC_TOPIC_CONFIG max.message.bytes=1000}", " {DYNAMIC_BROKER_CONFIG message.max.bytes=2000}",
		" {DYNAMIC_DEFAULT_BROKER_CONFIG message.max.bytes=3000}", " {STATIC_BROKER_CONFIG message.max.bytes=4000}",
		" {DEFAULT_CONFIG message.max.bytes=1048588}",
	}
	for resource, want := range map[string]string{
		"1": "message.max.bytes=2000 INT DYNAMIC_BROKER_CONFIG" + strings.Join(synonyms[1:], ""),
		"":  "message.max.bytes=3000 INT DYNAMIC_DEFAULT_BROKER_CONFIG" + strings.Join(synonyms[2:], ""),
	} {
		described := configsOf(conn, brokerResource(resource))
		if got := described["message.max.bytes"]; configLine(got) != want || got.ReadOnly || !strings.HasPrefix(configLine(described["num.io.threads"]), "num.io.threads=4 ") {
			t.Errorf("broker %q: %s, and %s", resource, configLine(got), configLine(described["num.io.threads"]))
		}
	}

	for i, next := range []alteredResource{
		alteration(topicResource(topic.Name), "-max.message.bytes"), alteration(brokerResource("1"), "-message.max.bytes"),
		alteration(brokerResource(""), "-message.max.bytes"), alteration(group),
	} {
		limit := 1000 * (i + 1)
		got := topicConfigs(conn, topic.Name)["max.message.bytes"]
		if *got.Value != fmt.Sprint(limit) || got.Source != got.ConfigSynonyms[0].Source || !strings.HasSuffix(configLine(got), got.Source.String()+strings.Join(synonyms[i:], "")) {
			t.Errorf("step %d: %s", i, configLine(got))
		}
		for size, want := range map[int]errcode.Code{limit - 200: errcode.None, limit: errcode.MessageTooLarge} {
			if got := conn.Produce(topic, brokertest.Batch(batch.Options{}, strings.Repeat("x", size))); errcode.Code(got.ErrorCode) != want {
				t.Errorf("step %d: %d bytes get error %d", i, size, got.ErrorCode)
			}
		}
		alterer{version: 1}.ask(conn, next)
	}
}

func TestMaxConnectionsChangesAtOnce(t *testing.T) {
	b := brokertest.StartPenstock(t, nil)
	conn := b.Dial()
	mustAlter(t, conn, brokerResource(""), "max.connections=1")
	b.Dial().ExpectClosed()
	mustAlter(t, conn, brokerResource("1"), "max.connections=2")
	askMetadata(b.Dial(), metadataFor(12))
}

func TestProducerExpirationChangesAtOnce(t *testing.T) {
	b := brokertest.StartPenstock(t, map[string]string{"log.retention.check.interval.ms": "5"})
	conn, topic := b.Dial(), b.CreateTopic(1)
	first := brokertest.Batch(batch.Options{Idempotent: true, ProducerID: 7}, "a")
	if conn.Produce(topic, first); conn.Produce(topic, first).BaseOffset != 0 {
		t.Fatal("a duplicate was appended")
	}
	mustAlter(t, conn, brokerResource(""), "producer.id.expiration.ms=1")
	brokertest.Eventually(t, "the producer is forgotten", func() bool { return conn.Produce(topic, first).BaseOffset > 0 })
}

func TestGroupSettingsAreStoredDescribedAndListed(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	const name = "consumer.session.timeout.ms"
	group := groupResource(brokertest.UniqueName("group"))
	describe := func() string {
		listed := slices.Contains(listedResources(conn, 1, int8(group.ResourceType)), "32 "+group.ResourceName)
		return fmt.Sprint(listed, " ", configLine(configsOf(conn, group)[name]))
	}
	const inherited = " {DEFAULT_CONFIG group." + name + "=45000}"
	const unset = "false " + name + "=45000 INT DEFAULT_CONFIG" + inherited
	expectSeen(t, unset, describe)
	mustAlter(t, conn, group, name+"=50000")
	expectSeen(t, "true "+name+"=50000 INT GROUP_CONFIG {GROUP_CONFIG "+name+"=50000}"+inherited, describe)
	mustAlter(t, conn, group, "-"+name)
	expectSeen(t, unset, describe)
}

func TestInternalTopicsKeepTheirShape(t *testing.T) {
	conn := brokertest.StartPenstock(t, map[string]string{"offsets.topic.num.partitions": "1"}).Dial()
	brokertest.Do[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	offsets := topicResource("__consumer_offsets")
	mustAlter(t, conn, offsets, "segment.ms=600000")
	got := slices.Concat(
		alterer{}.ask(conn, alteration(offsets, "cleanup.policy=delete")),
		alterer{replace: true}.ask(conn, alteration(offsets, "segment.ms=9")),
		askCreatePartitions(conn, 3, false, growthOf(offsets.ResourceName, 2)),
	)
	if !slices.Equal(got, []errcode.Code{errcode.PolicyViolation, errcode.PolicyViolation, errcode.InvalidRequest}) {
		t.Errorf("codes = %v", got)
	}
}
