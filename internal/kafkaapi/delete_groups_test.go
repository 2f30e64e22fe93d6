package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (g *wireGroup) deleteGroup(version int16) int16 {
	g.t.Helper()
	return brokertest.Do[*kmsg.DeleteGroupsResponse](g.conn, &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{g.id}}).Groups[0].ErrorCode
}

// deleteOffset returns the error of the whole request, and that of the partition.
func (g *wireGroup) deleteOffset(topic brokertest.Topic, partition int32) (codes [2]errcode.Code) {
	g.t.Helper()
	response := brokertest.Do[*kmsg.OffsetDeleteResponse](g.conn, &kmsg.OffsetDeleteRequest{
		Group: g.id, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: topic.Name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}}},
	})
	if codes[0] = errcode.Code(response.ErrorCode); codes[0] == errcode.None {
		codes[1] = errcode.Code(response.Topics[0].Partitions[0].ErrorCode)
	}
	return codes
}

func TestOnlyAnEmptyGroupIsDeleted(t *testing.T) {
	broker := startForConsumers(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 0, 3, func(g *wireGroup, version int16) {
		g.wantCode("missing", g.deleteGroup(version), errcode.GroupIDNotFound)
		g.wantCode("commit", g.commitAs(9, "", -1, topic, 0), errcode.None)
		classic, modern := g.member(9, ""), g.wireConsumer("a", topic)
		if version%2 == 0 {
			classic.join()
			g.wantCode("with a classic member", g.deleteGroup(version), errcode.NonEmptyGroup)
			classic.leave()
		} else {
			modern.beat()
			g.wantCode("with a consumer", g.deleteGroup(version), errcode.NonEmptyGroup)
			modern.beat(atEpoch(-1))
		}
		g.wantCode("empty", g.deleteGroup(version), errcode.None)
		g.want("afterwards", []any{g.listed(), g.fetchAs(nil, -1).Topics}, "[absent []]")
	})
}

func TestOnlyOffsetsThatNobodyReadsAreDeleted(t *testing.T) {
	broker := startForConsumers(t)
	read, unread := broker.CreateTopic(1), broker.CreateTopic(1)
	for name, join := range map[string]func(*wireGroup){
		"classic":  func(g *wireGroup) { g.member(9, "").consume(read, 0) },
		"consumer": func(g *wireGroup) { g.wireConsumer("a", read).beat() },
	} {
		t.Run(name, func(t *testing.T) {
			g := newWireGroup(t, broker)
			g.want("missing group", g.deleteOffset(read, 0), "[GROUP_ID_NOT_FOUND NONE]")
			g.commitAs(9, "", -1, read, 0)
			g.commitAs(9, "", -1, unread, 0)
			join(g)
			g.want("subscribed", g.deleteOffset(read, 0), "[NONE GROUP_SUBSCRIBED_TO_TOPIC]")
			g.want("missing partition", g.deleteOffset(unread, 1), "[NONE UNKNOWN_TOPIC_OR_PARTITION]")
			g.want("not subscribed", g.deleteOffset(unread, 0), "[NONE NONE]")
			left := g.fetchAs(nil, -1).Topics
			g.want("left", []any{len(left), left[0].Topic}, []any{1, read.Name})
		})
	}
	g := newWireGroup(t, broker)
	g.member(9, "").join()
	g.want("members that are not consumers", g.deleteOffset(read, 0), "[NON_EMPTY_GROUP NONE]")
}

func TestAGroupWithExpiredOffsetsIsRemovedForGood(t *testing.T) {
	broker := brokertest.StartPenstock(t, map[string]string{"offsets.retention.check.interval.ms": "10"})
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	g.wantCode("commit with a retention of 0 ms", g.commitAs(2, "", -1, topic, 0), errcode.None)
	brokertest.Eventually(t, "the group is gone", func() bool { return g.listed() == "absent" })
	broker.Restart()
	g.connect()
	g.want("offsets after a restart", g.fetchAs(nil, -1).Topics, "[]")
}
