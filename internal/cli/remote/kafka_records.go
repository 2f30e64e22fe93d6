package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// leastKafkaBatchBytes is the lowest limit that franz-go takes.
const leastKafkaBatchBytes = 512

// refetchDelay follows a fetch that brought only errors, which franz-go repeats as soon as they are taken.
const refetchDelay = 20 * time.Millisecond

type kafkaProducer struct {
	*kgo.Client
	options ProducerOptions
}

func (c *kafkaCluster) NewProducer(_ context.Context, o ProducerOptions) (Producer, error) {
	codec := map[batch.Compression]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	}[o.Compression]
	options := []kgo.Opt{
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(int32(max(o.MaxBatchBytes, leastKafkaBatchBytes))),
		kgo.MaxBufferedBytes(bufferBytes + o.MaxBatchBytes), kgo.ProducerLinger(linger),
	}
	if o.MaxBatchBytes < leastKafkaBatchBytes {
		options = append(options, kgo.MaxBufferedRecords(1))
	}
	if o.Partition >= 0 {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	client, err := c.newClient(options...)
	return &kafkaProducer{client, o}, err
}

func (p *kafkaProducer) Send(ctx context.Context, r batch.Record, done func(error)) {
	record := &kgo.Record{Topic: p.options.Topic, Partition: p.options.Partition, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Timestamp)}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
	}
	p.Produce(ctx, record, func(_ *kgo.Record, err error) { done(coded(err, "")) })
}

type kafkaConsumer struct {
	cluster     *kafkaCluster
	client      *kgo.Client
	uncommitted bool
	polled      []*kgo.Record
	positions   Offsets
	failure     *kgo.FetchError // waits until the records that came with it have been returned
}

func (c *kafkaCluster) NewConsumer(_ context.Context, o ConsumerOptions) (Consumer, error) {
	consumer := &kafkaConsumer{cluster: c, uncommitted: o.Uncommitted, positions: Offsets{}}
	// A position that retention has overtaken moves to the oldest record left.
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(consumer.isolation()), kgo.FetchMaxWait(500 * time.Millisecond), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.KeepRetryableFetchErrors(), // or franz-go would fetch a damaged batch for ever, in silence
	}
	if o.Group != "" {
		start := kgo.NewOffset().AtEnd()
		if o.FromBeginning {
			start = kgo.NewOffset().AtStart()
		}
		// The assignors are the Java client's, so that the group can be shared with it.
		options = append(options, kgo.ConsumerGroup(o.Group), kgo.ConsumeTopics(o.Topic), kgo.ConsumeStartOffset(start),
			kgo.Balancers(kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())
	} else {
		from := make(map[int32]kgo.Offset)
		for p, offset := range o.From {
			from[p.Index], consumer.positions[p] = kgo.NewOffset().At(offset), offset
		}
		options = append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{o.Topic: from}))
	}
	var err error
	consumer.client, err = c.newClient(options...)
	return consumer, err
}

func (c *kafkaConsumer) isolation() kgo.IsolationLevel {
	if c.uncommitted {
		return kgo.ReadUncommitted()
	}
	return kgo.ReadCommitted()
}

func (c *kafkaConsumer) Poll(ctx context.Context, limit int) ([]Record, error) {
	for c.polled = nil; len(c.polled) == 0 && ctx.Err() == nil; {
		if c.failure != nil {
			return nil, c.explain(*c.failure)
		}
		c.client.AllowRebalance()
		fetches := c.client.PollRecords(ctx, limit)
		for _, failure := range fetches.Errors() {
			if c.failure == nil && !passing(failure.Err) {
				c.failure = &failure
			}
		}
		if c.polled = fetches.Records(); len(c.polled) == 0 && ctx.Err() == nil {
			time.Sleep(refetchDelay)
		}
	}
	records := make([]Record, len(c.polled))
	for i, polled := range c.polled {
		r := &records[i]
		r.Partition = Partition{polled.Topic, polled.Partition}
		r.Record = batch.Record{Offset: polled.Offset, Timestamp: polled.Timestamp.UnixMilli(), Key: polled.Key, Value: polled.Value}
		for _, h := range polled.Headers {
			r.Headers = append(r.Headers, batch.Header{Key: []byte(h.Key), Value: h.Value})
		}
		c.positions[r.Partition] = r.Offset + 1
	}
	return records, nil
}

// explain names the partition of a failure that has one.
func (c *kafkaConsumer) explain(failure kgo.FetchError) error {
	err, p := coded(failure.Err, ""), Partition{failure.Topic, failure.Partition}
	if position, known := c.positions[p]; known {
		return fmt.Errorf("%v at offset %d: %w", p, position, err)
	}
	if p.Topic != "" && p.Index >= 0 {
		return fmt.Errorf("%v: %w", p, err)
	}
	return err
}

// passing reports whether franz-go recovers by itself from an error that it has reported.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal.Retriable && refusal != kerr.CorruptMessage ||
			refusal == kerr.UnknownMemberID || refusal == kerr.IllegalGeneration || refusal == kerr.RebalanceInProgress
	}
	_, sessionLost := errors.AsType[*kgo.ErrGroupSession](err)
	_, rewound := errors.AsType[*kgo.ErrDataLoss](err)
	return sessionLost || rewound || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func (c *kafkaConsumer) Commit(ctx context.Context) error {
	return coded(c.client.CommitRecords(ctx, c.polled...), "")
}

// Position fetches for itself, because franz-go does not say how far it has read past the last record.
func (c *kafkaConsumer) Position(ctx context.Context, p Partition) (int64, error) {
	topic, err := c.cluster.Topic(ctx, p.Topic, false)
	if err != nil || int(p.Index) >= len(topic.Placements) {
		return 0, cmp.Or(err, errMiscounted)
	}
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Index, c.positions[p], 1<<20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if !c.uncommitted {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(ctx, c.cluster.client.Broker(int(topic.Placements[p.Index].Leader)))
	if err != nil && ctx.Err() == nil {
		return 0, errcode.New(errcode.LeaderNotAvailable, "its leader does not answer: %v", err)
	}
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(err, errMiscounted)
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: wanted.FetchOffset, IsolationLevel: c.isolation(), Topic: p.Topic, Partition: p.Index}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	switch {
	case errors.Is(fetched.Err, kerr.OffsetOutOfRange):
		starts, err := c.cluster.Offsets(ctx, []Partition{p}, Start)
		c.positions[p] = max(c.positions[p], starts[p])
		return c.positions[p], err
	case len(fetched.Records) > 0:
		c.positions[p] = fetched.Records[0].Offset
	case fetched.Err == nil:
		c.positions[p] = next
	}
	return c.positions[p], coded(fetched.Err, "")
}

func (c *kafkaConsumer) Close(ctx context.Context) {
	c.client.AllowRebalance()
	// If the broker is gone, Close would wait for it again.
	if err := c.client.LeaveGroupContext(ctx); err == nil || ctx.Err() == nil {
		c.client.Close()
	}
}
