package group

import (
	"log/slog"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// sync answers with a SyncResult once the leader's assignment is stored.
func (m *machine) sync(to ticket, request *SyncRequest) {
	if g := m.consumerGroupOf(request.Group); g != nil {
		result, err := g.classicSync(request)
		m.answer(to, result, err)
		return
	}
	g, mb, err := m.currentMember(request.Group, request.Identity, request.Generation)
	if err == nil {
		err = g.checkSync(request)
	}
	if err != nil {
		m.answer(to, SyncResult{}, err)
		return
	}
	g.answerSync(mb, errRebalancing) // one that its client gave up on
	mb.sync = to
	g.setOwesSync(mb, false)
	if g.unsynced == 0 {
		m.timers.cancel(&g.deadline)
	}
	switch {
	case g.state == Stable:
		g.answerSync(mb, nil)
	case mb == g.leader:
		g.storeAssignments(request.Assignments)
	}
}

func (r *SyncRequest) checkProtocol(protocolType, protocol string) error {
	differs := func(claimed *string, actual string) bool { return claimed != nil && *claimed != actual }
	if differs(r.ProtocolType, protocolType) || differs(r.Protocol, protocol) {
		return errcode.New(errcode.InconsistentGroupProtocol, "the group has protocol type %q and protocol %q", protocolType, protocol)
	}
	return nil
}

func (g *classicGroup) checkSync(request *SyncRequest) error {
	if err := request.checkProtocol(g.protocolType, g.protocol); err != nil {
		return err
	}
	if g.state == PreparingRebalance {
		return errRebalancing
	}
	return nil
}

// storeAssignments makes the group stable. A member left out gets empty bytes.
func (g *classicGroup) storeAssignments(assignments map[string][]byte) {
	done := func(err error) {
		if err != nil {
			g.answerSyncs(err)
			g.rebalance("the assignment could not be stored")
			return
		}
		for id, mb := range g.members.entries {
			g.setAssignment(mb, assignments[id])
		}
		g.enter(Stable)
		g.m.notify(slog.LevelInfo, "group is stable", "group", g.id, "generation", g.generation, "members", g.members.size())
		g.answerSyncs(nil)
	}
	assigned := g.record()
	assigned.value.CurrentStateTimestamp = g.m.now.UnixMilli()
	growthBytes := 0
	for i := range assigned.value.Members {
		stored := &assigned.value.Members[i]
		growthBytes += len(assignments[stored.MemberID]) - len(stored.Assignment)
		stored.Assignment = assignments[stored.MemberID]
	}
	if err := g.m.admit(g.id, growthBytes); err != nil {
		done(err)
		return
	}
	g.m.store([]record{assigned}, done)
}

// answerSyncs answers every parked sync. The wait does not count against a session.
func (g *classicGroup) answerSyncs(err error) {
	for _, mb := range g.oldestFirst() {
		if mb.sync != 0 {
			g.answerSync(mb, err)
			g.renewSession(mb)
		}
	}
}

// answerSync answers the member's parked sync, if it has one.
func (g *classicGroup) answerSync(mb *member, err error) {
	if mb.sync == 0 {
		return
	}
	var result SyncResult
	if err == nil {
		result = SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: mb.assignment}
	}
	g.m.answer(mb.sync, result, err)
	mb.sync = 0
}

func (g *classicGroup) setOwesSync(mb *member, owes bool) {
	switch {
	case owes && !mb.owesSync:
		g.unsynced++
	case !owes && mb.owesSync:
		g.unsynced--
	}
	mb.owesSync = owes
}

// expireUnsynced removes members that heartbeat but never ask for their work.
func (g *classicGroup) expireUnsynced() {
	for _, mb := range g.oldestFirst() {
		if mb.owesSync {
			g.remove(mb)
		}
	}
	g.rebalance("members did not sync within the rebalance timeout")
}
