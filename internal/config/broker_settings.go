package config

import (
	"math"
	"slices"
)

const (
	minuteMillis = 60_000
	hourMillis   = 60 * minuteMillis
)

var brokerSettings = newTable(slices.Concat(ownSettings, listenerSettings, securitySettings, replicationSettings, groupCoordinatorSettings, transactionSettings, topicDefaultSettings()))

// ownSettings are the broker's settings other than those of listeners, security, replication, the coordinators and the defaults for topics.
var ownSettings = []definition{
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
		doc: "The broker's rack. A partition's replicas are spread over racks.",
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
		name: "log.cleaner.backoff.ms", kind: typeLong, fallback: "15000", rule: atLeast(0), dynamic: true,
		doc: "Pause of the cleaner when no partition is due for compaction.",
	},
	{
		name: "log.cleaner.dedupe.buffer.size", kind: typeLong, fallback: "134217728", rule: atLeast(1024), dynamic: true,
		doc: "Most memory for the keys of one compaction pass.",
	},
	{
		name: "log.cleaner.enable", kind: typeBoolean, fallback: "true",
		doc: "Runs the cleaner. Without it compacted topics, the internal ones included, grow for ever.",
	},
	{
		name: "log.retention.check.interval.ms", kind: typeLong, fallback: "300000", rule: atLeast(1),
		doc: "Time between retention passes.",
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
		name: "max.request.partition.size.limit", kind: typeInt, fallback: "2000", rule: atLeast(1),
		doc: "Most partitions in one page of DescribeTopicPartitions.",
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
			d.name, d.inert, d.inherits, d.dynamic = name, topic.inert, nil, name == topic.inherits[0]
			d.doc = "Default for the topic setting " + topic.name + "."
			all = append(all, d)
		}
	}
	return all
}
