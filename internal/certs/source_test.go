package certs_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// connect returns what the client saw, once it has had the server's tickets.
func connect(t *testing.T, server, client *tls.Config) (tls.ConnectionState, error) {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Write([]byte("hello"))
			_ = conn.Close()
		}
		served <- err
	}()
	socket, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	client.ServerName = "broker"
	conn := tls.Client(socket, client)
	_, err = io.ReadAll(conn)
	_ = conn.Close()
	return conn.ConnectionState(), errors.Join(<-served, err)
}

func TestReplacedFilesAreUsedAtTheNextHandshake(t *testing.T) {
	authority, dir := certstest.NewAuthority(t), t.TempDir()
	issue := func(name string) certstest.Identity { return authority.Issue(name, "broker") }
	current := filepath.Join(dir, "current")
	link := func(id certstest.Identity) { // as Kubernetes swaps a secret
		version := t.TempDir()
		write(t, version+"/cert", read(t, id.CertFile))
		write(t, version+"/key", read(t, id.KeyFile))
		must(t, errors.Join(os.Symlink(version, dir+"/next"), os.Rename(dir+"/next", current)))
	}
	link(issue("first"))
	var log strings.Builder
	source, err := certs.OpenServer(certs.Spec{KeyStore: certs.KeyStore{File: current + "/cert", KeyFile: current + "/key"}}, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	server := source.Server()
	want := func(name, line string) {
		t.Helper()
		log.Reset()
		for range 2 {
			state, err := connect(t, server, authority.ClientConfig())
			must(t, err)
			if got := state.PeerCertificates[0]; got.Subject.CommonName != name || !source.Expiry().Equal(got.NotAfter) {
				t.Errorf("%s was presented, want %s; it expires at %v, and the source says %v", got.Subject, name, got.NotAfter, source.Expiry())
			}
		}
		if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), line) {
			t.Errorf("want one line with %q, got %q", line, log.String())
		}
	}

	link(issue("linked"))
	want("linked", "reloaded")

	renamed := issue("renamed")
	must(t, os.Rename(renamed.CertFile, current+"/cert"))
	want("linked", "does not match")
	wantError(t, source.Reload(), "does not match")
	must(t, os.Remove(current+"/key"))
	want("linked", "no such file")
	must(t, os.Rename(renamed.KeyFile, current+"/key"))
	want("renamed", "reloaded")

	rewritten := issue("rewritten")
	chain := read(t, rewritten.CertFile) + read(t, authority.CAFile)
	write(t, current+"/key", read(t, rewritten.KeyFile))
	write(t, current+"/cert", "")
	want("renamed", "is empty")
	write(t, current+"/cert", chain[:len(chain)-100])
	want("renamed", "has no end")
	write(t, current+"/cert", chain)
	want("rewritten", "reloaded")

	link(authority.IssueFor(&x509.Certificate{NotAfter: time.Now().Add(-time.Hour)}))
	want("rewritten", "expired at")
}

func TestASessionDoesNotOutliveItsAuthority(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		ours, theirs := certstest.NewAuthority(t), certstest.NewAuthority(t)
		spec := ours.Issue("", "broker").Spec()
		spec.ClientAuth, spec.TrustStore.File = "required", write(t, t.TempDir()+"/trusted", read(t, ours.CAFile)+read(t, theirs.CAFile))
		source, err := certs.OpenServer(spec, nil)
		must(t, err)
		server, client := source.Server(), ours.ClientConfig(theirs.Issue("guest"))
		client.ClientSessionCache, client.MaxVersion = tls.NewLRUClientSessionCache(1), version
		for _, resumes := range []bool{false, true} {
			if state, err := connect(t, server, client); err != nil || state.DidResume != resumes {
				t.Fatalf("%s: resumed %v, want %v: %v", tls.VersionName(version), state.DidResume, resumes, err)
			}
		}
		write(t, spec.TrustStore.File, read(t, ours.CAFile))
		_, err = connect(t, server, client)
		wantError(t, err, "unknown authority")
	}
}

func TestClientCertificatesAreCheckedAsAsked(t *testing.T) {
	authority := certstest.NewAuthority(t)
	spec := authority.Issue("", "broker").Spec()
	clients := []*tls.Config{authority.ClientConfig(), authority.ClientConfig(authority.Issue("friend")), authority.ClientConfig(certstest.NewAuthority(t).Issue("stranger"))}
	for mode, want := range map[string][]bool{"none": {true, true, true}, "requested": {true, true, false}, "REQUIRED": {false, true, false}} {
		spec.ClientAuth = mode
		source, err := certs.OpenServer(spec, nil)
		must(t, err)
		for i, client := range clients {
			if _, err := connect(t, source.Server(), client); (err == nil) != want[i] {
				t.Errorf("%s, client %d: %v", mode, i, err)
			}
		}
	}
}

