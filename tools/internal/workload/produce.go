package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

const (
	// window is how many records a producer leaves unacknowledged in a
	// partition. It is small so that a fault meets many requests rather than many bytes.
	window = 6
	// maxRecords bounds each producer, at about 200 MB, if nothing stops it.
	maxRecords = 300_000
)

// sendFunc starts to write a record, and later calls done once.
type sendFunc func(s history.Stamp, valueBytes int, done func(offset int64, err error))

// Produce adds an idempotent franz-go producer.
func (l *Load) Produce() {
	l.start(&l.writers, "producer", window+1, func(ctx context.Context, a *actor) error {
		producer, err := l.kafkaClient(ctx, a)
		if err != nil {
			return err
		}
		defer producer.Close()
		return l.produce(ctx, a, func(s history.Stamp, valueBytes int, done func(int64, error)) {
			producer.Produce(ctx, Record(s, valueBytes), func(r *kgo.Record, err error) { done(r.Offset, err) })
		})
	})
}

// ProduceNative adds a producer on the native protocol.
func (l *Load) ProduceNative() {
	l.start(&l.writers, "native producer", window+1, func(ctx context.Context, a *actor) error {
		c, err := l.nativeClient(a, nil)
		if err != nil {
			return err
		}
		defer c.Close()
		producer, err := client.NewProducer(c, client.Bytes{}, client.Bytes{}, client.ProducerConfig{DeliveryTimeout: time.Hour})
		if err != nil {
			return err
		}
		return l.produce(ctx, a, func(s history.Stamp, valueBytes int, done func(int64, error)) {
			m := client.Message[[]byte, []byte]{Topic: l.Topic, Partition: &s.Partition}
			m.Key, m.Value = s.Payload(valueBytes)
			if err := producer.Send(ctx, m, func(r client.Receipt, err error) { done(r.Offset, err) }); err != nil {
				done(history.UnknownOffset, err)
			}
		})
	})
}

// produce gives each partition a window of its own, so that those with a leader
// are written to while others have none. Every record must succeed in the end.
func (l *Load) produce(ctx context.Context, a *actor, send sendFunc) error {
	type answer struct {
		history.Stamp
		err error
	}
	answers := make(chan answer, window*l.Partitions)
	sent, answered := make([]int32, l.Partitions), make([]int32, l.Partitions)
	for total, pending := 0, 0; ; {
		sending := total < maxRecords && !l.writers.stopping.Load()
		if !sending && pending == 0 {
			return nil
		}
		if sending && len(answers) == 0 && pending < cap(answers) && pause(ctx, l.Pause) {
			if partition := a.random.Int32N(l.Partitions); sent[partition]-answered[partition] < window {
				s := history.Stamp{Producer: a.number, Partition: partition, Sequence: sent[partition]}
				sent[partition]++
				total, pending = total+1, pending+1
				send(s, a.valueBytes(), func(offset int64, err error) {
					if err == nil {
						l.history.Acknowledge(s, offset)
					}
					answers <- answer{s, err}
				})
			}
			continue
		}
		select {
		case got := <-answers:
			if got.err != nil {
				return fmt.Errorf("%v: %w", got.Stamp, got.err)
			}
			pending--
			answered[got.Partition]++
			a.progress.Store(int64(slices.Min(answered)))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *actor) valueBytes() int {
	if a.random.IntN(500) == 0 {
		return a.random.IntN(333_000) // long enough to write that a kill can tear it
	}
	return a.random.IntN(600)
}
