package client_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// pollBriefly is for a consumer that should have nothing, or that only needs to take its turn.
func (f *fixture) pollBriefly(c *consumer) []record {
	f.Helper()
	brief, cancel := context.WithTimeout(f.ctx, 10*time.Millisecond)
	defer cancel()
	records, err := c.Poll(brief)
	if !errors.Is(err, context.DeadlineExceeded) {
		f.must(err)
	}
	return records
}

func (f *fixture) position(c *consumer, tp client.TopicPartition) int64 {
	f.Helper()
	offset, err := c.Position(f.ctx, tp)
	f.must(err)
	return offset
}

func TestSeekPauseAndAssign(t *testing.T) {
	f := start(t)
	topic := f.topic(2)
	first, second := partition(topic, 0), partition(topic, 1)
	f.fill(first, 0, 100)
	c := f.consumer(client.ConsumerConfig{Partitions: []client.TopicPartition{first}, MaxPollRecords: 1})
	f.expect(c, 0, 10)
	f.must(c.Seek(first, 55))
	f.expect(c, 55, 60)
	f.must(c.Seek(first, client.Earliest))
	f.expect(c, 0, 3)

	f.must(c.Pause(first))
	f.wantError(c.Pause(second), client.ErrNotAssigned)
	f.must(c.Assign(second))
	f.fill(second, 200, 210)
	f.expect(c, 200, 210)
	f.must(c.Resume(first))
	f.expect(c, 3, 20)

	f.must(c.SeekTime(first, time.Unix(1, 0)))
	f.expect(c, 0, 1)
	for _, toEnd := range []error{c.SeekTime(second, time.Now().Add(time.Hour)), c.Seek(first, client.Latest)} {
		f.must(toEnd)
	}
	if a, b := f.position(c, first), f.position(c, second); a != 100 || b != 10 {
		t.Errorf("the positions are %d and %d", a, b)
	}
	f.must(c.Unassign(second))
	f.fill(second, 210, 220)
	f.fill(first, 100, 105)
	f.expect(c, 100, 105)

	f.must(c.Assign(partition(topic, 2)))
	_, err := c.Poll(f.ctx)
	f.wantError(err, client.ErrUnknownTopic)
}

func TestCloseEndsAWaitingPoll(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 1)
	for _, end := range []func(*consumer){func(c *consumer) { f.must(c.Close(f.ctx)) }, func(*consumer) { f.Close() }} {
		c := f.reader(tp.Topic)
		f.expect(c, 0, 1)
		polled := make(chan error)
		go func() {
			for {
				if _, err := c.Poll(f.ctx); errors.Is(err, client.ErrClosed) || f.ctx.Err() != nil {
					polled <- err
					return
				}
			}
		}()
		expired, cancel := context.WithCancel(f.ctx)
		cancel()
		brokertest.Eventually(t, "a second Poll is refused", func() bool {
			_, err := c.Poll(expired)
			return !errors.Is(err, context.Canceled)
		})
		end(c)
		f.wantError(<-polled, client.ErrClosed)
	}
}

func TestCreditKeepsSmallWindowsMoving(t *testing.T) {
	f := start(t)
	topic := f.topic(3)
	p := f.producer(client.ProducerConfig{BatchBytes: 300, Compression: batch.LZ4})
	for i := range 3000 {
		f.must(p.Send(f.ctx, message{Topic: topic, Partition: new(int32(i % 3)), Value: strconv.Itoa(i / 3)}, nil))
	}
	f.must(p.Flush(f.ctx))
	for _, prefetchBytes := range []int{1, 2000, 0} {
		// Bytes, so that an inflated record which was overwritten shows.
		c, err := client.NewConsumer(f.Client, client.Bytes{}, client.Bytes{}, client.ConsumerConfig{Topics: []string{topic}, PrefetchBytes: prefetchBytes})
		f.must(err)
		for next := [3]int{}; next != [3]int{1000, 1000, 1000}; {
			records, err := c.Poll(f.ctx)
			f.must(err)
			for _, r := range records {
				if string(r.Value) != strconv.Itoa(next[r.Partition]) {
					t.Fatalf("offset %d of %v is %q", r.Offset, r.TopicPartition, r.Value)
				}
				next[r.Partition]++
			}
		}
	}
}

