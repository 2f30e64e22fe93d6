package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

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

func dialable(address string) bool {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	return err == nil && portErr == nil && host != "" && port != 0 && !net.ParseIP(host).IsUnspecified()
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

// listenForPeers binds the cluster port, and returns the address to tell other brokers. A lone broker has neither.
func (s *Server) listenForPeers(o Options, nodeID int32) (_ *peer.Node, advertised string, _ error) {
	c := o.Cluster
	if c.lone() {
		return nil, "", nil
	}
	listen := cmp.Or(c.Listen, c.Voters[nodeID])
	switch {
	case listen == "":
		return nil, "", fmt.Errorf("node %d is not in --peers, so it needs --cluster-listen", nodeID)
	case c.Advertise != "" && !dialable(c.Advertise):
		return nil, "", fmt.Errorf("--cluster-advertise %q is not a HOST:PORT that other brokers can connect to", c.Advertise)
	}
	peers, err := peer.Listen(peer.Options{NodeID: nodeID, Listen: listen, Security: c.Security, Logger: o.Logger})
	if err != nil {
		return nil, "", fmt.Errorf("the cluster port (--cluster-listen): %w", err)
	}
	s.ClusterAddr = peers.Addr()
	s.onStop(peers.Close)
	if advertised = cmp.Or(c.Advertise, c.Voters[nodeID]); advertised != "" {
		return peers, advertised, nil
	}
	bound, err := advertisedAddress(nil, listen, s.ClusterAddr)
	return peers, net.JoinHostPort(bound.Host, strconv.Itoa(int(bound.Port))), err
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
