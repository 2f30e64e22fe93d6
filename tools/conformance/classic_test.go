//go:build conformance

package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const memberIDRequiredVersion = 4

// beginJoin sends the JoinGroup that waits for the rest of the group, after
// the one that fetches a member id if that is needed. It returns when the
// group lists the member.
func (m *member) beginJoin() pending {
	s := m.s.at(m.s.chooseVersion(kmsg.JoinGroup))
	s.aside().do(describeGroups(m.group)) // waits for the coordinator to load
	if m.id == "" && m.instance == nil && *s.version >= memberIDRequiredVersion {
		m.id = ask[*kmsg.JoinGroupResponse](s, m.joinRequest()).MemberID
	}
	sent := s.send(m.joinRequest())
	s.awaitGroup(m.group, "lists "+s.clientID, func(g kmsg.DescribeGroupsResponseGroup) bool {
		return slices.ContainsFunc(g.Members, func(listed kmsg.DescribeGroupsResponseGroupMember) bool { return listed.ClientID == s.clientID })
	})
	return sent
}

func (m *member) finishJoin(sent pending) {
	if joined := sent.receive().(*kmsg.JoinGroupResponse); joined.ErrorCode == int16(errcode.None) {
		m.id, m.generation = joined.MemberID, joined.Generation
	}
}

func (m *member) join() { m.finishJoin(m.beginJoin()) }

// joinAll takes the members through a rebalance, up to their syncs. The first
// must be one whose join starts it, unless it has begun.
func joinAll(members ...*member) {
	sent := []pending{members[0].beginJoin()}
	if len(members) > 1 {
		members[0].s.awaitState(members[0].group, "PreparingRebalance")
	}
	for _, m := range members[1:] {
		sent = append(sent, m.beginJoin())
	}
	for i, m := range members {
		m.finishJoin(sent[i])
	}
}

// syncAll sends the followers' syncs ahead of the leader's.
func syncAll(leader *member, followers ...*member) {
	var sent []pending
	for _, m := range followers {
		sent = append(sent, m.s.send(m.syncRequest()))
	}
	leader.s.do(leader.syncRequest(append(followers, leader)...))
	for _, p := range sent {
		p.receive()
	}
}

func (s session) awaitState(group, state string) {
	s.awaitGroup(group, "is "+state, func(g kmsg.DescribeGroupsResponseGroup) bool { return g.State == state })
}

// stablePair returns the two members of a stable group.
func (s session) stablePair(group string, prepare ...func(*member)) (leader, follower *member) {
	leader, follower = s.member(group, "a"), s.member(group, "b")
	for _, edit := range prepare {
		edit(leader)
		edit(follower)
	}
	leader.join()
	joinAll(follower, leader)
	syncAll(leader, follower)
	return leader, follower
}

func static(m *member) { m.instance = new("instance-" + m.s.clientID) }

// knowInstances keeps to the versions that carry an instance id.
func (s session) knowInstances() {
	s.since(kmsg.JoinGroup, 5)
	s.since(kmsg.SyncGroup, 3)
	s.since(kmsg.Heartbeat, 3)
	s.since(kmsg.LeaveGroup, 3)
	s.since(kmsg.OffsetCommit, 7)
}

