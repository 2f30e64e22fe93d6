package conformance

// The manual lists these in this order. After a change: go test ./tools/conformance -update

var _ = listed(difference{
	when: "ApiVersions", penstock: "Leaves out the APIs above, and has only the features `group.version` and `transaction.version`", kafka: "Has them all",
	reason:   "Nothing is advertised that does not work.",
	anywhere: true, lines: matching(
		"ApiVersions.ApiKeys[*]: Penstock absent, *", // rangeProblems looks at each
		"ApiVersions.(Supported|Finalized)Features[(metadata|kraft|share|streams|eligible.leader.replicas).version]: Penstock absent, *",
		`ApiVersions.SupportedFeatures: Penstock null, Kafka [{Name:"metadata.version" *}]`,
		"ApiVersions.FinalizedFeaturesEpoch: Penstock 1, *",
	),
})

var _ = listed(difference{
	when: "A malformed request that Kafka does not check for", penstock: "The code for its cause, such as `INVALID_REQUEST`", kafka: "`UNKNOWN_SERVER_ERROR`",
	reason:   "Both are final, and one says why.",
	anywhere: true, lines: matching("*.ErrorCode: Penstock (INVALID_REQUEST|INVALID_RECORD|UNSUPPORTED_COMPRESSION_TYPE), Kafka UNKNOWN_SERVER_ERROR"),
})

var repeatedName = listed(difference{
	when:     "FindCoordinator, DescribeGroups or OffsetFetch names a group twice, or AddPartitionsToTxn a partition",
	penstock: "One answer; OffsetFetch gives the repeat `INVALID_REQUEST`", kafka: "Two answers",
	reason: "A short request must not draw a long answer many times over.",
	lines:  matching("*[* again 1]: Penstock absent, *", "OffsetFetch.Groups[* again 1].(Topics|ErrorCode): Penstock (null|INVALID_REQUEST), *"),
})

var promptCreation = listed(difference{
	when: "Metadata creates a topic", penstock: "Waits and describes it", kafka: "`UNKNOWN_TOPIC_OR_PARTITION` until a later request",
	reason: "It saves the client a retry.",
	lines: matching(
		"Metadata.Topics[*].ErrorCode: Penstock NONE, Kafka UNKNOWN_TOPIC_OR_PARTITION",
		"Metadata.Topics[*].(Partitions|TopicID): Penstock *, Kafka (null|<no id>)",
	),
})

var namesBesideIDs = listed(difference{
	when: "Metadata names some topics by id and others by name", penstock: "Answers for all", kafka: "Ignores the names",
	reason: "Nothing asked goes unanswered.",
	lines:  matching("Metadata.Topics[*]: Penstock *, Kafka absent"),
})

var repeatedPartition = listed(difference{
	when: "Produce names a partition twice", penstock: "Appends and answers both batches", kafka: "Drops the first without an error",
	reason: "No batch is lost silently.",
	lines:  matching("Produce.Topics[*].Partitions[0 again 1]: Penstock *, Kafka absent"),
})

var stricterBatches = listed(difference{
	when: "Bytes follow a batch, or its offset deltas do not count up from 0", penstock: "`INVALID_RECORD`", kafka: "Accepts the batch",
	reason: "No client writes these, and batches are stored as they come.",
	lines:  matching("Produce.*.(ErrorCode|BaseOffset): Penstock (INVALID_RECORD|-1), *"),
})

var _ = listed(difference{
	when: "Produce refuses a batch for its size, checksum, framing or codec", penstock: "Gives the log start offset", kafka: "Gives -1 there",
	reason:   "Clients read it only after a sequence error.",
	anywhere: true, lines: matching("Produce.*.LogStartOffset: Penstock *, Kafka -1"),
})

var severalFaults = listed(difference{
	when: "A Produce has several faults, such as bad `acks` and a damaged batch", penstock: "Names one", kafka: "May name another",
	reason: "The checks run in another order. Nothing is written either way.",
	lines: matching("Produce.*.ErrorCode: Penstock (INVALID_REQUIRED_ACKS|UNKNOWN_TOPIC_OR_PARTITION|UNKNOWN_TOPIC_ID|MESSAGE_TOO_LARGE|INVALID_RECORD), " +
		"Kafka (INVALID_RECORD|CORRUPT_MESSAGE|UNSUPPORTED_COMPRESSION_TYPE)"),
})

var firstSequence = listed(difference{
	when: "The first batch ever in a partition has a sequence above 0", penstock: "`OUT_OF_ORDER_SEQUENCE_NUMBER`", kafka: "Accepts it",
	reason: "It has overtaken the producer's first batch, which could then never be written in order. Producers retry.",
	lines:  matching("Produce.*.(ErrorCode|BaseOffset): Penstock (OUT_OF_ORDER_SEQUENCE_NUMBER|-1), Kafka (NONE|0)"),
})

