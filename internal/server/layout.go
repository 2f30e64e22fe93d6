package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/config"
)

// DefaultKafkaListen is where Kafka clients are served if neither an option nor a setting says.
const DefaultKafkaListen = "127.0.0.1:9092"

// PortKind says whom a port serves.
type PortKind string

// The kinds of port.
const (
	KafkaPort   PortKind = "kafka"
	NativePort  PortKind = "native"
	AdminPort   PortKind = "admin"
	ClusterPort PortKind = "cluster"
)

// Port is an address that a broker listens on.
type Port struct {
	Kind PortKind
	// Listener is the name whose security the port has. The admin port has none, and the cluster port may have none.
	Listener string
	// Network is tcp or unix.
	Network, Address string
	// Advertised is zero if nobody is sent here. A port of 0 stands for the one that is bound.
	Advertised config.Address
	// TLS is nil for plaintext.
	TLS *certs.Spec
	// Security is nil for the admin and cluster ports.
	Security *config.Listener
}

func (p Port) String() string {
	address := p.Address
	if p.Network == "unix" {
		address = unixPrefix + address
	}
	return strings.TrimPrefix(p.Listener+"://", "://") + address
}

// Local reports whether only this machine can reach the port. It looks up no name.
func (p Port) Local() bool {
	address, _ := config.ParseAddress(p.Address)
	return p.Network == "unix" || address.OnLoopback()
}

// Layout is what a broker's options come to.
type Layout struct {
	Settings *config.Broker
	Ports    []Port
	// Notices are for the operator, once.
	Notices []string
}

// Layout works out the settings and ports. It opens no file and no socket.
func (o *Options) Layout() (_ *Layout, err error) {
	l := &Layout{}
	if l.Settings, err = o.parseSettings(); err != nil {
		return nil, err
	}
	for _, add := range []func(*Options) error{l.addKafka, l.addNative, l.addAdmin, l.addCluster, l.checkFirstUser} {
		if err := add(o); err != nil {
			return nil, err
		}
	}
	l.noteOpenPorts()
	l.noteIdleSecurity()
	return l, nil
}

// Of returns the ports of one kind.
func (l *Layout) Of(kind PortKind) []Port {
	return slices.DeleteFunc(slices.Clone(l.Ports), func(p Port) bool { return p.Kind != kind })
}

func (l *Layout) notice(format string, args ...any) {
	l.Notices = append(l.Notices, fmt.Sprintf(format, args...))
}

// clientPort gives an address the security of a listener's name.
func (l *Layout) clientPort(kind PortKind, listener, network, address string) (Port, error) {
	if slices.Contains(l.Settings.Listeners.ControllerNames, listener) {
		return Port{}, fmt.Errorf("%s is in controller.listener.names, so clients cannot be served under that name", listener)
	}
	security, err := l.Settings.Listener(listener)
	if err != nil {
		return Port{}, err
	}
	return Port{Kind: kind, Listener: listener, Network: network, Address: address, TLS: security.TLS, Security: security}, nil
}

func (l *Layout) addKafka(o *Options) error {
	configured := l.Settings.Listeners
	endpoints, err := kafkaEndpoints(o.KafkaListen, configured)
	if err != nil {
		return err
	}
	for _, told := range configured.Advertised {
		_, exists := config.Find(slices.Concat(endpoints, configured.Clients), told.Listener)
		if !exists && !slices.Contains(configured.ControllerNames, told.Listener) {
			return fmt.Errorf("advertised.listeners names %s, and no listener has that name; add %[1]s://HOST:PORT to listeners", told.Listener)
		}
	}
	for i, e := range endpoints {
		port, err := l.clientPort(KafkaPort, e.Listener, "tcp", e.Address.String())
		if err != nil {
			return err
		}
		if _, repeated := config.Find(endpoints[:i], e.Listener); !repeated {
			told, _ := config.Find(slices.Concat(configured.Advertised, endpoints), e.Listener)
			if port.Advertised, err = named(told.Address); err != nil {
				return err
			}
		}
		l.Ports = append(l.Ports, port)
	}
	if o.KafkaListen != "" {
		l.Settings = l.Settings.ListeningOn(endpoints)
	}
	return nil
}

