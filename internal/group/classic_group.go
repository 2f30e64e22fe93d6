package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// classicType names the classic protocol in listings.
const classicType = "classic"

// classicGroup is the membership of a group whose leader does the assigning.
//
//	Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//	         (members join)        (the leader assigns)
//
// Any change of membership leads back to PreparingRebalance, and from there to
// Empty if nobody is left.
type classicGroup struct {
	m                *machine
	id               string
	state            State
	stateSinceMillis int64
	generation       int32
	protocolType     string
	protocol         string // of this generation
	stored           bool   // the log has a record of it, and not just offsets

	leader     *member // nil only while Empty or PreparingRebalance
	members    table[string, *member]
	static     table[string, *member] // by instance id
	pending    table[string, *timer]  // ids given out that have not joined yet
	supporters table[string, int]     // by protocol; one is always supported by all
	admissions uint64                 // how many members were ever added

	joining  int // members with a parked join
	unsynced int // members that owe this generation a sync

	// deadline ends the present state: the wait for joins or for syncs, or in
	// an empty group the wait to try storing it again.
	deadline timer
	// gathering is set during the initial rebalance delay, when the rebalance
	// waits even though all known members have joined.
	gathering bool
}

// profile is what a member says about itself when it joins. Nothing in it
// points into a request, and nothing that it points to ever changes.
type profile struct {
	Identity
	clientID, clientHost             string
	sessionTimeout, rebalanceTimeout time.Duration
	protocols                        []Protocol // with distinct names
}

type member struct {
	profile
	admission  uint64 // lower for older members
	assignment []byte
	session    timer
	join, sync ticket // parked requests
	isNew      bool   // has not been part of a generation yet
	owesSync   bool
}

func (p *profile) metadata(protocol string) []byte {
	for _, supported := range p.protocols {
		if supported.Name == protocol {
			return supported.Metadata
		}
	}
	return nil
}

func (m *machine) newClassicGroup(id string) *classicGroup {
	return &classicGroup{m: m, id: id, state: Empty, stateSinceMillis: noTimestamp}
}

func (g *classicGroup) enter(state State) {
	g.state, g.stateSinceMillis = state, g.m.now.UnixMilli()
}

func (g *classicGroup) setProtocolType(protocolType string) {
	g.m.charge(len(protocolType) - len(g.protocolType))
	g.protocolType = strings.Clone(protocolType)
}

func (g *classicGroup) add(p profile) *member {
	g.admissions++
	added := &member{profile: p, admission: g.admissions}
	g.index(added)
	return added
}

func (g *classicGroup) setProfile(mb *member, p profile) {
	g.unindex(mb)
	mb.profile = p
	g.index(mb)
}

func (g *classicGroup) setAssignment(mb *member, assignment []byte) {
	g.m.charge(len(assignment) - len(mb.assignment))
	mb.assignment = slices.Clone(assignment)
}

// remove takes a member out and refuses what it has parked. The caller sees
// to the rebalance.
func (g *classicGroup) remove(mb *member) {
	g.answerJoin(mb, JoinResult{}, errUnknownMember)
	g.answerSync(mb, errUnknownMember)
	g.setOwesSync(mb, false)
	g.setAssignment(mb, nil)
	g.m.timers.cancel(&mb.session)
	g.unindex(mb)
	if g.leader == mb {
		g.leader = nil
	}
}

// clear drops every member, pending id and timer. Requests are parked only if
// the group is being upgraded, and their members are to join again.
func (g *classicGroup) clear() {
	for _, mb := range g.oldestFirst() {
		g.answerJoin(mb, JoinResult{MemberID: mb.MemberID}, errRebalancing)
		g.answerSync(mb, errRebalancing)
		g.remove(mb)
	}
	for _, id := range slices.Collect(maps.Keys(g.pending.entries)) {
		g.removePending(id)
	}
	g.setProtocolType("")
	g.m.timers.cancel(&g.deadline)
}

func (g *classicGroup) index(mb *member) {
	g.members.put(mb.MemberID, mb)
	if mb.InstanceID != nil {
		g.static.put(*mb.InstanceID, mb)
	}
	for _, protocol := range mb.protocols {
		count(&g.supporters, protocol.Name, 1)
	}
	g.m.charge(mb.sizeBytes())
}

func (g *classicGroup) unindex(mb *member) {
	g.members.remove(mb.MemberID)
	if mb.InstanceID != nil {
		g.static.remove(*mb.InstanceID)
	}
	for _, protocol := range mb.protocols {
		count(&g.supporters, protocol.Name, -1)
	}
	g.m.charge(-mb.sizeBytes())
}

func (g *classicGroup) oldestFirst() []*member {
	return slices.SortedFunc(maps.Values(g.members.entries), func(a, b *member) int {
		return cmp.Compare(a.admission, b.admission)
	})
}

// find returns the member, unless it is unknown or a newer one has taken its instance id.
func (g *classicGroup) find(who Identity) (*member, error) {
	mb := g.members.get(who.MemberID)
	if who.InstanceID != nil {
		mb = g.static.get(*who.InstanceID)
	}
	switch {
	case mb == nil:
		return nil, errUnknownMember
	case mb.MemberID != who.MemberID:
		return nil, errFenced
	}
	return mb, nil
}

// findCurrent is find for a request that also names a generation.
func (g *classicGroup) findCurrent(who Identity, generation int32) (*member, error) {
	mb, err := g.find(who)
	if err == nil && generation != g.generation {
		return nil, errcode.New(errcode.IllegalGeneration, "the group is in generation %d, not %d", g.generation, generation)
	}
	return mb, err
}

func (g *classicGroup) summary() Summary {
	return Summary{Group: g.id, Type: classicType, ProtocolType: g.protocolType, State: g.state}
}

func (g *classicGroup) describe() Description {
	description := Description{Summary: g.summary(), Members: g.describeMembers(g.state == Stable)}
	if g.state == Stable {
		description.Protocol = g.protocol
	}
	return description
}

func (g *classicGroup) describeMembers(withMetadata bool) []Member {
	members := make([]Member, g.members.size())
	for i, mb := range g.oldestFirst() {
		members[i] = Member{Identity: mb.Identity, ClientID: mb.clientID, ClientHost: mb.clientHost, Assignment: mb.assignment}
		if withMetadata {
			members[i].Metadata = mb.metadata(g.protocol)
		}
	}
	return members
}

// A rebalance or a long list of leavers hands these out in bulk, so they are made once.
var (
	errRebalancing      = errcode.New(errcode.RebalanceInProgress, "the group is rebalancing")
	errUnknownMember    = errcode.New(errcode.UnknownMemberID, "the group has no such member")
	errMemberIDRequired = errcode.New(errcode.MemberIDRequired, "join again with the member id in this answer")
	errFenced           = errcode.New(errcode.FencedInstanceID, "another member has taken this instance id")
)
