// Package workload runs producers and consumers on one topic while a test does
// harm to the brokers, and then checks their history.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// Options shape a load. The topic must exist.
type Options struct {
	Topic      string
	Partitions int32
	Seed       uint64
	// Pause comes before each record, and each transaction. With none, producers write as fast as they can.
	Pause time.Duration
	// Timeout, if set, is how soon clients give up on a silent broker or member.
	Timeout time.Duration
}

// Load is the clients of one test. They end with it. A client that meets an
// error which no fault explains fails the test and stops.
type Load struct {
	Options
	t       *testing.T
	brokers harness.Cluster
	history *history.History

	actors           []*actor
	writers, readers crew
}

// A crew is clients that stop together.
type crew struct {
	stopping atomic.Bool // they finish what they have begun
	ctx      context.Context
	abandon  context.CancelFunc
	running  sync.WaitGroup
}

// An actor is one client.
type actor struct {
	name     string
	number   int32
	random   *rand.Rand
	progress atomic.Int64 // counts successes
	stride   int64        // more successes than can be under way at once
	ended    atomic.Bool
}

// New returns a load without clients.
func New(t *testing.T, brokers harness.Cluster, o Options) *Load {
	l := &Load{Options: o, t: t, brokers: brokers, history: history.New()}
	for _, c := range []*crew{&l.writers, &l.readers} {
		c.ctx, c.abandon = context.WithCancel(t.Context())
		t.Cleanup(c.running.Wait)
	}
	return l
}

func (l *Load) start(c *crew, role string, stride int64, run func(ctx context.Context, a *actor) error) {
	number := len(l.actors)
	a := &actor{
		name: fmt.Sprint(role, " ", number), number: int32(number), stride: stride,
		random: rand.New(rand.NewPCG(l.Seed, uint64(number))),
	}
	l.actors = append(l.actors, a)
	c.running.Go(func() {
		defer a.ended.Store(true)
		if err := run(c.ctx, a); err != nil && c.ctx.Err() == nil {
			l.t.Errorf("%s: %v", a.name, err)
		}
	})
}

// AwaitProgress returns once every client has done something that it began
// after the call, or the test has failed.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	targets := make([]int64, len(l.actors))
	for i, a := range l.actors {
		targets[i] = a.progress.Load() + a.stride
	}
	l.await("every client to make progress", func() error {
		var stuck []error
		for i, a := range l.actors {
			if a.progress.Load() < targets[i] && !a.ended.Load() && !l.t.Failed() {
				stuck = append(stuck, fmt.Errorf("%s is stuck", a.name))
			}
		}
		return errors.Join(stuck...)
	})
}

// await gives up as soon as a broker dies.
func (l *Load) await(what string, check func() error) {
	l.t.Helper()
	fixture.Eventually(l.t, what, func() error {
		for _, broker := range l.brokers {
			if !broker.Running() {
				l.t.Fatalf("broker %d ended with %s", broker.NodeID, broker.Outcome())
			}
		}
		return check()
	})
}

// Finish lets the producers end and the consumers catch up, and checks all that
// they were told against the log. Every broker must be running.
func (l *Load) Finish() {
	l.t.Helper()
	l.writers.stopping.Store(true)
	var drained atomic.Bool
	go func() {
		l.writers.running.Wait()
		drained.Store(true)
	}()
	l.await("the last acknowledgements", func() error {
		if !drained.Load() {
			return errors.New("producers are still waiting")
		}
		return nil
	})

	log := history.Log{
		All:       Entries(fixture.ReadAll(l.t, l.brokers[0], l.Topic)),
		Committed: Entries(fixture.ReadCommitted(l.t, l.brokers[0], l.Topic)),
	}
	began := time.Now()
	l.await("the consumers", func() error {
		// After a failure some may never arrive, and the history says more than a timeout.
		hopeless := l.t.Failed() && time.Since(began) > 10*time.Second
		if who := l.history.Behind(log); who != "" && !hopeless {
			return fmt.Errorf("%s is behind", who)
		}
		return nil
	})
	l.readers.abandon()
	l.readers.running.Wait()

	l.CheckOffsets()
	if err := l.history.Check(log); err != nil {
		l.t.Errorf("the history is wrong:\n%v", err)
	}
	l.t.Logf("%d records acknowledged and %d stored; %d transactions committed, %d aborted and %d in doubt; %d committed offsets",
		l.history.Acknowledged(), len(log.All), l.history.Transactions(history.Committed),
		l.history.Transactions(history.Aborted), l.history.Transactions(history.InDoubt), len(l.history.CommittedOffsets()))
}

// pause sets a client's pace. It reports whether the client should go on.
func pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
