//go:build conformance

package conformance

import (
	"fmt"
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumer is a member of a KIP-848 group. It names the range assignor, whose
// result follows from the member ids; the uniform assignor has many right answers.
type consumer struct {
	s          session
	group, id  string
	instance   *string
	epoch      int32
	subscribed []string
	// owned is the last assignment received.
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

// consumerGroup returns a group whose assignment is computed within the
// heartbeat that calls for it. By default Kafka does that later, in the background.
func (s session) consumerGroup(base string) string {
	// Only Kafka has the first setting. Waiting for the second covers both.
	s.aside().send(alterIncrementally(groupResource, s.name(base), "consumer.assignor.offload.enable=false")).read()
	if answer := s.aside().do(alterIncrementally(groupResource, s.name(base), "consumer.assignment.interval.ms=0")); !succeeded(answer) {
		s.fail("configure group %s: %v", base, errorCodes(answer))
	}
	return s.name(base)
}

func (s session) consumer(group, id string, topics ...topic) *consumer {
	c := &consumer{s: s.as(id), group: group, id: id, subscribed: []string{}, owned: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}
	for _, t := range topics {
		c.subscribed = append(c.subscribed, t.name)
	}
	return c
}

// delta says that nothing has changed.
func (c *consumer) delta() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: c.group, MemberID: c.id, MemberEpoch: c.epoch, InstanceID: c.instance, RebalanceTimeoutMillis: -1}
}

func (c *consumer) full() *kmsg.ConsumerGroupHeartbeatRequest {
	request := c.acknowledgement()
	request.RebalanceTimeoutMillis, request.SubscribedTopicNames, request.ServerAssignor = longMillis, c.subscribed, new("range")
	return request
}

func (c *consumer) acknowledgement() *kmsg.ConsumerGroupHeartbeatRequest {
	return with(c.delta(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.Topics = c.owned })
}

func (c *consumer) leave(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	return with(c.delta(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.MemberEpoch = epoch })
}

// beat sends a heartbeat and takes in the answer.
func (c *consumer) beat(request *kmsg.ConsumerGroupHeartbeatRequest) (accepted bool) {
	answer := ask[*kmsg.ConsumerGroupHeartbeatResponse](c.s, request)
	if answer.ErrorCode != 0 {
		return false
	}
	if c.epoch = answer.MemberEpoch; answer.MemberID != nil {
		c.id = *answer.MemberID
	}
	if answer.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range answer.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return true
}

func (c *consumer) commit(t topic, partition int32) *kmsg.OffsetCommitRequest {
	return (&member{group: c.group, id: c.id, generation: c.epoch, instance: c.instance}).commit(t, partition, 1)
}

func (c *consumer) offsets(t topic) *kmsg.OffsetFetchRequest {
	return with(t.offsets(c.group, 0), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &c.id, c.epoch })
}

// reconcile gives the members enough heartbeats to revoke and take over.
func reconcile(members ...*consumer) {
	for range 3 {
		for _, c := range members {
			c.beat(c.acknowledgement())
		}
	}
}

