package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// Bookmark adds a client that commits offsets to ever new groups. A member soon
// writes over a commit that was lost, but the loss of one of these stays.
func (l *Load) Bookmark() {
	l.start(&l.writers, "bookmarker", 2, func(ctx context.Context, a *actor) error {
		c, err := l.kafkaClient(ctx, a, kgo.Dialer(l.dialAbortive))
		if err != nil {
			return err
		}
		defer c.Close()
		for n := int32(0); n < maxRecords && !l.writers.stopping.Load() && pause(ctx, pollPauses*l.Pause); n++ {
			// Each cursor is set twice.
			cursor := history.Cursor{Group: fmt.Sprint(a.name, "-", n/(2*l.Partitions)), Partition: n % l.Partitions}
			var offsets kadm.Offsets
			offsets.AddOffset(l.Topic, cursor.Partition, int64(n), -1)
			if kadm.NewClient(c).CommitAllOffsets(ctx, cursor.Group, offsets) == nil {
				l.history.Commit(cursor, int64(n))
				a.progress.Add(1)
			}
		}
		return nil
	})
}

// CheckOffsets looks up every offset that was committed. No fault may be under
// way: as in Kafka, a deposed coordinator answers until it hears the news.
func (l *Load) CheckOffsets() {
	l.t.Helper()
	committed, groups := l.history.CommittedOffsets(), map[string]bool{}
	for cursor := range committed {
		groups[cursor.Group] = true
	}
	if len(groups) == 0 {
		return
	}
	c := fixture.Client(l.t, l.brokers[0])
	defer c.Close()
	found := history.Offsets{}
	l.await("the committed offsets", func() error {
		for group, fetched := range kadm.NewClient(c).FetchManyOffsets(l.t.Context(), slices.Collect(maps.Keys(groups))...) {
			if err := errors.Join(fetched.Err, fetched.Fetched.Error()); err != nil {
				return fmt.Errorf("group %s: %w", group, err)
			}
			fetched.Fetched.Each(func(o kadm.OffsetResponse) { found[history.Cursor{Group: group, Partition: o.Partition}] = o.At })
		}
		return nil
	})
	if err := history.CheckOffsets(committed, found); err != nil {
		l.t.Errorf("the history is wrong:\n%v", err)
	}
}
