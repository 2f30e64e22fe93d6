//go:build interop

package interop

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestTools(t *testing.T) {
	t.Parallel()
	shell := startToolShell(t)
	for _, tool := range []struct {
		name string
		test func(operator)
	}{
		{"topics", testTopicsTool},
		{"configs", testConfigsTool},
		{"consumer-groups", testConsumerGroupsTool},
		{"live-groups", testToolsOnLiveGroups},
		{"get-offsets-and-delete-records", testOffsetTools},
		{"transactions", testTransactionsTool},
		{"dump-log", testDumpLogTool},
		{"perf-test", testPerfTools},
		{"cluster", testClusterTools},
	} {
		t.Run(tool.name, func(t *testing.T) { tool.test(operator{t, shell, startBroker(t)}) })
	}
	t.Run("security", func(t *testing.T) { testJavaSecurity(t, shell) })
}

// write sends records to partition 0 of topic.
func (o operator) write(records []*kgo.Record, options ...kgo.Opt) error {
	producer := fixture.Client(o.t, o.broker, append(options, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	defer producer.Close()
	return producer.ProduceSync(fixture.Context(o.t), records...).FirstErr()
}

// noon is the time of the first record of fill.
var noon = time.Now().UTC().Truncate(24 * time.Hour).Add(-12 * time.Hour)

// fill creates topic with one partition of 100 records, a second apart, whose values are their offsets.
func (o operator) fill() {
	fixture.CreateTopic(o.t, o.broker, topic, 1, nil)
	var records []*kgo.Record
	for i := range 100 {
		records = append(records, &kgo.Record{Value: []byte(strconv.Itoa(i)), Timestamp: noon.Add(time.Duration(i) * time.Second)})
	}
	fixture.Must(o.t, "produce", o.write(records))
}

// await runs a command until its output matches: Kafka applies some changes after it has answered.
func (o operator) await(command, pattern string) {
	o.t.Helper()
	fixture.Eventually(o.t, command, func() error {
		if output := o.run(command); !o.t.Failed() && !matches(output, pattern) {
			return fmt.Errorf("nothing matches %s in:\n%s", pattern, output)
		}
		return nil
	})
}

func testTopicsTool(o operator) {
	o.run("topics @ --create --topic events --partitions 2 --config retention.ms=86400000", `^Created topic events`)
	o.run("topics @ --create --topic plain", `^Created topic plain`)
	o.fail("topics @ --create --topic events", `Topic 'events' already exists`)
	o.fail("topics @ --create --topic wide --replication-factor 3", `InvalidReplicationFactorException`)
	o.run("topics @ --alter --topic events --partitions 4")
	o.fail("topics @ --alter --topic events --partitions 3", `InvalidPartitionsException`)
	killAndRestart(o.t, o.broker)

	o.await("topics @ --describe --topic events", `Partition: 3 Leader: \d+ Replicas: \d+ Isr: \d+`)
	o.run("topics @ --describe --partition-size-limit-per-response 2",
		`Topic: events TopicId: [\w-]{22} PartitionCount: 4 ReplicationFactor: 1 Configs:.*retention.ms=86400000`,
		`Topic: plain TopicId: [\w-]{22} PartitionCount: 3 `, `Topic: plain Partition: 2 Leader: \d+ `)
	o.without(`Topic:`, o.run("topics @ --describe --under-replicated-partitions"))
	fixture.Must(o.t, "produce to an added partition", o.write([]*kgo.Record{{Partition: 3}}))
	o.run("get-offsets @ --topic events", `^events:2:0$`, `^events:3:1$`)

	o.run("topics @ --delete --topic events")
	o.await("topics @ --list --exclude-internal", `\Aplain\n\z`)
	o.fail("topics @ --describe --topic events", `Topic 'events' does not exist`)
}

func testConfigsTool(o operator) {
	const events = "configs @ --entity-type topics --entity-name events "
	fixture.CreateTopic(o.t, o.broker, topic, 1, nil)
	large := func() []*kgo.Record { return []*kgo.Record{kgo.KeyStringRecord("key", strings.Repeat("x", 5000))} }
	plain := kgo.ProducerBatchCompression(kgo.NoCompression())

	o.run(events+"--alter --add-config max.message.bytes=1000,cleanup.policy=[compact,delete]", `^Completed updating config`)
	o.await(events+"--describe", `^ max.message.bytes=1000 sensitive=false synonyms=\{DYNAMIC_TOPIC_CONFIG:max.message.bytes=1000, `)
	if err := o.write(large(), plain); !errors.Is(err, kerr.MessageTooLarge) {
		o.t.Errorf("a record over the new limit got %v, want MESSAGE_TOO_LARGE", err)
	}
	o.fail(events+"--alter --add-config retention.ms=soon", `InvalidConfigurationException.*retention.ms`)
	o.fail(events+"--alter --add-config retention.mss=1", `InvalidConfigurationException.*retention.mss`)

	o.run(events + "--alter --delete-config max.message.bytes --add-config compression.type=zstd,message.timestamp.type=LogAppendTime")
	o.await(events+"--describe", `^ compression.type=zstd `)
	fixture.Must(o.t, "produce once the limit is gone", o.write(large(), plain))
	got := fixture.ReadAll(o.t, o.broker, topic)
	if len(got) != 1 || len(got[0].Value) != 5000 || allCodecs[got[0].Attrs.CompressionType()-1] != "zstd" || got[0].Attrs.TimestampType() != 1 {
		o.t.Errorf("read %+.20v, want one record in zstd with the broker's time", got)
	}

	o.run("configs @ --entity-type brokers --entity-default --alter --add-config log.retention.ms=123456789")
	killAndRestart(o.t, o.broker)
	o.without(`max.message.bytes`, o.run(events+"--describe", `^ cleanup.policy=compact,delete `))
	o.run(events+"--describe --all", `^ retention.ms=123456789 .*DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=123456789`, `^ max.message.bytes=1048588 `)
	o.run("configs @ --entity-type topics --describe", `^Dynamic configs for topic events are:`)
	o.run("configs @ --entity-type brokers --entity-default --describe", `^ log.retention.ms=123456789 `)
	o.run("configs @ --entity-type brokers --describe --all", `^ num.partitions=3 .*STATIC_BROKER_CONFIG:num.partitions=3`)
}

func testConsumerGroupsTool(o operator) {
	const readers = "consumer-groups @ --group readers "
	o.fill()
	resumesAt := func(offset int) {
		o.t.Helper()
		got, err := franz{}.consume(fixture.Context(o.t), o.broker.KafkaAddr, 100-offset)
		fixture.Must(o.t, "consume", err)
		if got[0].value != strconv.Itoa(offset) {
			o.t.Errorf("the group resumed at record %s, want %d", got[0].value, offset)
		}
	}
	resumesAt(0)
	o.run(readers+"--reset-offsets --topic events --shift-by -7 --execute", `^readers events 0 93\b`)
	killAndRestart(o.t, o.broker)
	o.run(readers+"--describe", `^readers events 0 93 100 7 - `)
	o.run("consumer-groups @ --list --state", `^readers Empty`)
	resumesAt(93)
	o.run(readers+"--reset-offsets --all-topics --execute --to-datetime "+noon.Add(41500*time.Millisecond).Format("2006-01-02T15:04:05.000Z"), `^readers events 0 42\b`)
	o.run(readers+"--reset-offsets --all-topics --dry-run --to-earliest", `^readers events 0 0\b`)
	resumesAt(42)

	o.run(readers+"--delete-offsets --topic events", `^events 0 Successful`)
	resumesAt(0)
	o.run(readers+"--delete", `Deletion of requested consumer groups \('readers'\) was successful`)
	killAndRestart(o.t, o.broker)
	o.without(`readers`, o.run("consumer-groups @ --list"))
	resumesAt(0)
}

func testToolsOnLiveGroups(o operator) {
	o.fill()
	for _, protocol := range []string{"classic", "consumer"} {
		options := []kgo.Opt{kgo.ConsumerGroup(protocol), kgo.ConsumeTopics(topic), kgo.ClientID("watcher"), kgo.Balancers(kgo.RangeBalancer())}
		if protocol == "consumer" {
			options = append(options, kgo.ServerSideBalancer())
		}
		member := fixture.Client(o.t, o.broker, options...)
		records, err := fixture.Poll(fixture.Context(o.t), member, 100)
		fixture.Must(o.t, "consume", err)
		fixture.Must(o.t, "commit", member.CommitRecords(fixture.Context(o.t), records[99]))

		command := "consumer-groups @ --group " + protocol
		o.run(command+" --describe", `^`+protocol+` events 0 100 100 0 \S+ /127.0.0.1 watcher\b`)
		o.run(command+" --describe --state", `^`+protocol+` `+o.broker.KafkaAddr+` \(\d+\) range Stable 1\b`)
		o.run(command+" --describe --members --verbose", `^`+protocol+` \S+ /127.0.0.1 watcher 1 .*events:0\b`)
		o.run(command+" --delete", `GroupNotEmptyException`)
		o.run(command+" --delete-offsets --topic events", `^events 0 Error: .*subscribed`)
		o.run("consumer-groups @ --list --type "+protocol, `\AGROUP TYPE\s*\n`+protocol+` C`+protocol[1:]+`\s*\z`)
	}
	o.run("groups @ --list", `^classic Classic consumer\b`, `^consumer Consumer consumer\b`)
}

func testOffsetTools(o operator) {
	const offsets = "get-offsets @ --topic events --time "
	o.fill()
	fixture.Must(o.t, "produce", o.write([]*kgo.Record{{Value: []byte("100"), Timestamp: noon}}))
	o.run(offsets+"earliest", `^events:0:0$`)
	o.run(offsets+"latest", `^events:0:101$`)
	o.run(offsets+"max-timestamp", `^events:0:99$`)
	o.run(offsets+strconv.FormatInt(noon.UnixMilli()+10_001, 10), `^events:0:11$`)
	o.without(`events`, o.run(offsets+strconv.FormatInt(noon.UnixMilli()+99_001, 10)))

	deleteBefore := func(offset int, pattern string) {
		o.t.Helper()
		o.run("delete-records @ --offset-json-file "+o.file(fmt.Sprintf(`{"partitions": [{"topic": "events", "partition": 0, "offset": %d}]}`, offset)), pattern)
	}
	deleteBefore(102, `^partition: events-0 error: .*OffsetOutOfRangeException`)
	deleteBefore(30, `^partition: events-0 low_watermark: 30$`)
	fixture.Must(o.t, "stop", o.broker.Stop()) // Kafka stores the start offset only now and then
	killAndRestart(o.t, o.broker)
	o.run(offsets+"earliest", `^events:0:30$`)
	o.run(offsets+strconv.FormatInt(noon.UnixMilli(), 10), `^events:0:30$`)
	if got := fixture.ReadAll(o.t, o.broker, topic); len(got) != 71 || string(got[0].Value) != "30" {
		o.t.Errorf("read %d records from offset %d, want 71 from 30", len(got), got[0].Offset)
	}
	deleteBefore(-1, `^partition: events-0 low_watermark: 101$`)
	o.run(offsets+"earliest", `^events:0:101$`)
}

func testPerfTools(o operator) {
	const count = 5000
	fixture.CreateTopic(o.t, o.broker, topic, 1, nil)
	producer := fmt.Sprintf("producer-perf-test @ --topic events --num-records %d --throughput -1 --payload-monotonic ", count)
	o.run(producer+"--command-property acks=1", `^5000 records sent, `)
	o.run(producer+"--transactional-id perf --transaction-duration-ms 50", `^5000 records sent, `)
	var want []record
	for i := range 2 * count {
		want = append(want, record{value: strconv.Itoa(i % count)})
	}
	expectByKey(o.t, fromFranzAll(fixture.ReadCommitted(o.t, o.broker, topic)), want)
	o.run("consumer-perf-test @ --topic events --num-records 10000 --timeout 60000 --hide-header", `^[^,]+, [^,]+, [\d.]+, [\d.]+, 10000, `)
}

func testClusterTools(o operator) {
	o.fill()
	metadata, err := kadm.NewClient(fixture.Client(o.t, o.broker)).BrokerMetadata(fixture.Context(o.t))
	fixture.Must(o.t, "ask for metadata", err)
	o.run("cluster cluster-id @", `^Cluster ID: `+metadata.Cluster+`$`)
	o.run("cluster list-endpoints @", `^\d+ `+strings.Replace(o.broker.KafkaAddr, ":", " ", 1)+` `)
	o.run("broker-api-versions @", `^`+o.broker.KafkaAddr+` \(id: \d+`, `Produce\(0\): 0 to \d+ \[usable: \d+\]`)
	o.run("features @ describe", `^Feature: transaction.version .*FinalizedVersionLevel: 2 `, `^Feature: group.version .*FinalizedVersionLevel: 1 `)
	o.run("log-dirs @ --describe --topic-list events", `"partition":"events-0","size":[1-9]\d{2,3},"offsetLag":0,`)
}
