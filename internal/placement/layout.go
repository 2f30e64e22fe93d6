// Package placement decides which brokers hold which partitions: for a new
// topic, for a rebalance and for the removal of a broker. It is deterministic.
//
// Its aims, in order: each partition in as many racks as can be; as many
// replicas on one broker as on another, and of each topic too; the same for
// preferred leaders. Brokers without a rack count as one rack.
package placement

import (
	"cmp"
	"slices"
)

// Broker is a place for replicas.
type Broker struct {
	ID   int32
	Rack string
}

// site is a broker in a layout.
type site struct {
	Broker
	index int
	tally
}

// tally counts what a broker holds, in all or of one topic.
type tally struct{ replicas, leaders int }

// row is a partition in a layout.
type row struct {
	sites []*site // the preferred leader first
	topic []tally // by site index, and shared by the rows of a topic
}

// layout is a placement being worked on.
type layout struct {
	sites []*site
	byID  map[int32]*site
	rows  []*row
}

func (l *layout) addSite(b Broker) *site {
	s := &site{Broker: b, index: len(l.sites)}
	if l.byID == nil {
		l.byID = make(map[int32]*site)
	}
	l.sites, l.byID[b.ID] = append(l.sites, s), s
	return s
}

// count adds r to the tallies, or with a sign of -1 takes it away, as must be done around any change to it.
func (r *row) count(sign int) {
	for i, s := range r.sites {
		s.replicas += sign
		r.topic[s.index].replicas += sign
		if i == 0 {
			s.leaders += sign
			r.topic[s.index].leaders += sign
		}
	}
}

func (r *row) add(s *site) {
	r.count(-1)
	r.sites = append(r.sites, s)
	r.count(1)
}

func (r *row) replace(from, to *site) {
	r.count(-1)
	r.sites[slices.Index(r.sites, from)] = to
	r.count(1)
}

func (r *row) promote(s *site) {
	r.count(-1)
	i := slices.Index(r.sites, s)
	r.sites[0], r.sites[i] = s, r.sites[0]
	r.count(1)
}

func (r *row) holds(s *site) bool { return slices.Contains(r.sites, s) }

// inRackOf returns how many of r's replicas are in the rack of s.
func (r *row) inRackOf(s *site) (count int) {
	for _, other := range r.sites {
		if other.Rack == s.Rack {
			count++
		}
	}
	return count
}

// canMove reports whether r could have a replica on to instead of from, and be spread over racks no worse.
func (r *row) canMove(from, to *site) bool {
	return r.holds(from) && !r.holds(to) && (from.Rack == to.Rack || r.inRackOf(to) < r.inRackOf(from))
}

func (r *row) ids() []int32 {
	ids := make([]int32, len(r.sites))
	for i, s := range r.sites {
		ids[i] = s.ID
	}
	return ids
}

// cost ranks a choice by its first figure, then its second, and so on.
type cost [6]int

// cheapest returns the first site with the lowest cost, leaving out those in except, or nil.
func cheapest(sites, except []*site, costOf func(*site) cost) (best *site) {
	var lowest cost
	for _, s := range sites {
		if slices.Contains(except, s) {
			continue
		}
		if c := costOf(s); best == nil || slices.Compare(c[:], lowest[:]) < 0 {
			best, lowest = s, c
		}
	}
	return best
}

// sortedBy returns the sites from the lowest figure to the highest.
func sortedBy(sites []*site, figure func(*site) int) []*site {
	return slices.SortedStableFunc(slices.Values(sites), func(a, b *site) int { return cmp.Compare(figure(a), figure(b)) })
}
