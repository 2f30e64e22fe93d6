package client_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/quota"
)

// wire counts a client's connections, and shows what they carry to functions that may change it.
type wire struct {
	dials         atomic.Int64
	read, written func([]byte)
}

func (w *wire) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.dials.Add(1)
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return tapped{conn, w}, err
}

type tapped struct {
	net.Conn
	*wire
}

func (t tapped) Read(data []byte) (int, error) {
	n, err := t.Conn.Read(data)
	if t.read != nil {
		t.read(data[:n])
	}
	return n, err
}

func (t tapped) Write(data []byte) (int, error) {
	if t.written != nil {
		data = bytes.Clone(data)
		t.written(data)
	}
	return t.Conn.Write(data)
}

// overwriting puts a text in place of another of the same length.
func overwriting(old, text string) func([]byte) {
	return func(data []byte) {
		if at := bytes.Index(data, []byte(old)); at >= 0 {
			copy(data[at:], text)
		}
	}
}

func TestSessionsAreRenewedOnTheirConnections(t *testing.T) {
	s := startSecured(t, "SASL_PLAINTEXT", "connections.max.reauth.ms", "1500")
	var exchanges atomic.Int64
	w := &wire{written: func(data []byte) { exchanges.Add(int64(bytes.Count(data, []byte("n,,n=alice")))) }}
	topic, f := s.allowedTopic(), s.guarded(client.Config{SASL: s.alice(""), Dial: w.dial})
	p, c := f.producer(client.ProducerConfig{}), f.reader(topic)
	// A new connection makes one exchange, so any beyond those are renewals.
	for i := 0; exchanges.Load()-w.dials.Load() < 5; i++ {
		_, err := p.SendSync(f.ctx, message{Topic: topic, Value: strconv.Itoa(i)})
		f.must(err)
		f.expect(c, i, i+1)
		time.Sleep(10 * time.Millisecond) // only to spare the CPU
	}

	s.setPassword("changed")
	_, err := c.Poll(f.ctx)
	f.wantError(err, client.ErrAuthentication)
	brokertest.Eventually(t, "the producer's session ends", func() bool {
		_, err = p.SendSync(f.ctx, message{Topic: topic, Value: "late"})
		return err != nil
	})
	f.wantError(err, client.ErrAuthentication)
}

func TestBrokerMustProveThatItKnowsThePassword(t *testing.T) {
	s := startSecured(t, "SASL_PLAINTEXT")
	forged := &wire{read: func(data []byte) {
		const signatureBytes = len("v=") + 44
		if at := len(data) - signatureBytes; at >= 0 && bytes.HasPrefix(data[at:], []byte("v=")) {
			copy(data[at:], "v=AAAAAAAAAAAAAAAA")
		}
	}}
	for text, w := range map[string]*wire{"did not prove": forged, "iterations": {read: overwriting(",i=4096", ",i=9e99")}} {
		err := s.guarded(client.Config{SASL: s.alice("SCRAM-SHA-256"), Dial: w.dial}).Ping(s.ctx)
		if !errors.Is(err, client.ErrAuthentication) || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

func TestDelayOfAQuotaIsNoTimeout(t *testing.T) {
	const bytesPerSecond, timeout = 100_000, time.Second
	f := start(t)
	topic := f.topic(1)
	f.broker.SetQuota(quota.Entity{ClientID: quota.Named("slowed")}, quota.Produce, bytesPerSecond)
	var w wire
	p := connect(t, client.Config{Brokers: []string{f.broker.NativeAddr}, ClientID: "slowed", RequestTimeout: timeout, Dial: w.dial}).producer(client.ProducerConfig{})
	send := func(seconds int) {
		_, err := p.SendSync(f.ctx, message{Topic: topic, Value: strings.Repeat("x", seconds*bytesPerSecond)})
		f.must(err)
	}
	send(10) // which is allowed at once
	dials, began := w.dials.Load(), time.Now()
	send(3)
	send(0)
	if waited := time.Since(began); waited < timeout*3/2 || w.dials.Load() != dials {
		t.Errorf("waited %v and made %d new connections, want a delay beyond the timeout and none", waited, w.dials.Load()-dials)
	}
}

func TestBatchThatIsDamagedOnItsWayFailsAlone(t *testing.T) {
	f := start(t)
	topic, w := f.topic(1), &wire{written: overwriting("fragile", "smashed")}
	p := connect(t, client.Config{Brokers: []string{f.broker.NativeAddr}, Dial: w.dial}).producer(client.ProducerConfig{})
	for i, value := range []string{"0", "fragile", "1"} {
		_, err := p.SendSync(f.ctx, message{Topic: topic, Value: value})
		f.wantError(err, []error{nil, client.ErrCorrupt, nil}[i])
	}
	f.expect(f.reader(topic), 0, 2)
}
