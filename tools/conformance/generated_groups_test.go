//go:build conformance

package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxMembers = 4

// classicModel takes a group through rebalances, and probes it in every state.
// The first member leads. It leaves last, since Kafka picks a successor by hash.
type classicModel struct {
	session
	topic   topic
	group   string
	members []*member
	joined  int
}

func generateClassicGroup(s session) {
	m := &classicModel{session: s, topic: s.topic("t", 2), group: s.name("g")}
	if s.oneIn(2) {
		s.knowInstances()
	}
	s.act(generatedSteps/8, m.add, m.add, m.remove, m.rejoin, m.restart)
}

func (m *classicModel) add() {
	if len(m.members) == maxMembers {
		return
	}
	m.joined++
	newcomer := m.member(m.group, fmt.Sprint("m", m.joined))
	if m.ranges[kmsg.JoinGroup].min >= 5 && m.oneIn(2) {
		static(newcomer)
	}
	newcomer.metadata = subscription(newcomer.s.clientID, m.topic.name)
	m.members = append(m.members, newcomer)
	m.rebalance(newcomer)
}

func (m *classicModel) remove() {
	if len(m.members) == 0 {
		return
	}
	at := min(len(m.members)-1, 1+m.random.IntN(maxMembers))
	m.do(m.members[at].leave())
	m.members = slices.Delete(m.members, at, at+1)
	m.rebalance(nil)
}

// rejoin changes a member's metadata, which starts a rebalance.
func (m *classicModel) rejoin() {
	if len(m.members) > 0 {
		m.joined++
		changed := pick(m.session, m.members...)
		changed.metadata = subscription(fmt.Sprint("change ", m.joined), pick(m.session, m.topic.name, "other"))
		m.rebalance(changed)
	}
}

// restart brings a static member back without its id.
func (m *classicModel) restart() {
	if len(m.members) == 0 {
		return
	}
	if restarted := pick(m.session, m.members...); restarted.instance != nil {
		old := *restarted
		restarted.id = ""
		restarted.join()
		m.do(restarted.syncRequest())
		m.do(old.heartbeat())
		m.probe(true)
	}
}

// rebalance goes from the request that starts one, if it is a join, to the stable state.
func (m *classicModel) rebalance(first *member) {
	sent := map[*member]pending{}
	if first != nil {
		sent[first] = first.beginJoin()
	}
	if len(sent) < len(m.members) || len(m.members) == 0 {
		if len(m.members) > 0 {
			m.awaitState(m.group, "PreparingRebalance")
		}
		m.probe(true)
	}
	if len(m.members) == 0 {
		return
	}
	for _, i := range m.random.Perm(len(m.members)) {
		if next := m.members[i]; next != first {
			sent[next] = next.beginJoin()
		}
	}
	for _, joined := range m.members {
		joined.finishJoin(sent[joined])
	}
	m.probe(false)
	syncAll(m.members[0], slices.Clone(m.members[1:])...)
	m.probe(true)
}

// probe sends requests that neither wait nor change the state.
func (m *classicModel) probe(maySync bool) {
	s := m.session
	someone := func() *member {
		posing := member{group: m.group, generation: -1, protocols: []string{"range"}}
		if len(m.members) > 0 && !s.oneIn(8) {
			posing = *pick(s, m.members...)
		}
		posing.id = mostly(s, posing.id, "stranger")
		posing.instance = mostly(s, posing.instance, nil, new("instance-m1"))
		posing.generation += mostly[int32](s, 0, -1, 1)
		return &posing
	}
	s.act(5,
		func() { s.do(someone().heartbeat()) },
		func() {
			if maySync {
				s.do(someone().syncRequest())
			}
		},
		func() {
			t, index := s.somePartition(m.topic)
			s.do(someone().commit(t, index, s.random.Int64N(100)))
		},
		func() { s.do(pick(s, m.topic.offsets(m.group, 0, 1), m.topic.offsets(m.group, 1, 2))) },
		func() {
			s.do(pick[kmsg.Request](s, describeGroups(m.group), &kmsg.ListGroupsRequest{}, deleteGroups(m.group)))
		},
		func() {
			// See joiningSubscriber.
			if ask[*kmsg.DescribeGroupsResponse](s, describeGroups(m.group)).Groups[0].State != "PreparingRebalance" {
				s.do(m.topic.deleteOffsets(m.group, 0))
			}
		},
	)
}

func generateConsumerGroup(s session) {
	topics, group := []topic{s.topic("t", 3), s.topic("u", 4)}, s.consumerGroup("g")
	var members []*consumer
	joined := 0
	join := func() {
		if len(members) < maxMembers {
			joined++
			c := s.consumer(group, fmt.Sprintf("m%02d", joined), topics[:1+s.random.IntN(2)]...)
			if c.beat(c.full()) {
				members = append(members, c)
			}
		}
	}
	// withMember forgets a member that has left or was fenced.
	withMember := func(action func(*consumer) (stays bool)) func() {
		return func() {
			if len(members) == 0 {
				join()
			} else if at := s.random.IntN(len(members)); !action(members[at]) {
				s.do(members[at].leave(-1))
				members = slices.Delete(members, at, at+1)
			}
		}
	}
	beat := withMember(func(c *consumer) bool {
		request := pick(s, c.delta(), c.acknowledgement(), c.acknowledgement(), c.full())
		if s.oneIn(12) {
			request.MemberEpoch = max(request.MemberEpoch+pick[int32](s, -1, 1), 1)
		}
		return c.beat(request)
	})
	s.act(generatedSteps,
		join, beat, beat, beat, beat, beat, beat,
		withMember(func(*consumer) bool { return !s.oneIn(2) }),
		withMember(func(c *consumer) bool {
			c.subscribed = pick(s, []string{}, []string{topics[1].name}, []string{topics[0].name, topics[1].name})
			return c.beat(c.full())
		}),
		withMember(func(c *consumer) bool {
			posing := *c
			posing.epoch += mostly[int32](s, 0, -1, -1, 1)
			t, index := s.somePartition(topics...)
			s.at(9).do(pick[kmsg.Request](s, posing.commit(t, index), posing.offsets(t)))
			return true
		}),
		func() { s.do(pick[kmsg.Request](s, describeConsumerGroups(group), &kmsg.ListGroupsRequest{})) },
	)
}
