package group

import (
	"log/slog"
	"slices"
	"time"
)

// rebalance starts a rebalance, or lets the one under way take note of a change.
func (g *classicGroup) rebalance(reason string) {
	if g.state == PreparingRebalance {
		g.completeJoinIfAllJoined()
		return
	}
	g.m.notify(slog.LevelInfo, "group is rebalancing", "group", g.id, "generation", g.generation, "reason", reason)
	if g.state == CompletingRebalance {
		g.answerSyncs(errRebalancing)
	}
	g.gathering = g.state == Empty
	g.enter(PreparingRebalance)
	if g.gathering {
		delay := g.m.settings.InitialRebalanceDelay
		g.gather(delay, max(g.rebalanceTimeout()-delay, 0))
		return
	}
	g.m.after(&g.deadline, g.rebalanceTimeout(), g.completeJoin)
	g.completeJoinIfAllJoined()
}

// gather holds the first rebalance open for as long as members keep arriving,
// within the rebalance timeout, so that a fleet that starts together rebalances once.
func (g *classicGroup) gather(delay, remaining time.Duration) {
	admissionsBefore := g.admissions
	g.m.after(&g.deadline, delay, func() {
		if g.admissions == admissionsBefore || remaining == 0 {
			g.completeJoin()
			return
		}
		g.gather(min(g.m.settings.InitialRebalanceDelay, remaining), max(remaining-delay, 0))
	})
}

func (g *classicGroup) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mb := range g.members.entries {
		longest = max(longest, mb.rebalanceTimeout)
	}
	return longest
}

func (g *classicGroup) completeJoinIfAllJoined() {
	if g.state == PreparingRebalance && !g.gathering && g.joining == g.members.size() && g.pending.size() == 0 {
		g.completeJoin()
	}
}

// completeJoin begins the next generation. Dynamic members that have not
// joined are out. Static ones stay until their sessions end.
func (g *classicGroup) completeJoin() {
	g.gathering = false
	g.m.timers.cancel(&g.deadline)
	for _, mb := range g.oldestFirst() {
		if mb.join == 0 && mb.InstanceID == nil {
			g.m.notify(slog.LevelInfo, "member did not join within the rebalance timeout", "group", g.id, "member", mb.MemberID)
			g.remove(mb)
		}
	}
	switch {
	case g.members.size() == 0:
		g.generation++
		g.protocol = ""
		g.enter(Empty)
		g.storeEmpty()
	case g.joining == 0: // nobody could lead
		g.m.after(&g.deadline, max(g.rebalanceTimeout(), retryDelay), g.completeJoin)
	default:
		g.beginGeneration()
	}
}

// storeEmpty keeps trying, since members that are gone cannot be asked to stay.
// If the broker stops first, they come back and their sessions run out.
func (g *classicGroup) storeEmpty() {
	g.m.store([]record{g.record()}, func(err error) {
		if err != nil {
			g.m.after(&g.deadline, retryDelay, g.storeEmpty)
		}
	})
}

func (g *classicGroup) beginGeneration() {
	members := g.oldestFirst()
	if g.leader == nil || g.leader.join == 0 {
		g.leader = members[slices.IndexFunc(members, func(mb *member) bool { return mb.join != 0 })]
	}
	g.generation++
	g.protocol = g.electProtocol()
	g.enter(CompletingRebalance)
	for _, mb := range members {
		g.answerJoin(mb, g.joinResult(mb), nil)
		mb.isNew = false
		g.setOwesSync(mb, true)
		g.renewSession(mb)
	}
	g.m.after(&g.deadline, g.rebalanceTimeout(), g.expireUnsynced)
}

// electProtocol has each member vote for its favourite among the protocols
// that all support. A tie goes to the choice of the older member.
func (g *classicGroup) electProtocol() string {
	var ballots []string
	votes := map[string]int{}
	for _, mb := range g.oldestFirst() {
		choice := mb.protocols[slices.IndexFunc(mb.protocols, g.allSupport)].Name
		ballots = append(ballots, choice)
		votes[choice]++
	}
	return slices.MaxFunc(ballots, func(a, b string) int { return votes[a] - votes[b] })
}
