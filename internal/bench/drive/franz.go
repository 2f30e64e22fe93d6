package drive

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
)

// Franz is franz-go on the Kafka port, tuned for speed.
type Franz struct{ Addr string }

// franzInFlight needs idempotence off, which would allow five. More gains nothing.
const franzInFlight = 64

type franzProducer struct {
	client *kgo.Client
	// A record is in use until its promise. With a partition's promises in
	// order, a ring for each that outnumbers the buffer is never overrun.
	rings   [][]kgo.Record
	used    []int
	promise func(*kgo.Record, error)
	failure atomic.Pointer[error]
}

func (f Franz) producer(shape Shape) (producer, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(f.Addr), kgo.DefaultProduceTopic(shape.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(bufferedRecords), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(franzInFlight),
		// The limit for all topics may not be below 512 bytes, but one for a single topic may.
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if topic == shape.Topic {
				return int32(shape.batchBytes())
			}
			return batchBytes
		}),
	}
	c, err := kgo.NewClient(options...)
	p := &franzProducer{client: c, used: make([]int, shape.Partitions)}
	p.promise = func(_ *kgo.Record, err error) {
		if err != nil {
			p.failure.CompareAndSwap(nil, new(err))
		}
	}
	for range shape.Partitions {
		ring := make([]kgo.Record, bufferedRecords+2)
		for i := range ring {
			ring[i].Value = make([]byte, ValueBytes)
		}
		p.rings = append(p.rings, ring)
	}
	return p, err
}

func (p *franzProducer) send(ctx context.Context, partition int32, value []byte) error {
	ring := p.rings[partition]
	r := &ring[p.used[partition]%len(ring)]
	p.used[partition]++
	*r = kgo.Record{Partition: partition, Value: append(r.Value[:0], value...)}
	p.client.Produce(ctx, r, p.promise)
	return nil
}

func (p *franzProducer) flush(ctx context.Context) error {
	err := p.client.Flush(ctx)
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

func (p *franzProducer) close() { p.client.Close() }

type franzConsumer struct{ client *kgo.Client }

func (f Franz) consumer(shape Shape) (consumer, error) {
	c, err := kgo.NewClient(kgo.SeedBrokers(f.Addr), kgo.ConsumeTopics(shape.Topic), kgo.FetchMinBytes(1), kgo.WithPools(&franzPools{}))
	return franzConsumer{c}, err
}

func (c franzConsumer) poll(ctx context.Context, visit func(int32, int64, []byte)) error {
	fetches := c.client.PollFetches(ctx)
	fetches.EachRecord(func(r *kgo.Record) {
		visit(r.Partition, r.Offset, r.Value)
		r.Recycle()
	})
	return fetches.Err()
}

func (c franzConsumer) close() { c.client.Close() }

// franzPools lets franz-go reuse the memory of records.
type franzPools struct {
	records slicePool[kgo.Record]
	decoded slicePool[kmsg.Record]
}

func (p *franzPools) GetRecords(n int) []kgo.Record   { return p.records.get(n) }
func (p *franzPools) PutRecords(used []kgo.Record)    { p.records.put(used) }
func (p *franzPools) GetKRecords(n int) []kmsg.Record { return p.decoded.get(n) }
func (p *franzPools) PutKRecords(used []kmsg.Record)  { p.decoded.put(used) }

type slicePool[T any] struct {
	mu   sync.Mutex
	idle [][]T
}

func (p *slicePool[T]) get(n int) []T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return make([]T, n)
	}
	last := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return last
}

func (p *slicePool[T]) put(used []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, used)
}

// Exchange implements Library.
func (Franz) Exchange(batch []byte) Exchange {
	const lengthBytes = 4
	topics := []kmsg.ProduceRequestTopic{{TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	request := kmsg.NewRequestFormatter(kmsg.FormatterClientID("kgo")).
		AppendRequest(nil, &kmsg.ProduceRequest{Version: kafka.ProduceMaxVersion, Acks: -1, Topics: topics}, 1)
	answer := (&kafka.ProduceResponse{Partitions: make([]kafka.ProduceResult, 1)}).AppendFrame(nil, 1, kafka.ProduceMaxVersion)
	var produce kafka.ProduceRequest
	return Exchange{RequestBytes: len(request), AnswerBytes: len(answer), Decode: func() ([]byte, error) {
		var header kafka.RequestHeader
		body, err := header.Decode(request[lengthBytes:])
		if err == nil {
			body, err = kafka.SkipTaggedFields(body)
		}
		if err == nil {
			err = produce.Decode(body, header.APIVersion)
		}
		if err != nil || len(produce.Partitions) != 1 {
			return nil, errors.Join(errors.New("the request does not decode to one partition"), err)
		}
		return produce.Partitions[0].Records, nil
	}}
}
