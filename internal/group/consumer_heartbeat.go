package group

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// check finds the faults of a request that need no group to tell.
func (r *ConsumerHeartbeatRequest) check(settings *config.ConsumerGroups) error {
	if fault := r.fault(); fault != "" {
		return errcode.New(errcode.InvalidRequest, "%s", fault)
	}
	if r.Assignor != nil && !slices.Contains(settings.Assignors, *r.Assignor) {
		return errcode.New(errcode.UnsupportedAssignor, "ServerAssignor %.100s is not supported. Supported assignors: %s.",
			*r.Assignor, strings.Join(settings.Assignors, ", "))
	}
	err := cmp.Or(checkStorable("group id", r.Group), checkStorable("member id", r.MemberID), checkStorable("client id", r.ClientID),
		checkStorable("instance id", orEmpty(r.InstanceID)), checkStorable("rack id", orEmpty(r.RackID)))
	for _, topic := range r.Topics {
		err = cmp.Or(err, checkStorable("topic name", topic))
	}
	if regex := orEmpty(r.Regex); err == nil && regex != "" {
		_, err = compileMatcher(regex)
	}
	return err
}

func (r *ConsumerHeartbeatRequest) fault() string {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	switch joins := r.MemberEpoch == joinEpoch; {
	case blank(&r.MemberID) && (r.ChoosesMemberID || r.MemberEpoch > 0 || r.MemberEpoch == leaveEpoch):
		return "MemberId can't be empty."
	case blank(&r.Group):
		return "GroupId can't be empty."
	case blank(r.InstanceID):
		return "InstanceId can't be empty."
	case blank(r.RackID):
		return "RackId can't be empty."
	case joins && r.RebalanceTimeoutMillis == unchangedTimeout:
		return "RebalanceTimeoutMs must be provided in first request."
	case joins && (r.Owned == nil || len(r.Owned) > 0):
		return "TopicPartitions must be empty when (re-)joining."
	case joins && r.Topics == nil && r.Regex == nil:
		return "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case r.MemberEpoch == staticLeaveEpoch && r.InstanceID == nil:
		return "InstanceId can't be null."
	case r.MemberEpoch < staticLeaveEpoch:
		return "MemberEpoch is invalid."
	}
	return ""
}