var _ = listed(difference{
	when: "A duplicate batch on a `CreateTime` topic", penstock: "Append time -1, as in the first answer", kafka: "The batch's largest timestamp",
	reason:   "A client would report that time for every record of the batch.",
	anywhere: true, lines: matching("Produce.*.LogAppendTime: Penstock -1, Kafka 1*"),
})

var afterOldDuplicate = listed(difference{
	when: "A transaction starts with a duplicate from the one before, and goes on in sequence", penstock: "Accepts the next batch", kafka: "`OUT_OF_ORDER_SEQUENCE_NUMBER`",
	reason: "The batch is in order.",
	lines:  matching("Produce.*.(ErrorCode|BaseOffset): Penstock *, Kafka (OUT_OF_ORDER_SEQUENCE_NUMBER|-1)"),
})

var sessionPerConnection = listed(difference{
	when: "A fetch session is used from another connection", penstock: "`FETCH_SESSION_ID_NOT_FOUND`", kafka: "Continues it",
	reason: "A session lives with its connection and needs no lock. Clients open a new one.",
	lines:  matching("Fetch.(ErrorCode|SessionID): Penstock (FETCH_SESSION_ID_NOT_FOUND|0), *"),
})

var deletedInSession = listed(difference{
	when: "A topic in a fetch session is deleted or recreated, from Fetch v13", penstock: "`UNKNOWN_TOPIC_ID`", kafka: "`UNKNOWN_TOPIC_OR_PARTITION` or `INCONSISTENT_TOPIC_ID`",
	reason: "Sessions hold ids, not names. Clients refresh their metadata on all three.",
	lines: matching(
		"Fetch.*.ErrorCode: Penstock UNKNOWN_TOPIC_ID, Kafka (UNKNOWN_TOPIC_OR_PARTITION|INCONSISTENT_TOPIC_ID)",
	),
})

var claimedReplica = listed(difference{
	when: "A Fetch claims to be from a replica", penstock: "Refuses it, and says where the leader is", kafka: "Serves it if that broker is a follower",
	reason: "Followers use the cluster port, so a client cannot move the high watermark.",
	lines:  matching("Fetch.Brokers: Penstock *, Kafka null", "Fetch.Topics[*].Partitions[0].*: Penstock (NOT_LEADER_OR_FOLLOWER|-1|1|0|[]|null), *"),
})

var unknownIsolation = listed(difference{
	when: "Fetch has an isolation level other than 0 or 1", penstock: "`INVALID_REQUEST` for each partition", kafka: "`UNKNOWN_SERVER_ERROR` for the request",
	reason: "Older versions have no error for the whole request.",
	lines:  matching("Fetch.ErrorCode: Penstock NONE, Kafka UNKNOWN_SERVER_ERROR", "Fetch.Topics: Penstock *ErrorCode:INVALID_REQUEST*, Kafka null"),
})

var readableMaxTimestamp = listed(difference{
	when:     "ListOffsets asks for the largest timestamp, and that record is deleted or not yet stable",
	penstock: "The largest among the records that can be read", kafka: "The deleted record; for an unstable one, nothing",
	reason: "A consumer can fetch from the answer.",
	lines:  matching("ListOffsets.*.(Timestamp|Offset|LeaderEpoch): *"),
})

var joiningSubscriber = listed(difference{
	when:     "OffsetDelete during a classic rebalance",
	penstock: "Protects the topics of members that are still joining", kafka: "Deletes their offsets",
	reason: "A member that is joining is about to read from those offsets.",
	lines:  matching("OffsetDelete.*.ErrorCode: Penstock GROUP_SUBSCRIBED_TO_TOPIC, Kafka NONE"),
})

var collidingNames = listed(difference{
	when: "One CreateTopics has both `a.b` and `a_b`", penstock: "`INVALID_TOPIC_EXCEPTION` for the second", kafka: "Creates both",
	reason: "Both refuse the pair in separate requests.",
	lines:  matching("CreateTopics.*.ErrorCode: Penstock INVALID_TOPIC_EXCEPTION, Kafka NONE"),
})

var zeroTimeout = listed(difference{
	when: "An admin request has a timeout of 0", penstock: "Waits for the change", kafka: "`REQUEST_TIMED_OUT`",
	reason: "Several clients send 0 when the application gave no timeout.",
	lines:  matching("CreateTopics.*.ErrorCode: Penstock NONE, Kafka REQUEST_TIMED_OUT"),
})

var _ = listed(difference{
	when: "`min.insync.replicas` is not set", penstock: "Its source is the built-in default", kafka: "Its source is a cluster-wide setting",
	reason:   "Kafka sets one by itself for its eligible leader replicas. The value is the same.",
	anywhere: true, lines: matching(
		"*.Configs[min.insync.replicas]*.Source: Penstock (DEFAULT_CONFIG|5), Kafka (DYNAMIC_DEFAULT_BROKER_CONFIG|3)",
		"*.Configs[min.insync.replicas].ConfigSynonyms[*]: Penstock absent, *",
	),
})

