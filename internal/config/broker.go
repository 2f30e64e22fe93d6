package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Parse checks settings, given under Kafka's broker setting names, and fills
// in the defaults of a lone broker. An error is one line that names the setting at fault.
func Parse(settings map[string]string) (*Broker, error) { return parseOver(nil, settings) }

// ParseForCluster is Parse with the defaults of a cluster that has so many voters.
func ParseForCluster(settings map[string]string, voters int) (*Broker, error) {
	return parseOver(clusterDefaults(voters), settings)
}

func parseOver(defaults values, settings map[string]string) (*Broker, error) {
	b := &Broker{defaults: defaults, given: make(map[string]string)}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := b.accept(name, settings[name]); err != nil {
			return nil, err
		}
	}
	if err := b.settleNodeID(); err != nil {
		return nil, err
	}
	b.settle()
	if err := cmp.Or(b.CheckTogether(), b.checkOverrides()); err != nil {
		return nil, err
	}
	return b, nil
}

// settle derives everything else from the values that were set.
func (b *Broker) settle() {
	b.effective = make(values, len(brokerSettings.all))
	for _, d := range brokerSettings.all {
		if d.fallback != unset {
			b.effective[d.name] = d.fallback
		}
	}
	maps.Copy(b.effective, b.defaults)
	for _, l := range slices.Backward(b.layers()) {
		maps.Copy(b.effective, l.values)
	}
	b.fill(b.effective)
	b.topicDefaults = inheritedBy(b.effective)
	b.defaultTopic = newTopic(b.topicDefaults)
}

// layer is the values that were set in one way.
type layer struct {
	source Source
	values values
}

// layers returns the strongest first.
func (b *Broker) layers() []layer {
	return []layer{{SourceBroker, b.dynamic.Own}, {SourceCluster, b.dynamic.Default}, {SourceStatic, b.given}}
}

// CheckTogether reports settings that contradict each other.
func (b *Broker) CheckTogether() error {
	for _, chain := range ascending {
		if err := checkOrder(b.effective, chain...); err != nil {
			return err
		}
	}
	return b.Connections.checkTogether()
}

// ascending lists the broker settings whose values must not fall from left to right.
var ascending = [][]string{
	{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
	{"group.consumer.min.session.timeout.ms", "group.consumer.session.timeout.ms", "group.consumer.max.session.timeout.ms"},
	{"group.consumer.min.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"},
	{"group.consumer.min.assignment.interval.ms", "group.consumer.assignment.interval.ms", "group.consumer.max.assignment.interval.ms"},
	{"group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"},
	{"log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"},
	{"broker.heartbeat.interval.ms", "broker.session.timeout.ms"},
}

func (b *Broker) accept(name, text string) error {
	d, normal, err := checkBrokerSetting(name, text)
	if err != nil {
		return err
	}
	if brokerSettings.byName[name] != nil || !d.inert {
		b.given[name] = normal
	}
	if d.inert {
		b.Ignored = append(b.Ignored, name)
	}
	return nil
}

func checkBrokerSetting(name, text string) (d *definition, normal string, err error) {
	if d, err = findBrokerSetting(name, text); err != nil {
		return nil, "", err
	}
	normal, err = d.normalize(text)
	return d, normal, err
}

// findBrokerSetting needs the value only to tell whether it asks for something that is refused.
func findBrokerSetting(name, text string) (*definition, error) {
	if r := refusalOf(BaseName(name)); r != nil {
		if r.harmless.allows == nil || !r.harmless.allows(normalizeList(text)) {
			return nil, fmt.Errorf("setting %.200q is not supported: %s", name, r.reason)
		}
		return &definition{name: name, kind: typeString, fallback: unset, inert: true}, nil
	}
	if o, ok := parseOverride(name); ok {
		return o.definition()
	}
	if d := plainBrokerSetting(name); d != nil {
		return d, nil
	}
	return nil, unknownBrokerSetting(name)
}

// brokerSetting finds any of Kafka's broker settings, for all listeners or for one, or returns nil.
func brokerSetting(name string) *definition {
	if o, ok := parseOverride(name); ok {
		d, _ := o.definition()
		return d
	}
	return plainBrokerSetting(name)
}

func plainBrokerSetting(name string) *definition {
	if d := brokerSettings.byName[name]; d != nil {
		return d
	}
	return foreignSettings().byName[name]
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
	b.Listeners, b.Connections, b.Access = newListeners(v), newConnections(v), newAccess(v)
	b.Rack = v["broker.rack"]
	b.NumPartitions = int32(v.number("num.partitions"))
	b.ReplicationFactor = int16(v.number("default.replication.factor"))
	b.AutoCreateTopics = v.enabled("auto.create.topics.enable")
	b.DeleteTopics = v.enabled("delete.topic.enable")
	b.MaxPartitions = int(v.number("max.partitions"))
	b.SocketRequestMaxBytes = int(v.number("socket.request.max.bytes"))
	b.FetchMaxBytes = int(v.number("fetch.max.bytes"))
	b.MaxDescribedPartitions = int(v.number("max.request.partition.size.limit"))
	b.FetchSessionSlots = int(v.number("max.incremental.fetch.session.cache.slots"))
	b.ConnectionsMaxIdle = v.duration("connections.max.idle.ms")
	b.RetentionCheckInterval = v.duration("log.retention.check.interval.ms")
	b.ProducerIDExpiration = v.duration("producer.id.expiration.ms")
	b.Cleaner = Cleaner{
		Enable:            v.enabled("log.cleaner.enable"),
		Backoff:           v.duration("log.cleaner.backoff.ms"),
		DedupeBufferBytes: v.number("log.cleaner.dedupe.buffer.size"),
	}
	b.Groups, b.Transactions, b.Replication = newGroups(v), newTransactions(v), newReplication(v)
}
