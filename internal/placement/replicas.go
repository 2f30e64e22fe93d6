package placement

import (
	"math"
	"slices"
)

// topicGaps are tried in turn for a replica to move: by how many the giver must
// exceed the taker in replicas of that topic. The first evens the topic out too, and the second does it no harm.
var topicGaps = [...]int{2, 1, math.MinInt}

// leveller moves replicas from the fullest brokers to the emptiest, one at a
// time, until no move is left that would bring two brokers closer.
type leveller struct {
	sites   []*site
	load    func(*site) int
	movable func(*row, *site) bool

	held map[*site][]*row
	// tried is how far through held each pair has looked, for each of topicGaps. It keeps the work linear.
	tried map[[2]*site]*[len(topicGaps)]int
}

func level(sites []*site, rows []*row, load func(*site) int, movable func(*row, *site) bool) {
	l := leveller{sites: sites, load: load, movable: movable}
	// One move can allow another that was passed over, so it ends only when a fresh look finds none.
	for moved := len(sites) > 1; moved; {
		l.held, l.tried = make(map[*site][]*row), make(map[[2]*site]*[len(topicGaps)]int)
		for _, r := range rows {
			for _, s := range r.sites {
				l.held[s] = append(l.held[s], r)
			}
		}
		for moved = false; l.moveOne(); {
			moved = true
		}
	}
}

func (l *leveller) moveOne() bool {
	sites := sortedBy(l.sites, l.load)
	for _, from := range slices.Backward(sites) {
		for _, to := range sites {
			if l.load(from)-l.load(to) < 2 {
				break
			}
			if r := l.find(from, to); r != nil {
				r.replace(from, to)
				return true
			}
		}
	}
	return false
}

func (l *leveller) find(from, to *site) *row {
	pair, held := [2]*site{from, to}, l.held[from]
	if l.tried[pair] == nil {
		l.tried[pair] = new([len(topicGaps)]int)
	}
	for i, gap := range topicGaps {
		for next := &l.tried[pair][i]; *next < len(held); *next++ {
			r := held[*next]
			if r.topic[from.index].replicas-r.topic[to.index].replicas >= gap && r.canMove(from, to) && l.movable(r, from) {
				return r
			}
		}
	}
	return nil
}
