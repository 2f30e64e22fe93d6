package startup

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/server"
)

const peersForm = "1@HOST:PORT,2@HOST:PORT,3@HOST:PORT"

// hasRole takes a node that names no roles to have both.
func (p *Plan) hasRole(role string) bool {
	roles := config.Items(p.given["process.roles"].text)
	return len(roles) == 0 || slices.Contains(roles, role)
}

func (p *Plan) nodeID() (id int32, isGiven bool) {
	n, err := strconv.ParseInt(cmp.Or(p.given["node.id"].text, p.given["broker.id"].text), 10, 32)
	if err != nil || n < 0 {
		return 1, false
	}
	return int32(n), true
}

// mapQuorum turns Kafka's controllers into peers, and its controller listener into the cluster port.
func (p *Plan) mapQuorum() {
	roles := p.given["process.roles"]
	if slices.ContainsFunc(config.Items(roles.text), func(role string) bool { return role != "broker" && role != "controller" }) {
		p.fault(roles.Source, "invalid value %.100q for process.roles: must be broker,controller or broker", roles.text)
		return
	}
	if !p.hasRole("broker") {
		p.fault(roles.Source, "every Penstock node is a broker, and the voters among them elect the controller; "+
			"retire this node, and list three brokers in controller.quorum.voters, each with process.roles=broker,controller")
		return
	}

	voters, bootstrap := p.given["controller.quorum.voters"], p.given["controller.quorum.bootstrap.servers"]
	switch {
	case p.overridden(peersKey, cmp.Or(voters.Source, bootstrap.Source)):
	case voters.text != "":
		p.mapVoters(voters)
	case bootstrap.text != "" && (len(config.Items(bootstrap.text)) > 1 || !p.isOwn(bootstrap.text)):
		p.fault(bootstrap.Source, "controller.quorum.bootstrap.servers names other nodes but not their ids; set %s=%s in its place",
			bootstrap.spell("controller.quorum.voters"), peersForm)
	case !p.hasRole("controller"):
		p.fault(roles.Source, "a node that is only a broker needs voters to join; set %s=%s", roles.spell("controller.quorum.voters"), peersForm)
	default:
		p.refuseZooKeeperCluster()
	}
	if p.given[peersKey].text != "" {
		p.mapClusterPort()
	}
}

func (p *Plan) mapVoters(given assignment) {
	const key = "controller.quorum.voters"
	list := strings.Join(config.Items(given.text), ",")
	voters, err := server.ParsePeers(list)
	if err != nil {
		p.fault(given.Source, "%s", strings.Replace(err.Error(), "--peers", key, 1))
		return
	}
	id, _ := p.nodeID()
	_, votes := voters[id]
	switch roles := p.given["process.roles"]; {
	case roles.text != "" && votes && !p.hasRole("controller"):
		p.fault(given.Source, "node %d is in %s, so process.roles must be broker,controller", id, key)
	case roles.text != "" && !votes && p.hasRole("controller"):
		p.fault(given.Source, "node %d has the controller role but is not in %s; add it there, or correct node.id", id, key)
	case votes && len(voters) == 1:
		p.notice(given.Source, "this node is the only voter, so it runs alone with no cluster port; if other brokers are to join it, set %s=%s",
			given.spell(peersKey), list)
	default:
		p.derive(peersKey, list, given.via(key))
	}
}

// isOwn reports whether an address is that of this node's controller listener.
func (p *Plan) isOwn(text string) bool {
	address, _ := config.ParseAddress(text)
	machine, _ := os.Hostname() // an empty one matches nothing
	return slices.ContainsFunc(slices.Concat(p.controllers("listeners"), p.controllers("advertised.listeners")), func(e config.Endpoint) bool {
		return e.Port == address.Port && address.Host != "" && (address.OnLoopback() || strings.EqualFold(address.Host, e.Host) || strings.EqualFold(address.Host, machine))
	})
}

// refuseZooKeeperCluster keeps the brokers of one cluster from each starting alone, and taking writes that the others never see.
func (p *Plan) refuseZooKeeperCluster() {
	connect := p.given["zookeeper.connect"]
	if connect.text == "" {
		return
	}
	clustered := len(config.Items(connect.text)) > 1
	for _, name := range []string{"default.replication.factor", "offsets.topic.replication.factor", "transaction.state.log.replication.factor", "min.insync.replicas"} {
		replicas, _ := strconv.Atoi(p.given[name].text) // its own check speaks of a bad one
		clustered = clustered || replicas > 1
	}
	wayOut := connect.spell(peersKey) + "=" + peersForm
	if clustered {
		p.fault(connect.Source, "this looks like one broker of several, and they cannot meet through ZooKeeper; set %s on each, or remove zookeeper.connect to run alone", wayOut)
	} else {
		p.notice(connect.Source, "ZooKeeper is not used, so this broker runs alone; if it is one of several, set %s on each", wayOut)
	}
}

func (p *Plan) mapClusterPort() {
	voters, _ := server.ParsePeers(p.given[peersKey].text) // readPeers speaks of bad ones
	id, _ := p.nodeID()
	own, votes := voters[id]
	if bound := p.controllers("listeners"); len(bound) > 0 {
		address := bound[0].Address.String()
		// Nobody is sent to any other interface, and there the port would need TLS.
		if votes && bound[0].Host == "" && strings.HasSuffix(own, address) &&
			!slices.ContainsFunc(slices.Collect(maps.Values(voters)), func(a string) bool { return !OnLoopback(a) }) {
			address = own
		}
		p.derive(clusterListenKey, address, p.given["listeners"].via("listeners"))
	}
	const key = "advertised.listeners"
	if told := p.controllers(key); !votes && len(told) > 0 && told[0].Host != "" {
		p.derive(clusterAdvertiseKey, told[0].Address.String(), p.given[key].via(key))
	}
}

// readPeers fills in the voters.
func (p *Plan) readPeers(list string) {
	c, at := &p.Options.Cluster, p.given[peersKey].Source
	if list == "" {
		for _, key := range p.ownKeys {
			if given := p.given[key]; strings.HasPrefix(key, ownPrefix+"cluster.") && given.text != "" && given.text != "false" {
				p.fault(given.Source, "%s needs %s", given.spell(key), given.spell(peersKey))
			}
		}
		return
	}
	var err error
	if c.Voters, err = server.ParsePeers(list); err != nil {
		p.fault(at, "%s", strings.Replace(err.Error(), "--peers", at.spell(peersKey), 1))
		return
	}
	switch id, hasID := p.nodeID(); {
	case !hasID:
		p.fault(at, "a broker with peers needs its own id; set %s or --node-id", at.spell("node.id"))
	case cmp.Or(c.Listen, c.Voters[id]) == "":
		p.fault(at, "node %d is not a voter, so it needs %s=HOST:PORT for the other brokers to reach it; the voters must be Penstock brokers too",
			id, at.spell(clusterListenKey))
	}
}
