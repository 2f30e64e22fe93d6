package history

import (
	"cmp"
	"maps"
	"slices"
)

// Log is the whole topic once no transaction is open, in offset order within each partition.
type Log struct {
	All       []Entry // with aborted records
	Committed []Entry // as a read_committed consumer gets it
}

func (l Log) visibleTo(c Consumer) []Entry {
	if c.ReadCommitted {
		return l.Committed
	}
	return l.All
}

type position struct {
	partition int32
	offset    int64
}

func (e Entry) position() position { return position{e.Partition, e.Offset} }

type checker struct {
	findings
	log      Log
	stored   map[position]Entry
	offsetOf map[Stamp]int64
	visible  map[Stamp]bool // in log.Committed
	hidden   map[Stamp]bool // of a transaction that did not commit
}

// Check returns the promises that were broken, with a few cases of each. A
// record that was never acknowledged may be present or not, but must not be
// doubled or out of order. Every consumer must have read to the end.
func (h *History) Check(log Log) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &checker{
		findings: findings{}, log: log,
		stored: map[position]Entry{}, offsetOf: map[Stamp]int64{}, visible: map[Stamp]bool{}, hidden: map[Stamp]bool{},
	}
	c.checkOrder()
	c.checkAcknowledged(h.acknowledged)
	c.checkTransactions(h.transactions)
	for _, r := range h.readers {
		c.checkReader(r)
	}
	c.checkCoverage(h.readers)
	return c.err()
}

func (c *checker) checkOrder() {
	type stream struct{ producer, partition int32 }
	latest := map[stream]int32{}
	for _, e := range c.log.All {
		c.stored[e.position()] = e
		from := stream{e.Producer, e.Partition}
		first, seen := c.offsetOf[e.Stamp]
		switch {
		case e.Altered:
			c.add(Altered, "offset %d of partition %d", e.Offset, e.Partition)
			continue
		case seen:
			c.add(Duplicated, "%v is at offsets %d and %d", e.Stamp, first, e.Offset)
			continue
		case e.Sequence < latest[from]:
			c.add(Reordered, "%v, at offset %d, follows record %d", e.Stamp, e.Offset, latest[from])
		}
		c.offsetOf[e.Stamp], latest[from] = e.Offset, e.Sequence
	}
}

func (c *checker) checkAcknowledged(acknowledged map[Stamp]int64) {
	byOffset := func(a, b Stamp) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(acknowledged[a], acknowledged[b]))
	}
	for _, s := range slices.SortedFunc(maps.Keys(acknowledged), byOffset) {
		switch offset, present := c.offsetOf[s]; {
		case !present:
			c.add(Lost, "%v was acknowledged at offset %d", s, acknowledged[s])
		case offset != acknowledged[s] && acknowledged[s] != UnknownOffset:
			c.add(Moved, "%v was acknowledged at offset %d, and is at %d", s, acknowledged[s], offset)
		}
	}
}

// checkTransactions lets the log decide those in doubt.
func (c *checker) checkTransactions(transactions []transaction) {
	for _, e := range c.log.Committed {
		c.checkStored("the last read_committed consumer", e)
		c.visible[e.Stamp] = true
	}
	transactional := map[Stamp]bool{}
	for _, t := range transactions {
		var shown, missing []Stamp
		for _, s := range t.stamps {
			transactional[s] = true
			if c.visible[s] {
				shown = append(shown, s)
			} else {
				missing = append(missing, s)
			}
			c.hidden[s] = t.outcome == Aborted || t.outcome == InDoubt && !c.visible[s]
		}
		switch {
		case len(shown) > 0 && t.outcome == Aborted:
			c.add(AbortedRead, "%v, at offset %d, counts as committed", shown[0], c.offsetOf[shown[0]])
		case len(shown) > 0 && len(missing) > 0:
			c.add(Torn, "%v is committed, and %v is not", shown[0], missing[0])
		case len(missing) > 0 && t.outcome == Committed:
			c.add(Lost, "the committed transaction of %v is not visible", missing[0])
		}
	}
	for _, e := range c.log.All {
		if !e.Altered && !transactional[e.Stamp] && !c.visible[e.Stamp] {
			c.add(Skipped, "%v is in no transaction, yet hidden from read_committed", e.Stamp)
		}
	}
}

func (c *checker) checkStored(who string, e Entry) {
	switch now, present := c.stored[e.position()]; {
	case e.Altered:
		c.add(Altered, "offset %d of partition %d, as %s read it", e.Offset, e.Partition, who)
	case !present:
		c.add(Changed, "%s read %v at offset %d, which now holds no record", who, e.Stamp, e.Offset)
	case now.Stamp != e.Stamp:
		c.add(Changed, "%s read %v at offset %d, which now holds %v", who, e.Stamp, e.Offset, now.Stamp)
	}
}

// checkReader wants each record once and in order for as long as the reader keeps its partition.
func (c *checker) checkReader(r *Reader) {
	offsets := map[int32][]int64{}
	for _, e := range c.log.visibleTo(r.Consumer) {
		offsets[e.Partition] = append(offsets[e.Partition], e.Offset)
	}
	for _, s := range r.sightings {
		c.checkStored(r.Name, s.Entry)
		if r.ReadCommitted && c.hidden[s.Stamp] {
			c.add(AbortedRead, "%s read %v at offset %d", r.Name, s.Stamp, s.Offset)
		}
		due := offsets[s.Partition]
		next, _ := slices.BinarySearch(due, s.previous+1)
		switch {
		case s.previous == UnknownOffset:
			if s.Offset < s.committed {
				c.add(Rewound, "%s had committed %d in partition %d, and resumed at %d", r.Name, s.committed, s.Partition, s.Offset)
			}
		case s.Offset <= s.previous:
			c.add(Repeated, "%s went from offset %d to %d in partition %d", r.Name, s.previous, s.Offset, s.Partition)
		case next < len(due) && due[next] < s.Offset:
			c.add(Skipped, "%s went from offset %d to %d in partition %d", r.Name, s.previous, s.Offset, s.Partition)
		}
	}
}

func (c *checker) checkCoverage(readers []*Reader) {
	seen := map[string]map[position]bool{}
	var audiences []Consumer
	for _, r := range readers {
		if seen[r.audience()] == nil {
			seen[r.audience()] = map[position]bool{}
			audiences = append(audiences, r.Consumer)
		}
		for _, s := range r.sightings {
			seen[r.audience()][s.position()] = true
		}
	}
	for _, a := range audiences {
		for _, e := range c.log.visibleTo(a) {
			if !seen[a.audience()][e.position()] {
				c.add(Skipped, "%s never read offset %d of partition %d", a.audience(), e.Offset, e.Partition)
			}
		}
	}
}

// CheckOffsets compares what a lookup found with what had been committed before it began.
func CheckOffsets(committed, found Offsets) error {
	f := findings{}
	for c, least := range committed {
		if offset, present := found[c]; !present {
			f.add(Rewound, "group %s had committed %d in partition %d, and has no offset", c.Group, least, c.Partition)
		} else if offset < least {
			f.add(Rewound, "group %s had committed %d in partition %d, and is at %d", c.Group, least, c.Partition, offset)
		}
	}
	return f.err()
}
