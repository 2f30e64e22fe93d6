package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/peer"
)

const (
	// handOverTimeout bounds a controlled shutdown.
	handOverTimeout = 10 * time.Second
	// lingerTime is how long a broker that has handed over goes on answering. Clients then
	// learn the new leaders from its refusals, instead of from a broken connection and a backoff.
	lingerTime = 100 * time.Millisecond
)

// ClusterOptions say how a broker finds its peers. The zero value is a lone broker.
type ClusterOptions struct {
	// Voters has the cluster address of each broker that votes, by node id.
	Voters map[int32]string
	// Listen and Advertise are each HOST:PORT. Both default to this broker's entry in Voters, and Advertise then to Listen.
	Listen, Advertise string
	peer.Security
}

func (o *ClusterOptions) lone() bool { return len(o.Voters) == 0 }

// ParsePeers reads a list of the form 1@HOST:PORT,2@HOST:PORT.
func ParsePeers(list string) (map[int32]string, error) {
	voters, owners := map[int32]string{}, map[string]int64{}
	for entry := range strings.SplitSeq(list, ",") {
		idText, address, _ := strings.Cut(strings.TrimSpace(entry), "@")
		id, err := strconv.ParseInt(idText, 10, 32)
		if err != nil || id < 0 || !dialable(address) {
			return nil, fmt.Errorf("--peers: %q is not ID@HOST:PORT, with an address that other brokers can connect to", entry)
		}
		if _, repeated := voters[int32(id)]; repeated {
			return nil, fmt.Errorf("--peers lists node %d twice", id)
		}
		if other, repeated := owners[address]; repeated {
			return nil, fmt.Errorf("--peers gives %s to both node %d and node %d", address, other, id)
		}
		voters[int32(id)], owners[address] = address, id
	}
	return voters, nil
}

func dialable(text string) bool {
	address, ok := config.ParseAddress(text)
	return ok && address.Dialable()
}

func (o *Options) parseSettings() (*config.Broker, error) {
	if !o.Cluster.lone() {
		return config.ParseForCluster(o.Settings, len(o.Cluster.Voters))
	}
	if o.Cluster.Listen != "" || o.Cluster.Advertise != "" || o.Cluster.Security != (peer.Security{}) {
		return nil, errors.New("the --cluster flags need --peers")
	}
	return config.Parse(o.Settings)
}

// addCluster adds nothing for a lone broker.
func (l *Layout) addCluster(o *Options) (err error) {
	c, id := o.Cluster, l.Settings.NodeID
	if c.lone() {
		return nil
	}
	port := Port{Kind: ClusterPort, Network: "tcp", Address: cmp.Or(c.Listen, c.Voters[id]), TLS: c.Stores}
	switch _, ok := config.ParseAddress(port.Address); {
	case port.Address == "":
		return fmt.Errorf("node %d is not in --peers, so it needs --cluster-listen", id)
	case !ok:
		return fmt.Errorf("--cluster-listen %.100q is not HOST:PORT", port.Address)
	case c.Advertise != "" && !dialable(c.Advertise):
		return fmt.Errorf("--cluster-advertise %.100q is not a HOST:PORT that other brokers can connect to", c.Advertise)
	}
	told, _ := config.ParseAddress(cmp.Or(c.Advertise, c.Voters[id], port.Address))
	if port.Advertised, err = named(told); err != nil {
		return err
	}
	if err := l.secureCluster(&port, c.Security); err != nil {
		return err
	}
	l.Ports = append(l.Ports, port)
	return nil
}

// secureCluster takes the port's TLS from the options, or else from Kafka's controller listener.
func (l *Layout) secureCluster(port *Port, own peer.Security) error {
	switch {
	case own.CertFile != "" && own.KeyFile != "" && own.CAFile != "":
		port.TLS = &certs.Spec{KeyStore: certs.KeyStore{File: own.CertFile, KeyFile: own.KeyFile}, TrustStore: certs.TrustStore{File: own.CAFile}}
	case own.CertFile+own.KeyFile+own.CAFile != "":
		return errors.New("mutual TLS needs all of --cluster-cert, --cluster-key and --cluster-ca")
	case port.TLS == nil:
		if err := l.followController(port, own.Insecure); err != nil {
			return err
		}
	}
	if port.TLS != nil && own.Insecure {
		return fmt.Errorf("--cluster-insecure contradicts %s, which asks for TLS", cmp.Or(port.Listener, "--cluster-cert"))
	}
	if port.TLS != nil || own.Insecure {
		return nil
	}
	interBroker, err := l.Settings.ProtocolOf(l.Settings.Listeners.InterBroker)
	if err != nil {
		return err
	}
	if interBroker != config.Plaintext {
		return fmt.Errorf("the inter-broker listener is %s, but brokers replicate over the cluster port, which has no TLS; %s, or waive that with --cluster-insecure",
			interBroker, waysToClusterTLS)
	}
	if !port.Local() {
		return fmt.Errorf("the cluster port, %s, is not on loopback, and whoever reaches it can read and change all data; %s, or waive that with --cluster-insecure",
			port.Address, waysToClusterTLS)
	}
	return nil
}

const waysToClusterTLS = "give --cluster-cert, --cluster-key and --cluster-ca, or make the controller listener SSL"

func (l *Layout) followController(port *Port, insecure bool) error {
	names := l.Settings.Listeners.ControllerNames
	if len(names) == 0 {
		return nil
	}
	switch protocol, err := l.Settings.ProtocolOf(names[0]); {
	case err != nil, protocol == config.Plaintext, protocol == "SASL_PLAINTEXT" && insecure:
		return err
	case protocol != "SSL":
		return fmt.Errorf("the controller listener %s is %s, but brokers know each other only by certificates; %s", names[0], protocol, waysToClusterTLS)
	}
	controller, err := l.Settings.Listener(names[0])
	if err != nil {
		return err
	}
	if trust := controller.TLS.TrustStore; trust.File+trust.Certificates == "" {
		return fmt.Errorf("brokers know each other by certificates, and the controller listener %s trusts no authority; set ssl.truststore.location", names[0])
	}
	port.Listener, port.TLS = names[0], controller.TLS
	return nil
}

// listenForPeers binds the cluster port, and returns the address to tell other brokers. A lone broker has neither.
func (s *Server) listenForPeers(o Options, l *Layout, g *guards) (_ *peer.Node, advertised string, _ error) {
	if o.Cluster.lone() {
		return nil, "", nil
	}
	port, security := l.Of(ClusterPort)[0], o.Cluster.Security
	if port.Listener != "" {
		security.Stores = port.TLS
	}
	peers, err := peer.Listen(peer.Options{NodeID: l.Settings.NodeID, Listen: port.Address, Security: security, Admit: g.admitPeer, Logger: o.Logger})
	if err != nil {
		return nil, "", fmt.Errorf("the cluster port (--cluster-listen): %w", err)
	}
	s.ClusterAddr = peers.Addr()
	s.onStop(peers.Close)
	s.keepFresh(string(ClusterPort), peers.Certificates())
	port.bind(s.ClusterAddr)
	return peers, port.Advertised.String(), nil
}

// handOver fails no stop: without it, the others find this broker gone and take over.
func handOver(c *cluster.Cluster, logger *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	if err := c.HandOver(ctx); err != nil {
		logger.Warn("stopping without handing over to other brokers", "cause", err)
		return
	}
	time.Sleep(lingerTime)
}
