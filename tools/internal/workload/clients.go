package workload

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// EagerOptions make a client send exactly what it is given, where it is told
// to, and come back at once after a failure.
func EagerOptions(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.StopProducerOnDataLossDetected(), // or a forgotten sequence would be papered over
		kgo.AlwaysRetryEOF(),                 // or a kill during the handshake would be taken for a TLS mismatch
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.MetadataMinAge(10 * time.Millisecond),
	}
}

// Record returns the record that a stamp makes.
func Record(s history.Stamp, valueBytes int) *kgo.Record {
	key, value := s.Payload(valueBytes)
	return &kgo.Record{Partition: s.Partition, Key: key, Value: value}
}

// Entries recognises records.
func Entries(records []*kgo.Record) []history.Entry {
	entries := make([]history.Entry, len(records))
	for i, r := range records {
		entries[i] = history.Parse(r.Partition, r.Offset, r.Key, r.Value)
	}
	return entries
}

func (l *Load) kafkaClient(ctx context.Context, a *actor, options ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.WithContext(ctx), kgo.SeedBrokers(l.brokers.KafkaAddrs()...), kgo.ClientID(a.name), kgo.UnknownTopicRetries(-1)}
	if l.Timeout > 0 {
		common = append(common,
			kgo.DialTimeout(l.Timeout/2), kgo.RequestTimeoutOverhead(l.Timeout/2), kgo.ProduceRequestTimeout(l.Timeout/2),
			kgo.FetchMaxWait(l.Timeout/8), kgo.MetadataMaxAge(l.Timeout),
			kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.MetadataMinAge(100*time.Millisecond))
	}
	return kgo.NewClient(slices.Concat(EagerOptions(l.Topic), common, options)...)
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (l *Load) nativeClient(a *actor, dial dialFunc) (*client.Client, error) {
	return client.New(client.Config{
		Brokers: l.brokers.NativeAddrs(), ClientID: a.name, Dial: dial, RequestTimeout: l.Timeout, MetadataInterval: l.Timeout,
	})
}

// dialAbortive opens connections that drop their unsent bytes when closed. No
// protocol orders offset commits, so one that arrived after its own retry, once
// a link was back, could rightly undo a later one.
func (l *Load) dialAbortive(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: l.Timeout / 2}).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only on a connection that is gone
	}
	return conn, err
}
