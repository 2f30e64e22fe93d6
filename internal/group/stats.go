package group

import "github.com/penstock-broker/penstock/internal/metrics/tally"

// Stats is one group at one moment.
type Stats struct {
	ID        string
	State     State
	Members   int
	Committed []Position
}

// Position is a committed offset.
type Position struct {
	TopicPartition
	Offset int64
}

// Stats returns the groups of the partitions that have loaded, in no order. It waits for no log.
func (c *Coordinator) Stats() (all []Stats) {
	for _, s := range c.allShards() {
		s.mu.Lock()
		if s.machine != nil {
			for _, g := range s.machine.groups.entries {
				all = append(all, g.stats())
			}
		}
		s.mu.Unlock()
	}
	return all
}

func (g *group) stats() Stats {
	stats := Stats{ID: g.id, State: g.summary().State, Members: g.classic.members.size(), Committed: make([]Position, 0, g.offsets.size())}
	if g.consumer != nil {
		stats.Members = g.consumer.members.size()
	}
	for partition, stored := range g.offsets.entries {
		stats.Committed = append(stats.Committed, Position{partition, stored.offset})
	}
	return stats
}

// Budget returns the state of the bound on groups, members and offsets.
func (c *Coordinator) Budget() tally.Budget {
	memory := c.environment.memory
	return tally.NearlyFull("groups", memory.usedBytes.Load(), memory.limitBytes)
}
