package server

import (
	"net"
	"os"
	"testing"

	"github.com/penstock-broker/penstock/internal/config"
)

func TestTheAdvertisedNativeAddress(t *testing.T) {
	machine, _ := os.Hostname()
	socket, everywhere := &net.UnixAddr{Name: "s"}, &net.TCPAddr{IP: net.IPv4zero, Port: 9192}
	for _, tc := range []struct {
		bound                 []net.Addr
		configured, kafkaHost string
		want                  config.Address
	}{
		{[]net.Addr{socket}, "", "broker", config.Address{}},
		{[]net.Addr{socket, &net.TCPAddr{IP: net.IPv6loopback, Port: 7}}, "", "broker", config.Address{Host: "::1", Port: 7}},
		{[]net.Addr{everywhere}, "", "broker", config.Address{Host: "broker", Port: 9192}},
		{[]net.Addr{everywhere}, "", "127.0.0.1", config.Address{Host: machine, Port: 9192}},
		{[]net.Addr{everywhere}, "outside:80", "broker", config.Address{Host: "outside", Port: 80}},
	} {
		s := &Server{NativeAddrs: tc.bound}
		if got, err := s.advertisedNative(tc.configured, config.Address{Host: tc.kafkaHost}); err != nil || got != tc.want {
			t.Errorf("%+v: got %+v, %v", tc, got, err)
		}
	}
	for _, bad := range []string{"host", ":80", "host:0", "host:65536", "unix:/s"} {
		if got, err := new(Server).advertisedNative(bad, config.Address{}); err == nil {
			t.Errorf("%q was taken as %+v", bad, got)
		}
	}
}
