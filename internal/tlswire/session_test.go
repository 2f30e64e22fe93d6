package tlswire

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

type collected struct{ data []byte }

func (c *collected) AddBytes(data []byte) { c.data = append(c.data, data...) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shakeHands(t *testing.T) (client, server *tls.Conn) {
	authority := certstest.NewAuthority(t)
	config := authority.ClientConfig()
	config.ServerName = "broker"
	near, far := net.Pipe()
	client = tls.Client(New(near, nil), config)
	server = tls.Server(New(far, nil), &tls.Config{Certificates: []tls.Certificate{authority.Issue("", "broker").Certificate}})
	done := make(chan error)
	go func() { done <- server.Handshake() }()
	must(t, errors.Join(client.Handshake(), <-done))
	return client, server
}

func detachBoth(t *testing.T, client, server *tls.Conn) (sender, receiver *Session, sent *collected) {
	sent = &collected{}
	sender, _, err := Detach(client, sent)
	must(t, err)
	receiver, _, err = Detach(server, &collected{})
	must(t, err)
	return sender, receiver, sent
}

func TestRecordsOpenInPlaceWithOrWithoutTheShortCut(t *testing.T) {
	for _, shortCut := range []bool{true, false} {
		client, server := shakeHands(t)
		sender, receiver, sent := detachBoth(t, client, server)
		if receiver.input == nil || bufferOf(server, "hand") == nil {
			t.Fatal("crypto/tls has changed its fields, so idle connections are larger and each record allocates")
		}
		if !shortCut {
			receiver.input = nil
		}
		want := bytes.Repeat([]byte("0123456789"), 10_000)
		must(t, errors.Join(sender.Seal(want), sender.SealEnd()))
		half := len(sent.data) / 2
		n, rest, err := receiver.Open(sent.data, sent.data[:half])
		must(t, err)
		m, rest, err := receiver.Open(sent.data[n:], sent.data[half-len(rest):])
		if n == 0 || !bytes.Equal(sent.data[:n+m], want) || len(rest) > 0 || !errors.Is(err, io.EOF) {
			t.Errorf("short cut %v: got %d and %d bytes of %d, with %d left and error %v", shortCut, n, m, len(want), len(rest), err)
		}
	}
}

func TestDataLeftInsideAConnectionIsNotLostQuietly(t *testing.T) {
	client, server := shakeHands(t)
	done := make(chan error)
	go func() { _, err := client.Write([]byte("greeting and more")); done <- err }()
	_, err := server.Read(make([]byte, len("greeting")))
	must(t, errors.Join(err, <-done))
	sender, receiver, sent := detachBoth(t, client, server)
	must(t, sender.Seal([]byte("a request")))
	if _, _, err := receiver.Open(sent.data, sent.data); err == nil || !strings.Contains(err.Error(), "before the connection was ready") {
		t.Errorf("got %v", err)
	}
}
