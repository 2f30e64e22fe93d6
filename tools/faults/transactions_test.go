package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// A transaction writes this many records, one after another, to each partition.
const recordsPerTransaction = 2

type outcome int

const (
	aborted outcome = iota
	committed
	inDoubt // the commit was sent, and its answer was lost
)

// transactor is a transactional producer that numbers its transactions.
type transactor struct {
	index    int
	outcomes []outcome // its own until it has stopped
	commits  atomic.Int64
}

func TestKillKeepsTransactionsAtomic(t *testing.T) {
	seed := numberFromEnvironment(t, "PENSTOCK_TEST_KILL_SEED", 1)
	kills := killsPerRound * numberFromEnvironment(t, "PENSTOCK_TEST_KILL_ROUNDS", 2)
	settings := map[string]string{"transaction.state.log.num.partitions": "2"}
	if seed%2 == 0 {
		settings["log.flush.interval.messages"] = "1"
	}
	broker := fixture.Penstock(t, harness.PenstockOptions{Settings: settings})
	fixture.CreateTopic(t, broker, loadTopic, loadPartitions, map[string]string{"segment.bytes": smallSegments})

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var stopping atomic.Bool
	transactors := make([]*transactor, loadProducers)
	for i := range transactors {
		transactors[i] = &transactor{index: i}
		running.Go(func() { transactors[i].run(ctx, broker.KafkaAddr, seed, &stopping) })
	}
	var live [loadPartitions][]string
	liveEnded := make(chan error, 1)
	follower := committedConsumer(t, broker)
	go func() { liveEnded <- readUntilLast(ctx, follower, &live) }()

	random := rand.New(rand.NewPCG(seed, 0))
	for kill := range kills {
		awaitCommits(t, transactors)
		life := time.Duration(random.Int64N(int64(100 * time.Millisecond)))
		if kill%killsPerRound == 3 {
			life += time.Second // long enough for a checkpoint
		}
		time.Sleep(life) // the fault's timing, not a wait
		broker.Kill()
		fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
	}
	awaitCommits(t, transactors) // so that no last transaction is left in doubt
	stopping.Store(true)
	defer context.AfterFunc(fixture.Context(t), cancel)()
	running.Wait()
	fixture.Must(t, "follow the topic", <-liveEnded)

	var stored [loadPartitions][]string
	fixture.Must(t, "read the topic again", readUntilLast(ctx, committedConsumer(t, broker), &stored))
	for partition := range stored {
		if !slices.Equal(live[partition], stored[partition]) {
			t.Errorf("in partition %d the live consumer saw %d records, and a later one %d", partition, len(live[partition]), len(stored[partition]))
		}
	}
	for _, p := range transactors {
		p.check(t, &stored)
	}
	checkNothingHangs(t, broker)
}

func awaitCommits(t *testing.T, transactors []*transactor) {
	t.Helper()
	for _, p := range transactors {
		before := p.commits.Load()
		fixture.Eventually(t, "a commit", func() error {
			if p.commits.Load() == before {
				return fmt.Errorf("producer %d is stuck", p.index)
			}
			return nil
		})
	}
}

// run starts a new instance after any error, as an application would. Its last
// transaction is one that is known to have committed.
func (p *transactor) run(ctx context.Context, addr string, seed uint64, stopping *atomic.Bool) {
	random := rand.New(rand.NewPCG(seed, uint64(1+p.index)))
	options := append(eagerOptions(loadTopic), kgo.SeedBrokers(addr), kgo.TransactionalID(fmt.Sprint("transactor-", p.index)))
	if p.index == 0 {
		options = append(options, kgo.MaxVersions(kversion.V3_7_0())) // the classic protocol
	}
	for done := false; !done && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		client, err := kgo.NewClient(options...)
		if err != nil {
			return
		}
		for err == nil && !done {
			last := stopping.Load()
			err = p.transact(ctx, client, last || random.IntN(3) > 0, last)
			done = last && err == nil
		}
		client.Close()
	}
}

func (p *transactor) transact(ctx context.Context, client *kgo.Client, commit, last bool) error {
	number := len(p.outcomes)
	p.outcomes = append(p.outcomes, aborted)
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	for part := range recordsPerTransaction {
		var records []*kgo.Record
		for partition := range int32(loadPartitions) {
			record := &kgo.Record{Partition: partition, Key: []byte(recordName(p.index, number, part)), Value: make([]byte, 200)}
			if last {
				record.Value = []byte{byte(p.index)}
			}
			records = append(records, record)
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	if !commit {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	p.outcomes[number] = inDoubt
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	p.outcomes[number] = committed
	p.commits.Add(1)
	return nil
}

func recordName(producer, transaction, part int) string {
	return fmt.Sprintf("%d:%d:%d", producer, transaction, part)
}

func committedConsumer(t *testing.T, broker *harness.Process) *kgo.Client {
	return fixture.Client(t, broker, append(eagerOptions(loadTopic), kgo.ConsumeTopics(loadTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
}

// readUntilLast collects keys until it has the last transaction of every
// producer, whose values are one byte long.
func readUntilLast(ctx context.Context, consumer *kgo.Client, keys *[loadPartitions][]string) error {
	for lastRecords := 0; lastRecords < loadProducers*loadPartitions*recordsPerTransaction; {
		records, err := fixture.Poll(ctx, consumer, 1)
		if err != nil {
			return err
		}
		for _, record := range records {
			keys[record.Partition] = append(keys[record.Partition], string(record.Key))
			if len(record.Value) == 1 {
				lastRecords++
			}
		}
	}
	return nil
}

// check wants each partition to hold exactly the committed transactions, in
// order. The first partition decides those in doubt.
func (p *transactor) check(t *testing.T, stored *[loadPartitions][]string) {
	t.Helper()
	var want []string
	var counts [inDoubt + 1]int
	for number, result := range p.outcomes {
		counts[result]++
		if result == committed || (result == inDoubt && slices.Contains(stored[0], recordName(p.index, number, 0))) {
			for part := range recordsPerTransaction {
				want = append(want, recordName(p.index, number, part))
			}
		}
	}
	t.Logf("producer %d committed %d transactions, aborted %d and left %d in doubt", p.index, counts[committed], counts[aborted], counts[inDoubt])
	for partition, keys := range stored {
		got := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return int(key[0]-'0') != p.index })
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		if same < max(len(got), len(want)) {
			t.Errorf("partition %d goes on with %v, want %v", partition, got[same:min(same+4, len(got))], want[same:min(same+4, len(want))])
		}
	}
}

func checkNothingHangs(t *testing.T, broker *harness.Process) {
	t.Helper()
	admin := kadm.NewClient(fixture.Client(t, broker))
	fixture.Eventually(t, "the last stable offsets to reach the end", func() error {
		ends, endsErr := admin.ListEndOffsets(t.Context(), loadTopic)
		stable, stableErr := admin.ListCommittedOffsets(t.Context(), loadTopic)
		err := errors.Join(endsErr, stableErr, ends.Error(), stable.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if got, _ := stable.Lookup(loadTopic, end.Partition); got.Offset != end.Offset {
				err = fmt.Errorf("partition %d is stable up to %d of %d", end.Partition, got.Offset, end.Offset)
			}
		})
		return err
	})
}
