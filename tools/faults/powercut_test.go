package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
	"github.com/penstock-broker/penstock/internal/mutant"
	"github.com/penstock-broker/penstock/segment"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

var (
	allPowerCuts  = flag.Bool("all-power-cuts", false, "make the long run of power cuts, and try brokers that do not sync")
	powerCutSeed  = flag.Uint64("seed", 1, "the first seed of the power cuts")
	powerCutSeeds = flag.Uint64("seeds", 6, "how many seeds the long run of power cuts has")
)

const (
	cutsPerSeed = 25
	// aimPatience is how long a cut waits for its moment before it falls anywhere.
	aimPatience = 2 * time.Second
)

// A witness is a client that remembers what it sent and what it was told.
type witness interface {
	// work sends requests until ctx ends, and calls progress after each success.
	work(ctx context.Context, client clientMaker, progress func()) error
	// check compares that with a broker that has just started, and settles what was in doubt.
	check(ctx context.Context, broker *harness.Process, client clientMaker) error
}

// clientMaker returns a client that lasts until the broker's next death.
type clientMaker func(options ...kgo.Opt) *kgo.Client

// blackout is one disk, and a broker on it that loses its power again and again.
type blackout struct {
	t         *testing.T
	random    *rand.Rand
	jitter    *rand.Rand // for the tries at a moment, whose number varies from run to run
	device    *disktest.Device
	broker    *harness.Process
	witnesses []witness
	counts    map[string]int
	dark      atomic.Bool // the power is off, so clients may fail
}

func TestPowerCutsLoseNothingThatWasPromised(t *testing.T) {
	seeds, cuts := uint64(1), len(aims)
	if *allPowerCuts {
		seeds, cuts = *powerCutSeeds, cutsPerSeed
	}
	counts := map[string]int{}
	for i := range seeds {
		t.Run(fmt.Sprint("seed=", *powerCutSeed+i), func(t *testing.T) {
			if err := runBlackout(t, "", *powerCutSeed+i, cuts, counts); err != nil {
				t.Error(err)
			}
		})
	}
	for _, kind := range append([]string{anywhere, tornTail}, aims[1:]...) {
		if t.Logf("%-20s %d", kind, counts[kind]); *allPowerCuts && counts[kind] == 0 {
			t.Errorf("no cut counts as %q", kind)
		}
	}
}

var unsyncedBrokers = []mutant.Mutation{
	{
		Name: "records are not synced", File: "segment/sync.go",
		Old: "if endBytes == s.syncedBytes {", New: "if endBytes >= s.syncedBytes {",
	},
	{
		Name: "an answer does not wait for the sync", File: "internal/partition/durability.go",
		Old: "if endOffset-d.requiredOffset >= settings.FlushMessages {", New: "if false {",
	},
	{
		Name: "a compacted segment is not synced", File: "segment/rewrite.go",
		Old: ", r.draft.data.Sync)", New: ")",
	},
	{
		Name: "metadata is not synced", File: "internal/cluster/store.go",
		Old: "BoltOptions: options,", New: "BoltOptions: options, NoSync: true,",
	},
}

// signOfLoss has several forms, since what is noticed first depends on the pages that survive.
var signOfLoss = regexp.MustCompile(`was promised|is damaged|has lost|before it served`)

func TestPowerCutsCatchABrokerThatDoesNotSync(t *testing.T) {
	for _, planted := range unsyncedBrokers {
		t.Run(planted.Name, func(t *testing.T) {
			overlay, err := planted.Overlay(t.TempDir())
			if fixture.Must(t, "plant the bug", err); !*allPowerCuts {
				return // it still fits the code
			}
			binary := filepath.Join(t.TempDir(), "penstock")
			fixture.Must(t, "build", harness.BuildPenstockAt(t.Context(), binary, "-overlay", overlay))
			err = runBlackout(t, binary, *powerCutSeed, cutsPerSeed, map[string]int{})
			if err == nil || !signOfLoss.MatchString(err.Error()) {
				t.Fatalf("got %v, want a report of lost data", err)
			}
			t.Logf("caught: %.400s", err)
		})
	}
}

