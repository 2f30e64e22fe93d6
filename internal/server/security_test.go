package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/server"
)

const (
	anyPort    = "127.0.0.1:0"
	authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
)

// startWith returns a broker that is stopped when the test ends, and the file that it logs to.
func startWith(t *testing.T, o server.Options) (_ *server.Server, logPath string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	if o.DataDir == "" {
		o.DataDir = t.TempDir()
	}
	o.AdminListen, o.Reactors, o.Logger = anyPort, 1, slog.New(slog.NewTextHandler(log, nil))
	s, err := server.Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(s.Stop(), log.Close()); err != nil {
			t.Error(err)
		}
	})
	return s, log.Name()
}

func adminAt(t *testing.T, address net.Addr, options ...kgo.Opt) *kadm.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address.String()), kgo.RequestRetries(0))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func TestEachListenerHasItsOwnSecurityAndAddress(t *testing.T) {
	t.Parallel()
	authority, dir := certstest.NewAuthority(t), t.TempDir()
	s, logPath := startWith(t, server.Options{
		DataDir: dir, NativeListen: []string{"JAAS://" + anyPort}, FirstUser: server.User{Name: "admin", Password: "hunter2-first"},
		Settings: map[string]string{
			"listeners":                      "PLAINTEXT://" + anyPort + ",SSL://" + anyPort + ",SASL_SSL://" + anyPort + ",JAAS://" + anyPort,
			"listener.security.protocol.map": "JAAS:SASL_PLAINTEXT",
			"ssl.keystore.location":          authority.Issue("broker", "127.0.0.1").StoreFile, "ssl.truststore.location": authority.CAFile,
			"ssl.truststore.password": "hunter2-store", "ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/L",
			"sasl.enabled.mechanisms": "SCRAM-SHA-512", "listener.name.jaas.sasl.enabled.mechanisms": "PLAIN",
			"listener.name.jaas.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="hunter2-jaas";`,
			"authorizer.class.name":                     authorizer, "super.users": "User:admin", "connection.failed.authentication.delay.ms": "0",
		},
	})
	holding := func(name string) kgo.Opt { return kgo.DialTLSConfig(authority.ClientConfig(authority.Issue(name))) }
	trusting := kgo.DialTLSConfig(authority.ClientConfig())
	byScram := func(password string) kgo.Opt {
		return kgo.SASL(scram.Auth{User: "admin", Pass: password}.AsSha512Mechanism())
	}
	byPlain := func(password string) kgo.Opt {
		return kgo.SASL(plain.Auth{User: "admin", Pass: password}.AsMechanism())
	}
	for i, c := range []struct {
		listener string
		options  []kgo.Opt
		want     error
	}{
		{"PLAINTEXT", nil, kerr.TopicAuthorizationFailed},
		{"SSL", []kgo.Opt{holding("Admin")}, nil},
		{"SSL", []kgo.Opt{holding("other")}, kerr.TopicAuthorizationFailed},
		{"SASL_SSL", []kgo.Opt{trusting, byScram("hunter2-first")}, nil},
		{"SASL_SSL", []kgo.Opt{trusting, byScram("hunter2-jaas")}, kerr.SaslAuthenticationFailed},
		{"SASL_SSL", []kgo.Opt{trusting, byPlain("hunter2-first")}, kerr.UnsupportedSaslMechanism},
		{"JAAS", []kgo.Opt{byPlain("hunter2-jaas")}, nil},
		{"JAAS", []kgo.Opt{byPlain("hunter2-first")}, kerr.SaslAuthenticationFailed},
	} {
		// The request goes to the controller, at the address that this listener's clients are told.
		if _, err := adminAt(t, s.KafkaAddrs[c.listener], c.options...).CreateTopic(t.Context(), 1, 1, nil, fmt.Sprint("t", i)); !errors.Is(err, c.want) {
			t.Errorf("case %d, on %s: got %v, want %v", i, c.listener, err, c.want)
		}
	}
	if _, err := adminAt(t, s.KafkaAddrs["SSL"], trusting).BrokerMetadata(t.Context()); err == nil {
		t.Error("a client without a certificate was served")
	}
	welcome := brokertest.DialNative(t, s.NativeAddrsOf["JAAS"][0].String(), 0).Welcome
	if fmt.Sprint(welcome.Mechanisms) != "[PLAIN]" {
		t.Errorf("the native port says %+v", welcome)
	}

	described, err := adminAt(t, s.KafkaAddrs["SSL"], holding("admin")).DescribeBrokerConfigs(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	seen := 0
	for _, c := range described[0].Configs {
		if c.Key == "ssl.truststore.password" || strings.HasSuffix(c.Key, "jaas.config") {
			if seen++; c.Value != nil {
				t.Errorf("described %+v", c)
			}
		}
	}
	if err := s.Stop(); seen != 2 || err != nil {
		t.Errorf("%d secrets were described; the stop gave %v", seen, err)
	}
	wantInNoFile(t, "hunter2", dir)
	wantInNoFile(t, "hunter2", logPath)
}

func wantInNoFile(t *testing.T, secret, root string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), secret) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestANativePortWithoutANameIsNoWayRoundSASL(t *testing.T) {
	t.Parallel()
	b := brokertest.StartPenstock(t, map[string]string{"listeners": "SASL_PLAINTEXT://:0", "sasl.enabled.mechanisms": "SCRAM-SHA-256"})
	for _, address := range []string{b.NativeAddr, b.NativeSocket} {
		conn := brokertest.DialNative(t, address, 0)
		conn.Send(native.OpCreateTopic, &native.Empty{})
		if goodbye := conn.ExpectGoodbye(); goodbye.Code != kerr.IllegalSaslState.Code {
			t.Errorf("%s said %+v", address, goodbye)
		}
	}
	if !strings.Contains(b.Log(), "nobody can sign in") {
		t.Errorf("without users, the log is %q", b.Log())
	}
}

