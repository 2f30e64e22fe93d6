package group

import (
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// currentMember finds the sender of a request within a generation.
func (m *machine) currentMember(groupID string, who Identity, generation int32) (*classicGroup, *member, error) {
	g := m.groups.get(groupID)
	if g == nil {
		return nil, nil, errUnknownMember
	}
	mb, err := g.classic.findCurrent(who, generation)
	return g.classic, mb, err
}

func (m *machine) heartbeat(request *HeartbeatRequest) error {
	if g := m.consumerGroupOf(request.Group); g != nil {
		return g.classicHeartbeat(request)
	}
	g, mb, err := m.currentMember(request.Group, request.Identity, request.Generation)
	if err != nil {
		return err
	}
	g.renewSession(mb)
	if g.state == PreparingRebalance {
		return errRebalancing
	}
	return nil
}

// admitCommitter decides who may commit, and counts a member's commit as a
// heartbeat. Members may commit while a rebalance is being prepared, because
// that is when they give their partitions up.
func (g *classicGroup) admitCommitter(request *CommitRequest) error {
	who, generation := request.Identity, request.Generation
	if generation < 0 && g.state == Empty {
		return nil
	}
	if generation < 0 && who == (Identity{}) {
		return errcode.New(errcode.UnknownMemberID, "the group has members, and only they can commit")
	}
	mb, err := g.findCurrent(who, generation)
	if err != nil || request.Transaction != nil { // a producer neither rebalances nor keeps a member alive
		return err
	}
	if g.state == CompletingRebalance {
		return errRebalancing
	}
	g.renewSession(mb)
	return nil
}

func (g *classicGroup) renewSession(mb *member) {
	g.expireAfter(mb, min(mb.sessionTimeout, g.m.settings.MaxSessionTimeout)) // a stored timeout was not checked against today's limit
}

func (g *classicGroup) expireAfter(mb *member, timeout time.Duration) {
	g.m.after(&mb.session, timeout, func() {
		// A parked member cannot heartbeat. Its answer starts a new session.
		if mb.isNew || (mb.join == 0 && mb.sync == 0) {
			g.remove(mb)
			g.rebalance("the session of member " + mb.MemberID + " timed out")
		}
	})
}

// leave answers with one error or nil for each member named.
func (m *machine) leave(to ticket, groupID string, leavers []Identity) {
	if g := m.consumerGroupOf(groupID); g != nil {
		g.classicLeave(to, leavers)
		return
	}
	errs := make([]error, len(leavers))
	g := m.groups.get(groupID)
	anyLeft := false
	for i, who := range leavers {
		if g == nil {
			errs[i] = errUnknownMember
		} else if errs[i] = g.classic.dismiss(who); errs[i] == nil {
			anyLeft = true
		}
	}
	if anyLeft && g.classic.state != Empty {
		g.classic.rebalance("a member left")
	}
	m.answer(to, errs, nil)
}

func (g *classicGroup) dismiss(who Identity) error {
	if who.MemberID == "" && who.InstanceID != nil {
		// An administrator knows a static member by its instance id alone.
		if mb := g.static.get(*who.InstanceID); mb != nil {
			who = mb.Identity
		}
	}
	if g.removePending(who.MemberID) {
		return nil
	}
	mb, err := g.find(who)
	if err == nil {
		g.remove(mb)
	}
	return err
}

// resume starts the sessions of a group that was read from the log.
func (g *classicGroup) resume() {
	for _, mb := range g.oldestFirst() {
		g.renewSession(mb)
	}
	if g.members.size() > g.m.settings.MaxSize {
		g.rebalance("the group is larger than group.max.size")
	}
}
