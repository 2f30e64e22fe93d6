package netloop

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

func (f *fixture) awaitLine(text string) {
	f.Helper()
	f.eventually(fmt.Sprintf("%q is logged", text), func() bool { return f.logged(text) })
}

func TestAPlaintextClientGetsAnAlertAndALine(t *testing.T) {
	f := startTLS(t, Options{})
	conn := f.dialTCP(f.addr)
	f.send(conn, frame(echo, []byte("hello")))
	f.expect(conn, []byte("\x15\x03\x03\x00\x02\x02\x0a"))
	f.expectClosed(conn)
	f.awaitLine("the client does not use TLS")
}

func TestFailedHandshakesAreLoggedWithTheirCause(t *testing.T) {
	stranger := certstest.NewAuthority(t)
	bulky := &x509.Certificate{DNSNames: strings.Fields(strings.Repeat("a.long.name.example ", maxHandshakeBytes/16))}
	for cause, change := range map[string]func(*tls.Config){
		"didn't provide a certificate": func(c *tls.Config) { c.GetClientCertificate = nil },
		"unknown authority": func(c *tls.Config) {
			c.GetClientCertificate = stranger.ClientConfig(stranger.Issue("mallory")).GetClientCertificate
		},
		"longer than 65536 bytes": func(c *tls.Config) {
			c.GetClientCertificate = stranger.ClientConfig(stranger.IssueFor(bulky)).GetClientCertificate
		},
		"bad certificate":      func(c *tls.Config) { c.RootCAs = x509.NewCertPool() },
		"unsupported versions": func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS11, tls.VersionTLS11 },
	} {
		f := startTLS(t, Options{})
		change(f.client)
		f.expectClosed(tls.Client(f.dialTCP(f.addr), f.client))
		f.awaitLine(cause)
	}
}

func TestACheckThatOnlyConnectsIsNotLogged(t *testing.T) {
	f := startTLS(t, Options{})
	conn := f.dialTCP(f.addr)
	f.check(conn.CloseWrite())
	f.expectClosed(conn)
	if f.logged("handshake") {
		t.Error("it was logged")
	}
}

func TestAHandshakeThatComputesDoesNotHoldUpItsReactor(t *testing.T) {
	f := startEngine(t, Options{Reactors: 1})
	server, client := tlsConfigs(t)
	computing, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	server.VerifyConnection = func(tls.ConnectionState) error {
		close(computing)
		<-finish
		return nil
	}
	secure, plain := f.listen(), f.listen()
	f.check(f.engine.ServeTLS(secure, server, f.open))
	f.check(f.engine.Serve(plain, f.open))
	f.check(tls.Client(f.dialTCP(secure.Addr().String()), client).HandshakeContext(t.Context()))
	<-computing
	f.roundTrip(f.dialTCP(plain.Addr().String()), frame(echo, []byte("hello")))
}

func TestShutdownEndsHandshakes(t *testing.T) {
	f := startTLS(t, Options{})
	conn := f.dialTCP(f.addr)
	f.send(conn, []byte{0x16, 3})
	f.eventually("it counts", func() bool { return f.engine.Connections() == 1 })
	f.shutdown()
	f.expectClosed(conn)
	if f.logged("handshake") {
		t.Error("the shutdown waited for it to fail")
	}
}

func TestSilentPeersCannotKeepATLSPortShut(t *testing.T) {
	t.Parallel()
	f := startTLS(t, Options{})
	for range maxHandshakes {
		f.dialTCP(f.addr)
	}
	f.eventually("all are in their handshakes", func() bool { return f.engine.Connections() == maxHandshakes || f.logged("others were waiting") })
	f.roundTrip(f.dial(), frame(echo, nil))
	f.awaitLine("others were waiting")
}

func TestKeyUpdatesAreAnsweredInOrder(t *testing.T) {
	f := startTLS(t, Options{})
	client := f.dialByHand()
	// The updates of one read are answered ahead of its data, and crypto/tls takes no more than 16 in a row.
	for range 3 {
		var want []byte
		for i := range 20 {
			request := frame(echo, bytes.Repeat([]byte{byte(i)}, i*800))
			client.updateKeys(i%2 == 0)
			f.send(client.socket, client.seal(recordData, request))
			want = append(want, request...)
		}
		f.expect(client.reader, want) // crypto/tls follows the broker's updates
	}

	client.updateKeys(true) // with no data behind it, and none to send
	if _, err := io.ReadFull(client.socket, make([]byte, 5)); err != nil {
		t.Errorf("a lone key update was not answered: %v", err)
	}
}

func TestAHandshakeMessageThatNeverEndsIsCutShort(t *testing.T) {
	f := startTLS(t, Options{})
	client := f.dialByHand()
	const certificate = 11
	f.send(client.socket, client.seal(recordHandshake, append([]byte{certificate, 3, 0, 0}, make([]byte, 10<<10)...)))
	f.send(client.socket, client.seal(recordHandshake, make([]byte, 10<<10)))
	f.expectClosed(client.reader)
	f.awaitLine("have brought no data")
}
