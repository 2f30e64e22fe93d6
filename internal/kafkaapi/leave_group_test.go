package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestLeavingRebalancesTheRestAndThenEmptiesTheGroup(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 5, func(g *wireGroup, version int16) {
		g.wantCode("leave a missing group", g.member(version, "").leave(), errcode.UnknownMemberID)
		leader, follower := g.stablePair(version)
		g.wantCode("leave", leader.leave(), errcode.None)
		g.wantCode("leave again", leader.leave(), errcode.UnknownMemberID)
		g.wantCode("heartbeat", follower.heartbeat(), errcode.RebalanceInProgress)
		g.want("new leader", follower.join().LeaderID, follower.memberID)
		g.wantCode("last leave", follower.leave(), errcode.None)
		g.want("state", g.describe(5).State, "Empty")
		g.want("generation of the next member", g.member(version, "c").join().Generation, 5)
	})
}

func TestOneLeaveRemovesManyMembersByEitherID(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 3, 5, func(g *wireGroup, version int16) {
		dynamic := g.member(9, "a")
		stabilize(dynamic, g.staticMember(9, "b"))
		request := &kmsg.LeaveGroupRequest{Version: version, Group: g.id, Members: []kmsg.LeaveGroupRequestMember{
			{MemberID: "impostor", InstanceID: new("b")}, {InstanceID: new("b")}, {InstanceID: new("b")}, {}, {MemberID: dynamic.memberID},
		}}
		response := brokertest.Do[*kmsg.LeaveGroupResponse](g.conn, request)
		g.wantCode("leave", response.ErrorCode, errcode.None)
		for i, want := range []errcode.Code{errcode.FencedInstanceID, errcode.None, errcode.UnknownMemberID, errcode.UnknownMemberID, errcode.None} {
			got, asked := response.Members[i], request.Members[i]
			g.want("member", []any{errcode.Code(got.ErrorCode), got.MemberID, textOrNull(got.InstanceID)}, []any{want, asked.MemberID, textOrNull(asked.InstanceID)})
		}
		g.want("state", g.describe(5).State, "Empty")

		request.Group = ""
		g.wantCode("empty group id", brokertest.Do[*kmsg.LeaveGroupResponse](g.conn, request).ErrorCode, errcode.InvalidGroupID)
	})
}
