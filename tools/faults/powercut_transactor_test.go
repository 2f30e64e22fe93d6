package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// transfers names the transactor's topic, transactional id and group.
const transfers = "transfers"

// transactor writes each of its numbers to two partitions in a transaction, and then commits it as a group's offset.
type transactor struct {
	number         int64
	committed      []int64
	inDoubt        bool // whether the transaction of number was committed
	promisedOffset int64
}

func newTransactor(t *testing.T, broker *harness.Process) *transactor {
	fixture.CreateTopic(t, broker, transfers, 2, map[string]string{"internal.segment.bytes": "16384"})
	return &transactor{}
}

func (x *transactor) work(ctx context.Context, newClient clientMaker, progress func()) error {
	client := newClient(kgo.TransactionalID(transfers), kgo.DefaultProduceTopic(transfers))
	for {
		if err := x.transact(ctx, client); err != nil {
			return err
		}
		offsets := kadm.OffsetsList{{Topic: transfers, At: x.number, LeaderEpoch: -1}}.Offsets()
		answers, err := kadm.NewClient(client).CommitOffsets(ctx, transfers, offsets)
		if err := errors.Join(err, answers.Error()); err != nil {
			return err
		}
		x.promisedOffset = x.number
		progress()
	}
}

func (x *transactor) transact(ctx context.Context, client *kgo.Client) error {
	x.number++
	value, commit := strconv.AppendInt(nil, x.number, 10), x.number%3 != 0
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, &kgo.Record{Value: value}, &kgo.Record{Partition: 1, Value: value}).FirstErr(); err != nil {
		return err
	}
	x.inDoubt = commit
	if err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit)); err != nil {
		return err
	}
	if x.inDoubt = false; commit {
		x.committed = append(x.committed, x.number)
	}
	return nil
}

func (x *transactor) check(ctx context.Context, broker *harness.Process, newClient clientMaker) error {
	// A new producer is let in only when its forerunner's transaction has ended.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client := newClient(kgo.TransactionalID(transfers))
	if _, _, err := client.ProducerID(ctx); err != nil {
		return fmt.Errorf("take over the transactional id: %w", err)
	}
	for partition := range int32(2) {
		stored, err := fixture.Fetch(ctx, broker, transfers, partition)
		if err != nil {
			return err
		}
		numbers := make([]int64, len(stored.Records))
		for i, r := range stored.Records {
			numbers[i], _ = strconv.ParseInt(string(r.Value), 10, 64)
		}
		if x.inDoubt && slices.Contains(numbers, x.number) {
			x.committed = append(x.committed, x.number)
		}
		if x.inDoubt = false; !slices.Equal(numbers, x.committed) {
			tail := func(all []int64) []int64 { return all[max(len(all)-3, 0):] }
			return fmt.Errorf("%s-%d shows %d transactions that end in %v, but %d that end in %v was promised",
				transfers, partition, len(numbers), tail(numbers), len(x.committed), tail(x.committed))
		}
	}
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, transfers)
	if found := offsets[transfers][0].At; err == nil && (found < x.promisedOffset || found > x.number) {
		err = fmt.Errorf("the committed offset is %d, but %d was promised", found, x.promisedOffset)
	}
	return err
}
