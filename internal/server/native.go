package server

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/netloop"
)

// listenNative binds each HOST:PORT or unix:PATH. It passes over empty ones.
func (s *Server) listenNative(addresses []string) (listeners []*netloop.Listener, err error) {
	for _, address := range addresses {
		if address == "" {
			continue
		}
		network := "tcp"
		if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
			network, address = "unix", path
		}
		listener, err := netloop.Listen(network, address)
		if err != nil {
			return nil, fmt.Errorf("the native port (--native-listen): %w", err)
		}
		s.onStop(listener.Close)
		s.NativeAddrs = append(s.NativeAddrs, listener.Addr())
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// advertisedNative is where native clients are told to connect: the option if it
// is set, or else the first TCP listener, or else nowhere. A listener on every
// interface goes by the same name as the Kafka port, unless that is on loopback.
func (s *Server) advertisedNative(configured string, kafka config.Address) (config.Address, error) {
	if configured != "" {
		host, portText, err := net.SplitHostPort(configured)
		port, portErr := strconv.ParseUint(portText, 10, 16)
		if err != nil || portErr != nil || host == "" || port == 0 {
			return config.Address{}, fmt.Errorf("--native-advertise %q is not HOST:PORT", configured)
		}
		return config.Address{Host: host, Port: int32(port)}, nil
	}
	for _, bound := range s.NativeAddrs {
		switch tcp, isTCP := bound.(*net.TCPAddr); {
		case !isTCP:
		case tcp.IP.IsUnspecified() && kafka.Host != "localhost" && !net.ParseIP(kafka.Host).IsLoopback():
			return config.Address{Host: kafka.Host, Port: int32(tcp.Port)}, nil
		default:
			return advertisedAddress(nil, tcp.String(), tcp)
		}
	}
	return config.Address{}, nil
}
