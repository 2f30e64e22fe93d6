package config

import (
	"math"
	"slices"
)

const (
	minuteMillis = 60_000
	hourMillis   = 60 * minuteMillis
)

var brokerSettings = newTable(slices.Concat(ownSettings, topicDefaultSettings()))

// ownSettings are the broker's settings other than the defaults for topics.
var ownSettings = []definition{
	{
		name: "advertised.listeners", kind: typeList, fallback: unset, rule: oneListener,
		doc: "Where clients are told to connect, as PLAINTEXT://HOST:PORT. When unset, the listening address.",
	},
	{
		name: "auto.create.topics.enable", kind: typeBoolean, fallback: "true",
		doc: "Creates a topic when a client asks for its metadata and allows that.",
	},
	{
		name: "broker.id", kind: typeInt, fallback: "-1", rule: atLeast(-1),
		doc: "Older name of node.id.",
	},
	{
		name: "broker.rack", kind: typeString, fallback: unset,
		doc: "Rack reported to clients.",
	},
	{
		name: "connections.max.idle.ms", kind: typeLong, fallback: "600000",
		doc: "Idle time after which a connection is closed. Negative for never.",
	},
	{
		name: "default.replication.factor", kind: typeInt, fallback: "1", rule: between(1, math.MaxInt16),
		doc: "Replicas of a topic that is created without a count.",
	},
	{
		name: "delete.topic.enable", kind: typeBoolean, fallback: "true",
		doc: "Lets clients delete topics.",
	},
	{
		name: "fetch.max.bytes", kind: typeInt, fallback: "57671680", rule: atLeast(1024),
		doc: "Most record bytes in one Fetch response, except that its first batch is always whole.",
	},
	{
		name: "group.initial.rebalance.delay.ms", kind: typeInt, fallback: "0", rule: atLeast(0),
		doc: "Wait for more members before an empty group's first rebalance. Kafka's default is 3000.",
	},
	{
		name: "group.max.session.timeout.ms", kind: typeInt, fallback: "1800000",
		doc: "Longest session timeout that a group member may ask for.",
	},
	{
		name: "group.max.size", kind: typeInt, fallback: "2147483647", rule: atLeast(1),
		doc: "Most members in one group.",
	},
	{
		name: "group.min.session.timeout.ms", kind: typeInt, fallback: "6000",
		doc: "Shortest session timeout that a group member may ask for.",
	},
	{
		name: "log.retention.check.interval.ms", kind: typeLong, fallback: "300000", rule: atLeast(1),
		doc: "Time between retention passes.",
	},
	{
		name: "max.connections", kind: typeInt, fallback: "2147483647", rule: atLeast(0),
		doc: "Most client connections at once.",
	},
	{
		name: "max.incremental.fetch.session.cache.slots", kind: typeInt, fallback: "1000", rule: atLeast(0),
		doc: "Most fetch sessions kept.",
	},
	{
		name: "max.partitions", kind: typeInt, fallback: "50000", rule: atLeast(1),
		doc: "Most partitions over all topics. Internal topics count but are never refused. Kafka has no such setting.",
	},
	{
		name: "node.id", kind: typeInt, fallback: "1", rule: atLeast(0),
		doc: "This broker's id. A data directory keeps the id it was made with.",
	},
	{
		name: "num.partitions", kind: typeInt, fallback: "1", rule: atLeast(1),
		doc: "Partitions of a topic that is created without a count.",
	},
	{
		name: "offset.metadata.max.bytes", kind: typeInt, fallback: "4096",
		doc: "Longest metadata string beside a committed offset.",
	},
	{
		name: "offsets.commit.timeout.ms", kind: typeInt, fallback: "5000", rule: atLeast(1),
		doc: "Longest wait for an offset commit to be stored.",
	},
	{
		name: "offsets.topic.num.partitions", kind: typeInt, fallback: "50", rule: atLeast(1),
		doc: "Partitions of the offsets topic, read when it is created.",
	},
	{
		name: "offsets.topic.segment.bytes", kind: typeInt, fallback: "104857600", rule: atLeast(1 << 20),
		doc: "Segment size of the offsets topic, read when it is created.",
	},
	{
		name: "producer.id.expiration.ms", kind: typeInt, fallback: "86400000", rule: atLeast(1),
		doc: "Idle time after which a partition forgets an idempotent producer.",
	},
	{
		name: "socket.request.max.bytes", kind: typeInt, fallback: "104857600", rule: atLeast(1),
		doc: "Largest request accepted.",
	},
}

// alternatives are the broker settings that share one topic setting with others.
var alternatives = newTable([]definition{
	{name: "log.flush.interval.ms", kind: typeLong, fallback: unset, rule: atLeast(0)},
	{name: "log.flush.scheduler.interval.ms", kind: typeLong, fallback: maxLong, rule: atLeast(0)},
	{name: "log.retention.ms", kind: typeLong, fallback: unset, rule: notZero},
	{name: "log.retention.minutes", kind: typeInt, fallback: unset, rule: notZero, unitMillis: minuteMillis},
	{name: "log.retention.hours", kind: typeInt, fallback: "168", rule: notZero, unitMillis: hourMillis},
	{name: "log.roll.ms", kind: typeLong, fallback: unset, rule: atLeast(1)},
	{name: "log.roll.hours", kind: typeInt, fallback: "168", rule: atLeast(1), unitMillis: hourMillis},
	{name: "log.roll.jitter.ms", kind: typeLong, fallback: unset, rule: atLeast(0)},
	{name: "log.roll.jitter.hours", kind: typeInt, fallback: "0", rule: atLeast(0), unitMillis: hourMillis},
})

// topicDefaultSettings defines the broker settings that topics inherit from. All but the
// alternatives have the type, default and rule of their topic setting.
func topicDefaultSettings() []definition {
	var all []definition
	for _, topic := range topicSettings.all {
		for _, name := range topic.inherits {
			d := topic
			if alternative, ok := alternatives.byName[name]; ok {
				d = *alternative
			}
			d.name, d.inert, d.inherits = name, topic.inert, nil
			d.doc = "Default for the topic setting " + topic.name + "."
			all = append(all, d)
		}
	}
	return all
}