// runBlackout returns the first broken promise, and adds to counts what the cuts fell into.
func runBlackout(t *testing.T, binary string, seed uint64, cuts int, counts map[string]int) error {
	b := &blackout{t: t, device: disktest.NewDevice(t, 96<<20), counts: counts}
	b.random, b.jitter = rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
	b.broker = fixture.Penstock(t, harness.PenstockOptions{Binary: binary, DataDir: b.device.Dir, Settings: map[string]string{
		"log.flush.interval.messages": "1", "auto.create.topics.enable": "false",
		"log.cleaner.backoff.ms": "10", "log.retention.check.interval.ms": "50",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}})
	b.witnesses = append(newLedgers(t, b.broker, seed), newChurn(seed), newTransactor(t, b.broker))
	for cut := range cuts {
		aim := aims[cut%len(aims)]
		if err := b.cutAndCheck(aim); err != nil {
			return fmt.Errorf("after cut %d, aimed at %q: %w", cut+1, aim, err)
		}
	}
	// Nothing may be wrong only later: the broker works on, stops cleanly and leaves sound files.
	stop := b.startWork()
	if err := errors.Join(stop(), b.broker.Stop()); err != nil {
		return err
	}
	return b.verifyLogs()
}

func (b *blackout) cutAndCheck(aim string) error {
	stop := b.startWork()
	time.Sleep(b.upTo(300 * time.Millisecond)) // the fault's timing, not a wait
	if b.random.IntN(4) == 0 {
		time.Sleep(time.Second) // long enough for a checkpoint
	}
	b.freezeIn(aim)
	b.cut()
	if err := stop(); err != nil {
		return err
	}
	if aim == duringStart {
		b.cutDuringStart()
	}
	if err := b.verifyLogs(); err != nil {
		return err
	}
	if err := b.broker.Restart(b.t.Context()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(fixture.Context(b.t))
	defer cancel()
	var broken []error
	for _, w := range b.witnesses {
		broken = append(broken, w.check(ctx, b.broker, b.clientsUntil(ctx)))
	}
	return errors.Join(broken...)
}

func (b *blackout) upTo(limit time.Duration) time.Duration {
	return time.Duration(b.random.Int64N(int64(limit)))
}

func (b *blackout) clientsUntil(ctx context.Context) clientMaker {
	return func(options ...kgo.Opt) *kgo.Client {
		common := append(workload.EagerOptions(""), kgo.SeedBrokers(b.broker.KafkaAddr), kgo.WithContext(ctx))
		client, err := kgo.NewClient(append(common, options...)...)
		if err != nil {
			panic(err) // the options are fixed
		}
		context.AfterFunc(ctx, client.Close)
		return client
	}
}

// startWork returns once every witness has had a success. No client outlives stop, so
// none can hide a loss by sending again.
func (b *blackout) startWork() (stop func() error) {
	b.dark.Store(false)
	ctx, cancel := context.WithCancel(b.t.Context())
	var working sync.WaitGroup
	failures, begun := make([]error, len(b.witnesses)), make([]atomic.Bool, len(b.witnesses))
	for i, w := range b.witnesses {
		working.Go(func() {
			defer begun[i].Store(true)
			if err := w.work(ctx, b.clientsUntil(ctx), func() { begun[i].Store(true) }); ctx.Err() == nil && !b.dark.Load() {
				failures[i] = fmt.Errorf("%T: %w", w, err)
			}
		})
	}
	fixture.Eventually(b.t, "the clients to make progress", func() error {
		for i := range begun {
			if !begun[i].Load() {
				return fmt.Errorf("%T has made none", b.witnesses[i])
			}
		}
		return nil
	})
	return func() error {
		cancel()
		working.Wait()
		return errors.Join(failures...)
	}
}

// cut takes the power from a frozen broker. Half of the cuts come after the kernel has written some pages by itself.
func (b *blackout) cut() {
	b.counts[anywhere]++
	for _, kind := range aims {
		if b.isIn(kind) {
			b.counts[kind]++
		}
	}
	if b.random.IntN(2) == 0 {
		b.device.WriteBack(rand.New(rand.NewPCG(b.random.Uint64(), 0)))
	}
	b.dark.Store(true)
	b.broker.Signal(syscall.SIGKILL)
	b.device.CutPower(b.broker.Kill)
}

// cutDuringStart interrupts the recovery from the cut before.
func (b *blackout) cutDuringStart() {
	readiness := func() int { return strings.Count(b.broker.Output(), "msg=ready") }
	before := readiness()
	fixture.Must(b.t, "start", b.broker.Relaunch())
	time.Sleep(b.upTo(b.broker.StartupTime))
	b.freeze()
	if b.cut(); readiness() == before {
		b.counts[duringStart]++
	}
}

// verifyLogs wants no damage in any partition's files: a power cut may only tear a tail.
func (b *blackout) verifyLogs() error {
	torn := false
	for _, dir := range b.partitionDirs() {
		report, err := segment.Verify(dir)
		if err != nil {
			return err
		}
		if len(report.Damage) > 0 {
			return report.Damage[0]
		}
		torn = torn || report.TornTail != nil
	}
	if torn {
		b.counts[tornTail]++
	}
	return nil
}
