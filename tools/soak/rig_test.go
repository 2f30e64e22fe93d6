//go:build soak

package soak

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const user, password = "soak", "a password for one run"

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// listener is a Kafka port and a native port with the same security.
type listener struct {
	protocol              string
	kafkaAddr, nativeAddr string
}

// rig is a broker with a listener for each security protocol, the plaintext one first.
type rig struct {
	t         *testing.T
	broker    *harness.Process
	listeners []listener
	tls       *tls.Config
}

func newRig(t *testing.T, binary string) *rig {
	authority := certstest.NewAuthority(t)
	r := &rig{t: t, tls: authority.ClientConfig(authority.Issue(user))}
	r.tls.ServerName = "127.0.0.1"
	passwordFile := filepath.Join(t.TempDir(), "password")
	fixture.Must(t, "write the password", os.WriteFile(passwordFile, []byte(password), 0o600))
	o := harness.PenstockOptions{
		Binary: binary, Settings: maps.Clone(settings), Listeners: map[string]string{},
		Args: []string{"--first-user", user, "--first-password-file", passwordFile},
	}
	maps.Copy(o.Settings, map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.location": authority.Issue("broker", "127.0.0.1").StoreFile,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": authority.CAFile, "ssl.client.auth": "required",
		"sasl.enabled.mechanisms": strings.Join(mechanisms, ","), "connections.max.reauth.ms": "20000",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
	})
	for _, protocol := range []string{"SSL", "SASL_PLAINTEXT", "SASL_SSL"} {
		address, err := harness.FreeAddr()
		fixture.Must(t, "find a port", err)
		o.Listeners[protocol], o.Args = protocol, append(o.Args, "--native-listen", protocol+"://"+address)
		r.listeners = append(r.listeners, listener{protocol: protocol, nativeAddr: address})
	}
	r.broker = fixture.Penstock(t, o)
	for i, l := range r.listeners {
		r.listeners[i].kafkaAddr = r.broker.Listeners[l.protocol]
	}
	r.listeners = append([]listener{{"PLAINTEXT", r.broker.KafkaAddr, r.broker.NativeAddr}}, r.listeners...)
	return r
}

// round is one pass of an activity. Its clients end with it.
type round struct {
	*rig
	*rand.Rand
	name    string // never used before
	closers []func()
}

func (r *round) end() {
	for _, closeOne := range r.closers {
		closeOne()
	}
	r.closers = nil
}

func pick[T any](r *round, choices ...T) T { return choices[r.IntN(len(choices))] }

// line is the connections of one client.
type line struct {
	listener
	mechanism, password string
	ctx                 context.Context // ends when the line is cut
	cancel              func()

	mu    sync.Mutex
	conns []net.Conn
}

func (r *round) newLine(ctx context.Context) *line { return r.lineTo(ctx, pick(r, r.listeners...)) }

func (r *round) lineTo(ctx context.Context, to listener) *line {
	l := &line{listener: to, password: password}
	if strings.HasPrefix(l.protocol, "SASL") {
		l.mechanism = pick(r, mechanisms...)
	}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

func (l *line) String() string { return strings.TrimSpace(l.protocol + " " + l.mechanism) }

func (l *line) encrypted() bool { return strings.HasSuffix(l.protocol, "SSL") }

func (l *line) dial(_ context.Context, network, address string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn, err := new(net.Dialer).DialContext(l.ctx, network, address)
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

// cut resets every connection without a word, and allows no more.
func (l *line) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.(*net.TCPConn).SetLinger(0) // it may be closed already
		_ = conn.Close()
	}
	l.cancel()
}

// closeLater has the round end a client: in good order, or half of the time as if it had crashed.
func (r *round) closeLater(l *line, closeClient func()) {
	crash := r.IntN(2) == 0
	r.closers = append(r.closers, func() {
		if crash {
			l.cut()
		}
		closeClient()
		l.cut()
	})
}

