package peer_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/peer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const timeout = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error = %v, want %q", err, want)
	}
}

type node struct {
	*peer.Node
	t     *testing.T
	id    int32
	lines chan string
}

func (n *node) Write(line []byte) (int, error) {
	select {
	case n.lines <- string(line):
	default:
	}
	return len(line), nil
}

// start returns a node that serves the method "echo".
func start(t *testing.T, id int32, clusterID string, security peer.Security) *node {
	t.Helper()
	return startWith(t, clusterID, peer.Options{NodeID: id, Security: security})
}

func startWith(t *testing.T, clusterID string, o peer.Options) *node {
	t.Helper()
	address, err := harness.FreeAddr()
	must(t, err)
	n := &node{t: t, id: o.NodeID, lines: make(chan string, 16)}
	o.Listen, o.Logger = address, slog.New(slog.NewTextHandler(n, nil))
	n.Node, err = peer.Listen(o)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	peer.Handle(n.Node, "echo", func(_ context.Context, _ int32, text *string) (*string, error) { return text, nil })
	n.Serve(clusterID)
	return n
}

func (n *node) call(to *node, method, text string) (string, error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), timeout)
	defer cancel()
	answer, err := peer.Call[string, string](ctx, n.Node, to.id, to.Addr().String(), method, &text)
	if err != nil {
		return "", err
	}
	return *answer, nil
}

func (n *node) wantLine(want string) {
	n.t.Helper()
	if line := receive(n.t, n.lines); !strings.Contains(line, want) {
		n.t.Fatalf("logged %s, want %q", line, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(timeout):
		t.Fatal("nothing came")
	}
	return value
}

func TestCallsAndStreamsPlainAndOverTLS(t *testing.T) {
	for _, security := range []peer.Security{{}, filesOf(certstest.NewAuthority(t).Issue("broker", "127.0.0.1"))} {
		a, b := start(t, 1, "c", security), start(t, 2, "c", security)
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				text := strings.Repeat("x", i*i*10)
				if got, err := a.call(b, "echo", text); err != nil || got != text {
					t.Errorf("%d bytes came back as %d, %v", len(text), len(got), err)
				}
			})
		}
		callers.Wait()

		b.HandleStream("copy", func(from int32, conn net.Conn) {
			defer conn.Close()
			if _, bare := conn.(*net.TCPConn); from != 1 || bare != (security.CertFile == "") {
				t.Errorf("a %T from node %d", conn, from)
			}
			_, _ = io.CopyN(conn, conn, 5)
		})
		conn, err := a.DialStream(t.Context(), 2, b.Addr().String(), "copy")
		must(t, err)
		_, err = conn.Write([]byte("hello"))
		must(t, err)
		if got, _ := io.ReadAll(conn); string(got) != "hello" {
			t.Errorf("read %q", got)
		}
		_ = conn.Close()
		_, err = a.DialStream(t.Context(), 2, b.Addr().String(), "other")
		wantError(t, err, `channel "other" is not being served`)
	}
}

func TestErrorsKeepTheirCode(t *testing.T) {
	a, b := start(t, 1, "c", peer.Security{}), start(t, 2, "c", peer.Security{})
	peer.Handle(b.Node, "fail", func(context.Context, int32, *string) (*string, error) {
		return nil, errcode.New(errcode.NotController, "not me")
	})
	peer.Handle(b.Node, "count", func(_ context.Context, _ int32, n *int) (*int, error) { return n, nil })
	for method, want := range map[string]errcode.Code{"fail": errcode.NotController, "count": errcode.InvalidRequest, "none": errcode.BrokerNotAvailable} {
		if _, err := a.call(b, method, ""); errcode.Of(err) != want {
			t.Errorf("%s: error = %v, want %v", method, err, want)
		}
	}
}

func TestCallsThatHangDoNotHoldUpOtherMethods(t *testing.T) {
	a, b := start(t, 1, "c", peer.Security{}), start(t, 2, "c", peer.Security{})
	entered := make(chan struct{}, 100)
	peer.Handle(b.Node, "hang", func(ctx context.Context, _ int32, _ *string) (*string, error) {
		entered <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	})
	var callers sync.WaitGroup
	for range cap(entered) {
		callers.Go(func() { _, _ = a.call(b, "hang", "") })
	}
	receive(t, entered)
	_, err := a.call(b, "echo", "")
	must(t, err)
	if len(entered) >= 32 {
		t.Errorf("%d calls of one method ran at once", len(entered)+1)
	}
	must(t, a.Close())
	callers.Wait()
}

