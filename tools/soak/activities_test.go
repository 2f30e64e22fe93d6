//go:build soak

package soak

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// The topics that last, each with retention or compaction at work.
const (
	streamTopic = "stream"
	tableTopic  = "table"
	ledgerTopic = "ledger"
)

var activities = []activity{
	{name: "steady-load", run: (*round).steadyLoad, endless: true},
	{name: "kafka-clients", pause: 200 * time.Millisecond, run: (*round).visitOverKafka},
	{name: "native-clients", pause: 200 * time.Millisecond, run: (*round).visitNatively},
	{name: "broken-clients", pause: 100 * time.Millisecond, run: (*round).breakOff},
	{name: "wrong-passwords", pause: time.Second, run: (*round).mistypePassword},
	{name: "topics", pause: 500 * time.Millisecond, run: (*round).liveTopic},
	{name: "classic-groups", pause: 500 * time.Millisecond, run: func(r *round, ctx context.Context) error { return r.liveGroup(ctx) }},
	{name: "consumer-groups", pause: 500 * time.Millisecond, run: func(r *round, ctx context.Context) error { return r.liveGroup(ctx, kgo.ServerSideBalancer()) }},
	{name: "native-groups", pause: 500 * time.Millisecond, run: (*round).liveNativeGroup},
	{name: "transactions", pause: 300 * time.Millisecond, run: (*round).transact},
}

var value = make([]byte, 1000)

func (r *rig) createTopics() {
	rolling := map[string]string{"segment.bytes": "1048576", "segment.ms": "10000", "retention.ms": "20000"}
	fixture.CreateTopic(r.t, r.broker, streamTopic, 4, rolling)
	fixture.CreateTopic(r.t, r.broker, ledgerTopic, 2, rolling)
	fixture.CreateTopic(r.t, r.broker, tableTopic, 1, map[string]string{"segment.bytes": "1048576", "cleanup.policy": "compact"})
}

func (r *round) producer(l *line, options ...kgo.Opt) *kgo.Client {
	return r.kafkaClient(l, append(options, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))...)
}

func (r *round) records(topic string, count, keyCount int) (all []*kgo.Record) {
	for range count {
		all = append(all, &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(r.IntN(keyCount))), Value: value})
	}
	return all
}

func fromEnd() kgo.Opt { return kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()) }

func pollNatively(ctx context.Context, consumer *nativeConsumer) error {
	for {
		if records, err := consumer.Poll(ctx); err != nil || len(records) > 0 {
			return err
		}
	}
}

// steadyLoad is about 1,000 records a second, between clients that stay: a pair for each listener.
func (r *round) steadyLoad(ctx context.Context) error {
	all, ctx := errgroup.WithContext(ctx)
	repeat := func(what string, step func(context.Context) error) {
		all.Go(func() error {
			for sleep(ctx, 50*time.Millisecond) {
				bounded, cancel := context.WithTimeout(ctx, roundTimeout)
				err := step(bounded)
				if cancel(); err != nil {
					return fmt.Errorf("%s: %w", what, err)
				}
			}
			return nil
		})
	}
	for _, l := range r.listeners {
		kafka := r.producer(r.lineTo(ctx, l), kgo.ConsumeTopics(streamTopic), kgo.ConsumerGroup("steady"))
		native := r.nativeConsumer(r.lineTo(ctx, l), client.ConsumerConfig{Topics: []string{tableTopic, ledgerTopic}, ReadCommitted: true})
		sent := 0
		repeat("write over "+l.protocol, func(ctx context.Context) error {
			var records []*kgo.Record
			for range 6 {
				key := []byte(strconv.Itoa(sent % 500))
				records = append(records, &kgo.Record{Topic: streamTopic, Key: key, Value: value}, &kgo.Record{Topic: tableTopic, Key: key, Value: value})
				sent++
			}
			return kafka.ProduceSync(ctx, records...).FirstErr()
		})
		repeat("read over "+l.protocol, func(ctx context.Context) error {
			_, err := fixture.Poll(ctx, kafka, 1)
			return err
		})
		repeat("read natively over "+l.protocol, func(ctx context.Context) error { return pollNatively(ctx, native) })
	}
	return all.Wait()
}