var foreignSettings = listed(difference{
	when: "DescribeConfigs asks for a broker setting such as `num.io.threads`", penstock: "Leaves it out", kafka: "Describes it",
	reason: "It has no meaning here; see [configuration](configuration.md).",
	lines:  matching("DescribeConfigs.Resources[*].Configs: Penstock null, *"),
})

var foreignResources = listed(difference{
	when: "The settings of a logger or of client metrics", penstock: "`INVALID_REQUEST`", kafka: "Describes them",
	reason: "There is no log4j and no client telemetry.",
	lines:  matching("DescribeConfigs.Resources[*].(ErrorCode|Configs): Penstock (INVALID_REQUEST|null), *"),
})

var unknownBrokerSetting = listed(difference{
	when: "Altering a broker setting that does not exist", penstock: "`INVALID_REQUEST`", kafka: "Stores it",
	reason: "A misspelt setting should not look as if it had been applied.",
	lines:  matching("IncrementalAlterConfigs.*.ErrorCode: Penstock INVALID_REQUEST, Kafka NONE"),
})

var _ = listed(difference{
	when: "DescribeQuorum", penstock: "Gives each member's directory id, and no address for a lone broker", kafka: "Has no directory ids in a static quorum",
	reason:   "A vote belongs to a directory, and a lone broker opens no cluster port.",
	anywhere: true, lines: matching("DescribeQuorum.*.ReplicaDirectoryID: Penstock <set>, Kafka <no id>", "DescribeQuorum.Nodes[].Listeners: Penstock null, *"),
})

var busyBroker = listed(difference{
	when: "UnregisterBroker names a broker that runs or holds replicas", penstock: "`INVALID_REQUEST`", kafka: "Unregisters it",
	reason:  "Its partitions would be short of replicas with no broker shown as down.",
	brokers: 3, lines: matching("UnregisterBroker.ErrorCode: Penstock INVALID_REQUEST, Kafka NONE"),
})

var requestInExchange = listed(difference{
	when: "Another request comes during a SASL exchange", penstock: "Closes the connection", kafka: "Answers with an error or nothing in it, and closes",
	reason: "No other request is decoded before its sender is known.",
	lines:  matching("(Metadata|ApiVersions): Penstock connection closed, *"),
})

var toldRefusal = listed(difference{
	when:     "A SASL token comes without a handshake, a SCRAM proof has the wrong length, or a connection changes its mechanism",
	penstock: "`ILLEGAL_SASL_STATE` or `SASL_AUTHENTICATION_FAILED`, and closes", kafka: "Closes the connection without an error",
	reason: "Both are final, and one says why.",
	lines: matching(
		"SASL(Handshake|Authenticate): Penstock {ErrorCode:(ILLEGAL_SASL_STATE|SASL_AUTHENTICATION_FAILED) *, Kafka connection closed",
		"SASLHandshake.ErrorCode: Penstock SASL_AUTHENTICATION_FAILED, Kafka NONE",
	),
})

var bothMechanisms = listed(difference{
	when: "One request changes both SCRAM credentials of a user", penstock: "Changes both", kafka: "`DUPLICATE_RESOURCE`",
	reason: "A password can change for both mechanisms at once.",
	lines: matching(
		"*UserSCRAMCredentials.Results[*].ErrorCode: Penstock NONE, Kafka (DUPLICATE_RESOURCE|RESOURCE_NOT_FOUND)",
		"DescribeUserSCRAMCredentials.Results[*].CredentialInfos: Penstock *, Kafka null",
	),
})

var unknownACLConstant = listed(difference{
	when: "An ACL or a filter has a type, pattern, operation or permission that is out of range", penstock: "`INVALID_REQUEST` for that one",
	kafka:  "Closes the connection, fails the whole request, or matches nothing",
	reason: "The error names the cause.",
	lines: matching(
		"(Create|Describe|Delete)ACLs: Penstock *ErrorCode:INVALID_REQUEST *, Kafka connection closed",
		"CreateACLs.Results[1].ErrorCode: Penstock NONE, Kafka UNKNOWN_SERVER_ERROR", "DescribeACLs.ErrorCode: Penstock INVALID_REQUEST, Kafka NONE",
	),
})

var stricterQuotas = listed(difference{
	when: "A quota has a host name for its `ip`, names two users, or removes a key that does not exist", penstock: "`INVALID_REQUEST`", kafka: "Accepts it",
	reason: "The broker looks up no names, and a mistake should not look as if it had been applied.",
	lines:  matching("AlterClientQuotas.Entries[*].ErrorCode: Penstock INVALID_REQUEST, Kafka NONE", "AlterClientQuotas.Entries[*].Entity[*]: Penstock *, Kafka absent"),
})

var fetchOverQuota = listed(difference{
	when: "A fetch exceeds its quota", penstock: "Returns a second's worth, or one batch, with the delay", kafka: "Returns only the delay",
	reason: "[Quotas](security.md#quotas) are token buckets and not windows, so delays differ too, and a consumer always advances.",
	lines:  matching("Fetch.Topics: Penstock *, Kafka null"),
})
