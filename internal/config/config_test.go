package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// pairs turns "a=1 b=2" into a map.
func pairs(text string) map[string]string {
	m := make(map[string]string)
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		m[name] = value
	}
	return m
}

func parse(t *testing.T, text string) *Broker {
	t.Helper()
	b, err := Parse(pairs(text))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestTablesAreSound(t *testing.T) {
	for _, scope := range []table{topicSettings, brokerSettings, groupSettings} {
		if len(scope.byName) != len(scope.all) {
			t.Error("a name is defined twice")
		}
		for _, d := range scope.all {
			if normal, err := d.normalize(d.fallback); d.fallback != unset && (err != nil || normal != d.fallback) {
				t.Errorf("the default of %s reads back as %q, %v", d.name, normal, err)
			}
		}
	}
	b := parse(t, "")
	for _, d := range topicSettings.all {
		if got := b.topicDefaults[d.name]; d.fallback != unset && got != d.fallback {
			t.Errorf("%s defaults to %s but inherits %s", d.name, d.fallback, got)
		}
	}
	for _, d := range foreignSettings().all {
		if d.kind == 0 || brokerSettings.byName[d.name] != nil {
			t.Errorf("the foreign setting %s has no type or is also defined", d.name)
		}
	}
}

// A setting that is documented to act must reach a typed field, and an inert one must not.
func TestSettingsActUnlessMarkedInert(t *testing.T) {
	// These make every setting of a listener count.
	const base = "listener.security.protocol.map=A:SSL,B:SASL_SSL ssl.keystore.location=k ssl.truststore.location=t sasl.enabled.mechanisms=SCRAM-SHA-256 "
	fields := func(b *Broker) string {
		all := []any{*b.defaultTopic, withoutBookkeeping(*b)}
		for _, name := range []string{"A", "B"} {
			if l, err := b.Listener(name); err == nil {
				l.TLS, all = nil, append(all, fmt.Sprintf("%#v", l.TLS))
				all = append(all, *l)
			}
		}
		return fmt.Sprintf("%+v", all)
	}
	candidates := []string{
		"true", "false", "2", "500", "7000", "50000", "70000", "range", "upgrade", "2000000", "0.25", "compact", "LogAppendTime", "lz4", "PLAINTEXT://a:1", rackAwareSelector,
		"A:PLAINTEXT", "a:1", "SSL", "PLAIN", "PEM", "required", "User:a", standardAuthorizer,
	}
	for _, d := range brokerSettings.all {
		acts, tried := false, false
		for _, value := range candidates {
			if b, err := Parse(pairs(base + d.name + "=" + value)); err == nil {
				tried, acts = true, acts || fields(b) != fields(parse(t, base))
			}
		}
		if !tried || acts == d.inert {
			t.Errorf("%s: tried = %v, acts = %v, inert = %v", d.name, tried, acts, d.inert)
		}
	}
}

func withoutBookkeeping(b Broker) Broker {
	b.Ignored, b.given, b.topicDefaults, b.defaultTopic, b.effective = nil, nil, nil, nil, nil
	return b
}

func TestDefaults(t *testing.T) {
	const week = 7 * 24 * time.Hour
	b := parse(t, "")
	want := Broker{
		NodeID: 1, NumPartitions: 1, ReplicationFactor: 1, AutoCreateTopics: true, DeleteTopics: true, MaxPartitions: 50_000,
		SocketRequestMaxBytes: 100 << 20, FetchMaxBytes: 55 << 20, FetchSessionSlots: 1000, MaxDescribedPartitions: 2000,
		Listeners: Listeners{InterBroker: Plaintext}, Connections: Connections{ConnectionLimits: ConnectionLimits{Open: math.MaxInt32}, PerAddress: math.MaxInt32},
		Access:             Access{PrincipalRules: "DEFAULT", FailureDelay: 100 * time.Millisecond, QuotaSamples: 11, QuotaSample: time.Second},
		ConnectionsMaxIdle: 10 * time.Minute, RetentionCheckInterval: 5 * time.Minute, ProducerIDExpiration: 24 * time.Hour,
		Cleaner: Cleaner{Enable: true, Backoff: 15 * time.Second, DedupeBufferBytes: 128 << 20},
		Transactions: Transactions{
			TopicPartitions: 50, TopicReplicas: 1, TopicMinInSync: 1, TopicSegmentBytes: 100 << 20, MaxTimeout: 15 * time.Minute, TimeoutCheckInterval: 10 * time.Second,
			IDExpiration: week, IDExpirationCheckInterval: time.Hour, VerifyPartitions: true,
		},
		Replication: Replication{
			SessionTimeout: 9 * time.Second, HeartbeatInterval: 2 * time.Second, QuorumTimeout: 2 * time.Second, MaxLag: 30 * time.Second,
			FetchPartitionBytes: 1 << 20, Fetchers: 1, AutoLeaderRebalance: true,
			LeaderRebalanceInterval: 5 * time.Minute, ControlledShutdown: true, LeaderThrottleBytes: math.MaxInt64, FollowerThrottleBytes: math.MaxInt64,
		},
		Groups: Groups{
			OffsetsRetention: week, OffsetsRetentionCheckInterval: 10 * time.Minute,
			Consumer: ConsumerGroups{
				Defaults: Group{45 * time.Second, 5 * time.Second, time.Second},
				Min:      Group{45 * time.Second, 5 * time.Second, 0},
				Max:      Group{time.Minute, 15 * time.Second, 15 * time.Second},
				MaxSize:  math.MaxInt32, Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
			},
			OffsetsTopicPartitions: 50, OffsetsTopicReplicas: 1, OffsetsTopicSegmentBytes: 100 << 20, OffsetMetadataMaxBytes: 4096, MaxSize: math.MaxInt32,
			MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: 30 * time.Minute, CommitTimeout: 5 * time.Second,
		},
	}
	if got := withoutBookkeeping(*b); !reflect.DeepEqual(got, want) {
		t.Errorf("broker = %+v", got)
	}
	wantTopic := Topic{
		Delete: true, MaxMessageBytes: 1_048_588, SegmentBytes: 1 << 30, SegmentAge: week, RetentionBytes: -1, RetentionAge: week,
		FlushMessages: math.MaxInt64, FlushInterval: math.MaxInt64, MinInSyncReplicas: 1,
		TimestampBeforeMaxMillis: math.MaxInt64, TimestampAfterMaxMillis: 3_600_000,
		DeleteRetention: 24 * time.Hour, MaxCompactionLag: math.MaxInt64, MinCleanableDirtyRatio: 0.5,
		CompressionType: "producer", GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3,
	}
	if got := *b.Topic(nil); got != wantTopic {
		t.Errorf("topic = %+v", got)
	}
}

func TestFinestRetentionUnitWins(t *testing.T) {
	for given, want := range map[string]time.Duration{
		"log.retention.hours=2":                                             2 * time.Hour,
		"log.retention.hours=2 log.retention.minutes=3":                     3 * time.Minute,
		"log.retention.hours=-1 log.retention.minutes=3 log.retention.ms=4": 4 * time.Millisecond,
		"log.retention.hours=-1":                                            -time.Millisecond,
		"log.retention.ms=-9223372036854775808":                             -time.Millisecond,
		"log.retention.hours=2147483647":                                    math.MaxInt64,
	} {
		if got := parse(t, given).Topic(nil).RetentionAge; got != want {
			t.Errorf("%s: retention = %v, want %v", given, got, want)
		}
	}
}

func TestOverridesGoOnTopOfBrokerDefaults(t *testing.T) {
	b := parse(t, "log.retention.bytes=5 log.flush.interval.messages=1")
	overrides, err := b.CheckTopic(pairs("retention.bytes=6 cleanup.policy=compact,delete internal.segment.bytes=100"))
	if err != nil {
		t.Fatal(err)
	}
	if got := b.Topic(overrides); got.RetentionBytes != 6 || got.FlushMessages != 1 || !got.Compact || !got.Delete || got.SegmentBytes != 100 {
		t.Errorf("topic = %+v", got)
	}
	if got := b.Topic(nil); got.RetentionBytes != 5 || got.Compact {
		t.Errorf("the defaults became %+v", got)
	}
}

func TestBadBrokerSettingGivesOneClearLine(t *testing.T) {
	for given, want := range map[string]string{
		"num.partitions=0":                             `invalid value "0" for num.partitions: must be at least 1`,
		"num.partitions=3000000000":                    "must be a whole number that fits 32 bits",
		"auto.create.topics.enable=yes":                "must be true or false",
		"num.io.threads=many":                          "for num.io.threads: must be a whole number",
		"log.retention.ms=0":                           "must be positive, or negative for no limit",
		"num.partitons=3":                              `unknown setting "num.partitons"; did you mean num.partitions?`,
		"LOG_RETENTION_HOURS=3":                        "did you mean log.retention.hours?",
		"flush.messages=1":                             "did you mean log.flush.interval.messages?",
		"remote.storage.enable=true":                   "can only be set on a topic",
		"node.id=2 broker.id=3":                        "broker.id (3) and node.id (2) differ",
		"group.max.session.timeout.ms=10":              "group.min.session.timeout.ms (6000) must not exceed",
		"listeners=A://:1,a://:2":                      "A is there twice",
		"listener.name.ssl.sasl.jaas=secret":           "unknown setting",
		"listener.name.ssl.super.users=User:a":         "cannot be set for one listener",
		"listener.name.ssl.plain.ssl.client.auth=none": "set listener.name.ssl.ssl.client.auth",
		"super.users=User:a,User:b":                    "separated by semicolons",
		"super.users=admin":                            "such as User:admin",
		"max.connections.per.ip=0":                     "nobody could connect",
		"max.connections.per.ip.overrides=a":           "is not HOST:COUNT",
		"ssl.client.auth=none,ssl.key.password=secret": "must be one of none",
		"broker.session.timeout.ms=1000":               "broker.heartbeat.interval.ms (2000) must not exceed",
		"replica.selector.class=my.Own":                "must be org.apache.kafka.common.replica.RackAwareReplicaSelector",
		"listener.security.protocol.map=A:TLS":         "is not NAME:PROTOCOL",
	} {
		_, err := Parse(pairs(given))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: error = %v, want %q", given, err, want)
		}
	}
	if _, err := Parse(map[string]string{"two\nlines": ""}); err == nil || err.Error() != `unknown setting "two\nlines"` {
		t.Errorf("error = %v", err)
	}
}

