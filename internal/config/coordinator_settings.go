package config

import (
	"math"
	"strings"
)

// groupCoordinatorSettings govern groups of both protocols and their offsets.
var groupCoordinatorSettings = []definition{
	{
		name: "group.consumer.assignment.interval.ms", kind: typeInt, fallback: "1000", rule: atLeast(0), dynamic: true,
		doc: "Shortest time between two assignments of one consumer group.",
	},
	{
		name: "group.consumer.assignors", kind: typeList, fallback: "uniform,range", rule: knownAssignors, distinct: true,
		doc: "Assignors that consumer groups may choose. The first is the default.",
	},
	{
		name: "group.consumer.heartbeat.interval.ms", kind: typeInt, fallback: "5000", rule: atLeast(1),
		doc: "Time between the heartbeats of a consumer group's member.",
	},
	{
		name: "group.consumer.max.assignment.interval.ms", kind: typeInt, fallback: "15000", rule: atLeast(0),
		doc: "Longest assignment interval that a group may be given.",
	},
	{
		name: "group.consumer.max.heartbeat.interval.ms", kind: typeInt, fallback: "15000", rule: atLeast(1),
		doc: "Longest heartbeat interval that a group may be given.",
	},
	{
		name: "group.consumer.max.session.timeout.ms", kind: typeInt, fallback: "60000", rule: atLeast(1),
		doc: "Longest session timeout that a consumer group may be given.",
	},
	{
		name: "group.consumer.max.size", kind: typeInt, fallback: "2147483647", rule: atLeast(1),
		doc: "Most members in one consumer group.",
	},
	{
		name: "group.consumer.migration.policy", kind: typeString, fallback: "bidirectional", rule: migrationPolicies,
		doc: "Which ways a live group may move between the classic and the consumer protocol.",
	},
	{
		name: "group.consumer.min.assignment.interval.ms", kind: typeInt, fallback: "0", rule: atLeast(0),
		doc: "Shortest assignment interval that a group may be given.",
	},
	{
		name: "group.consumer.min.heartbeat.interval.ms", kind: typeInt, fallback: "5000", rule: atLeast(1),
		doc: "Shortest heartbeat interval that a group may be given.",
	},
	{
		name: "group.consumer.min.session.timeout.ms", kind: typeInt, fallback: "45000", rule: atLeast(1),
		doc: "Shortest session timeout that a consumer group may be given.",
	},
	{
		name: "group.consumer.session.timeout.ms", kind: typeInt, fallback: "45000", rule: atLeast(1),
		doc: "Silence after which a consumer group's member is removed.",
	},
	{
		name: "group.initial.rebalance.delay.ms", kind: typeInt, fallback: "0", rule: atLeast(0),
		doc: "Wait for more members before an empty classic group's first rebalance. In a cluster the default is 3000.",
	},
	{
		name: "group.max.session.timeout.ms", kind: typeInt, fallback: "1800000",
		doc: "Longest session timeout that a classic group's member may ask for.",
	},
	{
		name: "group.max.size", kind: typeInt, fallback: "2147483647", rule: atLeast(1),
		doc: "Most members in one classic group.",
	},
	{
		name: "group.min.session.timeout.ms", kind: typeInt, fallback: "6000",
		doc: "Shortest session timeout that a classic group's member may ask for.",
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
		name: "offsets.retention.check.interval.ms", kind: typeLong, fallback: "600000", rule: atLeast(1),
		doc: "Time between looks for expired offsets.",
	},
	{
		name: "offsets.retention.minutes", kind: typeInt, fallback: "10080", rule: atLeast(1),
		doc: "How long offsets are kept once no member of their group reads the topic.",
	},
	{
		name: "offsets.topic.num.partitions", kind: typeInt, fallback: "50", rule: atLeast(1),
		doc: "Partitions of the offsets topic, read when it is created.",
	},
	{
		name: "offsets.topic.replication.factor", kind: typeShort, fallback: "1", rule: between(1, math.MaxInt16),
		doc: "Replicas of the offsets topic, read when it is created. In a cluster the default is 3, or the number of voters if less.",
	},
	{
		name: "offsets.topic.segment.bytes", kind: typeInt, fallback: "104857600", rule: atLeast(1 << 20),
		doc: "Segment size of the offsets topic, read when it is created.",
	},
}

