// Package server assembles a running broker: data directory, core, reactors
// and ports.
package server

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/kafkaapi"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/nativeapi"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/internal/replication"
	"github.com/penstock-broker/penstock/netloop"
)

const (
	// drainTimeout is how long clients get to read their last answers at shutdown.
	drainTimeout = 3 * time.Second
	// backgroundSlots is the GOMAXPROCS beyond the reactors, which keep their
	// slots while they wait. Compaction and syncs must leave one for control requests.
	backgroundSlots = 4
)

// Options says how to run a broker.
type Options struct {
	DataDir string
	// KafkaListen has [NAME://]HOST:PORT, separated by commas, in place of the clients' part of the setting listeners.
	KafkaListen string
	// NativeListen has any number of [NAME://]HOST:PORT and [NAME://]unix:PATH.
	NativeListen []string
	// NativeIsDefault says that nobody asked for NativeListen, so it may be left closed.
	NativeIsDefault bool
	// NativeAdvertise has the [NAME://]HOST:PORT to tell native clients, separated by commas, if not those listened on.
	NativeAdvertise string
	AdminListen     string
	AdminTLS        AdminTLS
	// FirstUser is made if the cluster has no user.
	FirstUser User
	Reactors  int
	IO        netloop.IO
	BusyPoll  time.Duration
	Cluster   ClusterOptions
	// Settings are under Kafka's broker setting names.
	Settings map[string]string
	Logger   *slog.Logger
}

// AdminTLS names the admin port's PEM files. The zero value is plain HTTP.
type AdminTLS struct {
	CertFile, KeyFile, CAFile string
	// ClientAuth is required or requested. With a CAFile, it is required unless set.
	ClientAuth string
}

// User is a name and its password.
type User struct{ Name, Password string }

// Server is a running broker.
type Server struct {
	// KafkaAddr is that of the first listener.
	KafkaAddr, AdminAddr net.Addr
	NativeAddrs          []net.Addr
	// KafkaAddrs and NativeAddrsOf go by the listener's name.
	KafkaAddrs    map[string]net.Addr
	NativeAddrsOf map[string][]net.Addr
	// Ports are those for clients, as bound.
	Ports []Port

	ClusterAddr net.Addr // nil for a lone broker
	Cluster     *cluster.Cluster
	IO          netloop.IO // what the reactors run on

	core         atomic.Pointer[broker.Broker] // the admin port is open before it
	certificates map[string]*certs.Source      // by listener, or by kind for the admin and cluster ports
	// stops undo the steps of the start, and run in reverse.
	stops []func() error
}

