package group

// A group changes protocol in one batch, so a crash leaves it of one kind or
// the other. Its offsets are not touched.

import (
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// upgrade turns a classic group with members into a consumer group, in which
// each has what it had and its generation as its epoch.
func (g *classicGroup) upgrade(done func(error)) {
	refuse := func(cause string) {
		done(errcode.New(errcode.GroupIDNotFound, "Cannot upgrade classic group %s to consumer group because %s.", g.id, cause))
	}
	switch settings := &g.m.settings.Consumer; {
	case !settings.Upgrade:
		refuse("online upgrade is disabled")
		return
	case g.protocolType != consumerType:
		refuse("the group does not use the consumer embedded protocol")
		return
	case g.members.size() > settings.MaxSize:
		refuse("the group size exceeds the consumer group maximum size")
		return
	}
	upgraded := &consumerGroup{id: g.id} // only to make records with
	epoch := max(g.generation, firstEpoch)
	records := []record{
		&classicRecord{group: g.id},
		upgraded.record(epochKeyType, "", &epochValue{epoch: epoch}),
		upgraded.record(assignmentKeyType, "", &assignmentValue{epoch: epoch}),
	}
	growthBytes := consumerGroupOverheadBytes
	for _, mb := range g.oldestFirst() {
		converted, err := g.convert(mb)
		if err != nil {
			refuse("the embedded consumer protocol cannot be converted: " + err.Error())
			return
		}
		records = append(records, upgraded.memberRecords(converted)...)
		growthBytes += converted.sizeBytes() - mb.sizeBytes() - len(mb.assignment)
	}
	if err := g.m.admit(g.id, growthBytes); err != nil {
		done(err)
		return
	}
	g.m.storeAndApply(records, func(err error) {
		if err == nil {
			g.m.notify(slog.LevelInfo, "group has moved to the consumer protocol", "group", g.id)
			g.m.consumerGroupOf(g.id).resume()
		}
		done(err)
	})
}

func (g *classicGroup) convert(mb *member) (*consumer, error) {
	s, err := mb.subscription(g.protocol)
	if err != nil {
		return nil, err
	}
	assigned, err := g.m.decodeAssignment(mb.assignment)
	if err != nil {
		return nil, err
	}
	h := holding{epoch: g.generation, previousEpoch: g.generation}
	// A cooperative member keeps what its last assignment took away until it joins again.
	if _, surplus := newPartitionSet(g.m.ownedPartitions(s)).split(assigned.has); len(surplus) > 0 {
		h.progress, h.revoking = unrevoked, h.grant(surplus, g.generation)
	}
	h.assigned = h.grant(assigned, g.generation)
	return &consumer{id: mb.MemberID, consumerProfile: mb.asConsumer(s), holding: h, target: assigned}, nil
}

// downgradeProtocol reports whether the group should become classic once some
// members are gone, and under which protocol. A member that replaces one of
// them gives its protocols as offered.
func (g *consumerGroup) downgradeProtocol(gone []*consumer, offered []Protocol) (string, bool) {
	others, size := g.members.size()-g.classicSize, g.members.size()
	for _, mb := range gone {
		if mb.classic == nil {
			others--
		}
	}
	if offered == nil {
		size -= len(gone)
	}
	if others > 0 || !g.m.settings.Consumer.Downgrade || size > g.m.settings.MaxSize {
		return "", false
	}
	for _, mb := range g.sortedMembers() {
		if offered == nil && mb.classic != nil {
			offered = mb.classic.protocols
		}
	}
	if i := slices.IndexFunc(offered, g.allClassicSupport); i >= 0 {
		return offered[i].Name, true
	}
	return "", false
}

// downgradeWithout converts the group and then has members leave it. They are
// in the classic record, like any that left since a group was last stable, so
// that a restart before the rebalance ends does not strand their partitions.
func (g *consumerGroup) downgradeWithout(leavers []*consumer, protocol string, done func(error)) {
	g.downgrade(protocol, func(classic *classicGroup, err error) {
		if err == nil {
			for _, mb := range leavers {
				classic.remove(classic.members.get(mb.id))
			}
			classic.rebalance("the last member of the consumer protocol is gone")
		}
		done(err)
	})
}

// downgradeFor converts the group for a static member that comes back speaking
// the classic protocol. A settled group carries on without a rebalance.
func (g *consumerGroup) downgradeFor(to ticket, request *JoinRequest, protocol string) {
	s, _ := decodeSubscription(request.Protocols[0].Metadata) // the join has checked it
	settled := g.epoch == g.assignment.epoch && g.hash == g.hashInputs() &&
		slices.Equal(topicSet(s.Topics), topicSet(g.subscription(g.static.get(*request.InstanceID))))
	for _, mb := range g.members.entries {
		current := mb.epoch == g.epoch || mb.epoch == staticLeaveEpoch
		settled = settled && current && mb.progress == reconciled && slices.Equal(mb.assigned.partitionSet, mb.target)
	}
	g.downgrade(protocol, func(classic *classicGroup, err error) {
		if err != nil {
			g.m.answer(to, JoinResult{MemberID: request.MemberID}, err)
			return
		}
		if !settled {
			classic.rebalance("the group has moved to the classic protocol")
		}
		g.m.join(to, request)
	})
}

func (g *consumerGroup) downgrade(protocol string, done func(*classicGroup, error)) {
	value := &kmsg.GroupMetadataValue{
		Version: classicVersion, ProtocolType: consumerType, Protocol: &protocol, CurrentStateTimestamp: g.m.now.UnixMilli(),
	}
	for _, mb := range g.sortedMembers() {
		stored := kmsg.GroupMetadataValueMember{
			MemberID: mb.id, InstanceID: mb.instanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
			RebalanceTimeoutMillis: mb.rebalanceTimeoutMillis, SessionTimeoutMillis: int32(g.sessionTimeout(mb).Milliseconds()),
			Assignment: g.encodeAssignment(mb),
		}
		if mb.classic == nil {
			stored.Subscription = (&subscription{Topics: topicSet(g.subscription(mb))}).AppendTo(nil)
		} else {
			stored.Subscription = (&profile{protocols: mb.classic.protocols}).metadata(protocol)
			// The newest epoch that they know of spares the most members from losing their partitions.
			value.Generation, value.Leader = max(value.Generation, mb.epoch), &mb.id
		}
		value.Members = append(value.Members, stored)
	}
	if value.Leader == nil {
		value.Generation, value.Leader = g.epoch, &value.Members[0].MemberID
	}
	g.m.storeAndApply(append(g.tombstones(), &classicRecord{g.id, value}), func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		g.m.notify(slog.LevelInfo, "group has moved to the classic protocol", "group", g.id)
		classic := g.m.groups.get(g.id).classic
		for _, mb := range classic.oldestFirst() {
			classic.renewSession(mb)
		}
		done(classic, nil)
	})
}
