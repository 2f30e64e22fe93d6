//go:build interop

package interop

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestFranzGo(t *testing.T) {
	t.Parallel()
	testAcrossKills(t, franz{}, allCodecs...)
}

// Command-line clients cannot carry these.
func TestFranzGoKeepsNullEmptyAndBinaryFields(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	fixture.CreateTopic(t, broker, topic, 1, nil)
	noise := make([]byte, largeValueBytes)
	rand.Read(noise)
	want := []*kgo.Record{
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte("tombstone")},
		{Key: []byte{0, 0xff, '\n'}, Value: noise},
		{Headers: []kgo.RecordHeader{{Key: "twice"}, {Key: "twice", Value: []byte{}}, {Value: []byte{0}}}},
	}
	for i, r := range want {
		r.Timestamp = time.UnixMilli(time.Now().UnixMilli() - int64(i)*1000) // out of order
	}
	producer := fixture.Client(t, broker, kgo.DefaultProduceTopic(topic))
	fixture.Must(t, "produce", producer.ProduceSync(fixture.Context(t), want...).FirstErr())
	killAndRestart(t, broker)

	got := fixture.ReadAll(t, broker, topic)
	if len(got) != len(want) {
		t.Fatalf("read %d records, want %d", len(got), len(want))
	}
	fields := func(r *kgo.Record) []any {
		return []any{r.Key, r.Value, append([]kgo.RecordHeader{}, r.Headers...), r.Timestamp.UnixMilli()}
	}
	for i := range want {
		if !reflect.DeepEqual(fields(got[i]), fields(want[i])) {
			t.Errorf("record %d is %.20q, want %.20q", i, fields(got[i]), fields(want[i]))
		}
	}
}

type franz struct{}

var franzCodecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (franz) produce(ctx context.Context, addr, codec string, records []record) error {
	options := []kgo.Opt{kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation()}
	if codec != "" {
		options = append(options, kgo.ProducerBatchCompression(franzCodecs[codec]))
	}
	producer, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer producer.Close()
	var converted []*kgo.Record
	for _, r := range records {
		converted = append(converted, toFranz(topic, r))
	}
	return producer.ProduceSync(ctx, converted...).FirstErr()
}

func (franz) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	polled, err := fixture.Poll(ctx, consumer, count)
	return fromFranzAll(polled), errors.Join(err, consumer.CommitUncommittedOffsets(ctx))
}