func TestResetPolicies(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 10)
	var upTo kadm.Offsets
	upTo.AddOffset(tp.Topic, 0, 4, -1)
	deleted, err := kadm.NewClient(f.broker.Client()).DeleteRecords(f.ctx, upTo)
	f.must(errors.Join(err, deleted.Error()))
	overtaken := func(reset client.Reset) *consumer {
		c := f.consumer(client.ConsumerConfig{Partitions: []client.TopicPartition{tp}, Reset: reset})
		f.must(c.Seek(tp, 2))
		return c
	}
	f.expect(overtaken(client.ResetEarliest), 4, 10)

	latest := overtaken(client.ResetLatest)
	brokertest.Eventually(t, "the consumer is at the end", func() bool { return len(f.pollBriefly(latest)) == 0 && f.position(latest, tp) == 10 })

	for _, c := range []*consumer{overtaken(client.ResetNone), f.consumer(client.ConsumerConfig{Partitions: []client.TopicPartition{tp}, Reset: client.ResetNone})} {
		for range 2 {
			_, err := c.Poll(f.ctx)
			f.wantError(err, client.ErrOffsetOutOfRange)
		}
		f.must(c.Seek(tp, 7))
		f.expect(c, 7, 10)
	}
}

func TestAnUndecodableRecordIsNeverSkippedSilently(t *testing.T) {
	f := start(t)
	topic := f.topic(1)
	p := f.producer(client.ProducerConfig{Linger: time.Minute})
	for _, value := range []string{"0", "{", "2"} {
		f.must(p.Send(f.ctx, message{Topic: topic, Value: value}, nil))
	}
	f.must(p.Close(f.ctx))
	c, err := client.NewConsumer(f.Client, client.String{}, client.JSON[int]{}, client.ConsumerConfig{Topics: []string{topic}})
	f.must(err)
	if records, err := c.Poll(f.ctx); err != nil || len(records) != 1 {
		t.Fatalf("got %v, %v", records, err)
	}
	for range 2 {
		_, err := c.Poll(f.ctx)
		if stuck, ok := errors.AsType[*client.PartitionError](err); !ok || stuck.Offset != 1 {
			t.Fatalf("got the error %v", err)
		}
	}
	f.must(c.Seek(partition(topic, 0), 2))
	if records, err := c.Poll(f.ctx); err != nil || records[0].Value != 2 {
		t.Fatalf("got %v, %v", records, err)
	}
}

func TestACompactedLogIsReadToItsEnd(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0"), 0)
	at := time.Now().Add(-time.Hour)
	const rounds = 5
	for round := range rounds { // each producer's last batch is kept, though empty
		p := f.producer(client.ProducerConfig{Linger: time.Minute})
		for _, key := range []string{"kept" + strconv.Itoa(round), "a", "b"}[round%2:] {
			f.must(p.Send(f.ctx, message{Topic: tp.Topic, Key: key, Timestamp: at.Add(time.Duration(round) * time.Minute)}, nil))
		}
		f.must(p.Close(f.ctx))
	}
	brokertest.Eventually(t, "the first rounds are compacted", func() bool {
		c := f.reader(tp.Topic)
		defer c.Close(f.ctx)
		var offsets []int64
		for !slices.Contains(offsets, 12) {
			for _, r := range f.read(c, 1) {
				offsets = append(offsets, r.Offset)
			}
		}
		return slices.Equal(offsets[:2], []int64{0, 5}) && !slices.Contains(offsets, 6) && f.position(c, tp) == 13
	})
}

func TestReadCommitted(t *testing.T) {
	f := start(t)
	tp := partition(f.topic(1), 0)
	writers := []*kgo.Client{f.broker.Client(kgo.TransactionalID("a")), f.broker.Client(kgo.TransactionalID("b"))}
	write := func(writer int, begin bool, value string) {
		if begin {
			f.must(writers[writer].BeginTransaction())
		}
		f.must(writers[writer].ProduceSync(f.ctx, &kgo.Record{Topic: tp.Topic, Value: []byte(value)}).FirstErr())
	}
	end := func(writer int, how kgo.TransactionEndTry) { f.must(writers[writer].EndTransaction(f.ctx, how)) }
	config := client.ConsumerConfig{Partitions: []client.TopicPartition{tp}, ReadCommitted: true}
	live := f.consumer(config)

	write(0, true, "aborted")
	write(1, true, "0")
	write(0, false, "aborted")
	end(1, kgo.TryCommit)
	if early := f.pollBriefly(live); len(early) > 0 {
		t.Fatalf("read %v past an open transaction", early)
	}
	end(0, kgo.TryAbort)
	write(0, true, "1")
	end(0, kgo.TryCommit)
	f.fill(tp, 2, 3)
	write(1, true, "aborted")
	end(1, kgo.TryAbort)

	late := f.consumer(config)
	config.PrefetchBytes = 1 // a push for each batch
	for _, c := range []*consumer{live, late, f.consumer(config)} {
		f.expect(c, 0, 3)
		brokertest.Eventually(t, "the last marker is passed", func() bool {
			if extra := f.pollBriefly(c); len(extra) > 0 {
				t.Fatalf("read %v", extra)
			}
			return f.position(c, tp) == 10
		})
	}
	if all := f.read(f.reader(tp.Topic), 6); len(all) != 6 || all[5].Value != "aborted" {
		t.Errorf("without ReadCommitted, read %v", all)
	}
}