func TestTheAdminPortAsksForCertificatesAndEveryPortReloadsItsOwn(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t)
	first, second := authority.Issue("first", "127.0.0.1"), authority.Issue("second", "127.0.0.1")
	s, _ := startWith(t, server.Options{
		KafkaListen: "SSL://" + anyPort, NativeListen: []string{anyPort}, Settings: map[string]string{"ssl.keystore.location": first.StoreFile},
		AdminTLS: server.AdminTLS{CertFile: first.CertFile, KeyFile: first.KeyFile, CAFile: authority.CAFile},
	})
	for config, admitted := range map[*tls.Config]bool{authority.ClientConfig(): false, authority.ClientConfig(second): true} {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response, err := client.Get("https://" + s.AdminAddr.String() + "/ready")
		if (err == nil) != admitted {
			t.Errorf("admitted = %v, and the answer is %v, %v", admitted, response, err)
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}

	err := errors.Join(os.Rename(second.StoreFile, first.StoreFile), os.Rename(second.CertFile, first.CertFile), os.Rename(second.KeyFile, first.KeyFile))
	if err := errors.Join(err, s.ReloadCertificates()); err != nil {
		t.Fatal(err)
	}
	for _, address := range []net.Addr{s.KafkaAddr, s.NativeAddrs[0], s.AdminAddr} {
		conn, err := tls.Dial("tcp", address.String(), authority.ClientConfig(second))
		if err != nil {
			t.Fatal(err)
		}
		if name := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; name != "second" {
			t.Errorf("%s still shows %s", address, name)
		}
		_ = conn.Close()
	}
	if err := errors.Join(os.Remove(first.StoreFile), s.ReloadCertificates()); !strings.Contains(fmt.Sprint(err), first.StoreFile) {
		t.Errorf("without its file, a reload gave %v", err)
	}
}

func TestConnectionLimitsChangeWhileTheBrokerRuns(t *testing.T) {
	t.Parallel()
	s, _ := startWith(t, server.Options{Settings: map[string]string{
		"listeners": "A://" + anyPort + ",B://" + anyPort, "listener.security.protocol.map": "A:PLAINTEXT,B:PLAINTEXT",
	}})
	// served leaves its connection open.
	served := func(listener, from string) bool {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		conn, err := dialer.Dial("tcp", s.KafkaAddrs[listener].String())
		if err != nil {
			return false
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(brokertest.Timeout))
		_, _ = conn.Write([]byte{0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0, 0}) // ApiVersions
		_, err = conn.Read(make([]byte, 1))
		return err == nil
	}
	results, err := adminAt(t, s.KafkaAddrs["A"]).AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{
		{Name: "max.connections.per.ip", Value: new("1")}, {Name: "max.connections.per.ip.overrides", Value: new("127.0.0.1:100,127.0.0.3:0")},
		{Name: "listener.name.b.max.connections", Value: new("1")},
	})
	if err != nil || results[0].Err != nil {
		t.Fatal(results, err)
	}
	got := []bool{served("A", "127.0.0.2"), served("A", "127.0.0.2"), served("A", "127.0.0.3"), served("B", "127.0.0.1"), served("B", "127.0.0.1"), served("A", "127.0.0.1")}
	if fmt.Sprint(got) != "[true false false true false true]" {
		t.Errorf("served: %v", got)
	}
}

func TestTheControllerListenerSecuresTheClusterPortAndOnlySuperUsersAreBrokers(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t)
	c := brokertest.NewCluster(t, 2, map[string]string{
		"controller.listener.names": "CONTROLLER", "listener.security.protocol.map": "CONTROLLER:SSL", "authorizer.class.name": authorizer,
		"listener.name.controller.ssl.keystore.location": authority.Issue("broker", "127.0.0.1").StoreFile, "ssl.truststore.location": authority.CAFile,
		"super.users": "User:CN=broker;User:ANONYMOUS",
	})
	c.Start()
	createOn(t, c.Broker(2), "t", 2)

	outsider := c.NewBroker(map[string]string{
		"listener.name.controller.ssl.keystore.location": authority.Issue("client", "127.0.0.1").StoreFile, "super.users": "User:CN=broker;User:CN=client",
	})
	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan error, 1)
	go func() { started <- outsider.TryStart(ctx) }()
	brokertest.Eventually(t, "the refusal", func() bool { return strings.Contains(c.Log(), "add User:CN=client to super.users") })
	if cancel(); <-started == nil {
		t.Error("the holder of a client's certificate joined")
	}
}
