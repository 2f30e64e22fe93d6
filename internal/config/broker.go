package config

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Parse checks settings, given under Kafka's broker setting names, and fills
// in the defaults. An error is one line that names the setting at fault.
func Parse(settings map[string]string) (*Broker, error) {
	b := &Broker{given: make(map[string]string)}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := b.accept(name, settings[name]); err != nil {
			return nil, err
		}
	}
	if err := b.settleNodeID(); err != nil {
		return nil, err
	}
	effective := make(values)
	for _, d := range brokerSettings.all {
		if d.fallback != unset {
			effective[d.name] = d.fallback
		}
	}
	maps.Copy(effective, b.given)
	b.fill(effective)
	b.topicDefaults = inheritedBy(effective)
	b.defaultTopic = newTopic(b.topicDefaults)

	for _, chain := range ascending {
		if err := checkOrder(effective, chain...); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// ascending lists the broker settings whose values must not fall from left to right.
var ascending = [][]string{
	{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
	{"group.consumer.min.session.timeout.ms", "group.consumer.session.timeout.ms", "group.consumer.max.session.timeout.ms"},
	{"group.consumer.min.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"},
	{"group.consumer.min.assignment.interval.ms", "group.consumer.assignment.interval.ms", "group.consumer.max.assignment.interval.ms"},
	{"group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"},
	{"log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"},
}

func (b *Broker) accept(name, text string) error {
	if err := checkRefusals(name, text); err != nil {
		return err
	}
	d, defined := brokerSettings.byName[name]
	if !defined {
		if d = foreignSettings().byName[name]; d == nil {
			return unknownBrokerSetting(name)
		}
	}
	normal, err := d.normalize(text)
	if err != nil {
		return err
	}
	if defined {
		b.given[name] = normal
	}
	if d.inert {
		b.Ignored = append(b.Ignored, name)
	}
	return nil
}

func unknownBrokerSetting(name string) error {
	if d, ok := topicSettings.byName[name]; ok {
		if len(d.inherits) == 0 {
			return fmt.Errorf("%s can only be set on a topic", name)
		}
		return fmt.Errorf("%s is a topic setting; did you mean %s?", name, d.inherits[0])
	}
	return fmt.Errorf("unknown setting %.100q%s", name, suggestion(name, brokerSettings, foreignSettings()))
}

// settleNodeID makes node.id and its older name agree.
func (b *Broker) settleNodeID() error {
	older, hasOlder := b.given["broker.id"]
	id, hasID := b.given["node.id"]
	switch {
	case !hasOlder || older == "-1":
	case !hasID:
		b.given["node.id"] = older
	case id != older:
		return fmt.Errorf("broker.id (%s) and node.id (%s) differ", older, id)
	}
	return nil
}

func checkOrder(v values, names ...string) error {
	for i, upper := range names[1:] {
		if lower := names[i]; v.number(lower) > v.number(upper) {
			return fmt.Errorf("%s (%s) must not exceed %s (%s)", lower, v[lower], upper, v[upper])
		}
	}
	return nil
}

func (b *Broker) fill(v values) {
	b.NodeID = int32(v.number("node.id"))
	b.AdvertisedListener = parseListener(v["advertised.listeners"])
	b.Rack = v["broker.rack"]
	b.NumPartitions = int32(v.number("num.partitions"))
	b.ReplicationFactor = int16(v.number("default.replication.factor"))
	b.AutoCreateTopics = v.enabled("auto.create.topics.enable")
	b.DeleteTopics = v.enabled("delete.topic.enable")
	b.MaxPartitions = int(v.number("max.partitions"))
	b.SocketRequestMaxBytes = int(v.number("socket.request.max.bytes"))
	b.FetchMaxBytes = int(v.number("fetch.max.bytes"))
	b.FetchSessionSlots = int(v.number("max.incremental.fetch.session.cache.slots"))
	b.MaxConnections = int(v.number("max.connections"))
	b.ConnectionsMaxIdle = v.duration("connections.max.idle.ms")
	b.RetentionCheckInterval = v.duration("log.retention.check.interval.ms")
	b.ProducerIDExpiration = v.duration("producer.id.expiration.ms")
	b.ProducerIDExpirationCheckInterval = v.duration("producer.id.expiration.check.interval.ms")
	b.Cleaner = Cleaner{
		Enable:            v.enabled("log.cleaner.enable"),
		Backoff:           v.duration("log.cleaner.backoff.ms"),
		DedupeBufferBytes: v.number("log.cleaner.dedupe.buffer.size"),
	}
	b.Groups, b.Transactions = newGroups(v), newTransactions(v)
}

var oneListener = rule{
	"one PLAINTEXT://HOST:PORT that clients can reach",
	func(v string) bool { return parseListener(v) != nil },
}

// parseListener returns nil for anything but one plaintext listener.
func parseListener(text string) *Address {
	hostPort, plaintext := strings.CutPrefix(text, "PLAINTEXT://")
	host, portText, err := net.SplitHostPort(hostPort)
	if !plaintext || err != nil || host == "" || strings.ContainsAny(host, ",/ ") || net.ParseIP(host).IsUnspecified() {
		return nil
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return nil
	}
	return &Address{Host: host, Port: int32(port)}
}
