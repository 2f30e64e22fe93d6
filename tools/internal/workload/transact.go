package workload

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-broker/penstock/tools/internal/history"
)

// recordsPerTransaction are written, one after another, to each partition.
const recordsPerTransaction = 2

// Transact adds a producer that commits and aborts by version 2 of the protocol (KIP-890).
func (l *Load) Transact() { l.startTransactor("transactor", false) }

// TransactClassic adds one that speaks as Kafka 3.7 does.
func (l *Load) TransactClassic() { l.startTransactor("classic transactor", true) }

type transactor struct {
	*Load
	*actor
	classic  bool
	sequence int32 // the same in every partition
	// unanswered is set when an EndTxn may still be on its way. In the classic
	// protocol it would end the next transaction, so that needs a new epoch.
	unanswered atomic.Bool
}

func (l *Load) startTransactor(role string, classic bool) {
	l.start(&l.writers, role, 2, func(ctx context.Context, a *actor) error {
		return (&transactor{Load: l, actor: a, classic: classic}).run(ctx)
	})
}

// run starts a new instance after an error, as an application would. Its last
// transaction is one that is known to have committed, so none is left open.
func (p *transactor) run(ctx context.Context) error {
	options := []kgo.Opt{kgo.TransactionalID(p.name), kgo.TransactionTimeout(10 * time.Minute)}
	if p.classic {
		options = append(options, kgo.MaxVersions(kversion.V3_7_0()), kgo.WithHooks(p))
	}
	for done := false; !done && pause(ctx, 10*time.Millisecond); {
		producer, err := p.kafkaClient(ctx, p.actor, options...)
		if err != nil {
			return err
		}
		p.unanswered.Store(false)
		for err == nil && !done && !p.unanswered.Load() && pause(ctx, p.Pause) {
			last := p.writers.stopping.Load()
			err = p.transact(ctx, producer, last || p.random.IntN(3) > 0)
			done = last && err == nil
		}
		producer.Close()
		if errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			// A broker has forgotten what it acknowledged. The next instance ends the transaction, so that the log can be checked.
			p.t.Errorf("%s: %v", p.name, err)
		}
	}
	return ctx.Err()
}

// OnBrokerE2E is a hook of franz-go.
func (p *transactor) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if key == kmsg.EndTxn.Int16() && exchange.Err() != nil {
		p.unanswered.Store(true)
	}
}

func (p *transactor) transact(ctx context.Context, producer *kgo.Client, commit bool) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	var stamps []history.Stamp
	outcome := history.Aborted
	defer func() { p.history.EndTransaction(stamps, outcome) }()
	for range recordsPerTransaction {
		var records []*kgo.Record
		for partition := range p.Partitions {
			s := history.Stamp{Producer: p.number, Partition: partition, Sequence: p.sequence}
			stamps, records = append(stamps, s), append(records, Record(s, 200))
		}
		p.sequence++
		if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		for _, e := range Entries(records) {
			p.history.Acknowledge(e.Stamp, e.Offset)
		}
	}
	if !commit {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	outcome = history.InDoubt
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	outcome = history.Committed
	p.progress.Add(1)
	return nil
}