func (r *round) visitOverKafka(ctx context.Context) error {
	l := r.newLine(ctx)
	codec := pick(r, kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression())
	c := r.kafkaClient(l, kgo.ProducerBatchCompression(codec), kgo.ConsumeTopics(streamTopic), pick[kgo.Opt](r, fromEnd(), kgo.FetchMaxBytes(256<<10)))
	if err := c.ProduceSync(ctx, r.records(streamTopic, 20, 500)...).FirstErr(); err != nil {
		return fmt.Errorf("write over %v: %w", l, err)
	}
	_, err := fixture.Poll(ctx, c, 1)
	return err
}

func (r *round) visitNatively(ctx context.Context) error {
	l := r.newLine(ctx)
	if _, err := r.nativeProducer(l).SendSync(ctx, client.Message[[]byte, []byte]{Topic: streamTopic, Value: value}); err != nil {
		return fmt.Errorf("write over %v: %w", l, err)
	}
	config := client.ConsumerConfig{Topics: []string{streamTopic}, Reset: pick(r, client.ResetEarliest, client.ResetLatest), PrefetchBytes: 256 << 10}
	return pollNatively(ctx, r.nativeConsumer(r.newLine(ctx), config))
}

// breakOff leaves in the middle of a handshake or a frame.
func (r *round) breakOff(ctx context.Context) error {
	l := r.newLine(ctx)
	conn, err := l.dial(ctx, "tcp", pick(r, l.kafkaAddr, l.nativeAddr))
	if err != nil {
		return err
	}
	raw := conn
	r.closeLater(l, func() { _ = raw.Close() })
	if l.encrypted() && r.IntN(2) == 0 {
		conn = tls.Client(conn, r.tls)
	}
	frame := harness.Frame(&kmsg.ProduceRequest{Version: 7, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: streamTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, pick(r, 100, 100<<10, 3<<20))}},
	}}})
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(frame[:min(len(frame)-1, pick(r, 0, 3, 50, 64<<10))]) // the broker may have hung up already
	sleep(ctx, 20*time.Millisecond)
	return nil
}

func (r *round) mistypePassword(ctx context.Context) error {
	l := r.newLine(ctx)
	for l.mechanism == "" {
		l.cut()
		l = r.newLine(ctx)
	}
	l.password = "not the password"
	native := r.nativeClient(l)
	defer native.Close()
	if kafkaErr, nativeErr := r.kafkaClient(l).Ping(ctx), native.Ping(ctx); kafkaErr == nil || nativeErr == nil {
		return fmt.Errorf("over %v a wrong password is refused by the Kafka port: %t, by the native port: %t", l, kafkaErr != nil, nativeErr != nil)
	}
	return nil
}

