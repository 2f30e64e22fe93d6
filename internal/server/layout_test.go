package server

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/peer"
)

const (
	sasl  = "sasl.enabled.mechanisms=PLAIN "
	mixed = sasl + "listeners=IN://127.0.0.1:1,OUT://:2 listener.security.protocol.map=IN:PLAINTEXT,OUT:SASL_PLAINTEXT "
)

// laidOut takes settings as "a=1 b=2".
func laidOut(o Options, settings string) (*Layout, error) {
	o.AdminListen, o.Settings = "127.0.0.1:9292", map[string]string{}
	for pair := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(pair, "=")
		o.Settings[name] = value
	}
	return o.Layout()
}

func TestEachPortGetsItsNameAndAdvertisedAddress(t *testing.T) {
	machine, _ := os.Hostname()
	native := func(addresses ...string) Options { return Options{NativeListen: addresses} }
	for _, c := range []struct {
		options        Options
		settings, want string
	}{
		{native("unix:s"), "", "PLAINTEXT://127.0.0.1:9092>127.0.0.1:9092 PLAINTEXT://unix:s>:0"},
		{native("unix:s", "[::1]:7", ":8"), "listeners=plaintext://h:1", "PLAINTEXT://h:1>h:1 PLAINTEXT://unix:s>:0 PLAINTEXT://[::1]:7>[::1]:7 PLAINTEXT://:8>:0"},
		{native("h:8"), "listeners=PLAINTEXT://h:1 advertised.listeners=PLAINTEXT://b:2", "PLAINTEXT://h:1>b:2 PLAINTEXT://h:8>b:8"},
		{native("127.0.0.1:8"), "advertised.listeners=PLAINTEXT://localhost:2", "PLAINTEXT://127.0.0.1:9092>localhost:2 PLAINTEXT://127.0.0.1:8>localhost:8"},
		{native("127.0.0.1:8"), "advertised.listeners=PLAINTEXT://b:2", "PLAINTEXT://127.0.0.1:9092>b:2 PLAINTEXT://127.0.0.1:8>127.0.0.1:8"},
		{native(":8"), "advertised.listeners=PLAINTEXT://b:2", "PLAINTEXT://127.0.0.1:9092>b:2 PLAINTEXT://:8>b:8"},
		{native("0.0.0.0:8"), "", "PLAINTEXT://127.0.0.1:9092>127.0.0.1:9092 PLAINTEXT://0.0.0.0:8>" + machine + ":8"},
		{Options{NativeListen: []string{":8"}, NativeAdvertise: "far:80"}, "listeners=PLAINTEXT://:1", "PLAINTEXT://:1>" + machine + ":1 PLAINTEXT://:8>far:80"},

		// No address without a name sheds the security of the setting.
		{native("h:8", "unix:s"), sasl + "listeners=SASL_PLAINTEXT://h:1", "SASL_PLAINTEXT://h:1>h:1 SASL_PLAINTEXT://h:8>h:8 SASL_PLAINTEXT://unix:s>:0"},
		{Options{KafkaListen: "h:5"}, sasl + "listeners=SASL_PLAINTEXT://h:1,C://h:2 controller.listener.names=C", "SASL_PLAINTEXT://h:5>h:5"},
		{Options{NativeListen: []string{"h:8"}, NativeIsDefault: true}, mixed + "advertised.listeners=OUT://far:2", "IN://127.0.0.1:1>127.0.0.1:1 OUT://:2>far:2"},

		{native("h:8"), "listeners=A://h:1,B://h:2 listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT", "A://h:1>h:1 B://h:2>h:2 A://h:8>h:8"},
		{native("out://:8", "IN://unix:s"), mixed + "advertised.listeners=OUT://far:2", "IN://127.0.0.1:1>127.0.0.1:1 OUT://:2>far:2 OUT://:8>far:8 IN://unix:s>:0"},
		{Options{KafkaListen: "IN://h:5,IN://g:5"}, mixed + "advertised.listeners=OUT://far:2", "IN://h:5>h:5 IN://g:5>:0"},
	} {
		l, err := laidOut(c.options, c.settings)
		if err != nil {
			t.Errorf("%+v with %s: %v", c.options, c.settings, err)
			continue
		}
		var got []string
		for _, p := range slices.Concat(l.Of(KafkaPort), l.Of(NativePort)) {
			got = append(got, fmt.Sprintf("%s>%s", p, p.Advertised))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v with %s:\n got %s\nwant %s", c.options, c.settings, strings.Join(got, " "), c.want)
		}
	}
}