func TestKafkaSettingsWithoutMeaningAreListed(t *testing.T) {
	b := parse(t, "num.io.threads=8 queued.max.requests=3 process.roles=broker,controller log.preallocate=true "+
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,SSL:SSL num.partitions=2 broker.id=4")
	want := []string{"log.preallocate", "num.io.threads", "process.roles", "queued.max.requests"}
	if !slices.Equal(b.Ignored, want) || b.NumPartitions != 2 || b.NodeID != 4 {
		t.Errorf("broker = %+v", b)
	}
}

func TestAdvertisedListener(t *testing.T) {
	for text, want := range map[string]*Address{
		"PLAINTEXT://broker.example:19092": {"broker.example", 19092},
		"PLAINTEXT://[::1]:1":              {"::1", 1},
		"PLAINTEXT://0.0.0.0:9092":         nil,
		"PLAINTEXT://:9092":                {"", 9092},
		"PLAINTEXT://a:0":                  nil,
		"PLAINTEXT://a:65536":              nil,
		"PLAINTEXT://a:1,OTHER://b:2":      {"a", 1},
		"a:1":                              nil,
	} {
		b, err := Parse(map[string]string{"advertised.listeners": text})
		if (err != nil) != (want == nil) || err == nil && b.Listeners.Advertised[0].Address != *want {
			t.Errorf("%s: %+v, %v", text, b, err)
		}
	}
}

func TestTopicRefusalsNameTheCause(t *testing.T) {
	b := parse(t, "log.cleaner.max.compaction.lag.ms=10")
	for given, want := range map[string]string{
		"retension.ms=1":                                       "did you mean retention.ms?",
		"min.compaction.lag.ms=11":                             "must not exceed max.compaction.lag.ms (10)",
		"min.cleanable.dirty.ratio=NaN":                        "must be a number",
		"retention.ms=" + strings.Repeat("0", maxValueBytes+1): "longer than 32767 bytes",
		strings.Repeat("x", 1<<20):                             "unknown topic setting",
	} {
		_, err := b.CheckTopic(pairs(given))
		if errcode.Of(err) != errcode.InvalidConfig || !strings.Contains(err.Error(), want) || len(err.Error()) > 300 {
			t.Errorf("%.40s: error = %.400v, want %q", given, err, want)
		}
	}
}

func TestDescriptionsShowEveryValueThatBearsOnASetting(t *testing.T) {
	b := parse(t, "log.retention.minutes=2")
	static, fallback := Synonym{"log.retention.minutes", "2", SourceStatic}, Synonym{"log.retention.hours", "168", SourceDefault}
	for i, c := range []struct {
		entries  []Entry
		value    *string
		source   Source
		synonyms []Synonym
	}{
		{b.DescribeTopic(nil, []string{"retention.ms", "x", "retention.ms"}), new("120000"), SourceStatic, []Synonym{static, fallback}},
		{b.DescribeTopic(pairs("retention.ms=7"), []string{"retention.ms"}), new("7"), SourceTopic, []Synonym{{"retention.ms", "7", SourceTopic}, static, fallback}},
		{b.Describe([]string{"log.retention.ms"}), nil, SourceDefault, nil},
		{b.Describe([]string{"log.retention.minutes"}), new("2"), SourceStatic, []Synonym{static, fallback}},
		{b.Describe([]string{"log.retention.hours"}), new("168"), SourceDefault, []Synonym{fallback}},
	} {
		if e := c.entries[0]; len(c.entries) != 1 || !reflect.DeepEqual(e.Value, c.value) || e.Source != c.source || !slices.Equal(e.Synonyms, c.synonyms) {
			t.Errorf("case %d: entries = %+v", i, c.entries)
		}
	}
}