// Start returns once the broker serves clients, which in a cluster waits for a quorum until ctx ends.
// An error is one line for the operator.
func Start(ctx context.Context, o Options) (*Server, error) {
	s := &Server{certificates: map[string]*certs.Source{}}
	if err := s.start(ctx, o); err != nil {
		_ = s.Stop() // the first failure is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, o Options) error {
	layout, err := o.Layout()
	if err != nil {
		return err
	}
	guards, err := layout.openGuards(o.Logger)
	if err != nil {
		return err
	}
	for _, g := range append(slices.Collect(maps.Values(guards.byListener)), guards.admin) {
		s.keepFresh(g.entrance.Listener, g.certificates)
	}
	hosts, err := lookUpHosts(ctx, &layout.Settings.Connections)
	if err != nil {
		return err
	}

	// Ports before data, so that a broker that cannot serve changes nothing.
	// Early clients wait in the backlog.
	ports, err := s.listenForClients(layout, guards)
	if err != nil {
		return err
	}
	adminServer, err := s.listenForAdmin(o.AdminListen, guards.admin, o.Logger)
	if err != nil {
		return err
	}
	peers, clusterAddr, err := s.listenForPeers(o, layout, guards)
	if err != nil {
		return err
	}

	settings, err := o.parseSettings()
	if err != nil {
		return err
	}
	core, err := s.openCore(ctx, o, settings, describeSelf(layout.Settings.NodeID, ports, clusterAddr), peers)
	if err != nil {
		return err
	}
	var nativeEndpoint *nativeapi.Server
	var replicas *replication.Service
	s.onStop(func() error { // after the engine and before the core
		if nativeEndpoint != nil {
			nativeEndpoint.Wait()
		}
		replicas.Close()
		return nil
	})
	engine, serving, err := s.startEngine(o, core, hosts)
	if err != nil {
		return err
	}
	traffic := &metrics.Traffic{}
	kafkaEndpoint := kafkaapi.New(serving, core, traffic, engine.Reactors())
	replicas = replication.Start(replication.Options{Broker: core, Engine: engine, Traffic: traffic, Logger: o.Logger})
	nativeEndpoint = nativeapi.New(serving, core, traffic, engine.Reactors())
	for _, port := range ports {
		if err := s.serve(port, engine, kafkaEndpoint, nativeEndpoint); err != nil {
			return err
		}
	}

	if err := core.Cluster.Activate(ctx); err != nil {
		return err
	}
	if err := layout.ensureUsers(ctx, o, core); err != nil {
		return err
	}

	adminServer.Ready(s.newMetrics(traffic, core, engine, kafkaEndpoint, nativeEndpoint))
	s.onStop(func() error {
		adminServer.Draining()
		if !o.Cluster.lone() {
			handOver(core.Cluster, o.Logger)
		}
		return nil
	})
	return nil
}

func (s *Server) openCore(ctx context.Context, o Options, settings *config.Broker, self cluster.Broker, peers *peer.Node) (*broker.Broker, error) {
	openDir := datadir.OpenForCluster
	if o.Cluster.lone() {
		openDir = datadir.Open
	}
	dir, err := openDir(o.DataDir, settings.NodeID)
	if err != nil {
		return nil, err
	}
	s.onStop(dir.Close)
	access := settings.Access
	core, err := broker.Open(ctx, broker.Options{
		Dir: dir, Settings: settings, Self: self, Logger: o.Logger, Peers: peers, Voters: o.Cluster.Voters,
		Policy:      auth.Policy{Enabled: access.Authorize, SuperUsers: access.SuperUsers, AllowWithoutACL: access.AllowWithoutACL},
		QuotaWindow: quota.Window{Samples: access.QuotaSamples, Size: access.QuotaSample},
	})
	if err != nil {
		return nil, err
	}
	s.Cluster = core.Cluster
	s.core.Store(core)
	s.onStop(core.Close)
	return core, nil
}

// startEngine also returns a context that ends when the engine begins to drain.
func (s *Server) startEngine(o Options, core *broker.Broker, hosts hostNames) (*netloop.Engine, context.Context, error) {
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), o.Reactors+backgroundSlots))
	engine, err := netloop.Start(netloop.Options{
		Reactors: o.Reactors, IO: o.IO, BusyPoll: o.BusyPoll, Logger: o.Logger,
		MaxConnections:     func() int { return s.limits().Open },
		MaxCreationRate:    func() int { return s.limits().PerSecond },
		MaxConnectionsFrom: func(address netip.Addr) int { return hosts.limitFor(s.limits(), address) },
		IdleTimeout:        core.Settings.ConnectionsMaxIdle,
	})
	if err != nil {
		return nil, nil, err
	}
	s.IO = engine.IO()
	serving, stopServing := context.WithCancel(context.Background())
	s.onStop(func() error {
		stopServing()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		return engine.Shutdown(ctx)
	})
	return engine, serving, nil
}

func (s *Server) onStop(stop func() error) { s.stops = append(s.stops, stop) }

// Stop hands over to other brokers, answers what is under way, syncs every log and releases the directory.
func (s *Server) Stop() (err error) {
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	s.stops = nil
	return err
}