var classicScenarios = []scenario{
	{name: "the two-step join starts at v4", run: func(s session) {
		for version := range s.versions(kmsg.JoinGroup) {
			m := s.member(s.name(fmt.Sprint("g", version)), "a")
			refuse := func() {
				for _, edit := range []func(*kmsg.JoinGroupRequest){
					func(r *kmsg.JoinGroupRequest) { r.Group = "" },
					func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 },
					func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1_800_001 },
					func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" },
					func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "" },
					func(r *kmsg.JoinGroupRequest) { r.Protocols = nil },
				} {
					s.do(with(m.joinRequest(), edit))
				}
			}
			refuse()
			m.join()
			refuse()
			s.do(with(s.member(m.group, "b").joinRequest(), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }))
			s.do(with(s.member(m.group, "b").joinRequest(), func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "sticky" }))
		}
	}},
	{name: "not every rejoin rebalances", run: func(s session) {
		leader, follower := s.stablePair(s.name("g"))
		follower.join()
		s.do(leader.heartbeat())
		joinAll(leader, follower)
		leader.join()
		follower.join()
		syncAll(leader, follower)
		follower.metadata = subscription("changed")
		joinAll(follower, leader)
		syncAll(leader, follower)
		s.do(describeGroups(leader.group))
	}},
	{name: "members vote on the protocol", run: func(s session) {
		a, b, c := s.member(s.name("g"), "a"), s.member(s.name("g"), "b"), s.member(s.name("g"), "c")
		a.protocols, b.protocols, c.protocols = []string{"range", "sticky"}, []string{"own", "sticky", "range"}, []string{"sticky", "range"}
		a.join()
		joinAll(b, c, a)
	}},
	{name: "heartbeats, syncs and commits depend on the state", run: func(s session) {
		t, group := s.topic("t", 1), s.name("g")
		a, b := s.member(group, "a"), s.member(group, "b")
		probe := func(syncToo bool) {
			stale, stranger := *a, *a
			stale.generation, stranger.id = a.generation+1, "stranger"
			for range s.versions(kmsg.Heartbeat) {
				s.do(a.heartbeat())
				s.do(stale.heartbeat())
				s.do(stranger.heartbeat())
			}
			for range s.versions(kmsg.SyncGroup) {
				if s.do(stale.syncRequest()); syncToo {
					s.do(a.syncRequest())
				}
				s.do(stranger.syncRequest())
			}
			s.at(5).do(with(a.syncRequest(), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("other") }))
			s.at(5).do(with(a.syncRequest(), func(r *kmsg.SyncGroupRequest) { r.ProtocolType = nil }))
			s.at(5).do(with(a.syncRequest(), func(r *kmsg.SyncGroupRequest) { r.ProtocolType, r.Protocol = nil, nil }))
			for range s.versions(kmsg.OffsetCommit) {
				s.do(a.commit(t, 0, 1))
				s.do(stale.commit(t, 0, 2))
				s.do(stranger.commit(t, 0, 3))
			}
			for range s.versions(kmsg.DescribeGroups) {
				s.do(describeGroups(group))
			}
		}
		probe(true)
		a.join()
		probe(false)
		syncAll(a)
		probe(true)
		sent := b.beginJoin()
		probe(true)
		a.join()
		b.finishJoin(sent)

		// The leader leaves the follower out.
		parked := b.s.send(b.syncRequest())
		s.do(a.syncRequest(a))
		parked.receive()
		s.do(a.leave())
		s.do(b.leave())
		probe(true)
	}},
	{name: "a rebalance ends the syncs that wait", run: func(s session) {
		leader, follower := s.stablePair(s.name("g"))
		joinAll(leader, follower)
		parked := follower.s.send(follower.syncRequest())
		s.do(leader.leave())
		parked.receive()
		follower.join()
	}},
	{name: "LeaveGroup", run: func(s session) {
		for version := range s.versions(kmsg.LeaveGroup) {
			group := s.name(fmt.Sprint("g", version))
			stranger := &member{group: group, id: "stranger"}
			s.do(stranger.leave())
			s.do((&member{id: "stranger"}).leave())
			leader, follower := s.stablePair(group)
			s.do(stranger.leave())
			s.do(with(follower.leave(), func(r *kmsg.LeaveGroupRequest) {
				r.Members = append(r.Members, stranger.leave().Members[0], kmsg.LeaveGroupRequestMember{InstanceID: new("nobody"), Reason: new("why")})
			}))
			s.do(&kmsg.LeaveGroupRequest{Group: group})
			s.do(leader.heartbeat())
			s.do(leader.leave())
			s.do(describeGroups(group))
		}
	}},
	{name: "static members are replaced quietly", run: func(s session) {
		t := s.topic("t", 1)
		s.knowInstances()
		for version := range s.versions(kmsg.JoinGroup) {
			leader, follower := s.stablePair(s.name(fmt.Sprint("g", version)), static)
			for _, m := range []*member{follower, leader} {
				old := *m
				m.id = ""
				m.join()
				s.do(m.syncRequest())
				s.do(m.heartbeat())
				for _, fenced := range []kmsg.Request{old.heartbeat(), old.syncRequest(), old.joinRequest(), old.commit(t, 0, 1), old.leave()} {
					s.do(fenced)
				}
			}
			s.do(with(leader.heartbeat(), func(r *kmsg.HeartbeatRequest) { r.InstanceID = new("nobody") }))
			s.do(describeGroups(leader.group))
			follower.id = ""
			s.do(follower.leave())
			s.do(leader.heartbeat())
		}
	}},
	{name: "group tools match exact strings", run: func(s session) {
		stable, _ := s.stablePair(s.name("stable"))
		s.member(s.name("completing"), "c").join()
		s.do(s.topic("t", 1).commit(s.name("simple"), 0, 1))
		for range s.versions(kmsg.DescribeGroups) {
			s.do(&kmsg.DescribeGroupsRequest{Groups: []string{stable.group, s.name("simple"), s.name("absent")}, IncludeAuthorizedOperations: true})
			s.do(describeGroups())
		}
		s.expecting(repeatedName).do(describeGroups(stable.group, stable.group))
		for range s.versions(kmsg.ListGroups) {
			for _, request := range []*kmsg.ListGroupsRequest{
				{}, {StatesFilter: []string{"Stable"}}, {StatesFilter: []string{"EMPTY", " completingrebalance "}}, {StatesFilter: []string{"Sleepy"}},
				{TypesFilter: []string{"Classic"}}, {TypesFilter: []string{"consumer"}}, {TypesFilter: []string{"odd"}},
			} {
				s.do(request)
			}
		}
	}},
}
