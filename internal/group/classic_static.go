package group

// replaceStatic gives a static member's place to its new incarnation and
// fences the old one. A stable group carries on without a rebalance, unless
// the newcomer's protocols change the vote.
func (g *classicGroup) replaceStatic(to ticket, request *JoinRequest, newID string) error {
	mb := g.static.get(*request.InstanceID)
	old, updated := mb.profile, mb.updatedBy(request)
	updated.MemberID = newID
	if err := g.m.admit(g.id, updated.sizeBytes()-old.sizeBytes()); err != nil {
		return err
	}
	g.answerJoin(mb, JoinResult{MemberID: old.MemberID}, errFenced)
	g.answerSync(mb, errFenced)
	g.setProfile(mb, updated)

	if g.state != Stable || g.electProtocol() != g.protocol {
		mb.isNew = false
		g.renewSession(mb)
		g.parkJoin(mb, to)
		g.rebalance("static member " + newID + " came back")
		return nil
	}
	// The new id must be stored, or a restart would fence its owner.
	replaced := g.record()
	g.setProfile(mb, old)
	g.m.store([]record{replaced}, func(err error) {
		if err != nil {
			g.m.answer(to, JoinResult{}, err)
			return
		}
		g.setProfile(mb, updated)
		g.renewSession(mb)
		g.m.answer(to, g.quietJoinResult(mb, old.MemberID, request.CanSkipAssignment), nil)
	})
	return nil
}

// quietJoinResult keeps a returning leader from computing an assignment that
// nobody would receive. One that cannot be told to skip it is led to believe
// that its former self is the leader.
func (g *classicGroup) quietJoinResult(mb *member, oldID string, canSkipAssignment bool) JoinResult {
	result := g.joinResult(mb)
	switch {
	case mb != g.leader:
	case canSkipAssignment:
		result.SkipAssignment = true
	default:
		result.LeaderID, result.Members = oldID, nil
	}
	return result
}
