package cluster

import "context"

// decision is the controller's answer to one item of a request.
type decision struct {
	record *record // nil if the item is refused or changes nothing
	err    error
}

// carryOut stores what plan decides about each of count items, and returns an error or nil for each.
func (c *Cluster) carryOut(ctx context.Context, count int, plan func(*Image) []decision, validateOnly, essential bool) []error {
	errs := make([]error, count)
	if validateOnly {
		for i, d := range plan(c.Image()) {
			errs[i] = d.err
		}
		return errs
	}
	var decisions []decision
	done := c.propose(ctx, change{essential: essential, decide: func(im *Image) (records []record) {
		decisions = plan(im)
		for _, d := range decisions {
			if d.record != nil {
				records = append(records, *d.record)
			}
		}
		return records
	}})
	accepted := 0
	for i := range errs {
		switch {
		case !done.decided:
			errs[i] = done.err
		case decisions[i].record == nil:
			errs[i] = decisions[i].err
		default:
			if accepted++; accepted > done.committed {
				errs[i] = done.err
			}
		}
	}
	return errs
}

// decideEach refuses the items that share a key with another, and judges each of
// the rest on an image that has the records of those before it.
func decideEach[Item any, Key comparable](im *Image, items []Item, keyOf func(*Item) Key,
	decide func(*Image, *Item) (*record, error),
) []decision {
	mentions := make(map[Key]int, len(items))
	for i := range items {
		mentions[keyOf(&items[i])]++
	}
	draft, decisions := im.draft(), make([]decision, len(items))
	for i := range items {
		d := &decisions[i]
		if mentions[keyOf(&items[i])] > 1 {
			d.err = errRepeated
		} else if d.record, d.err = decide(draft, &items[i]); d.record != nil {
			draft.apply(*d.record)
		}
	}
	return decisions
}
