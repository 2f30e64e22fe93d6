package admin

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

func TestProfilesAreForTheLocalMachineOnly(t *testing.T) {
	const local = "127.0.0.1:5000"
	for _, c := range []struct {
		peer, path string
		want       int
	}{
		{local, "", http.StatusOK},
		{"[::1]:5000", "heap", http.StatusOK},
		{"[::ffff:127.0.0.1]:5000", "goroutine?debug=1", http.StatusOK},
		{local, "cmdline", http.StatusNotFound},
		{local, "profile?seconds=86400", http.StatusBadRequest},
		{"192.0.2.1:5000", "", http.StatusForbidden},
		{"[2001:db8::1]:5000", "heap", http.StatusForbidden},
		{"", "profile", http.StatusForbidden},
	} {
		request, response := httptest.NewRequest(http.MethodGet, "/debug/pprof/"+c.path, nil), httptest.NewRecorder()
		request.RemoteAddr = c.peer
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		if profiles(nil, slog.Default()).ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%q from %q gives %d, want %d", c.path, c.peer, response.Code, c.want)
		}
	}
}

func TestAProfileMayOutlastTheTimeouts(t *testing.T) {
	s, err := start(Options{Address: "127.0.0.1:0", Logger: slog.Default()}, 1500*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	began := time.Now()
	response, err := http.Get("http://" + s.Addr().String() + "/debug/pprof/profile?seconds=2")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	profile, err := gzip.NewReader(response.Body)
	if err == nil {
		_, err = io.ReadAll(profile)
	}
	if took := time.Since(began); err != nil || took < 2*time.Second {
		t.Errorf("got %s after %v: %v", response.Status, took, err)
	}
}

// faraway makes the connections of a loopback listener seem to come from another machine.
type faraway struct{ net.Listener }

type farawayConn struct{ net.Conn }

func (l faraway) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farawayConn{conn}, err
}

func (farawayConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 5000} }

func TestProfilesBeyondLoopbackNeedAuthenticationOverTLS(t *testing.T) {
	authority := certstest.NewAuthority(t)
	spec := authority.Issue("broker", "127.0.0.1").Spec()
	spec.ClientAuth = "requested"
	source, err := certs.OpenServer(spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	authenticate := func(_ context.Context, c Caller) error {
		if c.Certificate != nil && c.Certificate.Subject.CommonName == "operator" || c.User == "operator" && c.Password == "right" {
			return nil
		}
		return errors.New("no such operator")
	}
	serve := func(config *tls.Config) (url string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		s := serveOn(faraway{listener}, Options{TLS: config, Authenticate: authenticate, Logger: slog.New(slog.DiscardHandler)}, time.Minute)
		t.Cleanup(func() { _ = s.Close() })
		return listener.Addr().String()
	}
	secure, plain := serve(source.Server()), serve(nil)
	operator, other := authority.ClientConfig(authority.Issue("operator")), authority.ClientConfig(authority.Issue("other"))
	for _, c := range []struct {
		url    string
		config *tls.Config
		want   int
	}{
		{"https://" + secure + "/health", authority.ClientConfig(), http.StatusOK},
		{"https://" + secure + "/debug/pprof/heap", authority.ClientConfig(), http.StatusUnauthorized},
		{"https://" + secure + "/debug/pprof/heap", operator, http.StatusOK},
		{"https://" + secure + "/debug/pprof/heap", other, http.StatusUnauthorized},
		{"https://operator:right@" + secure + "/debug/pprof/heap", other, http.StatusOK},
		{"https://operator:wrong@" + secure + "/debug/pprof/heap", authority.ClientConfig(), http.StatusUnauthorized},
		{"http://operator:right@" + plain + "/debug/pprof/heap", nil, http.StatusForbidden},
		{"http://" + plain + "/health", nil, http.StatusOK},
		{"http://" + secure + "/health", nil, http.StatusBadRequest},
	} {
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: c.config, DisableKeepAlives: true}}).Get(c.url)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s gives %s, want %d", c.url, response.Status, c.want)
		}
	}
}
