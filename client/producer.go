package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Acks says when a message counts as delivered.
type Acks int8

const (
	// AcksAll waits until every in-sync replica has the message.
	AcksAll Acks = iota
	// AcksLeader waits for the leader alone, whose failure can then lose the message.
	AcksLeader
	// AcksNone waits only for the socket. Nothing is retried, and refusals are only logged.
	AcksNone
)

// ProducerConfig tunes a [Producer]. The zero value delivers each message once
// and in order, and batches only what it could not send at once.
type ProducerConfig struct {
	Acks Acks
	// Compression is the codec of each batch, such as [batch.LZ4].
	Compression batch.Compression
	// BatchBytes is the size, before compression, at which a batch is full. A
	// larger message is sent alone. The default is 64 KiB.
	BatchBytes int
	// Linger is how long a batch that is not full waits for more messages.
	Linger time.Duration
	// BufferBytes limits the messages that are accepted and not yet delivered.
	// Send blocks while it is used up. The default is 32 MiB.
	BufferBytes int
	// DeliveryTimeout is how long an accepted message is retried before it
	// fails with [ErrDeliveryTimeout]. The default is 2 minutes.
	DeliveryTimeout time.Duration
	// Partitioner places messages. The default is [Murmur2].
	Partitioner Partitioner
	// NoAutoCreate keeps the producer from asking the broker to create a missing topic.
	NoAutoCreate bool
}

func (c *ProducerConfig) complete() error {
	if c.Partitioner == nil {
		c.Partitioner = Murmur2
	}
	if c.Acks < AcksAll || c.Acks > AcksNone {
		return fmt.Errorf("the value %d of Acks is none of AcksAll, AcksLeader and AcksNone", c.Acks)
	}
	_, err := batch.ParseCompression(c.Compression.String())
	err = errors.Join(err,
		setDefault("BatchBytes", &c.BatchBytes, 64<<10),
		setDefault("Linger", &c.Linger, 0),
		setDefault("BufferBytes", &c.BufferBytes, 32<<20),
		setDefault("DeliveryTimeout", &c.DeliveryTimeout, 2*time.Minute),
	)
	if err == nil && c.Linger >= c.DeliveryTimeout {
		return fmt.Errorf("a Linger of %v leaves no time within the DeliveryTimeout of %v", c.Linger, c.DeliveryTimeout)
	}
	c.BatchBytes = min(c.BatchBytes, maxMessageBytes)
	return err
}

// A Producer sends messages with keys of type K and values of type V. It is safe for concurrent use.
//
// Messages for one partition are written in the order that Send accepted them,
// and once each however often they are retried.
type Producer[K, V any] struct {
	keys   Serializer[K]
	values Serializer[V]
	// emptyKeyIsNull is for String, or a message that leaves Key unset would always go to the same partition.
	emptyKeyIsNull bool
	core           *producer
}

