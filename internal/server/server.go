// Package server assembles a running broker: data directory, core, reactors
// and ports.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/admin"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/kafkaapi"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/nativeapi"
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
	DataDir                  string
	KafkaListen, AdminListen string
	// NativeListen has any number of HOST:PORT and unix:PATH.
	NativeListen []string
	// NativeAdvertise is the HOST:PORT to tell native clients, if not the one listened on.
	NativeAdvertise string
	Reactors        int
	IO              netloop.IO
	BusyPoll        time.Duration
	Cluster         ClusterOptions
	// Settings are under Kafka's broker setting names.
	Settings map[string]string
	Logger   *slog.Logger
}

// Server is a running broker.
type Server struct {
	KafkaAddr, AdminAddr net.Addr
	NativeAddrs          []net.Addr
	ClusterAddr          net.Addr // nil for a lone broker
	Cluster              *cluster.Cluster
	IO                   netloop.IO // what the reactors run on

	// stops undo the steps of the start, and run in reverse.
	stops []func() error
}

// Start returns once the broker serves clients, which in a cluster waits for a quorum until ctx ends.
// An error is one line for the operator.
func Start(ctx context.Context, o Options) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, o); err != nil {
		_ = s.Stop() // the first failure is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, o Options) error {
	settings, err := o.parseSettings()
	if err != nil {
		return err
	}

	// Ports before data, so that a broker that cannot serve changes nothing.
	// Early clients wait in the backlog.
	kafkaListener, err := netloop.Listen("tcp", o.KafkaListen)
	if err != nil {
		return fmt.Errorf("the Kafka port (--kafka-listen): %w", err)
	}
	s.KafkaAddr = kafkaListener.Addr()
	s.onStop(kafkaListener.Close)
	nativeListeners, err := s.listenNative(o.NativeListen)
	if err != nil {
		return err
	}
	adminServer, err := admin.Start(o.AdminListen, o.Logger)
	if err != nil {
		return fmt.Errorf("the admin port (--admin-listen): %w", err)
	}
	s.AdminAddr = adminServer.Addr()
	s.onStop(adminServer.Close)

	core, err := s.openCore(ctx, o, settings)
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
	engine, serving, err := s.startEngine(o, core)
	if err != nil {
		return err
	}
	traffic := &metrics.Traffic{}
	kafkaEndpoint := kafkaapi.New(serving, core, traffic, engine.Reactors())
	replicas = replication.Start(replication.Options{Broker: core, Engine: engine, Traffic: traffic, Logger: o.Logger})
	if err := engine.Serve(kafkaListener, kafkaEndpoint.Open); err != nil {
		return err
	}
	nativeEndpoint = nativeapi.New(serving, core, traffic, engine.Reactors())
	for _, listener := range nativeListeners {
		if err := engine.Serve(listener, nativeEndpoint.Open); err != nil {
			return err
		}
	}

	if err := core.Cluster.Activate(ctx); err != nil {
		return err
	}

	adminServer.Ready(newMetrics(traffic, core, engine, kafkaEndpoint, nativeEndpoint))
	s.onStop(func() error {
		adminServer.Draining()
		if !o.Cluster.lone() {
			handOver(core.Cluster, o.Logger)
		}
		return nil
	})
	if len(settings.Ignored) > 0 {
		o.Logger.Warn("these settings have no meaning in Penstock and are ignored", "settings", strings.Join(settings.Ignored, ","))
	}
	return nil
}

func (s *Server) openCore(ctx context.Context, o Options, settings *config.Broker) (*broker.Broker, error) {
	advertised, err := advertisedAddress(settings.AdvertisedListener, o.KafkaListen, s.KafkaAddr)
	if err != nil {
		return nil, err
	}
	native, err := s.advertisedNative(o.NativeAdvertise, advertised)
	if err != nil {
		return nil, err
	}
	peers, clusterAddr, err := s.listenForPeers(o, settings.NodeID)
	if err != nil {
		return nil, err
	}
	openDir := datadir.OpenForCluster
	if o.Cluster.lone() {
		openDir = datadir.Open
	}
	dir, err := openDir(o.DataDir, settings.NodeID)
	if err != nil {
		return nil, err
	}
	s.onStop(dir.Close)
	self := cluster.Broker{
		ID: settings.NodeID, Host: advertised.Host, Port: advertised.Port,
		NativeHost: native.Host, NativePort: native.Port, ClusterAddr: clusterAddr,
	}
	core, err := broker.Open(ctx, broker.Options{Dir: dir, Settings: settings, Self: self, Logger: o.Logger, Peers: peers, Voters: o.Cluster.Voters})
	if err != nil {
		return nil, err
	}
	s.Cluster = core.Cluster
	s.onStop(core.Close)
	return core, nil
}

// startEngine also returns a context that ends when the engine begins to drain.
func (s *Server) startEngine(o Options, core *broker.Broker) (*netloop.Engine, context.Context, error) {
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), o.Reactors+backgroundSlots))
	engine, err := netloop.Start(netloop.Options{
		Reactors: o.Reactors, IO: o.IO, BusyPoll: o.BusyPoll, Logger: o.Logger,
		MaxConnections: func() int { return core.Cluster.Image().Settings.MaxConnections },
		IdleTimeout:    core.Settings.ConnectionsMaxIdle,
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

// advertisedAddress is where clients are told to connect: the setting if there
// is one, or else the host that was listened on. As in Kafka, a listener on
// every interface goes by the machine's name.
func advertisedAddress(configured *config.Address, listen string, bound net.Addr) (config.Address, error) {
	if configured != nil {
		return *configured, nil
	}
	tcp, isTCP := bound.(*net.TCPAddr)
	host, _, err := net.SplitHostPort(listen)
	if !isTCP || err != nil {
		return config.Address{}, fmt.Errorf("%s is not HOST:PORT", listen)
	}
	if tcp.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return config.Address{}, fmt.Errorf("no host name to give to clients; set advertised.listeners: %w", err)
		}
	}
	return config.Address{Host: host, Port: int32(tcp.Port)}, nil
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
