package placement

import (
	"cmp"
	"fmt"
	"slices"
)

// Partition is a partition as it is placed now.
type Partition struct {
	Topic    string
	Index    int32
	Replicas []int32 // the preferred leader first
	Factor   int     // how many replicas it should have, or zero for as many as now
}

// Move gives a partition other replicas, or the same in another order.
type Move struct {
	Topic    string
	Index    int32
	From, To []int32
}

// Copies returns how many replicas m has to fill.
func (m Move) Copies() (count int) {
	for _, id := range m.To {
		if !slices.Contains(m.From, id) {
			count++
		}
	}
	return count
}

// Rebalance returns few moves that spread the partitions evenly over the
// brokers and their racks, and off any other broker. They come in order of topic and partition.
func Rebalance(brokers []Broker, partitions []Partition) ([]Move, error) {
	p, err := newPlan(brokers, partitions)
	if err != nil {
		return nil, err
	}
	for _, r := range p.rows {
		p.spreadOverRacks(r)
	}
	p.levelCopies(p.rows)
	level(p.sites, p.rows, replicasOn, func(*row, *site) bool { return true })
	levelLeaders(p.sites, p.rows)
	return p.moves(), nil
}

// Decommission is Rebalance, but moves only the replicas that are not on the staying brokers.
func Decommission(staying []Broker, partitions []Partition) ([]Move, error) {
	p, err := newPlan(staying, partitions)
	if err != nil {
		return nil, err
	}
	moving := slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return slices.Equal(r.ids(), p.was[r].Replicas) })
	p.levelCopies(moving)
	levelLeaders(p.sites, moving)
	return p.moves(), nil
}

// plan is a layout that remembers where it started.
type plan struct {
	layout
	was map[*row]Partition
}

// newPlan gives each partition the right number of replicas on the brokers, keeping all that it can.
func newPlan(brokers []Broker, partitions []Partition) (*plan, error) {
	p := &plan{was: make(map[*row]Partition, len(partitions))}
	for _, b := range slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) }) {
		if p.byID[b.ID] != nil {
			return nil, fmt.Errorf("broker %d is listed twice", b.ID)
		}
		p.addSite(b)
	}
	topics := make(map[string][]tally)
	for _, was := range slices.SortedFunc(slices.Values(partitions), func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	}) {
		switch was.Factor = cmp.Or(was.Factor, len(was.Replicas)); {
		case was.Factor < 1:
			return nil, fmt.Errorf("%s-%d cannot have %d replicas", was.Topic, was.Index, was.Factor)
		case was.Factor > len(brokers):
			return nil, fmt.Errorf("%s-%d needs %d brokers for its replicas, and there would be %d", was.Topic, was.Index, was.Factor, len(brokers))
		}
		if topics[was.Topic] == nil {
			topics[was.Topic] = make([]tally, len(brokers))
		}
		r := &row{sites: p.known(was.Replicas), topic: topics[was.Topic]}
		r.count(1)
		p.rows, p.was[r] = append(p.rows, r), was
	}
	for _, r := range p.rows {
		for len(r.sites) > p.was[r].Factor {
			worst := r.worst()
			r.count(-1)
			r.sites = slices.DeleteFunc(r.sites, func(s *site) bool { return s == worst })
			r.count(1)
		}
		for len(r.sites) < p.was[r].Factor {
			r.add(p.bestFor(r))
		}
	}
	return p, nil
}

// worst returns the replica that r would miss least. Of equals it is the last, so that the leader stays.
func (r *row) worst() *site {
	return cheapest(r.sites, nil, func(s *site) cost { return cost{-r.inRackOf(s), -s.replicas, -slices.Index(r.sites, s)} })
}

// bestFor returns the best place for another replica of r, or nil if it is on every broker.
func (p *plan) bestFor(r *row) *site {
	return cheapest(p.sites, r.sites, func(s *site) cost { return cost{r.inRackOf(s), s.replicas, r.topic[s.index].replicas} })
}

func (p *plan) spreadOverRacks(r *row) {
	for {
		from, to := r.worst(), p.bestFor(r)
		if to == nil || r.inRackOf(from)-r.inRackOf(to) < 2 {
			return
		}
		r.replace(from, to)
	}
}

// levelCopies redirects replicas that have to be filled anyway, which costs nothing.
func (p *plan) levelCopies(rows []*row) {
	level(p.sites, rows, replicasOn, func(r *row, s *site) bool { return !slices.Contains(p.was[r].Replicas, s.ID) })
}

func replicasOn(s *site) int { return s.replicas }

func (p *plan) moves() (moves []Move) {
	for _, r := range p.rows {
		was, to := p.was[r], r.ids()
		move := Move{Topic: was.Topic, Index: was.Index, From: was.Replicas, To: to}
		if move.Copies() > 0 || len(to) != len(was.Replicas) || to[0] != was.Replicas[0] {
			moves = append(moves, move)
		}
	}
	return moves
}
