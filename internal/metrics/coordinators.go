package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/txn"
)

const (
	// leaderTimeout is how long a scrape waits for other brokers.
	leaderTimeout = 2 * time.Second
	// A survey that took over cheapSurvey of work is reused for restFactor times
	// as long, so that however often they come, scrapes take little of a core.
	cheapSurvey = 20 * time.Millisecond
	restFactor  = 20
)

var (
	groups       = gauge("groups", "Groups that this broker coordinates.", "state")
	groupMembers = gauge("group_members", "Members of those groups.")

	consumerLag     = gauge("consumer_lag_records", "High watermarks less committed offsets, for at most 500 pairs of group and topic.", "group", "topic")
	consumerMembers = gauge("consumer_members", "Members of each group that has a lag listed.", "group")
	lagOmitted      = gauge("consumer_lag_omitted_pairs", "Pairs of group and topic beyond those 500.")
	lagUnknown      = gauge("consumer_lag_unknown_partitions", "Partitions left out of the lag because no leader answered.")

	transactionalIDs  = gauge("transactional_ids", "Transactional ids that this broker coordinates, by the state of their last transaction.", "state")
	oldestTransaction = gauge("oldest_open_transaction_seconds", "Age of the oldest of their transactions that is not complete.")
)

// survey is the last walk over every group, offset and transactional id, of which there may be millions.
type survey struct {
	mu        sync.Mutex
	goodUntil time.Time

	groups       map[group.State]int
	members      int
	lag          lagReport
	transactions txn.Stats
}

func (c *collector) collectCoordinators(out scrape) {
	arrived, s := time.Now(), &c.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	// So scrapes that waited for one survey share it.
	if arrived.After(s.goodUntil) {
		s.take(&c.Sources)
	}

	for _, state := range []group.State{group.Empty, group.PreparingRebalance, group.CompletingRebalance, group.Assigning, group.Reconciling, group.Stable} {
		out.count(groups, s.groups[state], string(state))
	}
	out.count(groupMembers, s.members)
	s.lag.collect(out)

	for _, state := range []txn.State{txn.Empty, txn.Ongoing, txn.PrepareCommit, txn.PrepareAbort, txn.CompleteCommit, txn.CompleteAbort} {
		out.count(transactionalIDs, s.transactions.ByState[state], state.String())
	}
	var age time.Duration
	if began := s.transactions.OldestOpen; !began.IsZero() {
		age = max(time.Since(began), 0)
	}
	out.value(oldestTransaction, age.Seconds())
}

func (s *survey) take(from *Sources) {
	began := time.Now()
	all := from.Groups()
	s.groups, s.members, s.transactions = map[group.State]int{}, 0, from.Transactions()
	for _, g := range all {
		s.groups[g.State]++
		s.members += g.Members
	}
	var waited time.Duration
	s.lag = lagOf(all, func(partitions []txn.TopicPartition) []int64 {
		ctx, cancel := context.WithTimeout(context.Background(), leaderTimeout)
		defer cancel()
		defer func(asked time.Time) { waited = time.Since(asked) }(time.Now())
		return from.HighWatermarks(ctx, partitions)
	})

	s.goodUntil = time.Now()
	if work := time.Since(began) - waited; work > cheapSurvey {
		s.goodUntil = s.goodUntil.Add(restFactor * work)
	}
}
