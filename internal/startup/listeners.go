package startup

import (
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/server"
)

// kafkaDefaultListeners is what Kafka listens on when its file does not say.
const kafkaDefaultListeners = "PLAINTEXT://:9092"

// settleListeners decides between the flag and Kafka's setting, where their sources or Kafka's default do.
func (p *Plan) settleListeners() {
	listeners, isGiven := p.given["listeners"]
	if isGiven && !p.overridden(kafkaListenKey, listeners.Source) {
		delete(p.given, kafkaListenKey)
	}
	if mark, isKafkas := p.kafkaMark(); !isGiven && isKafkas && p.given[kafkaListenKey].text == "" {
		p.give("listeners", kafkaDefaultListeners, mark)
		p.notice(mark, "listeners is not set, so the Kafka port is 9092 on every interface, as in Kafka")
	}
}

// kafkaMark finds a setting that every file of Kafka's has, and that one written for Penstock does not need.
func (p *Plan) kafkaMark() (Source, bool) {
	for _, name := range []string{"process.roles", "zookeeper.connect"} {
		if mark, isGiven := p.given[name]; isGiven {
			return mark.via(name), true
		}
	}
	return Source{}, false
}

// controllers returns the entries of listeners or advertised.listeners that are not for clients, in the order of their names.
func (p *Plan) controllers(key string) (found []config.Endpoint) {
	all, _ := config.ParseEndpoints(p.given[key].text) // the setting's own check speaks of bad ones
	for _, name := range config.Items(strings.ToUpper(p.given["controller.listener.names"].text)) {
		if e, ok := config.Find(all, name); ok {
			found = append(found, e)
		}
	}
	return found
}

// noteUnreachable points out what starts well and then fails its clients.
func (p *Plan) noteUnreachable(layout *server.Layout) {
	told, moved := p.given["advertised.listeners"].Source, p.given[kafkaListenKey].Source
	for _, port := range layout.Of(server.KafkaPort) {
		bound, _ := config.ParseAddress(port.Address)
		if _, isTold := config.Find(p.Settings.Listeners.Advertised, port.Listener); !isTold || port.Advertised.Host == "" {
			continue
		}
		if moved.Kind > told.Kind && bound.Port != port.Advertised.Port {
			p.notice(told, "clients are still sent to %s, although %s moves the Kafka port to %d", port.Advertised, moved.Where, bound.Port)
		} else if len(p.Settings.Listeners.Clients) == 0 && !port.Advertised.OnLoopback() {
			p.notice(told, "clients are sent to %s, but the Kafka port is on loopback; set %s=%s to open it", port.Advertised.Host, told.spell("listeners"), kafkaDefaultListeners)
		}
	}
	open := func(kind server.PortKind) bool {
		return slices.ContainsFunc(layout.Of(kind), func(port server.Port) bool { return !port.Local() })
	}
	if o := &p.Options; o.NativeIsDefault && o.NativeAdvertise == "" && len(layout.Of(server.NativePort)) > 0 && open(server.KafkaPort) && open(server.ClusterPort) {
		p.notice(Source{}, "the native port is on loopback, so native clients cannot follow partitions to other machines; set %s=:9192 to open it", nativeListenKey)
	}
}

// OnLoopback reports whether the host of a HOST:PORT can only mean this machine. It looks up no name.
func OnLoopback(text string) bool {
	address, _ := config.ParseAddress(text)
	return address.OnLoopback()
}