func TestProtocolsAndCipherSuitesAreHonoured(t *testing.T) {
	const chacha = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"
	all13 := []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}
	authority := certstest.NewAuthority(t)
	spec := authority.Issue("", "broker").Spec()
	for _, c := range []struct {
		protocols, suites []string
		want              []uint16
	}{
		{nil, nil, []uint16{tls.VersionTLS12, tls.VersionTLS13}},
		{[]string{"TLSv1.3"}, nil, []uint16{tls.VersionTLS13}},
		{[]string{"TLSv1.2", "TLSv1.1", "TLSv1"}, nil, []uint16{tls.VersionTLS12}},
		{nil, []string{chacha}, []uint16{tls.VersionTLS12}},
		{nil, all13, []uint16{tls.VersionTLS13}},
		{[]string{"TLSv1.2"}, []string{chacha, all13[1]}, []uint16{tls.VersionTLS12}},
	} {
		spec.Protocols, spec.CipherSuites = c.protocols, c.suites
		source, err := certs.OpenServer(spec, nil)
		must(t, err)
		for _, version := range []uint16{tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13} {
			client := authority.ClientConfig()
			client.MinVersion, client.MaxVersion = version, version
			state, err := connect(t, source.Server(), client)
			suite := tls.CipherSuiteName(state.CipherSuite)
			if (err == nil) != slices.Contains(c.want, version) || err == nil && c.suites != nil && !slices.Contains(c.suites, suite) {
				t.Errorf("%v and %v: %s gave %s and error %v", c.protocols, c.suites, tls.VersionName(version), suite, err)
			}
		}
	}
}

func TestWhatCannotBeHonouredIsAnError(t *testing.T) {
	authority := certstest.NewAuthority(t)
	id := authority.Issue("", "broker")
	key := read(t, id.KeyFile)
	for want, change := range map[string]func(*certs.Spec){
		"needs a key store":          func(s *certs.Spec) { s.KeyStore = certs.KeyStore{} },
		"both as a file and inline":  func(s *certs.Spec) { s.KeyStore.Key = key },
		"one is missing":             func(s *certs.Spec) { s.KeyStore = certs.KeyStore{Key: key} },
		"needs its certificate":      func(s *certs.Spec) { s.KeyStore.File = "" },
		"holds no private key":       func(s *certs.Spec) { s.KeyStore.KeyFile = "" },
		"holds no certificate":       func(s *certs.Spec) { s.TrustStore.File = id.KeyFile },
		"where the name of a file":   func(s *certs.Spec) { s.KeyStore.KeyFile = key },
		"not a regular file":         func(s *certs.Spec) { s.KeyStore.File = t.TempDir() },
		"not PEM, PKCS12 or JKS":     func(s *certs.Spec) { s.KeyStore = certs.KeyStore{Key: "text", Chain: "text"} },
		"type PKCS11 cannot be read": func(s *certs.Spec) { s.KeyStore.Type = "PKCS11" },
		"none, requested or":         func(s *certs.Spec) { s.ClientAuth = "true" },
		"no trust store":             func(s *certs.Spec) { s.ClientAuth, s.TrustStore.File = "requested", "" },
		"is not TLSv1.2 or":          func(s *certs.Spec) { s.Protocols = []string{"TLSv2"} },
		"nothing older":              func(s *certs.Spec) { s.Protocols = []string{"TLSv1.1"} },
		"is not offered":             func(s *certs.Spec) { s.CipherSuites = []string{"TLS_DHE_RSA_WITH_AES_256_GCM_SHA384"} },
		"one by one":                 func(s *certs.Spec) { s.CipherSuites = []string{"TLS_AES_256_GCM_SHA384"} },
		"belongs to an enabled": func(s *certs.Spec) {
			s.Protocols, s.CipherSuites = []string{"TLSv1.2"}, []string{"TLS_AES_256_GCM_SHA384"}
		},
	} {
		spec := id.Spec()
		change(&spec)
		_, err := certs.OpenServer(spec, nil)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), strings.Split(key, "\n")[1]) {
			t.Errorf("%s: the error repeats the key", want)
		}
	}
}
