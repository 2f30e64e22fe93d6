package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/penstock-broker/penstock/internal/admin"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/kafkaapi"
	"github.com/penstock-broker/penstock/internal/nativeapi"
	"github.com/penstock-broker/penstock/netloop"
)

// clientPort is a Kafka or native port that has been bound.
type clientPort struct {
	Port
	guard
	socket *netloop.Listener
}

func (s *Server) listenForClients(l *Layout, g *guards) (ports []clientPort, _ error) {
	s.KafkaAddrs, s.NativeAddrsOf = map[string]net.Addr{}, map[string][]net.Addr{}
	for _, p := range append(l.Of(KafkaPort), l.Of(NativePort)...) {
		socket, err := netloop.Listen(p.Network, p.Address)
		if err != nil && p.Kind == KafkaPort {
			return nil, fmt.Errorf("the Kafka port (--kafka-listen or listeners): %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("the native port (--native-listen): %w", err)
		}
		s.onStop(socket.Close)
		bound := socket.Addr()
		if p.Kind == KafkaPort {
			s.KafkaAddr, s.KafkaAddrs[p.Listener] = cmp.Or(s.KafkaAddr, bound), cmp.Or(s.KafkaAddrs[p.Listener], bound)
		} else {
			s.NativeAddrs, s.NativeAddrsOf[p.Listener] = append(s.NativeAddrs, bound), append(s.NativeAddrsOf[p.Listener], bound)
		}
		p.bind(bound)
		s.Ports = append(s.Ports, p)
		ports = append(ports, clientPort{p, g.byListener[p.Listener], socket})
	}
	return ports, nil
}

// bind fills in what only the kernel knows.
func (p *Port) bind(bound net.Addr) {
	if tcp, isTCP := bound.(*net.TCPAddr); isTCP {
		if p.Address = tcp.String(); p.Advertised.Host != "" && p.Advertised.Port == 0 {
			p.Advertised.Port = int32(tcp.Port)
		}
	}
}

func (s *Server) listenForAdmin(address string, g guard, logger *slog.Logger) (*admin.Server, error) {
	options := admin.Options{Address: address, Logger: logger}
	if g.certificates != nil {
		options.TLS = g.certificates.Server()
	}
	options.Authenticate = func(ctx context.Context, caller admin.Caller) error {
		core := s.core.Load()
		if core == nil {
			return errcode.New(errcode.SaslAuthenticationFailed, "the users are not known until the broker has started")
		}
		return core.AdmitOperator(ctx, auth.Claim{User: caller.User, Password: caller.Password, TLS: verified(caller.Certificate), Entrance: g.entrance, RemoteAddr: caller.RemoteAddr})
	}
	server, err := admin.Listen(options)
	if err != nil {
		return nil, fmt.Errorf("the admin port (--admin-listen): %w", err)
	}
	s.AdminAddr = server.Addr()
	s.onStop(server.Close)
	return server, nil
}

// describeSelf is this broker as the others and their clients are to know it.
func describeSelf(nodeID int32, ports []clientPort, clusterAddr string) cluster.Broker {
	self := cluster.Broker{ID: nodeID, ClusterAddr: clusterAddr}
	for _, p := range ports {
		told := p.Advertised
		if told == (config.Address{}) {
			continue
		}
		self.Endpoints = append(self.Endpoints, cluster.Endpoint{Listener: p.Listener, Native: p.Kind == NativePort, Host: told.Host, Port: told.Port})
	}
	return self
}

func (s *Server) serve(p clientPort, engine *netloop.Engine, kafka *kafkaapi.Server, native *nativeapi.Server) error {
	p.socket.MaxConnections = func() int { return s.limits().ByListener[p.Listener].Open }
	p.socket.MaxCreationRate = func() int { return s.limits().ByListener[p.Listener].PerSecond }
	open := kafka.At(p.entrance)
	if p.Kind == NativePort {
		open = native.At(p.entrance)
	}
	if p.certificates != nil {
		return engine.ServeTLS(p.socket, p.certificates.Server(), open)
	}
	return engine.Serve(p.socket, open)
}

// limits are those in force now.
func (s *Server) limits() *config.Connections { return &s.Cluster.Image().Settings.Connections }
