package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	loadTopic      = "load"
	loadProducers  = 3
	loadPartitions = 4
	// loadWindow is how many records a producer leaves unacknowledged. It is
	// small so that a kill meets many requests rather than many bytes.
	loadWindow = 24
	// loadMaxRecords bounds each producer, at about 200 MB, if nothing stops it.
	loadMaxRecords = 300_000
	// largeValueBytes makes a batch of one record about as large as clients allow by default.
	largeValueBytes = 999_000
)

// smallSegments is Kafka's least segment size.
const smallSegments = "1048576"

// eagerOptions make a client send exactly what it is given, where it is told
// to, and come back at once after a failure.
func eagerOptions(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.StopProducerOnDataLossDetected(), // or a forgotten sequence would be papered over
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.MetadataMinAge(10 * time.Millisecond),
	}
}

// load is idempotent producers that write without pause, and a consumer that follows them.
type load struct {
	t      *testing.T
	broker *harness.Process
	ledger *ledger

	stopping  atomic.Bool
	exhausted atomic.Bool // a producer reached loadMaxRecords
	producers sync.WaitGroup
	failure   atomic.Pointer[error] // the first that any client saw

	mu       sync.Mutex
	followed []*kgo.Record
}

func startLoad(t *testing.T, broker *harness.Process, seed uint64) *load {
	l := &load{t: t, broker: broker, ledger: newLedger()}
	for producer := range int32(loadProducers) {
		client := fixture.Client(t, broker, append(eagerOptions(loadTopic), kgo.MaxBufferedRecords(loadWindow))...)
		l.producers.Go(func() { l.produce(client, producer, rand.New(rand.NewPCG(seed, uint64(producer)))) })
	}
	follower := fixture.Client(t, broker, append(eagerOptions(loadTopic), kgo.ConsumeTopics(loadTopic))...)
	go l.follow(follower)
	l.awaitProgress()
	return l
}

func (l *load) fail(err error) {
	l.failure.CompareAndSwap(nil, &err)
	l.stopping.Store(true)
}

func (l *load) produce(client *kgo.Client, producer int32, random *rand.Rand) {
	var sequences [loadPartitions]int32
	for range loadMaxRecords {
		if l.stopping.Load() {
			return
		}
		partition := random.Int32N(loadPartitions)
		s := stamp{stream{producer, partition}, sequences[partition]}
		sequences[partition]++
		valueBytes := random.IntN(600)
		if random.IntN(500) == 0 { // long enough to write that a kill can tear it
			valueBytes = random.IntN(largeValueBytes / 3)
		}
		l.producers.Add(1)
		client.Produce(l.t.Context(), s.record(valueBytes), func(r *kgo.Record, err error) {
			defer l.producers.Done()
			if err != nil {
				l.fail(fmt.Errorf("produce %+v: %w", s, err))
				return
			}
			l.ledger.acknowledge(s, r.Offset)
		})
	}
	l.exhausted.Store(true)
}

func (l *load) follow(client *kgo.Client) {
	for {
		records, err := fixture.Poll(l.t.Context(), client, 1)
		if err != nil {
			l.fail(fmt.Errorf("follow the log: %w", err))
			return
		}
		l.mu.Lock()
		l.followed = append(l.followed, records...)
		l.mu.Unlock()
	}
}

// await waits for check, and gives up as soon as a client fails or the broker dies.
func (l *load) await(what string, check func() error) {
	l.t.Helper()
	fixture.Eventually(l.t, what, func() error {
		if failure := l.failure.Load(); failure != nil {
			l.t.Fatal(*failure)
		}
		if !l.broker.Running() {
			l.t.Fatal("the broker died")
		}
		return check()
	})
}

// awaitProgress returns once more is acknowledged than could have been in flight.
func (l *load) awaitProgress() {
	l.t.Helper()
	target := l.ledger.count() + 2*loadProducers*loadWindow
	l.await("acknowledgements", func() error {
		if count := l.ledger.count(); count < target && !l.exhausted.Load() {
			return fmt.Errorf("%d of %d", count, target)
		}
		return nil
	})
}

// finish lets every record be acknowledged, and checks against the ledger both
// what the consumer saw as it happened and what the log holds now.
func (l *load) finish() {
	l.t.Helper()
	l.stopping.Store(true)
	drained, markDrained := context.WithCancel(context.Background())
	go func() {
		l.producers.Wait()
		markDrained()
	}()
	l.await("the last acknowledgements", func() error {
		if drained.Err() == nil {
			return errors.New("records are in flight")
		}
		return nil
	})
	log := fixture.ReadAll(l.t, l.broker, loadTopic)
	fixture.Must(l.t, "check the log", l.ledger.check(log))

	var followed []*kgo.Record
	l.await("the consumer", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if followed = l.followed; len(followed) < len(log) {
			return fmt.Errorf("%d of %d records", len(followed), len(log))
		}
		return nil
	})
	fixture.Must(l.t, "check what the consumer saw", l.ledger.check(followed))
	l.t.Logf("%d acknowledged records are present once and in order", l.ledger.count())
}
