package client_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	message  = client.Message[string, string]
	record   = client.Record[string, string]
	producer = client.Producer[string, string]
	consumer = client.Consumer[string, string]
)

// fixture is a client whose failures end the test.
type fixture struct {
	*testing.T
	*client.Client
	broker *brokertest.Broker // nil unless it runs in this process
	ctx    context.Context
}

// start gives a parallel test a broker of its own.
func start(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	broker := brokertest.StartPenstock(t, brokerSettings)
	f := connect(t, client.Config{Brokers: []string{broker.NativeAddr}})
	f.broker = broker
	return f
}

var brokerSettings = map[string]string{
	"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "100", "log.cleaner.backoff.ms": "10",
	"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
}

func connect(t *testing.T, config client.Config) *fixture {
	t.Helper()
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	c, err := client.New(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*brokertest.Timeout)
	t.Cleanup(cancel)
	t.Cleanup(c.Close)
	return &fixture{T: t, Client: c, ctx: ctx}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

// topic creates a topic. settings are names and values in turn.
func (f *fixture) topic(partitions int32, settings ...string) string {
	f.Helper()
	spec := client.TopicSpec{Name: brokertest.UniqueName("topic"), Partitions: partitions, Settings: map[string]string{}}
	for i := 0; i < len(settings); i += 2 {
		spec.Settings[settings[i]] = settings[i+1]
	}
	_, err := f.CreateTopic(f.ctx, spec)
	f.must(err)
	return spec.Name
}

func (f *fixture) producer(config client.ProducerConfig) *producer {
	f.Helper()
	p, err := client.NewProducer(f.Client, client.String{}, client.String{}, config)
	f.must(err)
	return p
}

func (f *fixture) consumer(config client.ConsumerConfig) *consumer {
	f.Helper()
	c, err := client.NewConsumer(f.Client, client.String{}, client.String{}, config)
	f.must(err)
	return c
}

// reader returns a consumer of all of a topic.
func (f *fixture) reader(topic string) *consumer {
	f.Helper()
	return f.consumer(client.ConsumerConfig{Topics: []string{topic}})
}

// fill writes the numbers from first up to end as values to a partition.
func (f *fixture) fill(tp client.TopicPartition, first, end int) {
	f.Helper()
	p := f.producer(client.ProducerConfig{})
	for i := first; i < end; i++ {
		f.must(p.Send(f.ctx, message{Topic: tp.Topic, Partition: &tp.Partition, Value: strconv.Itoa(i)}, nil))
	}
	f.must(p.Close(f.ctx))
}

// read polls until it has at least count records. Their headers may have been overwritten.
func (f *fixture) read(c *consumer, count int) (all []record) {
	f.Helper()
	for len(all) < count {
		records, err := c.Poll(f.ctx)
		if err != nil {
			f.Fatalf("after %d of %d records: %v", len(all), count, err)
		}
		all = append(all, records...)
	}
	return all
}

// expect reads exactly the numbers from first up to end, in order.
func (f *fixture) expect(c *consumer, first, end int) {
	f.Helper()
	for i, r := range f.read(c, end-first) {
		if first+i >= end || r.Value != strconv.Itoa(first+i) {
			f.Fatalf("record %d of %d, at offset %d of %v, is %q", i, end-first, r.Offset, r.TopicPartition, r.Value)
		}
	}
}

func partition(topic string, index int32) client.TopicPartition {
	return client.TopicPartition{Topic: topic, Partition: index}
}
