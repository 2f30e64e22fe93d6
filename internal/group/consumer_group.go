package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// consumerType names the consumer protocol in listings. It is also the
// protocol type of classic members that consume topics.
const consumerType = "consumer"

// firstEpoch is that of a group to which nothing has happened.
const firstEpoch = 1

// consumerGroup is the membership of a group that the coordinator assigns for
// (KIP-848). Three epochs follow one another:
//
//	epoch             rises when a subscription or a subscribed topic changes
//	assignment.epoch  catches up when each member has been given a target
//	a member's epoch  catches up when it has let go of all that is not in its target
//
// All but timers and hints is stored, and changes only by applying a record.
type consumerGroup struct {
	m  *machine
	id string
	epochValue
	assignment assignmentValue

	members table[string, *consumer]
	static  table[string, *consumer] // by instance id
	// holders counts who holds each partition. It is above one only if a classic
	// leader handed a partition out twice before the upgrade.
	holders     table[PartitionID, int32]
	subscribers table[string, int]      // by topic name, regular expressions aside
	patterns    table[string, *pattern] // by regular expression
	supporters  table[string, int]      // by classic protocol
	classicSize int                     // how many members speak the classic protocol

	// checkedAt is one above the machine's topicsVersion when the hash was last found
	// right, or 0 if a subscription has changed since.
	checkedAt uint64
}

// consumer is a member of a consumer group.
type consumer struct {
	id string
	consumerProfile
	holding
	target     partitionSet
	topicsHash int64

	session timer
	// deadline ends the wait for a revocation, or for a classic member's join or sync.
	deadline timer
}

// consumerProfile is what a member says about itself. Nothing that it points to ever changes.
type consumerProfile struct {
	instanceID, rackID, assignor *string
	clientID, clientHost         string
	topics                       []string // sorted, without repeats
	regex                        string   // empty for none
	rebalanceTimeoutMillis       int32
	classic                      *classicProfile // nil unless it speaks the classic protocol
}

type classicProfile struct {
	sessionTimeoutMillis int32
	protocols            []Protocol // with distinct names, and at least one
}

// progress is how far a member is from its target. The numbers are stored.
type progress int8

const (
	reconciled progress = 0
	unrevoked  progress = 1 // it must give partitions up
	unreleased progress = 2 // it waits for others to
)

// holding is what a member may be consuming.
type holding struct {
	epoch, previousEpoch int32
	progress             progress
	assigned, revoking   grants
}

// grants are partitions, each with the member epoch in which it was handed over.
type grants struct {
	partitionSet
	epochs []int32
}

// grantedIn returns the epoch from which a member has held a partition, if it does.
func (h *holding) grantedIn(p PartitionID) (int32, bool) {
	for _, held := range []*grants{&h.assigned, &h.revoking} {
		if i, found := slices.BinarySearchFunc(held.partitionSet, p, comparePartitionIDs); found {
			return held.epochs[i], true
		}
	}
	return 0, false
}

// grant dates partitions from when h got them, or else from epoch.
func (h *holding) grant(partitions partitionSet, epoch int32) grants {
	granted := grants{partitions, exact(slices.Repeat([]int32{epoch}, len(partitions)))}
	for i, p := range partitions {
		if since, held := h.grantedIn(p); held {
			granted.epochs[i] = since
		}
	}
	return granted
}

func (h *holding) held() []PartitionID {
	return slices.Concat(h.assigned.partitionSet, h.revoking.partitionSet)
}

// consumerGroupOf returns nil unless the id stands for a consumer group.
func (m *machine) consumerGroupOf(id string) *consumerGroup {
	if g := m.groups.get(id); g != nil {
		return g.consumer
	}
	return nil
}

func (m *machine) ensureConsumerGroup(id string) *consumerGroup {
	g := m.ensureGroup(id)
	if g.consumer == nil {
		g.consumer = &consumerGroup{m: m, id: g.id, epochValue: epochValue{epoch: firstEpoch}, assignment: assignmentValue{epoch: firstEpoch}}
		m.charge(consumerGroupOverheadBytes)
	}
	return g.consumer
}

func (m *machine) removeConsumerGroup(g *consumerGroup) {
	for _, mb := range g.members.entries {
		g.remove(mb)
	}
	for _, p := range g.patterns.entries {
		g.setMatches(p.regex, nil)
	}
	m.charge(-consumerGroupOverheadBytes)
	m.groups.get(g.id).consumer = nil
	m.removeIfBare(g.id)
}

