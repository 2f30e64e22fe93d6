package group

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// newMemberTimeout ends the first join of a member whose client has long given
// up on it. Such a member cannot heartbeat, so its session does not apply.
const newMemberTimeout = 5 * time.Minute

// memberIDSuffixBytes is the length of the dash and UUID that end a member id.
const memberIDSuffixBytes = 37

// check finds the faults of a request that need no group to tell.
func (r *JoinRequest) check(settings *config.Groups) error {
	if err := checkGroupID(r.Group); err != nil {
		return err
	}
	if r.SessionTimeout < settings.MinSessionTimeout || r.SessionTimeout > settings.MaxSessionTimeout {
		return errcode.New(errcode.InvalidSessionTimeout, "the session timeout of %v is outside %v to %v",
			r.SessionTimeout, settings.MinSessionTimeout, settings.MaxSessionTimeout)
	}
	if len(r.memberIDPrefix())+memberIDSuffixBytes > maxStringBytes {
		return errcode.New(errcode.InvalidRequest, "the client id or instance id is too long to make a member id from")
	}
	err := cmp.Or(checkStorable("group id", r.Group), checkStorable("client id", r.ClientID), checkStorable("protocol type", r.ProtocolType))
	for _, protocol := range r.Protocols {
		err = cmp.Or(err, checkStorable("protocol name", protocol.Name))
	}
	return err
}

func (r *JoinRequest) memberIDPrefix() string {
	if r.InstanceID != nil {
		return *r.InstanceID
	}
	return r.ClientID
}

// profile copies what the request says about its sender.
func (r *JoinRequest) profile(memberID string) profile {
	return profile{
		Identity: Identity{strings.Clone(memberID), cloneOptional(r.InstanceID)},
		clientID: strings.Clone(r.ClientID), clientHost: strings.Clone(r.ClientHost),
		sessionTimeout: r.SessionTimeout, rebalanceTimeout: r.RebalanceTimeout,
		protocols: cloneDistinct(r.Protocols),
	}
}

func cloneOptional(s *string) *string {
	if s == nil {
		return nil
	}
	return new(strings.Clone(*s))
}

func cloneDistinct(protocols []Protocol) []Protocol {
	var distinct []Protocol
	seen := map[string]bool{}
	for _, protocol := range protocols {
		if !seen[protocol.Name] {
			seen[protocol.Name] = true
			distinct = append(distinct, Protocol{strings.Clone(protocol.Name), bytes.Clone(protocol.Metadata)})
		}
	}
	return distinct
}

// join answers with a JoinResult, at once or when the rebalance has gathered its members.
func (m *machine) join(to ticket, request *JoinRequest) {
	refuse := func(err error) { m.answer(to, JoinResult{MemberID: request.MemberID}, err) }
	var records []record
	switch g := m.groups.get(request.Group); {
	case g != nil && g.consumer == nil:
		if err := g.classic.join(to, request); err != nil {
			refuse(err)
		}
		return
	case g != nil && !g.isEmpty():
		g.consumer.classicJoin(to, request)
		return
	case request.MemberID != "":
		refuse(errUnknownMember)
		return
	case g != nil:
		records = g.consumer.tombstones()
	default:
		if err := m.admit(request.Group, groupBytes(request.Group)); err != nil {
			refuse(err)
			return
		}
	}
	m.storeAndApply(append(records, newGroupRecord(request.Group, m.now)), func(err error) {
		if err != nil {
			refuse(err)
			return
		}
		m.join(to, request)
	})
}

// join either returns an error or takes on the duty to answer.
func (g *classicGroup) join(to ticket, request *JoinRequest) error {
	if mb := g.members.get(request.MemberID); !g.hasRoomFor(mb) {
		g.turnAway(to, request.MemberID)
		return nil
	}
	if !g.accepts(request.ProtocolType, request.Protocols) {
		return errInconsistentProtocol
	}
	if request.MemberID == "" {
		return g.joinWithoutID(to, request)
	}
	if request.InstanceID == nil && g.pending.get(request.MemberID) != nil {
		return g.admit(to, request.ProtocolType, request.profile(request.MemberID))
	}
	return g.rejoin(to, request)
}

// hasRoomFor applies group.max.size to a member, which is nil if it is not one
// yet. A rebalance keeps the first to join, which shrinks a group that is over.
func (g *classicGroup) hasRoomFor(mb *member) bool {
	if g.state == PreparingRebalance {
		return (mb != nil && mb.join != 0) || g.joining < g.m.settings.MaxSize
	}
	return mb != nil || g.members.size() < g.m.settings.MaxSize
}

