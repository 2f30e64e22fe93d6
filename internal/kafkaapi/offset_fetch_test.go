package kafkaapi_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// offsetFetch asks for the partitions, or with none for all, and returns the answer in the newest layout.
func (g *wireGroup) offsetFetch(version int16, topic brokertest.Topic, partitions ...int32) kmsg.OffsetFetchResponseGroup {
	g.t.Helper()
	request := &kmsg.OffsetFetchRequest{
		Version: version, Group: g.id, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id, MemberEpoch: -1}}, RequireStable: true,
	}
	if len(partitions) > 0 {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic.Name, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: partitions}}
	}
	response := brokertest.Do[*kmsg.OffsetFetchResponse](g.conn, request)
	if version >= 8 {
		return response.Groups[0]
	}
	group := kmsg.OffsetFetchResponseGroup{Group: g.id, ErrorCode: response.ErrorCode}
	for _, old := range response.Topics {
		converted := kmsg.OffsetFetchResponseGroupTopic{Topic: old.Topic}
		for _, partition := range old.Partitions {
			converted.Partitions = append(converted.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition(partition))
		}
		group.Topics = append(group.Topics, converted)
	}
	return group
}

// fetchOffsets returns "partition: offset epoch metadata error" for each partition of the topic in the answer.
func (g *wireGroup) fetchOffsets(version int16, topic brokertest.Topic, partitions ...int32) []string {
	g.t.Helper()
	group := g.offsetFetch(version, topic, partitions...)
	g.wantCode("fetch offsets", group.ErrorCode, errcode.None)
	var offsets []string
	for _, answered := range group.Topics {
		if answered.Topic != topic.Name && answered.TopicID != topic.ID {
			continue
		}
		for _, p := range answered.Partitions {
			offsets = append(offsets, fmt.Sprintf("%d: %d %d %s %v", p.Partition, p.Offset, p.LeaderEpoch, textOrNull(p.Metadata), errcode.Code(p.ErrorCode)))
		}
	}
	return offsets
}

func TestOffsetFetchAnswersForEveryPartitionAsked(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(2)
	forGroupVersions(t, broker, 1, 10, func(g *wireGroup, version int16) {
		g.want("unknown group", g.fetchOffsets(version, topic, 0), []string{"0: -1 -1  NONE"})
		g.outsider().commit(9, topic, 42)
		committed := map[bool]string{false: "0: 42 -1 note NONE", true: "0: 42 7 note NONE"}[version >= 5]
		g.want("known group", g.fetchOffsets(version, topic, 1, 0, 9, 0), []string{"1: -1 -1  NONE", committed, "9: -1 -1  NONE", committed})

		unknown := map[bool]string{false: "0: -1 -1  NONE", true: "0: -1 -1  UNKNOWN_TOPIC_ID"}[version >= 10]
		g.want("unknown topic", g.fetchOffsets(version, brokertest.Topic{Name: "missing", ID: [16]byte{9}}, 0), []string{unknown})
	})
}

func TestNullTopicsFetchAllOffsetsAndEmptyTopicsNone(t *testing.T) {
	broker := brokertest.Start(t)
	first, second := broker.CreateTopic(2), broker.CreateTopic(1)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		m := g.outsider()
		request := m.commitRequest(5, first, 1)
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: 1, Offset: 2})
		m.tryCommit(request)
		m.commit(5, second, 3)
		g.want("topics", len(g.offsetFetch(version, first).Topics), 2)
		g.want("first topic", slices.Sorted(slices.Values(g.fetchOffsets(version, first))), []string{"0: 1 -1 note NONE", "1: 2 -1  NONE"})
		g.want("second topic", g.fetchOffsets(version, second), []string{"0: 3 -1 note NONE"})

		none := brokertest.Do[*kmsg.OffsetFetchResponse](g.conn, &kmsg.OffsetFetchRequest{
			Version: version, Group: g.id, Topics: []kmsg.OffsetFetchRequestTopic{},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{}}},
		})
		if len(none.Topics) > 0 || (version >= 8 && len(none.Groups[0].Topics) > 0) {
			g.t.Errorf("an empty list of topics got %+v", none)
		}
	})
}

func TestOneOffsetFetchServesManyGroups(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 8, 10, func(g *wireGroup, version int16) {
		request, want := &kmsg.OffsetFetchRequest{Version: version}, map[string]int64{}
		for offset := range int64(3) {
			other := newWireGroup(g.t, broker)
			other.outsider().commit(9, topic, offset)
			request.Groups, want[other.id] = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: other.id, MemberEpoch: -1}), offset
		}
		got := map[string]int64{}
		for _, group := range brokertest.Do[*kmsg.OffsetFetchResponse](g.conn, request).Groups {
			got[group.Group] = group.Topics[0].Partitions[0].Offset
		}
		g.want("offsets", got, want)
	})
}

// Until FindCoordinator has made the offsets topic, the broker coordinates nothing.
func TestACoordinatorErrorIsNeverReportedAsNoOffset(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	g, topic := &wireGroup{t: t, broker: broker, conn: broker.Dial(), id: "group"}, broker.CreateTopic(1)
	g.want("version 1", g.fetchOffsets(1, topic, 0), []string{"0: -1 -1  NOT_COORDINATOR"})
	for version := int16(2); version <= 10; version++ {
		group := g.offsetFetch(version, topic, 0)
		g.want(fmt.Sprint("version ", version), []any{errcode.Code(group.ErrorCode), len(group.Topics)}, []any{errcode.NotCoordinator, 0})
	}
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	broker := brokertest.Start(t)
	g, deleted, kept := newWireGroup(t, broker), broker.CreateTopic(1), broker.CreateTopic(1)
	g.outsider().commit(9, deleted, 1)
	g.outsider().commit(9, kept, 2)
	brokertest.Do[*kmsg.DeleteTopicsResponse](g.conn, &kmsg.DeleteTopicsRequest{Version: 4, TopicNames: []string{deleted.Name}, TimeoutMillis: 30_000})
	brokertest.Eventually(t, "the offset is gone", func() bool { return len(g.fetchOffsets(9, deleted)) == 0 })
	g.want("the other topic", g.fetchOffsets(9, kept), []string{"0: 2 7 note NONE"})
}

func TestGroupsMembersAndOffsetsSurviveARestart(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	leader, follower := g.member(9, "a"), g.staticMember(9, "b")
	stabilize(leader, follower)
	g.wantCode("commit", leader.commit(10, topic, 42), errcode.None)

	broker.Restart()
	g.conn, leader.own, follower.own = broker.Dial(), broker.Dial(), broker.Dial()
	g.awaitState("Stable")
	g.want("group", describedBriefly(g.describe(6)), "Stable|test|range|a=for a|b=for b")
	g.want("offset", g.fetchOffsets(10, topic, 0), []string{"0: 42 7 note NONE"})
	g.wantCode("heartbeat", follower.heartbeat(), errcode.None)
	g.wantCode("commit", leader.commit(10, topic, 43), errcode.None)
}