func (g *consumerGroup) ensureMember(id string) *consumer {
	mb := g.members.get(id)
	if mb == nil {
		mb = &consumer{id: strings.Clone(id)}
		g.members.put(mb.id, mb)
		g.m.charge(mb.sizeBytes())
	}
	return mb
}

func (g *consumerGroup) remove(mb *consumer) {
	g.setProfile(mb, consumerProfile{})
	g.setHolding(mb, holding{})
	g.m.timers.cancel(&mb.session)
	g.m.timers.cancel(&mb.deadline)
	g.members.remove(mb.id)
	g.m.charge(-mb.sizeBytes())
}

func (g *consumerGroup) setProfile(mb *consumer, p consumerProfile) {
	// Counting up first keeps a pattern that both profiles name.
	g.countProfile(&p, 1)
	g.countProfile(&mb.consumerProfile, -1)
	if mb.instanceID != nil && g.static.get(*mb.instanceID) == mb {
		g.static.remove(*mb.instanceID)
	}
	if p.instanceID != nil {
		g.static.put(*p.instanceID, mb)
	}
	g.m.charge(p.sizeBytes() - mb.consumerProfile.sizeBytes())
	mb.consumerProfile, mb.topicsHash, g.checkedAt = p, hashOf(p.topics...), 0
}

func (g *consumerGroup) countProfile(p *consumerProfile, delta int) {
	for _, topic := range p.topics {
		count(&g.subscribers, topic, delta)
	}
	if p.regex != "" {
		g.changePattern(p.regex, func(matched *pattern) { matched.subscribers += delta })
	}
	if p.classic != nil {
		g.classicSize += delta
		for _, protocol := range p.classic.protocols {
			count(&g.supporters, protocol.Name, delta)
		}
	}
}

func (g *consumerGroup) setHolding(mb *consumer, h holding) {
	for _, p := range h.held() {
		count(&g.holders, p, 1)
	}
	for _, p := range mb.held() {
		count(&g.holders, p, -1)
	}
	before := mb.sizeBytes()
	mb.holding = h
	g.m.charge(mb.sizeBytes() - before)
}

func (g *consumerGroup) setTarget(mb *consumer, target partitionSet) {
	before := mb.sizeBytes()
	mb.target = target
	g.m.charge(mb.sizeBytes() - before)
}

func (g *consumerGroup) sortedMembers() []*consumer {
	return slices.SortedFunc(maps.Values(g.members.entries), func(a, b *consumer) int { return cmp.Compare(a.id, b.id) })
}

// find returns the member, unless it is unknown or a newer one has taken its instance id.
func (g *consumerGroup) find(who Identity) (*consumer, error) {
	if who.InstanceID == nil {
		if mb := g.members.get(who.MemberID); mb != nil {
			return mb, nil
		}
		return nil, errcode.New(errcode.UnknownMemberID, "Member %.200s is not a member of group %.200s.", who.MemberID, g.id)
	}
	switch mb := g.static.get(*who.InstanceID); {
	case mb == nil:
		return nil, errUnknownMember
	case mb.id != who.MemberID:
		return nil, errFenced
	default:
		return mb, nil
	}
}

func (g *consumerGroup) state() State {
	switch {
	case g.members.size() == 0:
		return Empty
	case g.epoch > g.assignment.epoch:
		return Assigning
	}
	for _, mb := range g.members.entries {
		if mb.progress != reconciled || mb.epoch != g.assignment.epoch {
			return Reconciling
		}
	}
	return Stable
}

func (g *consumerGroup) summary() Summary {
	return Summary{Group: g.id, Type: consumerType, ProtocolType: consumerType, State: g.state()}
}

func (m *machine) describeConsumers(groupID string) (ConsumerDescription, error) {
	g := m.consumerGroupOf(groupID)
	switch {
	case m.groups.get(groupID) == nil:
		return ConsumerDescription{}, groupNotFound(groupID)
	case g == nil:
		return ConsumerDescription{}, wrongGroupType(groupID, consumerType)
	}
	description := ConsumerDescription{Summary: g.summary(), Epoch: g.epoch, AssignmentEpoch: g.assignment.epoch, Assignor: g.electAssignor()}
	for _, mb := range g.sortedMembers() {
		description.Members = append(description.Members, ConsumerMember{
			Identity: Identity{mb.id, mb.instanceID}, Epoch: mb.epoch, ClientID: mb.clientID, ClientHost: mb.clientHost,
			RackID: mb.rackID, Topics: mb.topics, Regex: mb.regex,
			Assignment: newPartitionSet(mb.assigned.partitionSet, mb.revoking.partitionSet),
			Target:     mb.target, Classic: mb.classic != nil,
		})
	}
	return description, nil
}
