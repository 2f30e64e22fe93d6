package netloop

import "github.com/penstock-broker/penstock/internal/metrics/tally"

func init() {
	tally.ReadEngine = func(engine any) (stats tally.Engine) {
		if e, ok := engine.(*Engine); ok {
			for _, l := range e.loops {
				stats.Loops = append(stats.Loops, &l.turns)
			}
			stats.Budgets = e.budget.stats()
		}
		return stats
	}
}

func (b *budget) stats() []tally.Budget {
	backlogBytes := b.backlogBytes.Load()
	all := []tally.Budget{{Name: "unsent_answers", UsedBytes: backlogBytes, LimitBytes: maxBacklogBytes, Exhausted: backlogBytes > maxBacklogBytes}}
	for i, name := range [len(b.bands)]string{"small_frames", "medium_frames", "large_frames"} {
		band := &b.bands[i]
		all = append(all, tally.Budget{Name: name, UsedBytes: band.usedBytes.Load(), LimitBytes: int64(band.limitBytes), Exhausted: band.contended()})
	}
	return all
}