// isFull reports whether the client says everything again, as it does after an error.
func (r *ConsumerHeartbeatRequest) isFull() bool {
	return r.RebalanceTimeoutMillis != unchangedTimeout && (r.Topics != nil || r.Regex != nil) && r.Owned != nil
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// topicSet copies names, sorted and without repeats.
func topicSet(names []string) []string {
	set := exact(slices.Compact(slices.Sorted(slices.Values(names))))
	for i := range set {
		set[i] = strings.Clone(set[i])
	}
	return set
}

// update returns the profile with what the request says copied into it.
func (r *ConsumerHeartbeatRequest) update(p consumerProfile) consumerProfile {
	p.instanceID = cmp.Or(cloneOptional(r.InstanceID), p.instanceID)
	p.rackID = cmp.Or(cloneOptional(r.RackID), p.rackID)
	p.assignor = cmp.Or(cloneOptional(r.Assignor), p.assignor)
	p.clientID, p.clientHost, p.classic = strings.Clone(r.ClientID), strings.Clone(r.ClientHost), nil
	if r.RebalanceTimeoutMillis != unchangedTimeout {
		p.rebalanceTimeoutMillis = r.RebalanceTimeoutMillis
	}
	if r.Topics != nil {
		p.topics = topicSet(r.Topics)
	}
	if r.Regex != nil {
		p.regex = strings.Clone(*r.Regex)
	}
	return p
}

// consumerHeartbeat answers with a ConsumerHeartbeatResult.
func (m *machine) consumerHeartbeat(to ticket, request *ConsumerHeartbeatRequest) {
	var result ConsumerHeartbeatResult
	inTurn(func(err error) { m.answer(to, result, err) },
		func(done func(error)) { m.openConsumerGroup(request, done) },
		func(done func(error)) {
			if g := m.consumerGroupOf(request.Group); request.MemberEpoch < 0 {
				result = ConsumerHeartbeatResult{MemberID: request.MemberID, MemberEpoch: request.MemberEpoch}
				g.leave(request, done)
			} else {
				g.heartbeat(request, &result, done)
			}
		})
}

// openConsumerGroup sees to it that the request's group is a consumer group.
// Only a join may create or convert one.
func (m *machine) openConsumerGroup(request *ConsumerHeartbeatRequest, done func(error)) {
	switch g, joins := m.groups.get(request.Group), request.MemberEpoch == joinEpoch; {
	case g != nil && g.consumer != nil:
		done(nil)
	case joins && g == nil:
		m.createConsumerGroup(request.Group, groupBytes(request.Group), nil, done)
	case joins && g.classic.members.size() == 0:
		m.createConsumerGroup(g.id, 0, []record{&classicRecord{group: g.id}}, done)
	case joins:
		g.classic.upgrade(done)
	case g != nil:
		done(wrongGroupType(g.id, consumerType))
	case request.MemberEpoch < 0:
		done(groupNotFound(request.Group))
	default:
		done(errcode.New(errcode.GroupIDNotFound, "Consumer group %s not found.", request.Group))
	}
}

func (m *machine) createConsumerGroup(id string, growthBytes int, records []record, done func(error)) {
	if err := m.admit(id, growthBytes+consumerGroupOverheadBytes+consumerOverheadBytes); err != nil {
		done(err)
		return
	}
	m.storeAndApply(append(records, &consumerRecord{keyType: epochKeyType, group: id, value: &epochValue{epoch: firstEpoch}}), done)
}

func (g *consumerGroup) heartbeat(request *ConsumerHeartbeatRequest, result *ConsumerHeartbeatResult, done func(error)) {
	v := visit{Identity: request.Identity, joins: request.MemberEpoch == joinEpoch, update: request.update, owned: request.Owned}
	if v.MemberID == "" {
		v.MemberID = g.m.newUUID()
	}
	former, err := g.identify(&v)
	switch {
	case err != nil:
	case !v.joins:
		err = former.checkEpoch(request)
	// The same member id again is a client that lost an answer or was fenced.
	case former != nil && former.id != v.MemberID && former.classic == nil && former.epoch != staticLeaveEpoch:
		err = errcode.New(errcode.UnreleasedInstanceID, "member %.200s has instance id %.200s and has not left", former.id, *v.InstanceID)
	}
	if err != nil {
		done(err)
		return
	}
	var known partitionSet
	if former != nil {
		known = former.assigned.partitionSet
	}
	g.serve(&v, former, func(mb *consumer, err error) {
		if mb != nil {
			g.renewSession(mb)
			g.timeRevocation(mb)
			g.lendSight(mb.regex, request.Sight)
		}
		if err == nil {
			*result = ConsumerHeartbeatResult{
				MemberID: mb.id, MemberEpoch: mb.epoch, Assignment: mb.assigned.partitionSet,
				HasAssignment:           request.isFull() || !slices.Equal(known, mb.assigned.partitionSet),
				HeartbeatIntervalMillis: int32(g.m.groupSettings(g.id).HeartbeatInterval.Milliseconds()),
			}
		}
		done(err)
	})
}

// checkEpoch forgives one lost answer: the previous epoch will do if the member
// owns nothing that it should not.
func (mb *consumer) checkEpoch(request *ConsumerHeartbeatRequest) error {
	epoch := request.MemberEpoch
	if epoch == mb.epoch {
		return nil
	}
	foreign := func(p PartitionID) bool { return !mb.assigned.has(p) }
	if epoch < mb.epoch && epoch == mb.previousEpoch && request.Owned != nil && !slices.ContainsFunc(request.Owned, foreign) {
		return nil
	}
	return errcode.New(errcode.FencedMemberEpoch,
		"the member is in epoch %d, not %d; it must give up its partitions and join again", mb.epoch, epoch)
}

// visit is a member's call on a consumer group, in either protocol.
type visit struct {
	Identity
	joins  bool // the member need not be known
	update func(consumerProfile) consumerProfile
	owned  []PartitionID // nil if the member does not say
}

// identify returns the member that a visitor is, or whose place it takes if it
// has come back under another member id. That is nil for a newcomer.
func (g *consumerGroup) identify(v *visit) (*consumer, error) {
	if !v.joins {
		return g.find(v.Identity)
	}
	mb := g.members.get(v.MemberID)
	if v.InstanceID != nil {
		if static := g.static.get(*v.InstanceID); static != nil && mb != nil && static != mb {
			return nil, errFenced
		} else if static != nil {
			return static, nil
		}
	}
	if limit := g.m.settings.Consumer.MaxSize; mb == nil && g.members.size() >= limit {
		return nil, errcode.New(errcode.GroupMaxSizeReached, "the group has the %d members that group.consumer.max.size allows", limit)
	}
	return mb, nil
}

// serve takes in what a member says, brings the group up to date, and moves
// the member towards its target. Even with an error, done gets the member if
// the group has it.
func (g *consumerGroup) serve(v *visit, former *consumer, done func(*consumer, error)) {
	var before consumerProfile
	if former != nil {
		before = former.consumerProfile
	}
	after := v.update(before)
	resubscribed := after.regex != before.regex || !slices.Equal(after.topics, before.topics)
	inTurn(func(err error) { done(g.members.get(v.MemberID), err) },
		func(done func(error)) { g.storeProfile(v, former, &after, done) },
		g.advanceEpoch,
		func(done func(error)) { g.assign(v.joins, done) },
		func(done func(error)) { g.reconcile(g.members.get(v.MemberID), v.owned, resubscribed, done) })
}

func (g *consumerGroup) storeProfile(v *visit, former *consumer, p *consumerProfile, done func(error)) {
	next := consumer{id: v.MemberID, consumerProfile: *p}
	records, formerBytes := []record{g.record(profileKeyType, next.id, p)}, 0
	if former != nil {
		next.holding, next.target, formerBytes = former.holding, former.target, former.sizeBytes()
		switch {
		case former.id != next.id || former.epoch == staticLeaveEpoch:
			next.epoch, next.previousEpoch = joinEpoch, joinEpoch
			records = append(g.memberTombstones(former), g.memberRecords(&next)...)
		case reflect.DeepEqual(&former.consumerProfile, p):
			done(nil)
			return
		}
	}
	if err := g.m.admit(g.id, next.sizeBytes()-formerBytes); err != nil {
		done(err)
		return
	}
	g.m.storeAndApply(records, done)
}
