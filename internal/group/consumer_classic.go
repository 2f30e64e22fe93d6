package group

// Members that speak the classic protocol inside a consumer group. None of them
// leads: a join stands for a heartbeat, a sync fetches its result, and the
// generation is the member's own epoch.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var errInconsistentProtocol = errcode.New(errcode.InconsistentGroupProtocol,
	"a member needs the group's protocol type and a protocol that all its members support")

// classicJoin answers with a JoinResult, without waiting for other members.
func (g *consumerGroup) classicJoin(to ticket, request *JoinRequest) {
	refuse := func(err error) { g.m.answer(to, JoinResult{MemberID: request.MemberID}, err) }
	v := visit{Identity: request.Identity, joins: request.MemberID == "" || request.InstanceID == nil}
	if v.MemberID == "" {
		v.MemberID = g.m.newUUID()
	}
	former, err := g.identify(&v)
	if err = cmp.Or(g.checkClassicJoin(request, v.MemberID), err); err != nil {
		refuse(err)
		return
	}
	if request.MemberID == "" && request.InstanceID == nil && request.RequireMemberID {
		g.m.answer(to, JoinResult{MemberID: v.MemberID}, errMemberIDRequired)
		return
	}
	subscription, err := decodeSubscription(request.Protocols[0].Metadata)
	if err != nil {
		refuse(errcode.New(errcode.InconsistentGroupProtocol, "the member's metadata is not a consumer's subscription: %v", err))
		return
	}
	if former != nil && former.id != v.MemberID {
		if protocol, ok := g.downgradeProtocol([]*consumer{former}, request.Protocols); ok {
			g.downgradeFor(to, request, protocol)
			return
		}
	}
	p := request.profile(v.MemberID)
	v.owned = g.m.ownedPartitions(subscription)
	v.update = func(before consumerProfile) consumerProfile {
		after := p.asConsumer(subscription)
		after.instanceID = cmp.Or(after.instanceID, before.instanceID)
		return after
	}
	g.serve(&v, former, func(mb *consumer, err error) {
		if mb != nil {
			g.renewSession(mb)
		}
		if err != nil {
			refuse(err)
			return
		}
		g.evictAfter(&mb.deadline, request.RebalanceTimeout, mb, "it did not sync within the rebalance timeout")
		g.m.answer(to, JoinResult{MemberID: mb.id, Generation: mb.epoch, ProtocolType: consumerType, Protocol: mb.classic.protocols[0].Name}, nil)
	})
}

func (g *consumerGroup) checkClassicJoin(request *JoinRequest, memberID string) error {
	if settings := &g.m.settings.Consumer; !settings.Upgrade && !settings.Downgrade {
		return errcode.New(errcode.InconsistentGroupProtocol, "the group uses the consumer protocol, and group.consumer.migration.policy is disabled")
	}
	if request.ProtocolType != consumerType || !slices.ContainsFunc(request.Protocols, g.allClassicSupport) {
		return errInconsistentProtocol
	}
	return checkStorable("member id", memberID)
}

func (g *consumerGroup) allClassicSupport(protocol Protocol) bool {
	return g.supporters.get(protocol.Name) == g.classicSize
}

// findClassic finds the sender of a sync or a heartbeat.
func (g *consumerGroup) findClassic(who Identity, generation int32) (*consumer, error) {
	mb, err := g.find(who)
	switch {
	case err != nil:
		return nil, err
	case mb.classic == nil:
		return nil, errcode.New(errcode.UnknownMemberID, "the member does not speak the classic protocol")
	}
	return mb, mb.checkCurrent(generation)
}

func (g *consumerGroup) classicSync(request *SyncRequest) (SyncResult, error) {
	mb, err := g.findClassic(request.Identity, request.Generation)
	if err != nil {
		return SyncResult{}, err
	}
	protocol := mb.classic.protocols[0]
	if err := request.checkProtocol(consumerType, protocol.Name); err != nil {
		return SyncResult{}, err
	}
	// One that must revoke is behind by design, and learns from this answer what to keep.
	if mb.epoch < g.assignment.epoch && mb.progress != unrevoked {
		return SyncResult{}, g.demandJoin(mb)
	}
	g.renewSession(mb)
	g.m.timers.cancel(&mb.deadline)
	return SyncResult{ProtocolType: consumerType, Protocol: protocol.Name, Assignment: g.encodeAssignment(mb)}, nil
}

func (g *consumerGroup) classicHeartbeat(request *HeartbeatRequest) error {
	mb, err := g.findClassic(request.Identity, request.Generation)
	if err != nil {
		return err
	}
	g.renewSession(mb)
	// No other member may be there to notice a change. A later heartbeat sees the outcome.
	inTurn(func(error) {}, g.advanceEpoch, func(done func(error)) { g.assign(false, done) })
	awaited := func(p PartitionID) bool { return !g.isAvailableTo(mb, p) }
	if mb.epoch < g.assignment.epoch || mb.progress == unrevoked || (mb.progress == unreleased && !slices.ContainsFunc(mb.target, awaited)) {
		return g.demandJoin(mb)
	}
	return nil
}

func (g *consumerGroup) demandJoin(mb *consumer) error {
	if !mb.deadline.isSet() {
		g.evictAfter(&mb.deadline, fromMillis(mb.rebalanceTimeoutMillis), mb, "it did not join within the rebalance timeout")
	}
	return errRebalancing
}

// classicLeave answers with one error or nil for each member named. It is also
// how an administrator removes members of either protocol.
func (g *consumerGroup) classicLeave(to ticket, named []Identity) {
	errs := make([]error, len(named))
	var leavers []*consumer
	seen := map[*consumer]bool{}
	for i, who := range named {
		if static := g.static.get(orEmpty(who.InstanceID)); who.MemberID == "" && static != nil {
			who.MemberID = static.id
		}
		var mb *consumer
		if mb, errs[i] = g.find(who); mb != nil && !seen[mb] {
			seen[mb], leavers = true, append(leavers, mb)
		}
	}
	if len(leavers) == 0 {
		g.m.answer(to, errs, nil)
		return
	}
	g.evict(leavers, "it left", func(err error) { g.m.answer(to, errs, err) })
}

func (p *profile) asConsumer(s *subscription) consumerProfile {
	converted := consumerProfile{
		instanceID: p.InstanceID, clientID: p.clientID, clientHost: p.clientHost, topics: topicSet(s.Topics),
		rebalanceTimeoutMillis: int32(p.rebalanceTimeout.Milliseconds()),
		classic:                &classicProfile{int32(p.sessionTimeout.Milliseconds()), p.protocols},
	}
	if rack := orEmpty(s.Rack); rack != "" {
		converted.rackID = new(strings.Clone(rack))
	}
	return converted
}