func TestALayoutThatCannotWorkSaysWhatToDo(t *testing.T) {
	cluster := func(address string, security peer.Security) Options {
		return Options{Cluster: ClusterOptions{Voters: map[int32]string{1: address}, Security: security}}
	}
	local, controller := cluster("127.0.0.1:3", peer.Security{}), "controller.listener.names=C listener.security.protocol.map=C:"
	twoStores := "listeners=A://:1,B://:2 listener.security.protocol.map=A:SSL,B:SSL ssl.keystore.location=k ssl.truststore.location=t listener.name.b.ssl.client.auth=required"
	for _, c := range []struct {
		options        Options
		settings, want string
	}{
		{Options{NativeListen: []string{"h:8"}}, mixed, "name it, as in IN://h:8"},
		{Options{NativeListen: []string{"unix:s"}}, mixed, "name it, as in IN://unix:s"},
		{Options{NativeListen: []string{"h:8"}}, twoStores, "name it, as in A://h:8"},
		{Options{NativeListen: []string{"OTHER://h:8"}}, mixed, "add OTHER:PROTOCOL to listener.security.protocol.map"},
		{Options{NativeListen: []string{"C://h:8"}}, "controller.listener.names=C", "clients cannot be served under that name"},
		{Options{NativeListen: []string{"unix:"}}, "", "is not [NAME://]HOST:PORT"},
		{Options{NativeListen: []string{"IN://h:8", "OUT://h:9"}, NativeAdvertise: "far:1"}, mixed, "could be for IN or OUT"},
		{Options{NativeListen: []string{"IN://h:8"}, NativeAdvertise: "OUT://far:1"}, mixed, "no native listener"},
		{Options{NativeListen: []string{"h:8"}, NativeAdvertise: "a:1,b:1"}, "", "two addresses"},
		{Options{NativeListen: []string{"h:8"}, NativeAdvertise: ":80"}, "", "that clients can reach"},
		{Options{NativeListen: []string{"h:8"}, NativeAdvertise: "h:0"}, "", "that clients can reach"},
		{Options{NativeListen: []string{"h:8"}, NativeAdvertise: "h:65536"}, "", "that clients can reach"},
		{Options{NativeListen: []string{"h:8"}, NativeAdvertise: "unix:/s"}, "", "that clients can reach"},
		{Options{KafkaListen: "h:5"}, mixed, "name it, as in IN://h:5"},
		{Options{KafkaListen: "h:5,SASL_PLAINTEXT://h:6"}, sasl, "with and without a name"},
		{Options{}, "advertised.listeners=SSL://h:1", "no listener has that name"},
		{Options{AdminTLS: AdminTLS{CAFile: "ca"}}, "", "needs both --admin-cert and --admin-key"},
		{Options{AdminTLS: AdminTLS{"c", "k", "", "required"}}, "", "needs --admin-ca"},
		{Options{AdminTLS: AdminTLS{"c", "k", "ca", "none"}}, "", "required or requested"},
		{Options{FirstUser: User{Name: "a"}}, "", "needs --first-password-file"},
		{Options{FirstUser: User{Password: "a"}}, "", "needs --first-user"},
		{cluster("h:3", peer.Security{}), "", "is not on loopback"},
		{cluster("h:3", peer.Security{CertFile: "c"}), "", "needs all of"},
		{local, controller + "SASL_SSL", "know each other only by certificates"},
		{local, controller + "SASL_PLAINTEXT", "know each other only by certificates"},
		{local, controller + "SSL ssl.keystore.location=k", "set ssl.truststore.location"},
		{local, "security.inter.broker.protocol=SSL", "the inter-broker listener is SSL"},
		{cluster("h:3", peer.Security{Insecure: true}), controller + "SSL ssl.keystore.location=k ssl.truststore.location=t", "contradicts C"},
	} {
		if _, err := laidOut(c.options, c.settings); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v with %s: got %v, want %q", c.options, c.settings, err, c.want)
		}
	}
}

func TestOpenPortsAndIdleSecurityGetOneNoticeEach(t *testing.T) {
	const mutual = "listeners=SSL://:1 ssl.keystore.location=k ssl.truststore.location=t ssl.client.auth="
	for _, c := range []struct {
		native, settings string
		want             []string
	}{
		{"unix:s", "", nil},
		{":8", "listeners=PLAINTEXT://:1", []string{"anyone who can reach PLAINTEXT://:1 (kafka) or PLAINTEXT://:8 (native)"}},
		{"OUT://:8", mixed, nil},
		{"", mutual + "required", nil},
		{"", sasl + mutual + "required listener.security.protocol.map=SSL:SASL_SSL", []string{"set listener.name.ssl.ssl.client.auth"}},
		{"", mutual + "requested", []string{"anyone who can reach SSL://:1"}},
		{"", sasl + "ssl.client.auth=required super.users=User:a", []string{"ssl.client.auth is set, but", "sasl.enabled.mechanisms is set, but", "super.users is set, but"}},
		{"", "authorizer.class.name=kafka.security.authorizer.AclAuthorizer", []string{"super.users is empty"}},
	} {
		l, err := laidOut(Options{NativeListen: []string{c.native}}, c.settings)
		if err != nil || !slices.EqualFunc(l.Notices, c.want, strings.Contains) {
			t.Errorf("%s: got %+v, %v, want %q", c.settings, l, err, c.want)
		}
	}
}

func TestAnAddressHasItsOwnLimitOrItsHostsOrTheCommonOne(t *testing.T) {
	settings, err := config.Parse(map[string]string{"max.connections.per.ip": "1", "max.connections.per.ip.overrides": "localhost:2, [fe80::1]:3, ::ffff:10.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	hosts, err := lookUpHosts(t.Context(), &settings.Connections)
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]int{"10.0.0.2": 1, "127.0.0.1": 2, "fe80::1%eth0": 3, "10.0.0.1": 0} {
		if got := hosts.limitFor(&settings.Connections, netip.MustParseAddr(address)); got != want {
			t.Errorf("%s may have %d connections, want %d", address, got, want)
		}
	}
}
