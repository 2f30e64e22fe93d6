package kafkaapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func listedMembers(response *kmsg.JoinGroupResponse) []string {
	var members []string
	for _, member := range response.Members {
		members = append(members, string(member.ProtocolMetadata)+"/"+textOrNull(member.InstanceID))
	}
	slices.Sort(members)
	return members
}

func TestTheTwoStepJoinStartsAtVersion4(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 9, func(g *wireGroup, version int16) {
		m := g.member(version, "a")
		response := m.tryJoin(m.joinRequest())
		if m.memberID = response.MemberID; !strings.HasPrefix(m.memberID, brokertest.ClientID+"-") {
			g.t.Errorf("member id %q does not start with the client id", m.memberID)
		}
		if version >= 4 {
			g.wantCode("first step", response.ErrorCode, errcode.MemberIDRequired)
			g.want("state between the steps", g.describe(5).State, "Empty")
			response = m.tryJoin(m.joinRequest())
		}
		g.wantCode("join", response.ErrorCode, errcode.None)
		g.want("joined", []any{response.Generation, response.MemberID, response.LeaderID, *response.Protocol}, []any{1, m.memberID, m.memberID, "range"})
		if version >= 7 {
			g.want("protocol type", textOrNull(response.ProtocolType), "test")
		}
	})
}

func TestARefusedJoinHasNoProtocolWhichIsNullFromVersion7(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 9, func(g *wireGroup, version int16) {
		leader, _ := g.stablePair(version)
		noProtocol := map[bool]string{false: "", true: "<null>"}[version >= 7]
		for _, c := range []struct {
			spoil func(*kmsg.JoinGroupRequest)
			want  errcode.Code
		}{
			{func(r *kmsg.JoinGroupRequest) { r.Group = "" }, errcode.InvalidGroupID},
			{func(r *kmsg.JoinGroupRequest) { r.Group += "-missing" }, errcode.UnknownMemberID},
			{func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" }, errcode.UnknownMemberID},
			{func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 }, errcode.InvalidSessionTimeout},
			{func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1_800_001 }, errcode.InvalidSessionTimeout},
			{func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "other" }, errcode.InconsistentGroupProtocol},
			{func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "other" }, errcode.InconsistentGroupProtocol},
			{func(r *kmsg.JoinGroupRequest) { r.Protocols = nil }, errcode.InconsistentGroupProtocol},
			{func(r *kmsg.JoinGroupRequest) { r.Group, r.MemberID, r.ProtocolType = r.Group+"-new", "", "" }, errcode.InconsistentGroupProtocol},
		} {
			request := leader.joinRequest()
			c.spoil(request)
			got := leader.tryJoin(request)
			g.wantCode("join", got.ErrorCode, c.want)
			g.want(c.want.String(), []any{got.Generation, got.MemberID, got.LeaderID, textOrNull(got.Protocol), textOrNull(got.ProtocolType)},
				[]any{-1, request.MemberID, "", noProtocol, "<null>"})
		}
		g.want("state", g.describe(5).State, "Stable")
	})
}

func TestOnlyTheLeaderReceivesTheMemberList(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 9, func(g *wireGroup, version int16) {
		leader := g.member(version, "a")
		toLeader, toFollower := joinBoth(leader, g.member(version, "b"))
		g.want("leader's list", listedMembers(toLeader), []string{"a/<null>", "b/<null>"})
		g.want("follower's answer", []any{toFollower.Generation, toFollower.LeaderID, len(toFollower.Members)}, []any{2, leader.memberID, 0})
		g.want("leader's list when it asks again", listedMembers(leader.join()), listedMembers(toLeader))
	})
}

func TestNotEveryRejoinRebalances(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 9, func(g *wireGroup, version int16) {
		leader, follower := g.stablePair(version)
		g.want("generation after a follower's rejoin", follower.join().Generation, 2)
		g.wantCode("heartbeat", leader.heartbeat(), errcode.None)

		leader.startJoin()
		g.awaitState("PreparingRebalance")
		follower.join()
		g.want("generation after the leader's rejoin", leader.finishJoin().Generation, 3)
		leader.sync()

		follower.metadata = "changed"
		follower.startJoin()
		g.awaitState("PreparingRebalance")
		g.want("members", listedMembers(leader.join()), []string{"a/<null>", "changed/<null>"})
		g.want("generation after new metadata", follower.finishJoin().Generation, 4)
	})
}

