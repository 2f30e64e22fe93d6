package txn

import (
	"time"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// Stats is the transactional ids of the partitions that have loaded.
type Stats struct {
	ByState map[State]int
	// OldestOpen is when the oldest transaction that is not complete began, or zero.
	OldestOpen time.Time
}

// Stats waits for no log.
func (c *Coordinator) Stats() Stats {
	stats := Stats{ByState: map[State]int{}}
	for _, s := range c.allShards() {
		s.addTo(&stats)
	}
	return stats
}

func (s *shard) addTo(stats *Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.machine == nil {
		return
	}
	for _, e := range s.machine.entries {
		stats.ByState[e.State]++
		if began := time.UnixMilli(e.StartMillis); !e.idle() && e.StartMillis >= 0 && (stats.OldestOpen.IsZero() || began.Before(stats.OldestOpen)) {
			stats.OldestOpen = began
		}
	}
}

// Budget returns the state of the bound on ids and open transactions.
func (c *Coordinator) Budget() tally.Budget {
	// New ids are the first to be refused, at three quarters.
	budget := tally.NearlyFull("transactions", c.memory.usedBytes.Load(), c.memory.limitBytes/4*3)
	budget.LimitBytes = c.memory.limitBytes
	return budget
}
