package kafkaapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func describedBriefly(group kmsg.DescribeGroupsResponseGroup) string {
	var members []string
	for _, m := range group.Members {
		members = append(members, string(m.ProtocolMetadata)+"="+string(m.MemberAssignment))
	}
	slices.Sort(members)
	return strings.Join(append([]string{group.State, group.ProtocolType, group.Protocol}, members...), "|")
}

func TestDescribeShowsExactStatesAndMetadataOnlyWhenStable(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 6, func(g *wireGroup, version int16) {
		leader, follower := g.member(9, "a"), g.member(9, "b")
		joinBoth(leader, follower)
		g.want("joined", describedBriefly(g.describe(version)), "CompletingRebalance|test||=|=")
		leader.sync(leader, follower)
		g.want("synced", describedBriefly(g.describe(version)), "Stable|test|range|a=for a|b=for b")
		follower.leave()
		g.want("one left", describedBriefly(g.describe(version)), "PreparingRebalance|test||=for a")
		leader.leave()
		g.want("both left", describedBriefly(g.describe(version)), "Empty|test|")
	})
}

func TestDescribeSaysWhoAndWhereAMemberIs(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 4, 6, func(g *wireGroup, version int16) {
		m := g.staticMember(9, "a")
		m.join()
		got := g.describe(version).Members[0]
		g.want("member", []any{got.MemberID, textOrNull(got.InstanceID), got.ClientID, got.ClientHost}, []any{m.memberID, "a", brokertest.ClientID, "/127.0.0.1"})
	})
}

func TestAnUnknownGroupIsDeadAndFromVersion6NotFound(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 6, func(g *wireGroup, version int16) {
		got := g.describe(version)
		want := []any{g.id, "Dead||", errcode.None, "<null>"}
		if version >= 6 {
			want = []any{g.id, "Dead||", errcode.GroupIDNotFound, "Group " + g.id + " not found."}
		}
		g.want("group", []any{got.Group, describedBriefly(got), errcode.Code(got.ErrorCode), textOrNull(got.ErrorMessage)}, want)
	})
}

func TestGroupOperationsAreListedOnlyOnRequest(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 3, 6, func(g *wireGroup, version int16) {
		g.member(9, "a").join()
		g.want("unasked", g.describe(version).AuthorizedOperations, -1<<31)
		request := &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{g.id}, IncludeAuthorizedOperations: true}
		g.want("asked", brokertest.Do[*kmsg.DescribeGroupsResponse](g.conn, request).Groups[0].AuthorizedOperations, 0b1101_0100_1000)
	})
}

func TestARepeatedGroupIsAnsweredOnce(t *testing.T) {
	g := newWireGroup(t, brokertest.StartPenstock(t, nil))
	ids := slices.Repeat([]string{g.id, "another"}, 1000)
	described := brokertest.Do[*kmsg.DescribeGroupsResponse](g.conn, &kmsg.DescribeGroupsRequest{Groups: ids})
	found := brokertest.Do[*kmsg.FindCoordinatorResponse](g.conn, &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: ids})
	g.want("answers", []int{len(described.Groups), len(found.Coordinators)}, []int{2, 2})

	fetched := brokertest.Do[*kmsg.OffsetFetchResponse](g.conn,
		&kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id}, {Group: g.id}}})
	g.wantCode("first entry", fetched.Groups[0].ErrorCode, errcode.None)
	g.wantCode("second entry", fetched.Groups[1].ErrorCode, errcode.InvalidRequest)
}