func TestTheProtocolWithMostVotesWins(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	offer := func(m *wireMember, names ...string) *kmsg.JoinGroupRequest {
		request := m.joinRequest()
		request.Protocols = nil
		for _, name := range names {
			request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(name)})
		}
		return request
	}
	leader := g.member(3, "")
	leader.memberID = leader.tryJoin(offer(leader, "range", "sticky")).MemberID
	for _, follower := range []*wireMember{g.member(3, ""), g.member(3, "")} {
		follower.own.Send(offer(follower, "unshared", "sticky", "range"))
	}
	brokertest.Eventually(t, "all have joined", func() bool { return len(g.describe(5).Members) == 3 })
	response := leader.tryJoin(offer(leader, "range", "sticky"))
	g.want("protocol", *response.Protocol, "sticky")
	g.want("members", listedMembers(response), slices.Repeat([]string{"sticky/<null>"}, 3))
}

func TestAMemberThatDoesNotRejoinIsDroppedAtTheRebalanceTimeout(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	join := func(m *wireMember) *kmsg.JoinGroupResponse {
		request := m.joinRequest()
		request.RebalanceTimeoutMillis = 100
		return m.tryJoin(request)
	}
	absent := g.member(3, "absent")
	absent.memberID = join(absent).MemberID
	g.want("members", listedMembers(join(g.member(3, "present"))), []string{"present/<null>"})
	g.wantCode("heartbeat", absent.heartbeat(), errcode.UnknownMemberID)
}

func TestStaticMembersAreReplacedQuietly(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 5, 9, func(g *wireGroup, version int16) {
		leader, old := g.staticMember(version, "a"), g.staticMember(version, "b")
		stabilize(leader, old)

		successor := g.staticMember(version, "b")
		response := successor.join()
		g.want("join", []any{response.Generation, response.LeaderID, len(response.Members), response.SkipAssignment}, []any{2, leader.memberID, 0, false})
		if successor.memberID == old.memberID || !strings.HasPrefix(successor.memberID, "b-") {
			g.t.Errorf("member %q was replaced by %q", old.memberID, successor.memberID)
		}
		g.want("assignment", string(successor.sync().MemberAssignment), "for b")
		g.wantCode("leader's heartbeat", leader.heartbeat(), errcode.None)

		g.wantCode("old heartbeat", old.heartbeat(), errcode.FencedInstanceID)
		g.wantCode("old sync", old.sync().ErrorCode, errcode.FencedInstanceID)
		g.wantCode("old join", old.tryJoin(old.joinRequest()).ErrorCode, errcode.FencedInstanceID)
		g.wantCode("old leave", old.leave(), errcode.FencedInstanceID)
	})
}

func TestAReturningStaticLeaderIsKeptFromAssigning(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 5, 9, func(g *wireGroup, version int16) {
		old := g.staticMember(version, "a")
		stabilize(old, g.staticMember(version, "b"))
		successor := g.staticMember(version, "a")
		response := successor.join()
		want := []any{2, old.memberID, false, []string{}}
		if version >= 9 {
			want = []any{2, successor.memberID, true, []string{"a/a", "b/b"}}
		}
		g.want("join", []any{response.Generation, response.LeaderID, response.SkipAssignment, listedMembers(response)}, want)
		g.want("assignment", string(successor.sync().MemberAssignment), "for a")
	})
}

func TestAStaticReplacementFencesAParkedJoin(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	old := g.staticMember(9, "a")
	stabilize(old, g.staticMember(9, "b"))
	old.startJoin()
	g.awaitState("PreparingRebalance")
	g.staticMember(9, "a").startJoin()
	response := brokertest.Receive[*kmsg.JoinGroupResponse](old.own, old.joinRequest())
	g.wantCode("parked join", response.ErrorCode, errcode.FencedInstanceID)
	g.want("member id", response.MemberID, old.memberID)
}

func TestAFullGroupTurnsNewcomersAway(t *testing.T) {
	g := newWireGroup(t, brokertest.StartPenstock(t, map[string]string{"group.max.size": "2"}))
	leader, _ := g.stablePair(9)
	newcomer := g.member(9, "c")
	g.wantCode("join", newcomer.tryJoin(newcomer.joinRequest()).ErrorCode, errcode.GroupMaxSizeReached)
	g.wantCode("heartbeat", leader.heartbeat(), errcode.None)
}

func TestAParkedJoinDoesNotHoldUpAShutdown(t *testing.T) {
	g := newWireGroup(t, brokertest.StartPenstock(t, nil))
	g.stablePair(9)
	newcomer := g.member(9, "c")
	newcomer.startJoin()
	g.awaitState("PreparingRebalance")
	g.broker.Stop()
	response := brokertest.Receive[*kmsg.JoinGroupResponse](newcomer.own, newcomer.joinRequest())
	g.wantCode("parked join", response.ErrorCode, errcode.NotCoordinator)
}
