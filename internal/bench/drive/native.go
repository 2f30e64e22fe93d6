package drive

import (
	"context"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/native"
)

// Native is package client on the native port, with its defaults.
type Native struct{ Addr string }

type nativeProducer struct {
	client   *client.Client
	producer *client.Producer[[]byte, []byte]
	message  client.Message[[]byte, []byte]
}

func (n Native) producer(shape Shape) (producer, error) {
	c, err := client.New(client.Config{Brokers: []string{n.Addr}})
	if err != nil {
		return nil, err
	}
	recordBytes := ValueBytes + 36 // as the producer counts them
	if shape.Unbatched {
		recordBytes += 320
	}
	p, err := client.NewProducer(c, client.Bytes{}, client.Bytes{}, client.ProducerConfig{BatchBytes: shape.batchBytes(), BufferBytes: bufferedRecords * recordBytes})
	return &nativeProducer{c, p, client.Message[[]byte, []byte]{Topic: shape.Topic, Partition: new(int32)}}, err
}

func (p *nativeProducer) send(ctx context.Context, partition int32, value []byte) error {
	*p.message.Partition, p.message.Value = partition, value
	return p.producer.Send(ctx, p.message, nil)
}

func (p *nativeProducer) flush(ctx context.Context) error { return p.producer.Flush(ctx) }

func (p *nativeProducer) close() { p.client.Close() }

type nativeConsumer struct {
	client   *client.Client
	consumer *client.Consumer[[]byte, []byte]
}

func (n Native) consumer(shape Shape) (consumer, error) {
	c, err := client.New(client.Config{Brokers: []string{n.Addr}})
	if err != nil {
		return nil, err
	}
	reader, err := client.NewConsumer(c, client.Bytes{}, client.Bytes{}, client.ConsumerConfig{Topics: []string{shape.Topic}})
	return nativeConsumer{c, reader}, err
}

func (c nativeConsumer) poll(ctx context.Context, visit func(int32, int64, []byte)) error {
	records, err := c.consumer.Poll(ctx)
	for i := range records {
		visit(records[i].Partition, records[i].Offset, records[i].Value)
	}
	return err
}

func (c nativeConsumer) close() { c.client.Close() }

// Exchange implements Library.
func (Native) Exchange(batch []byte) Exchange {
	request := (&native.Produce{Batch: batch}).AppendFrame(nil, 1)
	var answer native.AckWriter
	answer.Add(native.Ack{ID: 1, AppendTimeMillis: -1})
	return Exchange{RequestBytes: len(request), AnswerBytes: len(answer.Take()), Decode: func() ([]byte, error) {
		header := native.DecodeHeader(request)
		produce, err := native.DecodeProduce(header.Flags, request[native.HeaderBytes:][:header.PayloadBytes])
		return produce.Batch, err
	}}
}
