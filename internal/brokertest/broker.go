// Package brokertest runs a broker inside a test and talks to it over real
// sockets.
//
// With PENSTOCK_TEST_KAFKA set to a host and port, tests that need nothing
// special go to that Apache Kafka instead, and the others skip. That is how
// their expectations are checked: go run ./tools/kafka -- go test ./internal/kafkaapi
package brokertest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/server"
	"github.com/penstock-broker/penstock/netloop"
)

// Timeout bounds every wait. It is far above what a healthy broker needs.
const Timeout = 30 * time.Second

// Broker is the broker under test.
type Broker struct {
	KafkaAddr string
	// These are empty for Apache Kafka. NativeSocket is the native protocol again, as unix:NAME.
	NativeAddr, NativeSocket, AdminAddr, DataDir string
	// ID is set for a member of a Cluster.
	ID int32
	// Options are those of the next start.
	Options server.Options

	t       testing.TB
	running *server.Server
	log     logBuffer
}

// OnKafka reports whether tests are being pointed at Apache Kafka.
func OnKafka() bool { return kafkaAddr() != "" }

func kafkaAddr() string { return os.Getenv("PENSTOCK_TEST_KAFKA") }

// Start returns a broker with default settings, which may be Apache Kafka and
// shared with other tests: take names from UniqueName.
func Start(t testing.TB) *Broker {
	t.Helper()
	if OnKafka() {
		return &Broker{KafkaAddr: kafkaAddr(), t: t}
	}
	return StartPenstock(t, nil)
}

// StartPenstock returns a Penstock of the test's own, with the given settings.
// It is stopped when the test ends.
func StartPenstock(t testing.TB, settings map[string]string) *Broker {
	t.Helper()
	b := newPenstock(t, settings)
	b.Restart()
	return b
}

func newPenstock(t testing.TB, settings map[string]string) *Broker {
	t.Helper()
	if OnKafka() {
		t.Skip("needs a Penstock of its own")
	}
	b := &Broker{t: t, DataDir: t.TempDir(), KafkaAddr: freeAddr(t), NativeAddr: freeAddr(t), NativeSocket: "unix:@" + UniqueName("penstock-test")}
	b.Options = server.Options{
		DataDir: b.DataDir, KafkaListen: b.KafkaAddr, AdminListen: "127.0.0.1:0", Reactors: 2, IO: netloop.IO(harness.IO()),
		NativeListen: []string{b.NativeAddr, b.NativeSocket},
		Settings:     maps.Clone(settings), Logger: slog.New(slog.NewTextHandler(&b.log, nil)),
	}
	t.Cleanup(func() {
		b.Stop()
		if strings.Contains(b.Log(), "internal error") {
			t.Error("a handler panicked")
		}
		if t.Failed() && b.Log() != "" {
			t.Logf("the log of the broker at %s:\n%s", b.KafkaAddr, b.Log())
		}
	})
	return b
}

// freeAddr is used where port 0 will not do, because clients must find the broker again after a restart.
func freeAddr(t testing.TB) string {
	t.Helper()
	addr, err := harness.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	return addr
}

// Stop shuts Penstock down cleanly, if it runs.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.running == nil {
		return
	}
	if err := b.running.Stop(); err != nil {
		b.t.Errorf("stop the broker: %v", err)
	}
	b.running = nil
}

// Restart stops Penstock if it runs, and starts it on the same directory and client ports.
func (b *Broker) Restart() {
	b.t.Helper()
	if OnKafka() {
		b.t.Skip("needs to restart the broker")
	}
	b.Stop()
	if err := b.TryStart(context.Background()); err != nil {
		b.t.Fatalf("start the broker: %v", err)
	}
}

// TryStart starts a stopped Penstock, or returns why it was refused. It waits for a quorum until ctx ends, or for Timeout.
func (b *Broker) TryStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	running, err := server.Start(ctx, b.Options)
	if err != nil {
		return err
	}
	b.running, b.KafkaAddr, b.AdminAddr = running, running.KafkaAddr.String(), running.AdminAddr.String()
	return nil
}

// Metadata returns a running Penstock's own view of the cluster.
func (b *Broker) Metadata() *cluster.Cluster { return b.running.Cluster }

// Log returns what Penstock has logged so far.
func (b *Broker) Log() string { return b.log.String() }

// Client returns a franz-go client that is closed when the test ends.
func (b *Broker) Client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(b.KafkaAddr), kgo.AlwaysRetryEOF()}, options...)...)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(client.Close)
	return client
}

// UniqueName returns a topic or group name that no other test uses.
func UniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// Eventually polls until condition holds, and fails the test after Timeout.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
