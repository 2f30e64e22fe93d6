package config

import (
	"math"
	"strconv"
	"strings"
)

const (
	rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

// replicationSettings govern the brokers of a cluster and the copying between them.
var replicationSettings = []definition{
	{
		name: "auto.leader.rebalance.enable", kind: typeBoolean, fallback: "true",
		doc: "Gives each partition back to its preferred replica once that is in sync.",
	},
	{
		name: "broker.heartbeat.interval.ms", kind: typeInt, fallback: "2000", rule: atLeast(1),
		doc: "Time between a broker's heartbeats to the controller.",
	},
	{
		name: "broker.session.timeout.ms", kind: typeInt, fallback: "9000", rule: atLeast(1),
		doc: "Silence after which the controller fences a broker and moves its partitions.",
	},
	{
		name: "controlled.shutdown.enable", kind: typeBoolean, fallback: "true",
		doc: "Hands leadership to other brokers before stopping.",
	},
	{
		name: "controller.quorum.fetch.timeout.ms", kind: typeInt, fallback: "2000", rule: atLeast(10),
		doc: "Silence of the controller after which the voters elect another.",
	},
	{
		name: "follower.replication.throttled.rate", kind: typeLong, fallback: maxLong, rule: atLeast(0), dynamic: true,
		doc: "Bytes a second that a broker fetches for its throttled replicas while they are out of sync.",
	},
	{
		name: "leader.imbalance.check.interval.seconds", kind: typeLong, fallback: "300", rule: between(1, math.MaxInt32),
		doc: "Time between looks for partitions that their preferred replica does not lead.",
	},
	{
		name: "leader.replication.throttled.rate", kind: typeLong, fallback: maxLong, rule: atLeast(0), dynamic: true,
		doc: "Bytes a second that a broker sends from its throttled replicas to followers that are out of sync.",
	},
	{
		name: "num.replica.fetchers", kind: typeInt, fallback: "1", rule: between(1, 64),
		doc: "Connections over which a broker copies from each other broker.",
	},
	{
		name: "replica.fetch.max.bytes", kind: typeInt, fallback: "1048576", rule: atLeast(0),
		doc: "Most bytes that a follower fetches of one partition at a time, except that a first batch is always whole.",
	},
	{
		name: "replica.lag.time.max.ms", kind: typeLong, fallback: "30000", rule: atLeast(1),
		doc: "Time without catching up after which a follower leaves the in-sync set.",
	},
	{
		name: "replica.selector.class", kind: typeString, fallback: unset, rule: knownSelector,
		doc: "Sends a consumer that names its rack to an in-sync replica there. When unset, consumers read from the leader.",
	},
}

var knownSelector = rule{rackAwareSelector + ", or empty", oneOf(rackAwareSelector, "").allows}

// clusterDefaults returns the defaults that differ between a lone broker and a cluster with so many voters.
func clusterDefaults(voters int) values {
	capped := func(n int) string { return strconv.Itoa(max(1, min(n, voters))) }
	return values{
		"group.initial.rebalance.delay.ms":         "3000",
		"offsets.topic.replication.factor":         capped(3),
		"transaction.state.log.replication.factor": capped(3),
		"transaction.state.log.min.isr":            capped(2),
	}
}

func newReplication(v values) Replication {
	return Replication{
		SessionTimeout:          v.duration("broker.session.timeout.ms"),
		HeartbeatInterval:       v.duration("broker.heartbeat.interval.ms"),
		QuorumTimeout:           v.duration("controller.quorum.fetch.timeout.ms"),
		MaxLag:                  v.duration("replica.lag.time.max.ms"),
		FetchPartitionBytes:     int(v.number("replica.fetch.max.bytes")),
		Fetchers:                int(v.number("num.replica.fetchers")),
		RackAware:               v["replica.selector.class"] == rackAwareSelector,
		AutoLeaderRebalance:     v.enabled("auto.leader.rebalance.enable"),
		LeaderRebalanceInterval: fromMillis(v.number("leader.imbalance.check.interval.seconds") * 1000),
		ControlledShutdown:      v.enabled("controlled.shutdown.enable"),
		LeaderThrottleBytes:     v.number("leader.replication.throttled.rate"),
		FollowerThrottleBytes:   v.number("follower.replication.throttled.rate"),
	}
}

// ThrottledReplicas is a list of partition:broker pairs, or * for all of a topic's replicas.
type ThrottledReplicas string

// Has reports whether the list covers a partition's replica on a broker. It does not allocate.
func (r ThrottledReplicas) Has(partition, broker int32) bool {
	if r == "*" {
		return true
	}
	for rest := string(r); rest != ""; {
		var pair string
		pair, rest, _ = strings.Cut(rest, ",")
		if p, b, ok := strings.Cut(pair, ":"); ok && spells(p, partition) && spells(b, broker) {
			return true
		}
	}
	return false
}

// spells reports whether decimal digits stand for n. Unlike strconv it makes no error of a number too large.
func spells(digits string, n int32) bool {
	var value int64
	for i := range len(digits) {
		if value = value*10 + int64(digits[i]-'0'); value > int64(n) {
			return false
		}
	}
	return value == int64(n)
}
