package drive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// retryPause is franz-go's least, in place of its 250 ms to 5 s.
	retryPause = 10 * time.Millisecond
	writePause = time.Millisecond
	// margin is how long the writers run before a fault and after they have all got over it.
	margin = 300 * time.Millisecond
)

// LongestGap writes to every partition of a topic while fault runs, and
// returns the longest time for which one of them acknowledged nothing.
func LongestGap(ctx context.Context, addrs []string, shape Shape, fault func() error) (time.Duration, error) {
	all, ctx := errgroup.WithContext(ctx)
	started, over := make(chan struct{}, shape.Partitions), make(chan struct{})
	gaps := make([]time.Duration, shape.Partitions)
	for partition := range gaps {
		all.Go(func() (err error) {
			gaps[partition], err = writeThrough(ctx, addrs, shape.Topic, int32(partition), started, over)
			return err
		})
	}
	all.Go(func() error {
		defer close(over)
		for range gaps {
			select {
			case <-started:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		time.Sleep(margin)
		return fault()
	})
	err := all.Wait()
	return slices.Max(gaps), err
}

// writeThrough sends one record at a time. Each must get the next offset, so none was lost or doubled.
func writeThrough(ctx context.Context, addrs []string, topic string, partition int32, started chan<- struct{}, over <-chan struct{}) (longest time.Duration, err error) {
	client, err := kgo.NewClient(
		kgo.WithContext(ctx), kgo.SeedBrokers(addrs...), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1), kgo.AlwaysRetryEOF(),
		kgo.MetadataMinAge(retryPause), kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var first int64
	var latest, recovered time.Time
	for count := int64(0); recovered.IsZero() || time.Since(recovered) < margin; count++ {
		afterFault := isClosed(over)
		r, err := client.ProduceSync(ctx, &kgo.Record{Partition: partition, Value: make([]byte, ValueBytes)}).First()
		if err != nil {
			return 0, fmt.Errorf("partition %d: %w", partition, err)
		}
		now := time.Now()
		if count == 0 {
			first, latest = r.Offset, now
			started <- struct{}{}
		}
		if r.Offset != first+count {
			return 0, fmt.Errorf("partition %d: a record was acknowledged at offset %d, not %d", partition, r.Offset, first+count)
		}
		longest, latest = max(longest, now.Sub(latest)), now
		if afterFault && recovered.IsZero() {
			recovered = now
		}
		time.Sleep(writePause)
	}
	return longest, nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
