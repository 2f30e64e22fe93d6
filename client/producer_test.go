package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/batch"
)

func TestRecordsCrossBetweenTheProtocols(t *testing.T) {
	f := start(t)
	at := time.UnixMilli(time.Now().UnixMilli() - 5000)
	headers := []client.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}
	messages := []client.Message[[]byte, []byte]{
		{Key: []byte("k"), Value: []byte(strings.Repeat("v", 900_000)), Headers: headers},
		{Key: []byte{}, Value: []byte{}},
		{Value: []byte("no key"), Headers: headers[:1]},
		{Key: []byte("gone"), Tombstone: true},
	}
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		source, copied := f.topic(1), f.topic(1)
		p, err := client.NewProducer(f.Client, client.Bytes{}, client.Bytes{}, client.ProducerConfig{Compression: codec})
		f.must(err)
		for _, m := range messages {
			m.Topic, m.Timestamp = source, at
			f.must(p.Send(f.ctx, m, nil))
		}
		f.must(p.Close(f.ctx))

		kafka := f.broker.Client(kgo.ConsumeTopics(source))
		for seen := 0; seen < len(messages); {
			fetches := kafka.PollFetches(f.ctx)
			f.must(fetches.Err())
			for r := range fetches.RecordsAll() {
				if got := batch.Compression(r.Attrs.CompressionType()); got != codec {
					t.Errorf("a batch for %v is stored as %v", codec, got)
				}
				f.must(kafka.ProduceSync(f.ctx, &kgo.Record{Topic: copied, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}).FirstErr())
				seen++
			}
		}
		kafka.Close()

		for _, topic := range []string{source, copied} {
			c, err := client.NewConsumer(f.Client, client.Bytes{}, client.Bytes{}, client.ConsumerConfig{Topics: []string{topic}})
			f.must(err)
			for seen := 0; seen < len(messages); {
				records, err := c.Poll(f.ctx)
				f.must(err)
				for _, r := range records {
					got := client.Message[[]byte, []byte]{Key: r.Key, Value: r.Value, Headers: r.Headers, Tombstone: r.Tombstone}
					if !reflect.DeepEqual(got, messages[seen]) || !r.Timestamp.Equal(at) || r.Offset != int64(seen) {
						t.Errorf("%v: record %d came back as %.200v", codec, seen, fmt.Sprint(r))
					}
					seen++
				}
			}
			f.must(c.Close(f.ctx))
		}
	}
}

func TestEveryAckModeDeliversInOrder(t *testing.T) {
	f := start(t)
	const count = 5000
	overSocket := connect(t, client.Config{Brokers: []string{f.broker.NativeSocket}})
	for _, acks := range []client.Acks{client.AcksAll, client.AcksLeader, client.AcksNone} {
		topic := f.topic(1)
		p := overSocket.producer(client.ProducerConfig{Acks: acks, BatchBytes: 200, BufferBytes: 50_000})
		var outcomes int64
		for i := range count {
			f.must(p.Send(f.ctx, message{Topic: topic, Value: strconv.Itoa(i)}, func(r client.Receipt, err error) {
				if known := acks != client.AcksNone; err != nil || outcomes != int64(i) || known && r.Offset != outcomes || !known && r.Offset != -1 {
					t.Errorf("acks %d: outcome %d is for message %d: %v, %v", acks, outcomes, i, r, err)
				}
				outcomes++
			}))
		}
		if f.must(p.Close(f.ctx)); outcomes != count {
			t.Errorf("acks %d: %d outcomes", acks, outcomes)
		}
		overSocket.expect(overSocket.reader(topic), 0, count)
	}
}

func TestPlacement(t *testing.T) {
	f := start(t)
	topic := f.topic(7)
	send := func(p *producer, m message) int32 {
		t.Helper()
		m.Topic = topic
		receipt, err := p.SendSync(f.ctx, m)
		f.must(err)
		return receipt.Partition
	}
	p := f.producer(client.ProducerConfig{BatchBytes: 500})
	if got, want := send(p, message{Key: "user-1"}), client.Murmur2(topic, []byte("user-1"), 7); got != want {
		t.Errorf("a key went to partition %d, not %d", got, want)
	}
	var keyless []int32
	for range 7 * 3 {
		keyless = append(keyless, send(p, message{Value: strings.Repeat("v", 100)}))
	}
	if runs := slices.Compact(slices.Clone(keyless)); len(runs) != 7 || len(slices.Compact(slices.Sorted(slices.Values(runs)))) != 7 {
		t.Errorf("messages without a key went to %v, not three to each partition in turn", keyless)
	}

	byLength := f.producer(client.ProducerConfig{Partitioner: func(_ string, key []byte, _ int32) int32 { return int32(len(key)) }})
	if got := send(byLength, message{Key: "four"}); got != 4 {
		t.Errorf("the partitioner chose 4, and the message went to %d", got)
	}
	if got := send(byLength, message{Key: "four", Partition: new(int32(0))}); got != 0 {
		t.Errorf("the message chose 0, and went to %d", got)
	}
	f.wantError(byLength.Send(f.ctx, message{Topic: topic, Key: "far too long"}, nil), client.ErrUnknownTopic)
}

