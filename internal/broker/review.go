package broker

import (
	"context"
	"iter"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/replica"
)

const (
	maxReviewInterval = 500 * time.Millisecond
	// reviewsPerLag bounds how late a lagging follower is noticed.
	reviewsPerLag = 4
	// maxChangesPerCall keeps a call to the controller under a megabyte.
	maxChangesPerCall = 4096
	changeTimeout     = 5 * time.Second
)

// reviewer keeps the in-sync sets of the partitions that this broker leads.
// Leaders hear of the outcome through the metadata, so a proposal is sent again
// at each review until then.
type reviewer struct {
	broker *Broker
	logger *slog.Logger
	due    chan struct{}
	outbox chan struct{}

	mu     sync.Mutex
	all    bool
	urgent map[*partition.Partition]struct{}
	unsent map[*partition.Partition]*replica.Proposal
}

func newReviewer(b *Broker, logger *slog.Logger) *reviewer {
	return &reviewer{
		broker: b, logger: logger, due: make(chan struct{}, 1), outbox: make(chan struct{}, 1),
		urgent: map[*partition.Partition]struct{}{}, unsent: map[*partition.Partition]*replica.Proposal{},
	}
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// attend has one partition reviewed at once. It does not block.
func (r *reviewer) attend(p *partition.Partition) {
	if len(p.Placement().Replicas) < 2 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.urgent[p] = struct{}{}
	ring(r.due)
}

func (r *reviewer) reviewAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = true
	ring(r.due)
}

func (r *reviewer) reviewRegularly(ctx context.Context) {
	interval := max(min(maxReviewInterval, r.broker.Settings.Replication.MaxLag/reviewsPerLag), time.Millisecond)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.reviewAll()
		case <-r.due:
			// After a pause of this process, followers get a turn to report before they are judged.
			paused := time.Since(last) > 2*interval
			last = time.Now()
			r.review(r.take(), paused)
		}
	}
}

func (r *reviewer) take() iter.Seq[*partition.Partition] {
	r.mu.Lock()
	defer r.mu.Unlock()
	urgent := slices.Collect(maps.Keys(r.urgent))
	clear(r.urgent)
	if r.all {
		r.all = false
		return r.broker.Partitions()
	}
	return slices.Values(urgent)
}

func (r *reviewer) review(partitions iter.Seq[*partition.Partition], paused bool) {
	maxLag := r.broker.Settings.Replication.MaxLag
	if paused {
		maxLag = math.MaxInt64
	}
	for p := range partitions {
		if proposal := p.Review(maxLag, r.broker.Active); proposal != nil {
			r.mu.Lock()
			r.unsent[p] = proposal
			r.mu.Unlock()
			ring(r.outbox)
		}
	}
}

// sendProposals runs beside the reviews, which a controller that is away must not hold up.
func (r *reviewer) sendProposals(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.outbox:
		}
		for changes := range slices.Chunk(r.takeUnsent(), maxChangesPerCall) {
			patient, cancel := context.WithTimeout(ctx, changeTimeout)
			err := r.broker.Cluster.ChangeISR(patient, changes)
			if cancel(); err != nil && ctx.Err() == nil {
				r.logger.Warn("cannot change in-sync replicas for now", "partitions", len(changes), "cause", err)
			}
		}
	}
}

func (r *reviewer) takeUnsent() (changes []cluster.ISRChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, proposal := range r.unsent {
		placement := p.Placement()
		if placement.PartitionEpoch != proposal.PartitionEpoch {
			continue
		}
		change := cluster.ISRChange{Topic: p.ID.TopicID, Partition: p.ID.Index, LeaderEpoch: proposal.LeaderEpoch, PartitionEpoch: proposal.PartitionEpoch}
		var ids []int32
		for _, member := range proposal.ISR {
			change.ISR, ids = append(change.ISR, cluster.Member{ID: member.ID, Epoch: member.BrokerEpoch}), append(ids, member.ID)
		}
		if len(ids) < len(placement.ISR) {
			r.logger.Warn("asking to drop replicas that lag or have failed", "partition", p.ID, "in_sync", placement.ISR, "to_keep", ids)
		}
		changes = append(changes, change)
	}
	clear(r.unsent)
	return changes
}

// Active reports whether a broker may join an in-sync set in the life in which it has fetched.
func (b *Broker) Active(member replica.Member) bool {
	registered := b.newest.Load().Broker(member.ID)
	return registered.Active() && registered.Epoch == member.BrokerEpoch
}