func TestBrokenConnectionIsReportedAndTheNodeThenAbsent(t *testing.T) {
	a, b := start(t, 1, "c", peer.Security{}), start(t, 2, "c", peer.Security{})
	broken := make(chan int32, 1)
	a.OnBreak(func(node int32) { broken <- node })
	_, err := a.call(b, "echo", "")
	must(t, err)
	must(t, b.Close())
	if node := receive(t, broken); node != 2 {
		t.Errorf("node %d was reported", node)
	}
	if _, err := a.call(b, "echo", ""); !peer.IsAbsent(err) {
		t.Errorf("error = %v", err)
	}
}

func TestSilenceIsNotAbsence(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = peer.Call[string, string](ctx, start(t, 1, "c", peer.Security{}).Node, 2, listener.Addr().String(), "echo", new(""))
	if !errors.Is(err, context.DeadlineExceeded) || peer.IsAbsent(err) {
		t.Errorf("error = %v", err)
	}
}

func filesOf(id certstest.Identity) peer.Security {
	return peer.Security{CertFile: id.CertFile, KeyFile: id.KeyFile, CAFile: id.CAFile}
}

func TestHandshakeRefusals(t *testing.T) {
	authority := certstest.NewAuthority(t)
	secure := filesOf(authority.Issue("broker", "127.0.0.1"))
	for name, c := range map[string]struct {
		dialler, listener peer.Security
		clusterID         string
		to                int32
		heard, logged     string
	}{
		"another cluster": {clusterID: "other", to: 2, heard: "it belongs to another cluster, c", logged: "node 1 belongs to cluster other"},
		"another node":    {clusterID: "c", to: 3, heard: "node 2 answers there", logged: "is looking for node 3, and this is node 2"},
		"plain to TLS":    {listener: secure, to: 2, heard: "needs mutual TLS", logged: "needs mutual TLS"},
		"TLS to plain":    {dialler: secure, to: 2, heard: "it does not use TLS", logged: "this broker has no --cluster-cert"},
		"another CA":      {dialler: filesOf(certstest.NewAuthority(t).Issue("broker", "127.0.0.1")), listener: secure, to: 2, heard: "unknown authority", logged: "TLS handshake failed"},
		"another host":    {dialler: secure, listener: filesOf(authority.Issue("broker", "127.0.0.2")), to: 2, heard: "not 127.0.0.1", logged: "TLS handshake failed"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := start(t, 1, c.clusterID, c.dialler), start(t, 2, "c", c.listener)
			b.id = c.to
			_, err := a.call(b, "echo", "")
			wantError(t, err, c.heard)
			b.wantLine(c.logged)
		})
	}
}

func TestTLSClientWithoutACertificateIsRefused(t *testing.T) {
	security := filesOf(certstest.NewAuthority(t).Issue("broker", "127.0.0.1"))
	n := start(t, 1, "c", security)
	authority, err := os.ReadFile(security.CAFile)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	conn, err := tls.Dial("tcp", n.Addr().String(), &tls.Config{RootCAs: roots})
	must(t, err)
	defer conn.Close()
	n.wantLine("didn't provide a certificate")
}

func TestNodeWithNoClusterMayCallUntilItJoinsAnother(t *testing.T) {
	a, b := start(t, 1, "c", peer.Security{}), start(t, 2, "", peer.Security{})
	a.HandleStream("data", func(_ int32, conn net.Conn) { _ = conn.Close() })
	_, err := b.call(a, "echo", "")
	must(t, err)
	_, err = b.DialStream(t.Context(), 1, a.Addr().String(), "data")
	wantError(t, err, "only members of a cluster open streams")
	b.SetClusterID("other")
	_, err = b.call(a, "echo", "")
	wantError(t, err, "another cluster")
}

