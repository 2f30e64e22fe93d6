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
		g.classic = m.newClassicGroup(g.id)
		m.groups.put(g.id, g)
		m.charge(groupBytes(id))
	}
	return g
}

// removeIfBare follows the tombstone of a group's membership. A group that only
// changes its protocol keeps its offsets.
func (m *machine) removeIfBare(id string) {
	if g := m.groups.get(id); g.consumer == nil && !g.classic.stored && g.offsets.size() == 0 && g.pending.size() == 0 {
		m.groups.remove(id)
		m.charge(-groupBytes(id))
	}
}

func (g *group) summary() Summary {
	if g.consumer != nil {
		return g.consumer.summary()
	}
	return g.classic.summary()
}

// list appends the groups that pass the filters, in no order.
func (m *machine) list(to []Summary, request *ListRequest) []Summary {
	// A long filter is searched once for each value, not once for each group.
	verdicts := map[Summary]bool{}
	for _, g := range m.groups.entries {
		summary := g.summary()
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
	if g.consumer != nil {
		return Description{}, wrongGroupType(groupID, classicType)
	}
	return g.classic.describe(), nil
}

// describeEither gives a consumer group the shape of a classic one.
func (m *machine) describeEither(groupID string) (Description, error) {
	g := m.consumerGroupOf(groupID)
	if g == nil {
		return m.describe(groupID)
	}
	description := Description{Summary: g.summary(), Protocol: g.electAssignor()}
	for _, mb := range g.sortedMembers() {
		description.Members = append(description.Members, Member{
			Identity: Identity{mb.id, mb.instanceID}, ClientID: mb.clientID, ClientHost: mb.clientHost, Assignment: g.encodeAssignment(mb),
		})
		description.Assigned = append(description.Assigned, mb.assigned.partitionSet...)
	}
	return description, nil
}

func groupNotFound(id string) error {
	return errcode.New(errcode.GroupIDNotFound, "Group %s not found.", id)
}

func wrongGroupType(id, wanted string) error {
	return errcode.New(errcode.GroupIDNotFound, "Group %s is not a %s group.", id, wanted)
}