func (g *classicGroup) turnAway(to ticket, memberID string) {
	g.m.answer(to, JoinResult{}, errcode.New(errcode.GroupMaxSizeReached,
		"the group has the %d members that group.max.size allows", g.m.settings.MaxSize))
	if mb := g.members.get(memberID); mb != nil {
		g.remove(mb)
	}
	g.removePending(memberID)
	g.completeJoinIfAllJoined()
}

func (g *classicGroup) accepts(protocolType string, protocols []Protocol) bool {
	if g.state == Empty {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == g.protocolType && slices.ContainsFunc(protocols, g.allSupport)
}

func (g *classicGroup) allSupport(protocol Protocol) bool {
	return g.supporters.get(protocol.Name) == g.members.size()
}

func (g *classicGroup) joinWithoutID(to ticket, request *JoinRequest) error {
	id := request.memberIDPrefix() + "-" + g.m.newUUID()
	switch {
	case request.InstanceID != nil && g.static.get(*request.InstanceID) != nil:
		return g.replaceStatic(to, request, id)
	case request.InstanceID == nil && request.RequireMemberID:
		return g.addPending(to, id, request.SessionTimeout)
	}
	return g.admit(to, request.ProtocolType, request.profile(id))
}

func (g *classicGroup) addPending(to ticket, id string, sessionTimeout time.Duration) error {
	if err := g.m.admit(g.id, pendingBytes(id)); err != nil {
		return err
	}
	expiry := new(timer)
	g.pending.put(id, expiry)
	g.m.charge(pendingBytes(id))
	g.m.after(expiry, sessionTimeout, func() {
		g.removePending(id)
		g.completeJoinIfAllJoined()
	})
	g.m.answer(to, JoinResult{MemberID: id}, errMemberIDRequired)
	return nil
}

// removePending reports whether the id was pending.
func (g *classicGroup) removePending(id string) bool {
	expiry := g.pending.get(id)
	if expiry == nil {
		return false
	}
	g.m.timers.cancel(expiry)
	g.pending.remove(id)
	g.m.charge(-pendingBytes(id))
	return true
}

func (g *classicGroup) admit(to ticket, protocolType string, p profile) error {
	if err := g.m.admit(g.id, p.sizeBytes()+len(protocolType)-len(g.protocolType)); err != nil {
		return err
	}
	g.removePending(p.MemberID)
	g.setProtocolType(protocolType)
	mb := g.add(p)
	mb.isNew = true
	g.parkJoin(mb, to)
	g.expireAfter(mb, newMemberTimeout)
	g.rebalance("member " + mb.MemberID + " joined")
	return nil
}

func (g *classicGroup) rejoin(to ticket, request *JoinRequest) error {
	mb, err := g.find(request.Identity)
	if err != nil {
		return err
	}
	updated := mb.updatedBy(request)
	// A member that asks for nothing new has only missed its answer. But the
	// leader of a stable group rejoins when it wants to assign afresh.
	repeats := g.state == CompletingRebalance || (g.state == Stable && mb != g.leader)
	if repeats && slices.EqualFunc(mb.protocols, updated.protocols, sameProtocol) {
		g.m.answer(to, g.joinResult(mb), nil)
		return nil
	}
	if err := g.m.admit(g.id, updated.sizeBytes()-mb.sizeBytes()); err != nil {
		return err
	}
	g.setProfile(mb, updated)
	g.parkJoin(mb, to)
	g.rebalance("member " + mb.MemberID + " joined again")
	return nil
}

// updatedBy returns the profile with the parts that a later join may change.
func (p *profile) updatedBy(request *JoinRequest) profile {
	updated := *p
	updated.sessionTimeout, updated.rebalanceTimeout = request.SessionTimeout, request.RebalanceTimeout
	updated.protocols = cloneDistinct(request.Protocols)
	return updated
}

func sameProtocol(a, b Protocol) bool {
	return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
}

func (g *classicGroup) parkJoin(mb *member, to ticket) {
	g.answerJoin(mb, JoinResult{MemberID: mb.MemberID}, errRebalancing) // one that its client gave up on
	mb.join = to
	g.joining++
}

// answerJoin answers the member's parked join, if it has one.
func (g *classicGroup) answerJoin(mb *member, result JoinResult, err error) {
	if mb.join != 0 {
		g.m.answer(mb.join, result, err)
		mb.join = 0
		g.joining--
	}
}

func (g *classicGroup) joinResult(mb *member) JoinResult {
	result := JoinResult{
		MemberID: mb.MemberID, LeaderID: g.leader.MemberID, Generation: g.generation,
		ProtocolType: g.protocolType, Protocol: g.protocol,
	}
	if mb == g.leader {
		result.Members = g.describeMembers(true)
	}
	return result
}
