package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
)

// Plaintext is the protocol that demands nothing, and the name of a listener that was given none.
const Plaintext = "PLAINTEXT"

const (
	reauthName       = "connections.max.reauth.ms"
	failureDelayName = "connection.failed.authentication.delay.ms"
)

var protocols = []string{Plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// Listener is what the listeners of one name demand of clients. It holds secrets.
type Listener struct {
	Protocol string
	// TLS is nil for plaintext.
	TLS            *certs.Spec
	PrincipalRules string
	// PassesOverClientAuth is set if ssl.client.auth asks for certificates and, as in Kafka, does not count because there is SASL.
	PassesOverClientAuth bool

	// Mechanisms is empty without SASL.
	Mechanisms []string
	// PlainUsers has the passwords from the listener's JAAS setting, by user.
	PlainUsers      map[string]string
	SessionLifetime time.Duration // 0 for no end
	MaxTokenBytes   int
	FailureDelay    time.Duration
}

// Authenticates reports whether every client must prove who it is.
func (l *Listener) Authenticates() bool {
	return len(l.Mechanisms) > 0 || l.TLS != nil && l.TLS.ClientAuth == "required"
}

// ProtocolOf returns the security protocol of a listener's name.
func (b *Broker) ProtocolOf(listener string) (string, error) {
	mapped, _ := parseProtocolMap(b.effective["listener.security.protocol.map"]) // it has been checked
	switch {
	case mapped[listener] != "":
		return mapped[listener], nil
	case slices.Contains(protocols, listener):
		return listener, nil
	case slices.Contains(b.Listeners.ControllerNames, listener):
		return Plaintext, nil
	}
	return "", fmt.Errorf("the listener %s has no security protocol; add %[1]s:PROTOCOL to listener.security.protocol.map, with one of %s",
		listener, strings.Join(protocols, ", "))
}

// Listener works out the security of a listener's name, or says what it lacks.
func (b *Broker) Listener(name string) (*Listener, error) {
	protocol, err := b.ProtocolOf(name)
	if err != nil {
		return nil, err
	}
	own := b.overridesOf(name)
	v := maps.Clone(b.effective)
	maps.Copy(v, own)

	l := &Listener{Protocol: protocol}
	if strings.HasSuffix(protocol, "SSL") {
		l.TLS, l.PrincipalRules = newTLS(v), v["ssl.principal.mapping.rules"]
		if protocol == "SASL_SSL" && own["ssl.client.auth"] == "" {
			l.TLS.ClientAuth, l.PassesOverClientAuth = "none", l.TLS.ClientAuth != "none"
		}
		if keys, trust := l.TLS.KeyStore, l.TLS.TrustStore; keys.File+keys.Key+keys.Chain == "" {
			return nil, fmt.Errorf("the listener %s uses TLS and has no certificate; set ssl.keystore.location", name)
		} else if l.TLS.ClientAuth != "none" && trust.File+trust.Certificates == "" {
			return nil, fmt.Errorf("the listener %s asks for clients' certificates and trusts no authority; set ssl.truststore.location", name)
		}
	}
	if strings.HasPrefix(protocol, "SASL") {
		if l.fillSASL(v); len(l.Mechanisms) == 0 {
			return nil, fmt.Errorf("the listener %s uses SASL, and there is no Kerberos, which is Kafka's default; set sasl.enabled.mechanisms to any of %s",
				name, strings.Join(mechanisms, ", "))
		}
	}
	return l, nil
}

func newTLS(v values) *certs.Spec {
	return &certs.Spec{
		KeyStore: certs.KeyStore{
			Type: strings.ToUpper(v["ssl.keystore.type"]), File: v["ssl.keystore.location"], Password: v["ssl.keystore.password"],
			KeyPassword: v["ssl.key.password"], Key: v["ssl.keystore.key"], Chain: v["ssl.keystore.certificate.chain"],
		},
		TrustStore: certs.TrustStore{
			Type: strings.ToUpper(v["ssl.truststore.type"]), File: v["ssl.truststore.location"], Password: v["ssl.truststore.password"],
			Certificates: v["ssl.truststore.certificates"],
		},
		ClientAuth: v["ssl.client.auth"], Protocols: Items(v["ssl.enabled.protocols"]), CipherSuites: Items(v["ssl.cipher.suites"]),
	}
}

func (l *Listener) fillSASL(v values) {
	l.Mechanisms = Items(v["sasl.enabled.mechanisms"])
	l.MaxTokenBytes = int(v.number("sasl.server.max.receive.size"))
	l.FailureDelay = v.duration(failureDelayName)
	for _, mechanism := range l.Mechanisms {
		prefix := strings.ToLower(mechanism) + "."
		lifetime := fromMillis(max(0, integer(cmp.Or(v[prefix+reauthName], v[reauthName]))))
		if lifetime > 0 && (l.SessionLifetime == 0 || lifetime < l.SessionLifetime) {
			l.SessionLifetime = lifetime
		}
		if login, err := parseJAAS(v[prefix+jaasName]); err == nil && mechanism == "PLAIN" {
			l.PlainUsers = login.users()
		}
	}
}

func parseProtocolMap(text string) (map[string]string, error) {
	mapped := map[string]string{}
	for _, pair := range Items(strings.ToUpper(text)) {
		name, protocol, _ := strings.Cut(pair, ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		if !nameSyntax.MatchString(name) || !slices.Contains(protocols, protocol) {
			return nil, fmt.Errorf("%.100q is not NAME:PROTOCOL, with one of %s", pair, strings.Join(protocols, ", "))
		}
		if earlier, repeated := mapped[name]; repeated && earlier != protocol {
			return nil, fmt.Errorf("%s is both %s and %s", name, earlier, protocol)
		}
		mapped[name] = protocol
	}
	return mapped, nil
}

func checkProtocolMap(text string) error {
	_, err := parseProtocolMap(text)
	return err
}

func newListeners(v values) Listeners {
	l := Listeners{
		ControllerNames: Items(strings.ToUpper(v["controller.listener.names"])),
		InterBroker:     strings.ToUpper(cmp.Or(v["inter.broker.listener.name"], v["security.inter.broker.protocol"])),
	}
	bound, _ := ParseEndpoints(v["listeners"]) // both have been checked
	l.Advertised, _ = ParseEndpoints(v["advertised.listeners"])
	for _, e := range bound {
		if slices.Contains(l.ControllerNames, e.Listener) {
			l.Controllers = append(l.Controllers, e)
		} else {
			l.Clients = append(l.Clients, e)
		}
	}
	return l
}

// ListeningOn returns the settings with other listeners for clients, so that they are described as they are.
func (b *Broker) ListeningOn(clients []Endpoint) *Broker {
	var all []string
	for _, e := range slices.Concat(clients, b.Listeners.Controllers) {
		all = append(all, e.String())
	}
	next := *b
	next.given = maps.Clone(b.given)
	next.given["listeners"] = strings.Join(all, ",")
	return next.With(b.dynamic)
}
