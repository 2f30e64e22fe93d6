package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/partition"
)

// minCleanerBackoff keeps a log.cleaner.backoff.ms of 0 from spinning.
const minCleanerBackoff = 10 * time.Millisecond

// compactRegularly is the broker's one cleaner.
func (b *Broker) compactRegularly(ctx context.Context) {
	for {
		settings := b.Cluster.Image().Settings.Cleaner
		if settings.Enable && b.compactDue(ctx, settings.DedupeBufferBytes) {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(settings.Backoff, minCleanerBackoff)):
		}
	}
}

// compactDue gives one pass to each partition that is due, the most urgent
// first, and reports whether any was left unfinished.
func (b *Broker) compactDue(ctx context.Context, keyMapBytes int64) (unfinished bool) {
	type candidate struct {
		*partition.Partition
		urgency float64
	}
	var candidates []candidate
	now := time.Now()
	for p := range b.Partitions() {
		if ctx.Err() != nil {
			return false
		}
		if urgency, due := p.CompactionDue(now); due {
			candidates = append(candidates, candidate{p, urgency})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.urgency, a.urgency) })
	for _, p := range candidates {
		if ctx.Err() != nil {
			return false
		}
		unfinished = p.Compact(ctx, keyMapBytes, time.Now()) || unfinished
	}
	return unfinished
}
