package startup

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// kafkaDefaultListeners is what Kafka listens on when its file does not say.
const kafkaDefaultListeners = "PLAINTEXT://:9092"

// listener is one entry of listeners or advertised.listeners.
type listener struct{ name, host, port string }

func (l listener) address() string { return net.JoinHostPort(l.host, l.port) }

// listenerSet is such a list, sorted by whom each entry serves.
type listenerSet struct {
	clients, controllers []listener
	Source
}

func (p *Plan) parseListeners(key string, given assignment) listenerSet {
	set := listenerSet{Source: given.via(cmp.Or(given.Via, key))}
	controllers := items(strings.ToUpper(p.given["controller.listener.names"].text + "," + p.given["control.plane.listener.name"].text))
	for _, entry := range items(given.text) {
		name, address, _ := strings.Cut(entry, "://")
		host, port, err := splitAddress(address)
		if err != nil || name == "" || strings.ContainsAny(name, " \t") {
			p.fault(given.Source, "%s: %.100q is not NAME://HOST:PORT, such as %s", key, entry, kafkaDefaultListeners)
			continue
		}
		l := listener{strings.ToUpper(name), host, port}
		isController := slices.Contains(controllers, l.name)
		switch protocol := p.protocolOf(l.name, isController); protocol {
		case "PLAINTEXT":
		case "SSL", "SASL_SSL", "SASL_PLAINTEXT":
			p.fault(given.Source, "%s: %s asks for %s, but its connections would be neither encrypted nor authenticated; "+
				"make it PLAINTEXT only if everyone who can reach it is trusted", key, l.name, protocol)
		default:
			p.fault(given.Source, "%s: %s has no security protocol; add %[2]s:PLAINTEXT to listener.security.protocol.map", key, l.name)
		}
		if isController {
			set.controllers = append(set.controllers, l)
		} else {
			set.clients = append(set.clients, l)
		}
	}
	return set
}

func (p *Plan) protocolOf(name string, isController bool) string {
	for _, pair := range items(strings.ToUpper(p.given["listener.security.protocol.map"].text)) {
		if mapped, protocol, _ := strings.Cut(pair, ":"); strings.TrimSpace(mapped) == name {
			return strings.TrimSpace(protocol)
		}
	}
	if isController && !slices.Contains([]string{"SSL", "SASL_SSL", "SASL_PLAINTEXT"}, name) {
		return "PLAINTEXT"
	}
	return name
}

// mapListeners gives the Kafka port its addresses, and returns both lists for the cluster port.
func (p *Plan) mapListeners() (bound, advertised listenerSet) {
	given, isGiven := p.given["listeners"]
	if mark, isKafkas := p.kafkaMark(); !isGiven && isKafkas && p.given[kafkaListenKey].Kind == Default {
		given = assignment{kafkaDefaultListeners, mark}
		p.notice(mark, "listeners is not set, so the Kafka port is 9092 on every interface, as in Kafka")
	}
	bound = p.parseListeners("listeners", given)
	switch {
	case len(bound.clients) > 1 && !p.overridden(kafkaListenKey, bound.Source):
		p.fault(bound.Source, "listeners has %s for clients, but there is one Kafka port; keep the one that all clients can use, "+
			"as brokers need none to reach each other", names(bound.clients))
	case len(bound.clients) == 1:
		p.derive(kafkaListenKey, bound.clients[0].address(), bound.Source)
	case isGiven && len(p.Faults) == 0 && p.given[kafkaListenKey].Kind == Default && p.hasRole("broker"):
		p.fault(bound.Source, "listeners has none for clients; add one, such as %s", kafkaDefaultListeners)
	}

	const key = "advertised.listeners"
	advertised = p.parseListeners(key, p.given[key])
	delete(p.given, key)
	switch {
	case len(advertised.clients) > 1:
		p.fault(advertised.Source, "%s has %s for clients, but there is one Kafka port; keep the address that all clients can reach", key, names(advertised.clients))
	case len(advertised.clients) == 1:
		p.advertise(advertised.clients[0], advertised.via(""), bound)
	}
	return bound, advertised
}

func (p *Plan) advertise(l listener, at Source, bound listenerSet) {
	if len(bound.clients) == 1 && bound.Kind == at.Kind && bound.clients[0].name != l.name {
		p.fault(at, "advertised.listeners names %s, but the listener for clients is %s", l.name, bound.clients[0].name)
	}
	if l.host == "" {
		l.host, _ = os.Hostname() // without one, the setting's own check speaks
	}
	p.given["advertised.listeners"] = assignment{"PLAINTEXT://" + l.address(), at}
	listen := p.given[kafkaListenKey]
	if _, port, err := splitAddress(listen.text); err == nil && port != l.port && listen.Kind > at.Kind {
		p.notice(at, "clients are still sent to %s, although %s moves the Kafka port to %s", l.address(), listen.Where, port)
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

func names(listeners []listener) string {
	var all []string
	for _, l := range listeners {
		all = append(all, l.name)
	}
	return strings.Join(all, " and ")
}

// splitAddress allows an empty host, for every interface, and port 0, for any.
func splitAddress(address string) (host, port string, err error) {
	if host, port, err = net.SplitHostPort(address); err != nil {
		return "", "", err
	}
	if strings.ContainsAny(host, " \t/,") {
		return "", "", &net.AddrError{Err: "invalid host", Addr: address}
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return host, port, err
}

// OnLoopback reports whether the host of a HOST:PORT can only mean this machine. It looks up no name.
func OnLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