// liveTopic fills a topic until it rolls, sees retention or compaction shorten it, and deletes it under a reader.
func (r *round) liveTopic(ctx context.Context) error {
	c := r.producer(r.newLine(ctx), kgo.ProducerBatchMaxBytes(256<<10))
	admin := kadm.NewClient(c)
	policy := pick(r, "delete", "compact")
	overrides := map[string]*string{"cleanup.policy": &policy, "segment.bytes": new("1048576"), "retention.bytes": new("1048576"), "flush.messages": new(pick(r, "1", "1000000"))}
	if _, err := admin.CreateTopic(ctx, 3, 1, overrides, r.name); err != nil {
		return fmt.Errorf("create: %w", err)
	}
	const count = 4000
	// One key, so that one partition rolls, and one or two more to touch the others.
	if err := c.ProduceSync(ctx, append(r.records(r.name, count, 1), r.records(r.name, 5, 500)...)...).FirstErr(); err != nil {
		return fmt.Errorf("write: %w", err)
	}
	for shortened := false; !shortened; sleep(ctx, 250*time.Millisecond) {
		dirs, err := admin.DescribeBrokerLogDirs(ctx, r.broker.NodeID, kadm.TopicsSet{r.name: {0: {}, 1: {}, 2: {}}})
		if err != nil {
			return fmt.Errorf("wait for the policy %s to shorten the log: %w", policy, err)
		}
		shortened = dirs.Size() < int64(count*len(value))*3/4
	}
	if err := pollNatively(ctx, r.nativeConsumer(r.newLine(ctx), client.ConsumerConfig{Topics: []string{r.name}})); err != nil {
		return fmt.Errorf("read: %w", err)
	}
	c.AddConsumeTopics(r.name)
	if _, err := fixture.Poll(ctx, c, 1); err != nil {
		return err
	}
	_, err := admin.DeleteTopic(ctx, r.name)
	return err
}

// liveGroup has two members join in turn, read and commit. The group is then deleted, or left to expire.
func (r *round) liveGroup(ctx context.Context, options ...kgo.Opt) error {
	options = append(options, kgo.ConsumerGroup(r.name), kgo.ConsumeTopics(streamTopic), fromEnd(),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(200*time.Millisecond))
	for range 2 {
		l := r.newLine(ctx)
		member := r.kafkaClient(l, options...)
		if _, err := fixture.Poll(ctx, member, 1); err != nil {
			return fmt.Errorf("read over %v: %w", l, err)
		}
		err := member.CommitUncommittedOffsets(ctx)
		if err != nil && !errors.Is(err, kerr.RebalanceInProgress) && !errors.Is(err, kerr.IllegalGeneration) && !errors.Is(err, kerr.StaleMemberEpoch) {
			return fmt.Errorf("commit over %v: %w", l, err)
		}
	}
	r.end()
	if r.IntN(2) == 0 {
		return nil
	}
	_, err := kadm.NewClient(r.kafkaClient(r.newLine(ctx))).DeleteGroup(ctx, r.name)
	if errors.Is(err, kerr.NonEmptyGroup) { // a member crashed
		return nil
	}
	return err
}

func (r *round) liveNativeGroup(ctx context.Context) error {
	members, ctx := errgroup.WithContext(ctx)
	for range 2 {
		member := r.nativeConsumer(r.newLine(context.WithoutCancel(ctx)), client.ConsumerConfig{
			Group: r.name, Topics: []string{streamTopic}, Reset: client.ResetLatest,
			SessionTimeout: 6 * time.Second, HeartbeatInterval: 200 * time.Millisecond, CommitInterval: 100 * time.Millisecond, MaxPollInterval: 6 * time.Second,
		})
		members.Go(func() error {
			for until := time.Now().Add(time.Second); time.Now().Before(until); {
				if err := pollNatively(ctx, member); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return members.Wait()
}

// transact commits and aborts under a new id, in either version of the protocol, and may leave a transaction to time out.
func (r *round) transact(ctx context.Context) error {
	l := r.newLine(ctx)
	c := r.producer(l, kgo.TransactionalID(r.name), kgo.TransactionTimeout(10*time.Second), kgo.MaxVersions(pick(r, kversion.Stable(), kversion.V3_7_0())))
	for i := range 3 {
		if err := errors.Join(c.BeginTransaction(), c.ProduceSync(ctx, r.records(ledgerTopic, 4, 500)...).FirstErr()); err != nil {
			return fmt.Errorf("write over %v: %w", l, err)
		}
		if i == 2 && r.IntN(8) == 0 {
			return nil
		}
		if err := c.EndTransaction(ctx, pick(r, kgo.TryCommit, kgo.TryAbort)); err != nil {
			return fmt.Errorf("end over %v: %w", l, err)
		}
	}
	return nil
}
