package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/batch"
)

type nativeProducer struct {
	producer *client.Producer[[]byte, []byte]
	options  ProducerOptions
}

func (c *nativeCluster) NewProducer(_ context.Context, o ProducerOptions) (Producer, error) {
	producer, err := client.NewProducer(c.client, client.Bytes{}, client.Bytes{}, client.ProducerConfig{
		Compression: o.Compression, BufferBytes: bufferBytes + o.MaxBatchBytes, Linger: linger, NoAutoCreate: true,
	})
	return &nativeProducer{producer, o}, err
}

func (p *nativeProducer) Send(ctx context.Context, r batch.Record, done func(error)) {
	message := client.Message[[]byte, []byte]{Topic: p.options.Topic, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Timestamp)}
	if p.options.Partition >= 0 {
		message.Partition = &p.options.Partition
	}
	for _, h := range r.Headers {
		message.Headers = append(message.Headers, client.Header{Key: string(h.Key), Value: h.Value})
	}
	if err := p.producer.Send(ctx, message, func(_ client.Receipt, err error) { done(refusalIn(err)) }); err != nil {
		done(refusalIn(err))
	}
}

func (p *nativeProducer) Flush(ctx context.Context) error { return refusalIn(p.producer.Flush(ctx)) }

func (p *nativeProducer) Close() { _ = p.producer.Close(ended()) }

type byteConsumer = client.Consumer[[]byte, []byte]

type nativeConsumer struct {
	consumer *byteConsumer
	// polled is what the last Poll returned, and held is what it had no room for.
	polled, held []client.Record[[]byte, []byte]
}

func (c *nativeCluster) assigned(partitions []Partition, config client.ConsumerConfig) (*byteConsumer, error) {
	for _, p := range partitions {
		config.Partitions = append(config.Partitions, p.native())
	}
	return client.NewConsumer(c.client, client.Bytes{}, client.Bytes{}, config)
}

func (c *nativeCluster) NewConsumer(_ context.Context, o ConsumerOptions) (_ Consumer, err error) {
	n := &nativeConsumer{}
	config := client.ConsumerConfig{ReadCommitted: !o.Uncommitted, Reset: client.ResetEarliest, MaxPollRecords: MaxPolledRecords}
	if o.Group != "" {
		config.Topics, config.Group, config.ManualCommit = []string{o.Topic}, o.Group, true
	}
	if o.Group != "" && !o.FromBeginning {
		// ResetLatest would also skip to the end when retention has overtaken the group.
		config.OnAssigned = func(ctx context.Context, partitions []client.TopicPartition) {
			committed, err := c.Committed(ctx, o.Group)
			for _, tp := range partitions {
				if _, known := committed[partitionOf(tp)]; !known && err == nil {
					_ = n.consumer.Seek(tp, client.Latest)
				}
			}
		}
	}
	if n.consumer, err = c.assigned(slices.Collect(maps.Keys(o.From)), config); err != nil {
		return nil, err
	}
	for p, offset := range o.From {
		if err := n.consumer.Seek(p.native(), offset); err != nil {
			n.Close(ended())
			return nil, err
		}
	}
	return n, nil
}

func (n *nativeConsumer) Poll(ctx context.Context, limit int) (_ []Record, err error) {
	if len(n.held) == 0 {
		if n.held, err = n.consumer.Poll(ctx); err != nil && !errors.Is(err, ctx.Err()) {
			return nil, refusalIn(err)
		}
	}
	limit = min(limit, len(n.held))
	n.polled, n.held = n.held[:limit], n.held[limit:]
	records := make([]Record, limit)
	for i := range records {
		polled, r := &n.polled[i], &records[i]
		r.Partition = partitionOf(polled.TopicPartition)
		r.Record = batch.Record{Offset: polled.Offset, Timestamp: max(polled.Timestamp.UnixMilli(), -1), Key: polled.Key, Value: polled.Value}
		for _, h := range polled.Headers {
			r.Headers = append(r.Headers, batch.Header{Key: []byte(h.Key), Value: h.Value})
		}
	}
	return records, nil
}

func (n *nativeConsumer) Commit(ctx context.Context) error {
	next := make(map[client.TopicPartition]int64)
	for i := range n.polled {
		next[n.polled[i].TopicPartition] = n.polled[i].Offset + 1
	}
	return refusalIn(n.consumer.CommitOffsets(ctx, next))
}

func (n *nativeConsumer) Position(ctx context.Context, p Partition) (int64, error) {
	position, err := n.consumer.Position(ctx, p.native())
	return position, refusalIn(err)
}

func (n *nativeConsumer) Close(ctx context.Context) { _ = n.consumer.Close(ctx) }
