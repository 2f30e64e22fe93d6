package placement

import "slices"

// Candidate is a broker that may be given new partitions.
type Candidate struct {
	Broker
	// Down brokers are given no leader, and replicas only to reach the replication factor or another rack.
	Down bool
	// Replicas and Leaders count what it holds, and is the preferred leader of, in all topics.
	Replicas, Leaders int
}

// Place returns the replicas of count new partitions of a topic whose others
// are on siblings. It needs factor candidates, and one that is not down.
func Place(candidates []Candidate, siblings [][]int32, count, factor int) [][]int32 {
	var (
		l     layout
		up    []*site
		down  = make([]int, len(candidates))
		topic = make([]tally, len(candidates))
	)
	for i, c := range candidates {
		if s := l.addSite(c.Broker); c.Down {
			down[i] = 1
		} else {
			up = append(up, s)
		}
	}
	for _, ids := range siblings {
		(&row{sites: l.known(ids), topic: topic}).count(1)
	}
	for i, c := range candidates {
		l.sites[i].tally = tally{c.Replicas, c.Leaders}
	}

	// All leaders come first, so that the followers can even out what those leave.
	turns := make([]int, count)
	for i := range turns {
		leader := cheapest(up, nil, func(s *site) cost {
			return cost{topic[s.index].leaders, s.leaders, topic[s.index].replicas, s.replicas}
		})
		turns[i], l.rows = leader.leaders, append(l.rows, &row{topic: topic})
		l.rows[i].add(leader)
	}
	partners := make(map[[2]*site]int)
	for i, r := range l.rows {
		for leader := r.sites[0]; len(r.sites) < factor; {
			follower := cheapest(l.sites, r.sites, func(s *site) cost {
				return cost{r.inRackOf(s), down[s.index], topic[s.index].replicas, s.replicas, partners[[2]*site{leader, s}], l.distance(leader, s, turns[i])}
			})
			r.add(follower)
			partners[[2]*site{leader, follower}]++
		}
	}
	level(up, l.rows, func(s *site) int { return topic[s.index].replicas }, func(r *row, s *site) bool { return s != r.sites[0] })
	if factor > 2 {
		l.varyHeirs(turns)
	}
	placed := make([][]int32, count)
	for i, r := range l.rows {
		placed[i] = r.ids()
	}
	return placed
}

// varyHeirs chooses each row's first follower, which takes over from a failed leader, so that the other brokers share that load.
func (l *layout) varyHeirs(turns []int) {
	inherited := make(map[[2]*site]int)
	for i, r := range l.rows {
		leader := r.sites[0]
		heir := cheapest(r.sites[1:], nil, func(s *site) cost { return cost{inherited[[2]*site{leader, s}], l.distance(leader, s, turns[i])} })
		inherited[[2]*site{leader, heir}]++
		at := slices.Index(r.sites, heir)
		r.sites[at], r.sites[1] = r.sites[1], heir
	}
}

// distance orders the other sites round a ring from the leader, starting one further at each turn.
func (l *layout) distance(leader, s *site, turn int) int {
	others := len(l.sites) - 1
	ahead := (s.index - leader.index + others) % len(l.sites)
	return (ahead + others - turn%others) % others
}

// known returns the sites that ids name, leaving out brokers that are not in the layout.
func (l *layout) known(ids []int32) (sites []*site) {
	for _, id := range ids {
		if s := l.byID[id]; s != nil && !slices.Contains(sites, s) {
			sites = append(sites, s)
		}
	}
	return sites
}
