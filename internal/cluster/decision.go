package cluster

// decision is the controller's answer to one item of a request.
type decision struct {
	record *record // nil if the item is refused or changes nothing
	err    error
}

// carryOut stores the records of decisions, and returns a refusal or nil for each.
// It returns an error instead if another controller could decide them afresh.
func (o *office) carryOut(decisions []decision, essential bool) ([]refusal, error) {
	var records []record
	for _, d := range decisions {
		if d.record != nil {
			records = append(records, *d.record)
		}
	}
	committed, err := o.commit(records, essential)
	if committed == 0 && err != nil && passing(err) {
		return nil, err
	}
	refusals, accepted := make([]refusal, len(decisions)), 0
	for i, d := range decisions {
		if d.record == nil {
			refusals[i] = refusalOf(d.err)
		} else if accepted++; accepted > committed {
			refusals[i] = refusalOf(err)
		}
	}
	return refusals, nil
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