// transactionSettings govern transactions and idempotent producers.
var transactionSettings = []definition{
	{
		name: "producer.id.expiration.ms", kind: typeInt, fallback: "86400000", rule: atLeast(1), dynamic: true,
		doc: "Idle time after which a partition forgets an idempotent producer, at the next retention pass.",
	},
	{
		name: "transaction.abort.timed.out.transaction.cleanup.interval.ms", kind: typeInt, fallback: "10000", rule: atLeast(1),
		doc: "Time between looks for transactions that have timed out.",
	},
	{
		name: "transaction.max.timeout.ms", kind: typeInt, fallback: "900000", rule: atLeast(1),
		doc: "Longest transaction timeout that a producer may ask for.",
	},
	{
		name: "transaction.partition.verification.enable", kind: typeBoolean, fallback: "true", dynamic: true,
		doc: "Refuses a transactional write to a partition that is not in the producer's open transaction.",
	},
	{
		name: "transaction.remove.expired.transaction.cleanup.interval.ms", kind: typeInt, fallback: "3600000", rule: atLeast(1),
		doc: "Time between looks for expired transactional ids.",
	},
	{
		name: "transaction.state.log.min.isr", kind: typeInt, fallback: "1", rule: atLeast(1),
		doc: "In-sync replicas that a write to the transaction topic needs, read when it is created. In a cluster of several voters the default is 2.",
	},
	{
		name: "transaction.state.log.num.partitions", kind: typeInt, fallback: "50", rule: atLeast(1),
		doc: "Partitions of the transaction topic, read when it is created.",
	},
	{
		name: "transaction.state.log.replication.factor", kind: typeShort, fallback: "1", rule: between(1, math.MaxInt16),
		doc: "Replicas of the transaction topic, read when it is created. In a cluster the default is 3, or the number of voters if less.",
	},
	{
		name: "transaction.state.log.segment.bytes", kind: typeInt, fallback: "104857600", rule: atLeast(1 << 20),
		doc: "Segment size of the transaction topic, read when it is created.",
	},
	{
		name: "transactional.id.expiration.ms", kind: typeInt, fallback: "604800000", rule: atLeast(1),
		doc: "Idle time after which a transactional id is forgotten.",
	},
}

var (
	knownAssignors = rule{"one or both of uniform, range", func(v string) bool {
		return v != "" && anyOf("uniform", "range").allows(v)
	}}
	migrationPolicies = rule{"one of bidirectional, upgrade, downgrade, disabled", func(v string) bool {
		return oneOf("bidirectional", "upgrade", "downgrade", "disabled").allows(strings.ToLower(v))
	}}
)

func newGroups(v values) Groups {
	policy := strings.ToLower(v["group.consumer.migration.policy"])
	return Groups{
		OffsetsTopicPartitions:        int32(v.number("offsets.topic.num.partitions")),
		OffsetsTopicReplicas:          int16(v.number("offsets.topic.replication.factor")),
		OffsetsTopicSegmentBytes:      int(v.number("offsets.topic.segment.bytes")),
		OffsetMetadataMaxBytes:        int(v.number("offset.metadata.max.bytes")),
		OffsetsRetention:              fromMillis(v.number("offsets.retention.minutes") * minuteMillis),
		OffsetsRetentionCheckInterval: v.duration("offsets.retention.check.interval.ms"),
		MaxSize:                       int(v.number("group.max.size")),
		InitialRebalanceDelay:         v.duration("group.initial.rebalance.delay.ms"),
		MinSessionTimeout:             v.duration("group.min.session.timeout.ms"),
		MaxSessionTimeout:             v.duration("group.max.session.timeout.ms"),
		CommitTimeout:                 v.duration("offsets.commit.timeout.ms"),
		Consumer: ConsumerGroups{
			Defaults: Group{
				SessionTimeout:     v.duration("group.consumer.session.timeout.ms"),
				HeartbeatInterval:  v.duration("group.consumer.heartbeat.interval.ms"),
				AssignmentInterval: v.duration("group.consumer.assignment.interval.ms"),
			},
			Min: Group{
				SessionTimeout:     v.duration("group.consumer.min.session.timeout.ms"),
				HeartbeatInterval:  v.duration("group.consumer.min.heartbeat.interval.ms"),
				AssignmentInterval: v.duration("group.consumer.min.assignment.interval.ms"),
			},
			Max: Group{
				SessionTimeout:     v.duration("group.consumer.max.session.timeout.ms"),
				HeartbeatInterval:  v.duration("group.consumer.max.heartbeat.interval.ms"),
				AssignmentInterval: v.duration("group.consumer.max.assignment.interval.ms"),
			},
			MaxSize:   int(v.number("group.consumer.max.size")),
			Assignors: items(v["group.consumer.assignors"]),
			Upgrade:   policy == "bidirectional" || policy == "upgrade",
			Downgrade: policy == "bidirectional" || policy == "downgrade",
		},
	}
}

func newTransactions(v values) Transactions {
	return Transactions{
		TopicPartitions:           int32(v.number("transaction.state.log.num.partitions")),
		TopicReplicas:             int16(v.number("transaction.state.log.replication.factor")),
		TopicMinInSync:            int(v.number("transaction.state.log.min.isr")),
		TopicSegmentBytes:         int(v.number("transaction.state.log.segment.bytes")),
		MaxTimeout:                v.duration("transaction.max.timeout.ms"),
		TimeoutCheckInterval:      v.duration("transaction.abort.timed.out.transaction.cleanup.interval.ms"),
		IDExpiration:              v.duration("transactional.id.expiration.ms"),
		IDExpirationCheckInterval: v.duration("transaction.remove.expired.transaction.cleanup.interval.ms"),
		VerifyPartitions:          v.enabled("transaction.partition.verification.enable"),
	}
}
