package config

import (
	"maps"
	"slices"
	"strconv"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// CheckTopic validates the settings that a topic would set for itself and
// returns them in the form to store. Errors carry INVALID_CONFIG.
func (b *Broker) CheckTopic(overrides map[string]string) (map[string]string, error) {
	checked, err := topicSettings.check("topic", overrides)
	if err != nil || checked == nil {
		return nil, err
	}
	if err := checkOrder(b.topicValues(checked), "min.compaction.lag.ms", "max.compaction.lag.ms"); err != nil {
		return nil, errcode.New(errcode.InvalidConfig, "%v", err)
	}
	return checked, nil
}

// Topic returns the effective settings of a topic, given overrides that CheckTopic returned.
func (b *Broker) Topic(overrides map[string]string) *Topic {
	if len(overrides) == 0 {
		return b.defaultTopic
	}
	return newTopic(b.topicValues(overrides))
}

func (b *Broker) topicValues(overrides map[string]string) values {
	v := maps.Clone(b.topicDefaults)
	maps.Copy(v, overrides)
	return v
}

// inheritedBy returns what a topic without overrides gets from the broker's effective values.
func inheritedBy(broker values) values {
	v := make(values, len(topicSettings.all))
	for _, d := range topicSettings.all {
		if d.fallback != unset {
			v[d.name] = d.fallback
		}
		for _, name := range d.inherits {
			value, ok := broker[name]
			if !ok {
				continue
			}
			if unit := brokerSettings.byName[name].unitMillis; unit != 0 {
				value = strconv.FormatInt(integer(value)*unit, 10)
			}
			v[d.name] = value
			break
		}
	}
	// A broker may say "for ever" with any negative number, a topic only with -1.
	if v.number("retention.ms") < 0 {
		v["retention.ms"] = "-1"
	}
	return v
}

func newTopic(v values) *Topic {
	policies := items(v["cleanup.policy"])
	t := &Topic{
		Compact:                  slices.Contains(policies, "compact"),
		Delete:                   slices.Contains(policies, "delete"),
		MaxMessageBytes:          int(v.number("max.message.bytes")),
		SegmentBytes:             v.number("segment.bytes"),
		SegmentAge:               v.duration("segment.ms"),
		RetentionBytes:           v.number("retention.bytes"),
		RetentionAge:             v.duration("retention.ms"),
		FlushMessages:            v.number("flush.messages"),
		FlushInterval:            v.duration("flush.ms"),
		DeleteRetention:          v.duration("delete.retention.ms"),
		MinCompactionLag:         v.duration("min.compaction.lag.ms"),
		MaxCompactionLag:         v.duration("max.compaction.lag.ms"),
		MinCleanableDirtyRatio:   v.fraction("min.cleanable.dirty.ratio"),
		CompressionType:          v["compression.type"],
		GzipLevel:                int(v.number("compression.gzip.level")),
		LZ4Level:                 int(v.number("compression.lz4.level")),
		ZstdLevel:                int(v.number("compression.zstd.level")),
		LogAppendTime:            v["message.timestamp.type"] == "LogAppendTime",
		TimestampBeforeMaxMillis: v.number("message.timestamp.before.max.ms"),
		TimestampAfterMaxMillis:  v.number("message.timestamp.after.max.ms"),
		MinInSyncReplicas:        int(v.number("min.insync.replicas")),
		UncleanElection:          v.enabled("unclean.leader.election.enable"),
		LeaderThrottled:          ThrottledReplicas(v["leader.replication.throttled.replicas"]),
		FollowerThrottled:        ThrottledReplicas(v["follower.replication.throttled.replicas"]),
	}
	if bytes := v.number("internal.segment.bytes"); bytes > 0 {
		t.SegmentBytes = bytes
	}
	return t
}