// kafkaEndpoints lets the option take the place of the setting. An address without a name never sheds the setting's security.
func kafkaEndpoints(option string, configured config.Listeners) (all []config.Endpoint, _ error) {
	given := config.Items(option)
	switch {
	case len(given) > 0:
	case len(configured.Clients) > 0:
		return configured.Clients, nil
	case len(configured.Controllers) > 0:
		return nil, errors.New("listeners has none for clients; add one, such as PLAINTEXT://:9092")
	default:
		given = []string{DefaultKafkaListen}
	}
	unnamed := 0
	for _, entry := range given {
		name, rest := config.CutListener(entry)
		address, ok := config.ParseAddress(rest)
		switch {
		case !ok:
			return nil, fmt.Errorf("--kafka-listen %.100q is not [NAME://]HOST:PORT", entry)
		case name != "":
		case len(configured.Clients) > 1:
			return nil, fmt.Errorf("--kafka-listen %s could be any of the %d in listeners; name it, as in %s://%[1]s", entry, len(configured.Clients), configured.Clients[0].Listener)
		case len(configured.Clients) == 1:
			name, unnamed = configured.Clients[0].Listener, unnamed+1
		default:
			name, unnamed = config.Plaintext, unnamed+1
		}
		all = append(all, config.Endpoint{Listener: name, Address: address})
	}
	if 0 < unnamed && unnamed < len(all) {
		return nil, errors.New("--kafka-listen has addresses with and without a name; write each as NAME://HOST:PORT")
	}
	return all, nil
}

// named gives an address on every interface the machine's name, as Kafka does.
func named(address config.Address) (_ config.Address, err error) {
	if address.Everywhere() {
		if address.Host, err = os.Hostname(); err != nil {
			return address, fmt.Errorf("no host name to give to clients; set advertised.listeners: %w", err)
		}
	}
	return address, nil
}

// commonListener returns the first Kafka listener's name, unless another's security differs from it.
func (l *Layout) commonListener() (name string, isCommon bool) {
	kafka := l.Of(KafkaPort)
	return kafka[0].Listener, !slices.ContainsFunc(kafka, func(p Port) bool { return !reflect.DeepEqual(p.Security, kafka[0].Security) })
}

func (l *Layout) noteOpenPorts() {
	var open []string
	for _, p := range l.Ports {
		if !p.Local() && (p.Security != nil && !p.Security.Authenticates() || p.Kind == ClusterPort && p.TLS == nil) {
			open = append(open, fmt.Sprintf("%s (%s)", p, p.Kind))
		}
	}
	if len(open) > 0 {
		l.notice("no authentication beyond loopback: anyone who can reach %s is let in", strings.Join(open, " or "))
	}
}

// noteIdleSecurity points out settings that guard nothing, here as in Kafka.
func (l *Layout) noteIdleSecurity() {
	for _, idle := range []struct {
		prefix, protocol string
		usedBy           func(Port) bool
	}{
		{"ssl.", "SSL", func(p Port) bool { return p.TLS != nil }},
		{"sasl.", "SASL_SSL", func(p Port) bool { return p.Security != nil && len(p.Security.Mechanisms) > 0 }},
	} {
		if name, isSet := l.Settings.IsSet(idle.prefix); isSet && !slices.ContainsFunc(l.Ports, idle.usedBy) {
			l.notice("%s is set, but no listener uses it; that takes one such as %s://HOST:PORT in listeners", name, idle.protocol)
		}
	}
	for _, p := range l.Of(KafkaPort) {
		if p.Security.PassesOverClientAuth {
			l.notice("as in Kafka, ssl.client.auth does not apply to %s, which uses SASL; to ask for certificates too, set %s%s.ssl.client.auth",
				p.Listener, config.ListenerPrefix, strings.ToLower(p.Listener))
		}
	}
	if access := l.Settings.Access; !access.Authorize && len(access.SuperUsers) > 0 {
		l.notice("super.users is set, but everyone may do everything until authorizer.class.name turns ACLs on")
	} else if access.Authorize && len(access.SuperUsers) == 0 && !access.AllowWithoutACL {
		l.notice("ACLs are on and super.users is empty, so only those whom stored ACLs name can do anything")
	}
}

func (l *Layout) addAdmin(o *Options) error {
	port, a := Port{Kind: AdminPort, Network: "tcp", Address: o.AdminListen}, o.AdminTLS
	switch _, ok := config.ParseAddress(o.AdminListen); {
	case !ok:
		return fmt.Errorf("--admin-listen %.100q is not HOST:PORT", o.AdminListen)
	case a == AdminTLS{}:
	case a.CertFile == "" || a.KeyFile == "":
		return errors.New("TLS on the admin port needs both --admin-cert and --admin-key")
	case a.ClientAuth != "" && a.ClientAuth != "required" && a.ClientAuth != "requested":
		return fmt.Errorf("--admin-client-auth is required or requested, not %.100q", a.ClientAuth)
	case a.ClientAuth != "" && a.CAFile == "":
		return errors.New("--admin-client-auth needs --admin-ca")
	default:
		port.TLS = &certs.Spec{KeyStore: certs.KeyStore{File: a.CertFile, KeyFile: a.KeyFile}, TrustStore: certs.TrustStore{File: a.CAFile}}
		if a.CAFile != "" {
			port.TLS.ClientAuth = cmp.Or(a.ClientAuth, "required")
		}
	}
	l.Ports = append(l.Ports, port)
	return nil
}