var consumerScenarios = []scenario{
	{name: "heartbeats are deltas", run: func(s session) {
		t, u := s.topic("t", 2), s.topic("u", 1)
		for version := range s.versions(kmsg.ConsumerGroupHeartbeat) {
			c := s.consumer(s.consumerGroup(fmt.Sprint("g", version)), "a", t, s.missingTopic())
			if version == 0 {
				c.id = ""
			}
			c.beat(with(c.full(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.ServerAssignor, r.RackID = nil, new("rack") }))
			c.beat(c.delta())
			c.beat(c.acknowledgement())
			c.beat(with(c.full(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.ServerAssignor = nil }))
			c.beat(with(c.delta(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicNames = []string{u.name} }))
			for range s.versions(kmsg.ConsumerGroupDescribe) {
				s.do(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.group, s.name("absent"), ""}, IncludeAuthorizedOperations: true})
			}
			reconcile(c)
			s.do(c.leave(-1))
			s.do(c.delta())
			s.do(describeConsumerGroups(c.group))
		}
	}},
	{name: "heartbeats that are refused", run: func(s session) {
		t := s.topic("t", 1)
		for version := range s.versions(kmsg.ConsumerGroupHeartbeat) {
			c := s.consumer(s.consumerGroup(fmt.Sprint("g", version)), "a", t)
			type request = kmsg.ConsumerGroupHeartbeatRequest
			for range 2 {
				for _, edit := range []func(*request){
					func(r *request) { r.Group = "" },
					func(r *request) { r.MemberID, r.MemberEpoch = "", 1 },
					func(r *request) { r.MemberEpoch = 1 },
					func(r *request) { r.MemberEpoch = -1 },
					func(r *request) { r.MemberEpoch = -2 },
					func(r *request) { r.MemberEpoch, r.InstanceID = -2, new("nobody") },
					func(r *request) { r.MemberEpoch = -3 },
					func(r *request) { r.InstanceID = new("") },
					func(r *request) { r.RackID = new("") },
					func(r *request) { r.RebalanceTimeoutMillis = -1 },
					func(r *request) { r.Topics = nil },
					func(r *request) { r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id}} },
					func(r *request) { r.SubscribedTopicNames = nil },
					func(r *request) { r.ServerAssignor = new("lottery") },
					func(r *request) { r.SubscribedTopicNames, r.SubscribedTopicRegex = nil, new("(") },
				} {
					s.do(with(s.consumer(c.group, "b", t).full(), edit))
				}
				c.beat(c.full())
			}
		}
		s.at(1).do(s.consumer(s.name("g1"), "", t).full())
	}},
	{name: "partitions are revoked before they are reassigned", run: func(s session) {
		t, group := s.topic("t", 4), s.consumerGroup("g")
		a, b := s.consumer(group, "a", t), s.consumer(group, "b", t)
		a.beat(a.full())
		b.beat(b.full())
		s.do(describeConsumerGroups(group))
		before := *a
		a.beat(a.delta())
		b.beat(b.delta())
		s.do(describeConsumerGroups(group))
		s.do(before.acknowledgement())
		lost := *a
		a.beat(a.acknowledgement())
		s.do(lost.acknowledgement())
		s.do(lost.delta())
		s.do(before.acknowledgement())
		s.do(a.leave(a.epoch + 1))
		reconcile(a, b)
		s.at(5).do(&kmsg.ListGroupsRequest{})

		s.do(createPartitions(t.name, 6))
		reconcile(a, b)
		s.do(deleteTopics(t.name))
		reconcile(a, b)
		s.do(describeConsumerGroups(group))
	}},
	{name: "the uniform assignor balances and moves little", run: func(s session) {
		t, u, group := s.topic("t", 5), s.topic("u", 7), s.consumerGroup("g")
		var members []*consumer
		for _, id := range []string{"a", "b", "c", "d"} {
			c := s.consumer(group, id, t, u)
			c.s = s.aside()
			c.beat(with(c.full(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.ServerAssignor = nil }))
			before := owners(members)
			members = append(members, c)
			reconcile(members...)
			shares, moved := map[string]int{}, 0
			for partition, id := range owners(members) {
				if shares[id]++; before[partition] != id {
					moved++
				}
			}
			s.observe("partitions moved, and the shares", []int{moved, shares["a"], shares["b"], shares["c"], shares["d"]})
		}
	}},
	{name: "the broker resolves a regular expression", run: func(s session) {
		s.since(kmsg.ConsumerGroupHeartbeat, 1)
		s.topic("in-1", 1)
		s.topic("in-2", 2)
		s.topic("in-22", 1)
		c := s.consumer(s.consumerGroup("g"), "a")
		c.s = s.aside()
		c.beat(with(c.full(), func(r *kmsg.ConsumerGroupHeartbeatRequest) {
			r.SubscribedTopicRegex = new(regexp.QuoteMeta(s.prefix) + `in-\d`)
		}))
		s.await("the expression is resolved", func() bool { return c.beat(c.acknowledgement()) && len(c.owned) > 0 })
		member := ask[*kmsg.ConsumerGroupDescribeResponse](s.aside(), describeConsumerGroups(c.group)).Groups[0].Members[0]
		member.MemberEpoch = 0 // depends on how many steps the resolution took
		s.observe("the member", member)
	}},
	{name: "a static consumer keeps its partitions", run: func(s session) {
		t, group := s.topic("t", 2), s.consumerGroup("g")
		a, b, successor := s.consumer(group, "a", t), s.consumer(group, "b", t), s.consumer(group, "a2", t)
		a.instance, b.instance, successor.instance = new("first"), new("second"), new("first")
		a.beat(a.full())
		b.beat(b.full())
		reconcile(a, b)
		successor.beat(successor.full())
		s.do(with(b.delta(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.InstanceID = a.instance }))
		s.do(a.leave(-2))
		s.do(describeConsumerGroups(group))
		b.beat(b.delta())
		successor.beat(successor.full())
		s.do(a.delta())
		s.at(4).do((&member{group: group, instance: b.instance}).leave())
		reconcile(successor, b)
	}},
	{name: "commits carry the member epoch", run: func(s session) {
		t, group := s.topic("t", 2), s.consumerGroup("g")
		a, b := s.consumer(group, "a", t), s.consumer(group, "b", t)
		a.beat(a.full())
		stale := *a
		b.beat(b.full())
		reconcile(a, b)
		ahead, stranger := *a, *a
		ahead.epoch, stranger.id = a.epoch+1, "stranger"
		p := s.transactionalProducer("p")
		for _, c := range []*consumer{a, &stale, &ahead, &stranger, {group: group, epoch: -1}} {
			for partition := range t.partitions {
				s.at(8).do(c.commit(t, partition))
				s.at(9).do(c.commit(t, partition))
				s.at(10).do(c.commit(t, partition))
				s.at(5).do(with(p.commitOffset(group, t, partition, 1), func(r *kmsg.TxnOffsetCommitRequest) { r.MemberID, r.Generation = c.id, c.epoch }))
			}
			s.at(9).do(c.offsets(t))
		}
		s.do(t.deleteOffsets(group, 0))
		s.do(deleteGroups(group))
	}},
	{name: "each describe call refuses the other kind of group", run: func(s session) {
		t := s.topic("t", 1)
		classic, _ := s.stablePair(s.name("classic"))
		c := s.consumer(s.consumerGroup("modern"), "c", t)
		c.beat(c.full())
		s.do(describeConsumerGroups(classic.group))
		for range s.versions(kmsg.DescribeGroups) {
			s.do(describeGroups(c.group))
		}
		for range s.versions(kmsg.ListGroups) {
			s.do(&kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}})
		}
		s.do(c.leave(-1))
		s.member(c.group, "m").join()
		s.do(describeConsumerGroups(c.group))
	}},
	{name: "a live classic group moves to KIP-848 and back", run: func(s session) {
		t, group := s.topic("t", 2), s.consumerGroup("g")
		s.knowInstances()
		m, c := s.member(group, "old"), s.consumer(group, "new", t)
		static(m)
		c.instance, m.metadata = new("zz"), subscription("", t.name)
		m.join()
		all := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1}}}}
		s.do(with(m.syncRequest(m), func(r *kmsg.SyncGroupRequest) { r.GroupAssignment[0].MemberAssignment = all.AppendTo(nil) }))

		c.beat(c.full())
		s.at(1).do(describeConsumerGroups(group))
		s.do(m.heartbeat())
		m.finishJoin(m.s.send(m.joinRequest()))
		s.do(m.syncRequest())
		s.do(m.heartbeat())
		s.do(m.commit(t, 0, 1))
		reconcile(c)
		s.at(1).do(describeConsumerGroups(group))
		s.do(c.leave(-1))
		s.do(m.heartbeat())
		m.join()
		s.do(describeGroups(group))
	}},
}

type ownedPartition struct {
	topic [16]byte
	index int32
}

func owners(members []*consumer) map[ownedPartition]string {
	all := map[ownedPartition]string{}
	for _, c := range members {
		for _, t := range c.owned {
			for _, index := range t.Partitions {
				all[ownedPartition{t.TopicID, index}] += c.id // two owners make a name that nobody has
			}
		}
	}
	return all
}