// NewProducer returns a producer, which must be closed.
func NewProducer[K, V any](c *Client, keys Serializer[K], values Serializer[V], config ProducerConfig) (*Producer[K, V], error) {
	if keys == nil || values == nil {
		return nil, errors.New("a producer needs a serializer for keys and one for values")
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	core := newProducer(c, config)
	if err := c.adopt(core, core.start, core.stop); err != nil {
		return nil, err
	}
	_, stringKeys := any(keys).(String)
	return &Producer[K, V]{keys: keys, values: values, emptyKeyIsNull: stringKeys, core: core}, nil
}

// Send copies m into the producer's buffer and returns without waiting for its
// delivery. It blocks, until ctx ends, while the buffer is full or a topic is
// first looked up. ctx has no bearing on a message once it is accepted.
//
// If Send returns nil, done is called exactly once with the outcome. Calls come
// one at a time, in order for each partition, and hold up all others, so done
// must not wait for the producer. If done is nil, a failure is returned by the
// next Flush or Close instead.
func (p *Producer[K, V]) Send(ctx context.Context, m Message[K, V], done func(Receipt, error)) error {
	d, _ := drafts.Get().(*draft)
	defer drafts.Put(d)
	if err := p.serialize(d, &m); err != nil {
		return err
	}
	return p.core.accept(ctx, m.Topic, m.Partition, d, done)
}

func (p *Producer[K, V]) serialize(d *draft, m *Message[K, V]) (err error) {
	r := &d.record
	if r.Key, err = serialize(p.keys, &d.key, m.Key); err != nil {
		return fmt.Errorf("serialize the key: %w", err)
	}
	if p.emptyKeyIsNull && len(r.Key) == 0 {
		r.Key = nil
	}
	if r.Value = nil; !m.Tombstone {
		if r.Value, err = serialize(p.values, &d.value, m.Value); err != nil {
			return fmt.Errorf("serialize the value: %w", err)
		}
	}
	d.setHeaders(m.Headers)
	d.now = time.Now()
	if r.Timestamp = d.now.UnixMilli(); !m.Timestamp.IsZero() {
		r.Timestamp = m.Timestamp.UnixMilli()
	}
	if r.Timestamp < 0 {
		return fmt.Errorf("the timestamp %v is before 1970", m.Timestamp)
	}
	return nil
}

// SendSync is Send, followed by a wait for the outcome. If ctx ends during that
// wait, the message may still be written.
func (p *Producer[K, V]) SendSync(ctx context.Context, m Message[K, V]) (Receipt, error) {
	unknown := Receipt{TopicPartition{m.Topic, AnyPartition}, -1}
	w, _ := waiters.Get().(*waiter)
	if err := p.Send(ctx, m, w.done); err != nil {
		waiters.Put(w)
		return unknown, err
	}
	select {
	case <-w.settled:
		defer waiters.Put(w)
		return w.receipt, w.err
	case <-ctx.Done():
		return unknown, ctx.Err()
	}
}

// Flush sends what is lingering, and waits until every message accepted before
// the call has had its outcome. It returns the first failure since the last
// Flush among the messages that were sent without a callback.
func (p *Producer[K, V]) Flush(ctx context.Context) error { return p.core.flush(ctx) }

// Close refuses further messages, flushes and closes the producer's
// connections. If ctx ends first, the messages that are left fail with
// [ErrClosed], though some may have been written.
func (p *Producer[K, V]) Close(ctx context.Context) error { return p.core.close(ctx) }

// draft is a serialized message on its way into a batch.
type draft struct {
	record                 batch.Record
	now                    time.Time
	key, value, headerKeys []byte // memory to reuse
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// serialize never keeps the slice that s returns, which may be the caller's own.
func serialize[T any](s Serializer[T], scratch *[]byte, v T) ([]byte, error) {
	if *scratch == nil {
		*scratch = []byte{}
	}
	data, err := s.Serialize(*scratch, v)
	if len(data) > cap(*scratch) && len(data) <= maxKeptBytes {
		*scratch = make([]byte, 0, len(data)+len(data)/4)
	}
	return data, err
}

func (d *draft) setHeaders(headers []Header) {
	d.record.Headers, d.headerKeys = d.record.Headers[:0], d.headerKeys[:0]
	for _, h := range headers {
		d.headerKeys = append(d.headerKeys, h.Key...)
		d.record.Headers = append(d.record.Headers, batch.Header{Key: d.headerKeys[len(d.headerKeys)-len(h.Key):], Value: h.Value})
	}
}

// waiter turns a callback into something to wait on.
type waiter struct {
	done    func(Receipt, error)
	settled chan struct{}
	receipt Receipt
	err     error
}

var waiters = sync.Pool{New: func() any {
	w := &waiter{settled: make(chan struct{}, 1)}
	w.done = func(receipt Receipt, err error) {
		w.receipt, w.err = receipt, err
		w.settled <- struct{}{}
	}
	return w
}}