func TestOtherInputGetsALineAndIsDropped(t *testing.T) {
	framed := func(text string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(text)))) + text }
	greeting := "\x89PNC" + framed(`{"version":1,"cluster_id":"c","from":2,"to":1,"channel":"calls"}`)
	n := start(t, 1, "c", peer.Security{})
	for input, want := range map[string]string{
		framed("\x00\x12\x00\x00"):          "Kafka's protocol",
		native.Magic:                        "native protocol",
		"GET /health HTTP/1.1\r\n\r\n":      "speaks HTTP",
		"SSH-2.0":                           "began with",
		"\x89PNC\x00\x01\x00\x00":           "the limit is 4096",
		"\x89PNC" + framed(`{"version":0}`): "speaks version 0",
		greeting + "\xff\xff\xff\xff":       "the limit is 67108864",
		greeting + framed("12345678\x09"):   "shorter than its header",
	} {
		conn, err := net.Dial("tcp", n.Addr().String())
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(timeout)))
		_, err = conn.Write([]byte(input))
		must(t, err)
		n.wantLine(want)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%q: the connection stays open", input)
		}
		must(t, conn.Close())
	}
}

func TestUnsafeOrUnusableSecurityIsRefusedAtTheStart(t *testing.T) {
	authority := certstest.NewAuthority(t)
	good := filesOf(authority.Issue("broker", "127.0.0.1"))
	with := func(change func(*peer.Security)) peer.Security {
		changed := good
		change(&changed)
		return changed
	}
	for want, security := range map[string]peer.Security{
		"is not on loopback":   {},
		"needs all of":         {CertFile: good.CertFile},
		"contradicts":          with(func(s *peer.Security) { s.Insecure = true }),
		"does not match":       with(func(s *peer.Security) { s.KeyFile = filesOf(authority.Issue("broker", "127.0.0.1")).KeyFile }),
		"holds no certificate": with(func(s *peer.Security) { s.CAFile = s.KeyFile }),
		"unknown authority": with(func(s *peer.Security) {
			s.CAFile = filesOf(certstest.NewAuthority(t).Issue("broker", "127.0.0.1")).CAFile
		}),
		"incompatible key usage": filesOf(authority.IssueFor(&x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})),
	} {
		_, err := peer.Listen(peer.Options{Listen: ":0", Security: security, Logger: slog.New(slog.DiscardHandler)})
		wantError(t, err, want)
	}
}

func TestBothEndsAskWhetherTheOtherIsABroker(t *testing.T) {
	authority := certstest.NewAuthority(t)
	named := func(id int32, name string) *node {
		return startWith(t, "c", peer.Options{NodeID: id, Security: filesOf(authority.Issue(name, "127.0.0.1")), Admit: func(leaf *x509.Certificate) error {
			if leaf.Subject.CommonName != "broker" {
				return errors.New("it is only a client")
			}
			return nil
		}})
	}
	a, b, client := named(1, "broker"), named(2, "broker"), named(3, "client")
	_, err := a.call(b, "echo", "")
	must(t, err)
	_, err = a.call(client, "echo", "")
	wantError(t, err, "it is only a client")
	_, err = client.call(b, "echo", "")
	wantError(t, err, "node 2")
	b.wantLine("it is only a client")
}

func TestBothEndsFollowTheirCertificateFiles(t *testing.T) {
	old, next := certstest.NewAuthority(t), certstest.NewAuthority(t)
	files := filesOf(old.Issue("broker", "127.0.0.1"))
	renewed := start(t, 1, "c", files)
	from := filesOf(next.Issue("broker", "127.0.0.1"))
	must(t, errors.Join(os.Rename(from.CertFile, files.CertFile), os.Rename(from.KeyFile, files.KeyFile)))
	wantError(t, renewed.Certificates().Reload(), "must come from an authority in")

	other := start(t, 2, "c", filesOf(next.Issue("broker", "127.0.0.1")))
	trusted, err := os.ReadFile(next.CAFile)
	must(t, errors.Join(err, os.WriteFile(files.CAFile, trusted, 0o600)))
	_, err = renewed.call(other, "echo", "")
	must(t, err)
	_, err = other.call(renewed, "echo", "")
	must(t, err)
}