func TestLingerEndsWithTimeSizeOrFlush(t *testing.T) {
	f := start(t)
	topic := f.topic(1)
	wantEnd := func(want int64) {
		t.Helper()
		if ends, err := f.EndOffsets(f.ctx, topic); err != nil || ends[0] != want {
			t.Fatalf("the log ends at %v (%v), not %d", ends, err, want)
		}
	}
	p := f.producer(client.ProducerConfig{Linger: time.Hour, DeliveryTimeout: 2 * time.Hour, BatchBytes: 1000})
	delivered := make(chan error, 1)
	f.must(p.Send(f.ctx, message{Topic: topic, Value: strings.Repeat("v", 600)}, func(_ client.Receipt, err error) { delivered <- err }))
	f.must(p.Send(f.ctx, message{Topic: topic, Value: strings.Repeat("v", 600)}, nil))
	f.must(<-delivered)
	wantEnd(1)
	f.must(p.Flush(f.ctx))
	wantEnd(2)

	const linger = 30 * time.Millisecond
	began := time.Now()
	_, err := f.producer(client.ProducerConfig{Linger: linger}).SendSync(f.ctx, message{Topic: topic})
	if f.must(err); time.Since(began) < linger {
		t.Errorf("the message was delivered after %v", time.Since(began))
	}
}

func TestOnlyTheMessagesAtFaultFail(t *testing.T) {
	f := start(t)
	topic := f.topic(1, "cleanup.policy", "compact", "max.message.bytes", "500")
	p := f.producer(client.ProducerConfig{Linger: time.Minute, BatchBytes: 3000})
	var failures []error
	next := 0
	for i := range 300 {
		m := message{Topic: topic, Key: strconv.Itoa(i), Value: strconv.Itoa(next)}
		switch i {
		case 0, 250:
			m.Key = ""
		case 100:
			m.Value = strings.Repeat("v", 600)
		default:
			next++
		}
		f.must(p.Send(f.ctx, m, func(_ client.Receipt, err error) {
			if err != nil {
				failures = append(failures, err)
			}
		}))
	}
	f.must(p.Flush(f.ctx))
	if len(failures) != 3 || !errors.Is(failures[1], client.ErrTooLarge) || !strings.Contains(failures[2].Error(), "needs a key") {
		t.Fatalf("the failures are %v", failures)
	}
	f.expect(f.reader(topic), 0, next)

	f.must(p.Send(f.ctx, message{Topic: topic}, nil))
	if refusal, ok := errors.AsType[*client.BrokerError](p.Flush(f.ctx)); !ok || refusal.Code != 87 {
		t.Errorf("Flush reported %v for a message without a callback", refusal)
	}
	f.must(p.Close(f.ctx))
	f.wantError(p.Send(f.ctx, message{Topic: topic}, nil), client.ErrClosed)
}

func TestAnOutageFillsTheBufferAndTimesOut(t *testing.T) {
	f := start(t)
	topic := f.topic(1)
	hasty := f.producer(client.ProducerConfig{DeliveryTimeout: time.Second})
	small := f.producer(client.ProducerConfig{BufferBytes: 2000})
	for i, p := range []*producer{small, hasty} {
		_, err := p.SendSync(f.ctx, message{Topic: topic, Value: strconv.Itoa(i)})
		f.must(err)
	}
	f.broker.Stop()

	large := message{Topic: topic, Value: strings.Repeat("v", 1000)}
	var abandoned error
	f.must(small.Send(f.ctx, large, func(_ client.Receipt, err error) { abandoned = err }))
	brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	f.wantError(small.Send(brief, large, nil), context.DeadlineExceeded)
	f.wantError(small.Send(f.ctx, message{Topic: topic, Value: large.Value + large.Value}, nil), client.ErrTooLarge)
	blocked := make(chan error)
	go func() { blocked <- small.Send(f.ctx, large, nil) }()
	f.wantError(small.Close(brief), context.DeadlineExceeded)
	f.wantError(abandoned, client.ErrClosed)
	f.wantError(<-blocked, client.ErrClosed)

	_, err := hasty.SendSync(f.ctx, large)
	f.wantError(err, client.ErrDeliveryTimeout)
	f.broker.Restart()
	for err != nil { // its backoff may outlast one more timeout
		f.wantError(err, client.ErrDeliveryTimeout)
		_, err = hasty.SendSync(f.ctx, message{Topic: topic, Value: "2"})
	}
	if got := f.read(f.reader(topic), 3); got[2].Value != "2" {
		t.Errorf("the log holds %.100v", fmt.Sprint(got))
	}
}

func TestTopicsThatComeAndGo(t *testing.T) {
	f := start(t)
	strict, creating := f.producer(client.ProducerConfig{NoAutoCreate: true}), f.producer(client.ProducerConfig{})
	m := message{Topic: "later", Value: "0"}
	f.wantError(strict.Send(f.ctx, m, nil), client.ErrUnknownTopic)
	c := f.consumer(client.ConsumerConfig{Topics: []string{m.Topic}})
	_, err := creating.SendSync(f.ctx, m)
	f.must(err)
	m.Value = "1"
	_, err = strict.SendSync(f.ctx, m)
	f.must(err)
	f.expect(c, 0, 2)

	f.must(f.DeleteTopic(f.ctx, m.Topic))
	_, err = strict.SendSync(f.ctx, m)
	f.wantError(err, client.ErrUnknownTopic)
	for i, p := range []*producer{creating, strict, creating} {
		receipt, err := p.SendSync(f.ctx, message{Topic: m.Topic, Value: strconv.Itoa(10 + i)})
		if f.must(err); receipt.Offset != int64(i) {
			t.Errorf("message %d is at offset %d of the new topic", i, receipt.Offset)
		}
	}
	f.expect(c, 10, 13)
}
