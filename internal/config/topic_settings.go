package config

const maxLong = "9223372036854775807"

// topicSettings is every topic setting of Kafka 4.4, with its default and its rule.
var topicSettings = newTable([]definition{
	{
		name: "cleanup.policy", kind: typeList, fallback: "delete", rule: anyOf("compact", "delete"), distinct: true,
		inherits: []string{"log.cleanup.policy"},
		doc:      "With delete, retention removes old segments. With compact, records must have keys, and the cleaner removes all but the newest value of each.",
	},
	{
		name: "compression.gzip.level", kind: typeInt, fallback: "-1", rule: gzipLevel,
		inherits: []string{"compression.gzip.level"},
		doc:      "Level for batches that the broker compresses with gzip.",
	},
	{
		name: "compression.lz4.level", kind: typeInt, fallback: "9", rule: between(1, 17),
		inherits: []string{"compression.lz4.level"},
		doc:      "Level for batches that the broker compresses with lz4.",
	},
	{
		name: "compression.type", kind: typeString, fallback: "producer", rule: oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
		inherits: []string{"compression.type"},
		doc:      "Codec to store batches in. With producer, they stay as they were sent.",
	},
	{
		name: "compression.zstd.level", kind: typeInt, fallback: "3", rule: between(-131072, 22),
		inherits: []string{"compression.zstd.level"},
		doc:      "Level for batches that the broker compresses with zstd.",
	},
	{
		name: "delete.retention.ms", kind: typeLong, fallback: "86400000", rule: atLeast(0),
		inherits: []string{"log.cleaner.delete.retention.ms"},
		doc:      "How long compaction keeps a tombstone.",
	},
	{
		name: "errors.deadletterqueue.group.enable", kind: typeBoolean, fallback: "false", inert: true,
		doc: "Lets share groups use the topic for undeliverable records.",
	},
	{
		name: "file.delete.delay.ms", kind: typeLong, fallback: "60000", rule: atLeast(0), inert: true,
		inherits: []string{"log.segment.delete.delay.ms"},
		doc:      "Wait before a dropped segment is unlinked. Penstock's readers hold the file open instead.",
	},
	{
		name: "flush.messages", kind: typeLong, fallback: maxLong, rule: atLeast(1),
		inherits: []string{"log.flush.interval.messages"},
		doc:      "Records between syncs. At 1, a write is on disk before it is acknowledged.",
	},
	{
		name: "flush.ms", kind: typeLong, fallback: maxLong, rule: atLeast(0),
		inherits: []string{"log.flush.interval.ms", "log.flush.scheduler.interval.ms"},
		doc:      "Longest wait before a sync. Penstock also syncs about once a second.",
	},
	{
		name: "follower.replication.throttled.replicas", kind: typeList, rule: throttledReplicas,
		doc: "Replicas that fetch at follower.replication.throttled.rate while they are out of sync.",
	},
	{
		name: "index.interval.bytes", kind: typeInt, fallback: "4096", rule: atLeast(0), inert: true,
		inherits: []string{"log.index.interval.bytes"},
		doc:      "Log bytes between index entries. Penstock chooses its own spacing.",
	},
	{
		name: "internal.segment.bytes", kind: typeInt, fallback: unset, hidden: true,
		doc: "Replaces segment.bytes and has no lower limit. For tests.",
	},
	{
		name: "leader.replication.throttled.replicas", kind: typeList, rule: throttledReplicas,
		doc: "Replicas that, as leader, serve out-of-sync followers at leader.replication.throttled.rate.",
	},
	{
		name: "local.retention.bytes", kind: typeLong, fallback: "-2", rule: atLeast(-2), inert: true,
		inherits: []string{"log.local.retention.bytes"},
		doc:      "Bytes kept on local disk under tiered storage.",
	},
	{
		name: "local.retention.ms", kind: typeLong, fallback: "-2", rule: atLeast(-2), inert: true,
		inherits: []string{"log.local.retention.ms"},
		doc:      "Time kept on local disk under tiered storage.",
	},
	{
		name: "max.compaction.lag.ms", kind: typeLong, fallback: maxLong, rule: atLeast(1),
		inherits: []string{"log.cleaner.max.compaction.lag.ms"},
		doc:      "Age by which a record is due for compaction.",
	},
	{
		name: "max.decompressed.message.bytes", kind: typeInt, fallback: "2147483639", rule: between(1, 2147483639), inert: true,
		inherits: []string{"max.decompressed.message.bytes"},
		doc:      "Largest single record after decompression. Penstock caps the whole inflated batch instead.",
	},
	{
		name: "max.message.bytes", kind: typeInt, fallback: "1048588", rule: atLeast(0),
		inherits: []string{"message.max.bytes"},
		doc:      "Largest batch accepted, measured as sent.",
	},
	{
		name: "message.timestamp.after.max.ms", kind: typeLong, fallback: "3600000", rule: atLeast(0),
		inherits: []string{"log.message.timestamp.after.max.ms"},
		doc:      "How far a record's timestamp may be ahead of the broker's clock.",
	},
	{
		name: "message.timestamp.before.max.ms", kind: typeLong, fallback: maxLong, rule: atLeast(0),
		inherits: []string{"log.message.timestamp.before.max.ms"},
		doc:      "How far a record's timestamp may be behind the broker's clock.",
	},
	{
		name: "message.timestamp.type", kind: typeString, fallback: "CreateTime", rule: oneOf("CreateTime", "LogAppendTime"),
		inherits: []string{"log.message.timestamp.type"},
		doc:      "Whether records carry the producer's time or the broker's.",
	},
	{
		name: "min.cleanable.dirty.ratio", kind: typeDouble, fallback: "0.5", rule: ratio,
		inherits: []string{"log.cleaner.min.cleanable.ratio"},
		doc:      "Uncompacted share of the log at which compaction starts.",
	},
	{
		name: "min.compaction.lag.ms", kind: typeLong, fallback: "0", rule: atLeast(0),
		inherits: []string{"log.cleaner.min.compaction.lag.ms"},
		doc:      "Age below which a record is safe from compaction.",
	},
	{
		name: "min.insync.replicas", kind: typeInt, fallback: "1", rule: atLeast(1),
		inherits: []string{"min.insync.replicas"},
		doc:      "In-sync replicas that acks=all needs, capped at the partition's replica count.",
	},
	{
		name: "preallocate", kind: typeBoolean, fallback: "false", inert: true,
		inherits: []string{"log.preallocate"},
		doc:      "Allocates each segment whole. Penstock always reserves space in growing steps.",
	},
	{
		name: "remote.copy.lag.bytes", kind: typeLong, fallback: "-1", rule: atLeast(-1), inert: true,
		inherits: []string{"log.remote.copy.lag.bytes"},
		doc:      "Bytes by which uploads to tiered storage trail the log.",
	},
	{
		name: "remote.copy.lag.ms", kind: typeLong, fallback: "0", rule: atLeast(-1), inert: true,
		inherits: []string{"log.remote.copy.lag.ms"},
		doc:      "Time by which uploads to tiered storage trail the log.",
	},
	{
		name: "remote.log.copy.disable", kind: typeBoolean, fallback: "false", inert: true,
		doc: "Stops uploads to tiered storage.",
	},
	{
		name: "remote.log.delete.on.disable", kind: typeBoolean, fallback: "false", inert: true,
		doc: "Deletes tiered data when tiering is turned off.",
	},
	{
		name: "remote.storage.enable", kind: typeBoolean, fallback: "false", rule: rule{"false, as there is no tiered storage", oneOf("false").allows}, inert: true,
		doc: "Turns on tiered storage.",
	},
	{
		name: "retention.bytes", kind: typeLong, fallback: "-1",
		inherits: []string{"log.retention.bytes"},
		doc:      "Size of a partition above which its oldest segments go. Negative for no limit.",
	},
	{
		name: "retention.ms", kind: typeLong, fallback: "604800000", rule: atLeast(-1),
		inherits: []string{"log.retention.ms", "log.retention.minutes", "log.retention.hours"},
		doc:      "Age of a segment's newest record at which the segment goes. -1 for no limit.",
	},
	{
		name: "segment.bytes", kind: typeInt, fallback: "1073741824", rule: atLeast(1 << 20),
		inherits: []string{"log.segment.bytes"},
		doc:      "Size at which a new segment starts.",
	},
	{
		name: "segment.index.bytes", kind: typeInt, fallback: "10485760", rule: atLeast(4), inert: true,
		inherits: []string{"log.index.size.max.bytes"},
		doc:      "Largest index of a segment. Penstock's indexes grow as needed.",
	},
	{
		name: "segment.jitter.ms", kind: typeLong, fallback: "0", rule: atLeast(0), inert: true,
		inherits: []string{"log.roll.jitter.ms", "log.roll.jitter.hours"},
		doc:      "Largest random amount taken off segment.ms.",
	},
	{
		name: "segment.ms", kind: typeLong, fallback: "604800000", rule: atLeast(1),
		inherits: []string{"log.roll.ms", "log.roll.hours"},
		doc:      "Age at which a new segment starts.",
	},
	{
		name: "unclean.leader.election.enable", kind: typeBoolean, fallback: "false",
		inherits: []string{"unclean.leader.election.enable"},
		doc:      "Lets a replica that is out of sync lead when no other can. Acknowledged records may be lost.",
	},
})
