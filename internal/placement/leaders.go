package placement

import (
	"math/rand/v2"
	"slices"
)

// leaderChoices is how many rows are compared to find the one whose topic gains most by a new leader.
const leaderChoices = 32

// handovers lists, for a leader and a follower, rows that have them. Rows whose leader has changed since are dropped when met.
type handovers map[[2]*site][]*row

// levelLeaders reorders the replicas of rows until the preferred leaders are as even as those allow.
// Where two brokers share no partition, leadership passes along a chain of others.
func levelLeaders(sites []*site, rows []*row) {
	// Mixed, so that no one topic supplies all the changes.
	rows = slices.Clone(rows)
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	h := make(handovers)
	for _, r := range rows {
		h.add(r)
	}
	for moved := true; moved; {
		order := sortedBy(sites, func(s *site) int { return -s.leaders })
		moved = slices.ContainsFunc(order, func(s *site) bool { return h.relieve(s, order) })
	}
}

func (h handovers) add(r *row) {
	for _, follower := range r.sites[1:] {
		pair := [2]*site{r.sites[0], follower}
		h[pair] = append(h[pair], r)
	}
}

func (h handovers) possible(from, to *site) bool {
	pair := [2]*site{from, to}
	for rows := h[pair]; len(rows) > 0; rows = h[pair] {
		if rows[len(rows)-1].sites[0] == from {
			return true
		}
		h[pair] = rows[:len(rows)-1]
	}
	return false
}

// relieve passes one leadership by the shortest chain from busy to a site with
// at least two fewer, if there is one. The sites come with the most leaders first.
func (h handovers) relieve(busy *site, sites []*site) bool {
	giver := map[*site]*site{busy: nil}
	for queue := []*site{busy}; len(queue) > 0; queue = queue[1:] {
		for _, to := range slices.Backward(sites) {
			if _, reached := giver[to]; reached || !h.possible(queue[0], to) {
				continue
			}
			giver[to], queue = queue[0], append(queue, to)
			if busy.leaders-to.leaders >= 2 {
				for ; to != busy; to = giver[to] {
					h.handOver(giver[to], to)
				}
				return true
			}
		}
	}
	return false
}

func (h handovers) handOver(from, to *site) {
	gain := func(r *row) int { return r.topic[from.index].leaders - r.topic[to.index].leaders }
	rows := h[[2]*site{from, to}]
	last := &rows[len(rows)-1]
	for i := max(0, len(rows)-leaderChoices); i < len(rows); i++ {
		if rows[i].sites[0] == from && gain(rows[i]) > gain(*last) {
			rows[i], *last = *last, rows[i]
		}
	}
	(*last).promote(to)
	h.add(*last)
}
