package group

import (
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// ensureGroup returns the group, making an empty one if there is none.
func (m *machine) ensureGroup(id string) *group {
	g := m.groups.get(id)
	if g == nil {
		g = &group{id: strings.Clone(id)}
		g.classic = &classicGroup{m: m, id: g.id, state: Empty, stateSinceMillis: noTimestamp}
		m.groups.put(g.id, g)
		m.charge(groupBytes(id))
	}
	return g
}

func (m *machine) removeGroup(id string) {
	g := m.groups.get(id)
	if g == nil {
		return
	}
	for partition, offset := range g.offsets.entries {
		m.charge(-offsetBytes(partition.Topic, offset.metadata))
	}
	for partition, byProducer := range g.pending.entries {
		for producerID := range byProducer.entries {
			m.dropPending(offsetKey{g, partition}, producerID)
		}
	}
	g.classic.clear()
	m.groups.remove(id)
	m.charge(-groupBytes(id))
}

// list appends the groups that pass the filters, in no order.
func (m *machine) list(to []Summary, request *ListRequest) []Summary {
	// A long filter is searched once for each value, not once for each group.
	verdicts := map[Summary]bool{}
	for _, g := range m.groups.entries {
		summary := g.classic.summary()
		kind := Summary{Type: summary.Type, State: summary.State}
		if _, known := verdicts[kind]; !known {
			verdicts[kind] = passes(request.States, string(kind.State)) && passes(request.Types, kind.Type)
		}
		if verdicts[kind] {
			to = append(to, summary)
		}
	}
	return to
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool {
		return strings.EqualFold(strings.TrimSpace(wanted), value)
	})
}

func (m *machine) describe(groupID string) (Description, error) {
	g := m.groups.get(groupID)
	if g == nil {
		return Description{}, groupNotFound(groupID)
	}
	return g.classic.describe(), nil
}

func groupNotFound(id string) error {
	return errcode.New(errcode.GroupIDNotFound, "Group %s not found.", id)
}
