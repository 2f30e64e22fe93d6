package kafkaapi_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// wireGroup is a group id whose coordinator is ready.
type wireGroup struct {
	t      *testing.T
	broker *brokertest.Broker
	conn   *brokertest.Conn
	id     string
}

func newWireGroup(t *testing.T, broker *brokertest.Broker) *wireGroup {
	t.Helper()
	g := &wireGroup{t: t, broker: broker, id: brokertest.UniqueName("group")}
	g.connect()
	return g
}

func (g *wireGroup) connect() {
	g.t.Helper()
	g.conn = g.broker.Dial().For(g.t)
	brokertest.Eventually(g.t, "the coordinator is ready", func() bool {
		return brokertest.Do[*kmsg.FindCoordinatorResponse](g.conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: g.id}).ErrorCode == 0 &&
			brokertest.Do[*kmsg.OffsetFetchResponse](g.conn, &kmsg.OffsetFetchRequest{Version: 2, Group: g.id}).ErrorCode == 0
	})
}

// forGroupVersions runs a test on a new group for each version.
func forGroupVersions(t *testing.T, broker *brokertest.Broker, oldest, newest int16, test func(g *wireGroup, version int16)) {
	for version := oldest; version <= newest; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(newWireGroup(t, broker), version) })
	}
}

func (g *wireGroup) wantCode(what string, got int16, want errcode.Code) {
	g.t.Helper()
	if errcode.Code(got) != want {
		g.t.Fatalf("%s: got %v, want %v", what, errcode.Code(got), want)
	}
}

// want compares values by how they print.
func (g *wireGroup) want(what string, got, want any) {
	g.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		g.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func textOrNull(s *string) string {
	if s == nil {
		return "<null>"
	}
	return *s
}

func (g *wireGroup) describe(version int16) kmsg.DescribeGroupsResponseGroup {
	g.t.Helper()
	return brokertest.Do[*kmsg.DescribeGroupsResponse](g.conn, &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{g.id}}).Groups[0]
}

func (g *wireGroup) awaitState(state string) {
	g.t.Helper()
	brokertest.Eventually(g.t, "the group is "+state, func() bool { return g.describe(5).State == state })
}

// wireMember is a member on a connection of its own. It sends each request at
// its JoinGroup version, or else at that request's newest.
type wireMember struct {
	*wireGroup
	own        *brokertest.Conn
	version    int16
	memberID   string
	instanceID *string
	generation int32
	metadata   string
}

func (g *wireGroup) member(version int16, metadata string) *wireMember {
	return &wireMember{wireGroup: g, own: g.broker.Dial().For(g.t), version: version, metadata: metadata, generation: -1}
}

func (g *wireGroup) staticMember(version int16, instanceID string) *wireMember {
	m := g.member(version, instanceID)
	m.instanceID = &instanceID
	return m
}

func (m *wireMember) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: m.version, Group: m.id, MemberID: m.memberID, InstanceID: m.instanceID,
		SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000,
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte(m.metadata)}},
	}
}

func (m *wireMember) tryJoin(request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	m.t.Helper()
	return brokertest.Do[*kmsg.JoinGroupResponse](m.own, request)
}

func (m *wireMember) startJoin() {
	m.t.Helper()
	if m.memberID == "" && m.instanceID == nil && m.version >= 4 {
		response := m.tryJoin(m.joinRequest())
		m.wantCode("first join", response.ErrorCode, errcode.MemberIDRequired)
		m.memberID = response.MemberID
	}
	m.own.Send(m.joinRequest())
}

func (m *wireMember) finishJoin() *kmsg.JoinGroupResponse {
	m.t.Helper()
	response := brokertest.Receive[*kmsg.JoinGroupResponse](m.own, m.joinRequest())
	m.wantCode("join", response.ErrorCode, errcode.None)
	m.memberID, m.generation = response.MemberID, response.Generation
	return response
}

func (m *wireMember) join() *kmsg.JoinGroupResponse {
	m.t.Helper()
	m.startJoin()
	return m.finishJoin()
}

// syncRequest assigns "for " and its metadata to each of the given members.
func (m *wireMember) syncRequest(assignees ...*wireMember) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Version: min(m.version, 5), Group: m.id, MemberID: m.memberID, InstanceID: m.instanceID, Generation: m.generation,
		ProtocolType: new("test"), Protocol: new("range"),
	}
	for _, assignee := range assignees {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: assignee.memberID, MemberAssignment: []byte("for " + assignee.metadata),
		})
	}
	return request
}

func (m *wireMember) sync(assignees ...*wireMember) *kmsg.SyncGroupResponse {
	m.t.Helper()
	return brokertest.Do[*kmsg.SyncGroupResponse](m.own, m.syncRequest(assignees...))
}

func (m *wireMember) heartbeat() int16 {
	m.t.Helper()
	return brokertest.Do[*kmsg.HeartbeatResponse](m.own, &kmsg.HeartbeatRequest{
		Version: min(m.version, 4), Group: m.id, MemberID: m.memberID, InstanceID: m.instanceID, Generation: m.generation,
	}).ErrorCode
}

// leave returns the member's error, wherever the version puts it.
func (m *wireMember) leave() int16 {
	m.t.Helper()
	response := brokertest.Do[*kmsg.LeaveGroupResponse](m.own, &kmsg.LeaveGroupRequest{
		Version: min(m.version, 5), Group: m.id, MemberID: m.memberID,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.memberID, InstanceID: m.instanceID}},
	})
	if m.version < 3 {
		return response.ErrorCode
	}
	m.wantCode("leave", response.ErrorCode, errcode.None)
	return response.Members[0].ErrorCode
}

// joinBoth brings an empty group to CompletingRebalance, in generation 2.
func joinBoth(leader, follower *wireMember) (toLeader, toFollower *kmsg.JoinGroupResponse) {
	leader.t.Helper()
	leader.join()
	follower.startJoin()
	leader.awaitState("PreparingRebalance")
	return leader.join(), follower.finishJoin()
}

func stabilize(leader, follower *wireMember) {
	leader.t.Helper()
	joinBoth(leader, follower)
	leader.wantCode("leader's sync", leader.sync(leader, follower).ErrorCode, errcode.None)
	leader.wantCode("follower's sync", follower.sync().ErrorCode, errcode.None)
}

func (g *wireGroup) stablePair(version int16) (leader, follower *wireMember) {
	g.t.Helper()
	leader, follower = g.member(version, "a"), g.member(version, "b")
	stabilize(leader, follower)
	return leader, follower
}