func (r *round) kafkaClient(l *line, options ...kgo.Opt) *kgo.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := l.dial(ctx, network, address)
		if err == nil && l.encrypted() {
			conn = tls.Client(conn, r.tls)
		}
		return conn, err
	}
	common := []kgo.Opt{
		kgo.SeedBrokers(l.kafkaAddr), kgo.Dialer(dial), kgo.WithContext(l.ctx), kgo.ClientID(r.name),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.FetchMaxWait(time.Second),
	}
	switch secret := (scram.Auth{User: user, Pass: l.password}); l.mechanism {
	case "PLAIN":
		common = append(common, kgo.SASL(plain.Auth{User: user, Pass: l.password}.AsMechanism()))
	case "SCRAM-SHA-256":
		common = append(common, kgo.SASL(secret.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		common = append(common, kgo.SASL(secret.AsSha512Mechanism()))
	}
	c, err := kgo.NewClient(append(common, options...)...)
	must(err)
	r.closeLater(l, c.Close)
	return c
}

func (r *round) nativeClient(l *line) *client.Client {
	config := client.Config{Brokers: []string{l.nativeAddr}, ClientID: r.name, Dial: l.dial}
	if l.encrypted() {
		config.TLS = r.tls
	}
	if l.mechanism != "" {
		var err error
		config.SASL, err = client.NewSASL(l.mechanism, user, l.password)
		must(err)
	}
	c, err := client.New(config)
	must(err)
	return c
}

type (
	nativeProducer = client.Producer[[]byte, []byte]
	nativeConsumer = client.Consumer[[]byte, []byte]
)

func (r *round) nativeProducer(l *line) *nativeProducer {
	c := r.nativeClient(l)
	producer, err := client.NewProducer(c, client.Bytes{}, client.Bytes{}, client.ProducerConfig{})
	must(err)
	r.closeLater(l, func() {
		_ = producer.Close(l.ctx) // fails on a line that is cut
		c.Close()
	})
	return producer
}

func (r *round) nativeConsumer(l *line, config client.ConsumerConfig) *nativeConsumer {
	c := r.nativeClient(l)
	consumer, err := client.NewConsumer(c, client.Bytes{}, client.Bytes{}, config)
	must(err)
	r.closeLater(l, func() {
		_ = consumer.Close(l.ctx) // fails on a line that is cut
		c.Close()
	})
	return consumer
}

// must is for what only a mistake in this test can make fail.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// activity is something that clients do again and again.
type activity struct {
	name  string
	pause time.Duration
	run   func(*round, context.Context) error
	// endless is set for one whose only round lasts as long as the test.
	endless bool
}

const (
	// roundTimeout only ends a hang.
	roundTimeout = 2 * time.Minute
	// leastRounds keeps a run in which little happened from passing.
	leastRounds = 5
)

// churn runs every activity until ctx ends, and calls stop if one fails. finish stops them and reports.
func (r *rig) churn(ctx context.Context, stop func()) (finish func()) {
	r.createTopics()
	var running sync.WaitGroup
	rounds := make([]int, len(activities))
	for i, a := range activities {
		running.Go(func() {
			for random := rand.New(rand.NewPCG(1, uint64(i))); ; rounds[i]++ {
				pass := &round{rig: r, Rand: random, name: fmt.Sprintf("%s-%d", a.name, rounds[i])}
				if err := pass.play(ctx, a); !sleep(ctx, a.pause) {
					return
				} else if err != nil {
					r.t.Errorf("%s: %v", pass.name, err)
					stop()
					return
				}
			}
		})
	}
	return sync.OnceFunc(func() {
		stop()
		running.Wait()
		for i, a := range activities {
			if a.endless || r.t.Failed() {
				continue
			}
			if r.t.Logf("%6d rounds of %s", rounds[i], a.name); rounds[i] < leastRounds {
				r.t.Errorf("%s ran too seldom to show anything", a.name)
			}
		}
	})
}

func (r *round) play(ctx context.Context, a activity) error {
	if !a.endless {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, roundTimeout)
		defer cancel()
	}
	defer r.end()
	return a.run(r, ctx)
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
