package startup

import (
	"slices"
	"strings"
)

// retiredNames are settings of Kafka 2 and 3 that Kafka 4 has dropped.
var retiredNames = []string{
	"advertised.host.name", "advertised.port", "auto.include.jmx.reporter", "broker.id.generation.enable",
	"control.plane.listener.name", "controlled.shutdown.max.retries", "controlled.shutdown.retry.backoff.ms",
	"group.coordinator.new.enable", "group.share.enable", "host.name", "inter.broker.protocol.version",
	"leader.imbalance.per.broker.percentage", "log.message.downconversion.enable", "log.message.format.version",
	"log.message.timestamp.difference.max.ms", "offsets.commit.required.acks", "port", "reserved.broker.max.id", "zookeeper.connect",
}

// retiredPrefixes begin the settings of ZooKeeper, and of common Java plug-ins that no client relies on.
var retiredPrefixes = []string{
	"confluent.balancer.", "confluent.license", "confluent.metrics.", "confluent.support.", "confluent.telemetry.",
	"cruise.control.", "kafka.csv.metrics.", "metrics.jmx.", "password.encoder.", "zookeeper.",
}

// retired reports whether a setting is passed over unread. Its value may be a password.
func retired(name string) bool {
	return slices.Contains(retiredNames, name) ||
		slices.ContainsFunc(retiredPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// successors names, for retired settings that their writer relies on, one that must be given in their place.
var successors = map[string]string{
	"host.name": "listeners", "port": "listeners",
	"advertised.host.name": "advertised.listeners", "advertised.port": "advertised.listeners",
	"log.message.timestamp.difference.max.ms": "log.message.timestamp.before.max.ms",
}

func (p *Plan) requireSuccessors() {
	for _, name := range p.order {
		successor, hasOne := successors[name]
		if _, replaced := p.given[successor]; hasOne && !replaced {
			at := p.given[name].Source
			p.fault(at, "Kafka has dropped %s; set %s in its place", name, at.spell(successor))
		}
	}
}
