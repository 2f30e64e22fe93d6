package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestHeartbeatAndSyncDependOnTheState(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 5, func(g *wireGroup, version int16) {
		leader := g.member(version, "a")
		leader.join()
		g.wantCode("heartbeat while completing", leader.heartbeat(), errcode.None)
		g.member(version, "b").startJoin()
		g.awaitState("PreparingRebalance")
		g.wantCode("heartbeat while preparing", leader.heartbeat(), errcode.RebalanceInProgress)
		response := leader.sync(leader)
		g.wantCode("sync while preparing", response.ErrorCode, errcode.RebalanceInProgress)
		g.want("refused sync", []any{textOrNull(response.ProtocolType), textOrNull(response.Protocol), response.MemberAssignment}, "[<null> <null> []]")
	})
}

func TestAFollowersSyncWaitsForTheLeadersAssignment(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 5, func(g *wireGroup, version int16) {
		leader, follower := g.member(version, "a"), g.member(version, "b")
		joinBoth(leader, follower)
		follower.own.Send(follower.syncRequest())
		g.want("state", g.describe(5).State, "CompletingRebalance")

		leftOut := leader.sync(follower)
		g.wantCode("leader's sync", leftOut.ErrorCode, errcode.None)
		g.want("assignment of a member left out", leftOut.MemberAssignment, []byte{})
		response := brokertest.Receive[*kmsg.SyncGroupResponse](follower.own, follower.syncRequest())
		g.want("assignment", string(response.MemberAssignment), "for b")
		if version >= 5 {
			g.want("protocol", textOrNull(response.ProtocolType)+" "+textOrNull(response.Protocol), "test range")
		}
	})
}

func TestSyncChecksTheProtocolFromVersion5(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	leader, _ := g.stablePair(5)
	for _, c := range []struct {
		protocolType, protocol *string
		want                   errcode.Code
	}{
		{new("other"), new("range"), errcode.InconsistentGroupProtocol},
		{new("test"), new("other"), errcode.InconsistentGroupProtocol},
		{nil, new("range"), errcode.InconsistentGroupProtocol},
		{new("test"), nil, errcode.InconsistentGroupProtocol},
		{new("test"), new("range"), errcode.None},
	} {
		request := leader.syncRequest()
		request.ProtocolType, request.Protocol = c.protocolType, c.protocol
		g.wantCode("sync", brokertest.Do[*kmsg.SyncGroupResponse](leader.own, request).ErrorCode, c.want)
	}
}

func TestHeartbeatAndSyncRefuseStrangersAndOldGenerations(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 5, func(g *wireGroup, version int16) {
		leader, _ := g.stablePair(version)
		refused := func(want errcode.Code, spoil func(*wireMember)) {
			m, group := *leader, *g
			m.wireGroup = &group
			spoil(&m)
			g.wantCode("heartbeat", m.heartbeat(), want)
			g.wantCode("sync", m.sync().ErrorCode, want)
		}
		refused(errcode.IllegalGeneration, func(m *wireMember) { m.generation-- })
		refused(errcode.UnknownMemberID, func(m *wireMember) { m.memberID = "stranger" })
		refused(errcode.UnknownMemberID, func(m *wireMember) { m.id += "-missing" })
		refused(errcode.InvalidGroupID, func(m *wireMember) { m.id = "" })
		if version >= 3 {
			refused(errcode.UnknownMemberID, func(m *wireMember) { m.instanceID = new("stranger") })
		}
	})
}
