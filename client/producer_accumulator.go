package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
)

const (
	// A record and a header take at most this many bytes beyond their keys and values.
	recordOverheadBytes = 36
	headerOverheadBytes = 10
	// batchOverheadBytes is about what an empty batch costs in memory.
	batchOverheadBytes = 320
	// maxMessageBytes keeps a batch within what its format can measure.
	maxMessageBytes = 1 << 30
)

// producer is a Producer without the types.
//
// A message joins the last batch of its partition's queue. A link, one for each
// broker, takes batches from the queues that are due and records the answers.
// A queue then settles its batches from the front, which puts them on the
// finished list for their callbacks.
type producer struct {
	ProducerConfig
	client  *Client
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	stopped sync.Once
	batches sync.Pool

	refresh chan struct{} // asks for metadata, and a producer id if there is none
	turn    chan struct{} // held by the first of the senders that wait for room
	freed   chan struct{} // tells that sender to look again

	mu       sync.Mutex
	closed   bool
	identity native.Producer // for queues that have none; ID is -1 until it is known
	topics   map[string]*producerTopic
	links    map[int32]*link

	heldBytes int
	blocked   int // senders that wait for room

	finished   batchList
	reporting  bool // a goroutine is running the callbacks of finished
	lastSerial uint64
	unreported int // batches whose callbacks have yet to run
	flushes    []*flush
	unclaimed  error // the first failure of a message without a callback
}

type producerTopic struct {
	name       string
	partitions int32
	queues     []*queue // by partition; longer than partitions if the topic was made again with fewer
	// Messages for any partition go to sticky until it has had a batch's worth.
	sticky      int32
	stickyBytes int
}

func newProducer(c *Client, config ProducerConfig) *producer {
	p := &producer{
		ProducerConfig: config, client: c, identity: noIdentity,
		refresh: make(chan struct{}, 1), turn: make(chan struct{}, 1), freed: make(chan struct{}, 1),
		topics: map[string]*producerTopic{}, links: map[int32]*link{},
	}
	p.batches.New = func() any { return new(pendingBatch) }
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// sizeBytes is an upper bound on what r adds to a batch.
func sizeBytes(r *batch.Record) int {
	size := recordOverheadBytes + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverheadBytes + len(h.Key) + len(h.Value)
	}
	return size
}

// accept puts a message in its partition's queue.
func (p *producer) accept(ctx context.Context, topicName string, chosen *int32, d *draft, done func(Receipt, error)) error {
	size := sizeBytes(&d.record)
	if limit := min(p.BufferBytes, maxMessageBytes); size > limit {
		return fmt.Errorf("%w: it takes %d bytes, and the producer's buffer holds %d", ErrTooLarge, size, limit)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	topic, partitions, err := p.topic(ctx, topicName, chosen)
	if err != nil {
		return err
	}
	var partition int32
	if chosen != nil {
		partition = *chosen
	} else {
		partition = p.Partitioner(topicName, d.record.Key, partitions)
	}
	if partition < AnyPartition || partition >= partitions {
		return fmt.Errorf("%w: topic %s has %d partitions, so none is number %d", ErrUnknownTopic, topicName, partitions, partition)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blocked > 0 || !p.hasRoom(size) {
		if err := p.awaitRoom(ctx, size); err != nil {
			return err
		}
		d.now = time.Now()
	}
	if p.closed {
		return ErrClosed
	}
	if partition == AnyPartition {
		partition = topic.stick(size, p.BatchBytes)
	}
	q := topic.queues[partition]
	p.add(q, d, size, done)
	if l := p.enlist(q); l != nil {
		l.sendSoon(q.unsent)
	}
	return nil
}

func (p *producer) add(q *queue, d *draft, size int, done func(Receipt, error)) {
	b := q.batches.last
	if b != nil && b.Size()+size > p.BatchBytes {
		b.sealed = true
	}
	if b == nil || b.sealed {
		b = p.newBatch(q, d.now)
		q.batches.push(b)
		if q.unsent == nil {
			q.unsent = b
		}
		if b.lingering = p.Linger > 0; b.lingering {
			q.linger.Reset(p.Linger)
		}
	}
	b.Add(&d.record)
	b.callbacks = append(b.callbacks, done)
	b.sealed = b.Size() >= p.BatchBytes
	b.heldBytes += size
	p.heldBytes += size
}

func (p *producer) newBatch(q *queue, now time.Time) *pendingBatch {
	b, _ := p.batches.Get().(*pendingBatch)
	p.lastSerial++
	p.unreported++
	p.heldBytes += batchOverheadBytes
	b.queue, b.serial, b.created, b.sequence, b.heldBytes = q, p.lastSerial, now, noSequence, batchOverheadBytes
	return b
}

func (p *producer) hasRoom(size int) bool { return p.heldBytes+size <= p.BufferBytes }

// awaitRoom lets go of mu while it waits. Senders get room in the order that
// they asked, so that small messages cannot starve a large one.
func (p *producer) awaitRoom(ctx context.Context, size int) error {
	p.blocked++
	defer func() { p.blocked-- }()
	if p.blocked == 1 && p.Linger > 0 {
		p.scheduleAll()
	}
	p.mu.Unlock()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
	}
	p.mu.Lock()
	for ctx.Err() == nil && !p.closed && !p.hasRoom(size) {
		p.mu.Unlock()
		select {
		case <-p.freed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("the producer's buffer is full: %w", ctx.Err())
	}
	return nil
}

// stick returns the partition for a message that may go to any.
func (t *producerTopic) stick(size, batchBytes int) int32 {
	if t.stickyBytes+size > batchBytes-batch.HeaderBytes || t.sticky >= t.partitions || !t.queues[t.sticky].healthy() {
		t.stickyBytes = 0
		for range t.partitions {
			if t.sticky = (t.sticky + 1) % t.partitions; t.queues[t.sticky].healthy() {
				break
			}
		}
	}
	t.stickyBytes += size
	return t.sticky
}

// topic returns a topic and its number of partitions. It asks the brokers about
// a topic that is new to it, or that seems to lack the chosen partition.
func (p *producer) topic(ctx context.Context, name string, chosen *int32) (*producerTopic, int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.topics[name]; t != nil && (chosen == nil || *chosen < t.partitions) {
		return t, t.partitions, nil
	}
	if p.closed {
		return nil, 0, ErrClosed
	}
	p.mu.Unlock()
	found, err := p.discover(ctx, name)
	p.mu.Lock()
	switch {
	case p.closed:
		return nil, 0, ErrClosed
	case err != nil:
		return nil, 0, fmt.Errorf("find topic %s: %w", name, err)
	case p.topics[name] == nil:
		p.topics[name] = &producerTopic{name: name, sticky: rand.Int32N(int32(len(found.Partitions)))}
	}
	t := p.topics[name]
	p.learn(t, found)
	return t, t.partitions, nil
}

func (p *producer) discover(ctx context.Context, name string) (found *native.Topic, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	err = p.client.retry(ctx, patient, func() error {
		if found, err = p.client.topic(ctx, name, !p.NoAutoCreate); err == nil && len(found.Partitions) == 0 {
			return transientf("it has no partitions yet")
		}
		return err
	})
	return found, err
}
