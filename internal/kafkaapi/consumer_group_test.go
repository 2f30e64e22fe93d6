package kafkaapi_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

type consumerBeat = kmsg.ConsumerGroupHeartbeatRequest

// wireConsumer is a member that speaks the consumer protocol and reads one topic.
type wireConsumer struct {
	*wireGroup
	topic      brokertest.Topic
	version    int16
	memberID   string
	instanceID *string
	epoch      int32
	assigned   []int32
}

func (g *wireGroup) wireConsumer(memberID string, topic brokertest.Topic) *wireConsumer {
	return &wireConsumer{wireGroup: g, topic: topic, version: 1, memberID: memberID}
}

// beat joins, or else reports the last assignment as owned.
func (c *wireConsumer) beat(changes ...func(*consumerBeat)) *kmsg.ConsumerGroupHeartbeatResponse {
	c.t.Helper()
	request := &consumerBeat{
		Version: c.version, Group: c.id, MemberID: c.memberID, InstanceID: c.instanceID, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1,
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: c.topic.ID, Partitions: c.assigned}},
	}
	if c.epoch == 0 {
		request.RebalanceTimeoutMillis, request.SubscribedTopicNames, request.Topics = 60_000, []string{c.topic.Name}, request.Topics[:0]
	}
	for _, change := range changes {
		change(request)
	}
	response := brokertest.Do[*kmsg.ConsumerGroupHeartbeatResponse](c.conn, request)
	if response.ErrorCode == 0 {
		c.memberID, c.epoch = *response.MemberID, response.MemberEpoch
	}
	if response.Assignment != nil {
		c.assigned = nil
		for _, topic := range response.Assignment.Topics {
			c.assigned = slices.Sorted(slices.Values(topic.Partitions))
		}
	}
	return response
}

func atEpoch(epoch int32) func(*consumerBeat) { return func(r *consumerBeat) { r.MemberEpoch = epoch } }

// beatUntilAssigned allows for the interval between assignments.
func (c *wireConsumer) beatUntilAssigned(partitions int) {
	c.t.Helper()
	brokertest.Eventually(c.t, "the member has its share", func() bool {
		c.wantCode("heartbeat", c.beat().ErrorCode, errcode.None)
		return len(c.assigned) == partitions
	})
}

func (g *wireGroup) describeConsumers() kmsg.ConsumerGroupDescribeResponseGroup {
	g.t.Helper()
	request := &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{g.id}, IncludeAuthorizedOperations: true}
	return brokertest.Do[*kmsg.ConsumerGroupDescribeResponse](g.conn, request).Groups[0]
}

func (g *wireGroup) listed() string {
	g.t.Helper()
	for _, listed := range brokertest.Do[*kmsg.ListGroupsResponse](g.conn, &kmsg.ListGroupsRequest{Version: 5}).Groups {
		if listed.Group == g.id {
			return listed.GroupType + " " + listed.ProtocolType + " " + listed.GroupState
		}
	}
	return "absent"
}

func (g *wireGroup) commitAs(version int16, memberID string, epoch int32, topic brokertest.Topic, partition int32) int16 {
	g.t.Helper()
	return brokertest.Do[*kmsg.OffsetCommitResponse](g.conn, &kmsg.OffsetCommitRequest{
		Version: version, Group: g.id, MemberID: memberID, Generation: epoch,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic.Name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: 7}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (g *wireGroup) fetchAs(memberID *string, epoch int32) kmsg.OffsetFetchResponseGroup {
	g.t.Helper()
	return brokertest.Do[*kmsg.OffsetFetchResponse](g.conn, &kmsg.OffsetFetchRequest{
		Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id, MemberID: memberID, MemberEpoch: epoch}},
	}).Groups[0]
}

// startForConsumers spares Penstock's tests the wait between assignments.
func startForConsumers(t *testing.T) *brokertest.Broker {
	if brokertest.OnKafka() {
		return brokertest.Start(t)
	}
	return brokertest.StartPenstock(t, map[string]string{"group.consumer.assignment.interval.ms": "0"})
}

func TestAConsumerJoinsIsDescribedAndLeaves(t *testing.T) {
	broker := startForConsumers(t)
	topic := broker.CreateTopic(2)
	forGroupVersions(t, broker, 0, 1, func(g *wireGroup, version int16) {
		c := g.wireConsumer([]string{"", "chosen"}[version], topic)
		c.version = version
		joined := c.beat(func(r *consumerBeat) { r.RackID = new("rack") })
		g.want("join", []any{joined.ErrorCode, c.memberID != "", c.epoch, c.assigned, joined.HeartbeatIntervalMillis}, "[0 true 2 [0 1] 5000]")
		g.want("assignment in a quiet heartbeat", c.beat().Assignment, "<nil>")
		full := c.beat(func(r *consumerBeat) { r.RebalanceTimeoutMillis, r.SubscribedTopicNames = 60_000, []string{topic.Name} })
		g.want("assignment in a full heartbeat", full.Assignment != nil, true)

		described := g.describeConsumers()
		g.want("group", []any{described.State, described.Epoch, described.AssignmentEpoch, described.AssignorName, described.AuthorizedOperations}, "[Stable 2 2 uniform 3400]")
		m := described.Members[0]
		g.want("member", []any{m.MemberID, m.MemberEpoch, textOrNull(m.RackID), textOrNull(m.SubscribedTopicRegex), m.SubscribedTopics, m.MemberType, m.ClientHost},
			[]any{c.memberID, 2, "rack", "", []string{topic.Name}, 1, "/127.0.0.1"})
		g.want("target", []any{m.TargetAssignment.TopicPartitions[0].Topic, len(m.Assignment.TopicPartitions[0].Partitions)}, []any{topic.Name, 2})
		g.want("listed", g.listed(), "consumer consumer Stable")
		g.wantCode("DescribeGroups", g.describe(6).ErrorCode, errcode.GroupIDNotFound)
		g.want("old DescribeGroups", g.describe(5).State, "Dead")

		left := c.beat(atEpoch(-1))
		g.want("leave", []any{left.ErrorCode, left.MemberEpoch, left.HeartbeatIntervalMillis}, "[0 -1 0]")
		described = g.describeConsumers()
		g.want("group", []any{described.State, described.Epoch, described.AssignmentEpoch}, "[Empty 3 3]")
	})
}

func TestFaultyConsumerHeartbeatsChangeNothing(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	for name, c := range map[string]struct {
		change func(*consumerBeat)
		want   errcode.Code
	}{
		"no member id":           {func(r *consumerBeat) { r.MemberID = "" }, errcode.InvalidRequest},
		"no group id":            {func(r *consumerBeat) { r.Group = "" }, errcode.InvalidRequest},
		"blank instance id":      {func(r *consumerBeat) { r.InstanceID = new(" ") }, errcode.InvalidRequest},
		"empty rack":             {func(r *consumerBeat) { r.RackID = new("") }, errcode.InvalidRequest},
		"no rebalance timeout":   {func(r *consumerBeat) { r.RebalanceTimeoutMillis = -1 }, errcode.InvalidRequest},
		"no subscription":        {func(r *consumerBeat) { r.SubscribedTopicNames = nil }, errcode.InvalidRequest},
		"null partitions":        {func(r *consumerBeat) { r.Topics = nil }, errcode.InvalidRequest},
		"dynamic but to be back": {atEpoch(-2), errcode.InvalidRequest},
		"epoch -3":               {atEpoch(-3), errcode.InvalidRequest},
		"unknown assignor":       {func(r *consumerBeat) { r.ServerAssignor = new("sticky") }, errcode.UnsupportedAssignor},
		"bad regex":              {func(r *consumerBeat) { r.SubscribedTopicRegex = new("[") }, errcode.InvalidRegularExpression},
		"not a join":             {atEpoch(1), errcode.GroupIDNotFound},
		"leave":                  {atEpoch(-1), errcode.GroupIDNotFound},
	} {
		g.wantCode(name, g.wireConsumer("a", topic).beat(c.change).ErrorCode, c.want)
	}
	g.wantCode("describe", g.describeConsumers().ErrorCode, errcode.GroupIDNotFound)
}

func TestAPartitionIsRevokedBeforeItIsReassigned(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(2)
	a, b := g.wireConsumer("a", topic), g.wireConsumer("b", topic)
	a.beatUntilAssigned(2)
	b.beatUntilAssigned(0)
	a.beatUntilAssigned(1)
	kept, lost := a.assigned[0], 1-a.assigned[0]
	a.beat(func(r *consumerBeat) { r.Topics = nil })
	b.beat()
	g.want("before the revocation", []any{a.epoch, b.epoch, b.assigned, g.listed()}, "[2 3 [] consumer consumer Reconciling]")
	g.wantCode("commit while revoking", g.commitAs(9, "a", 2, topic, lost), errcode.None)

	a.beat()
	b.beat()
	g.want("after it", []any{a.epoch, b.assigned, g.listed()}, []any{3, []int32{lost}, "consumer consumer Stable"})
	g.wantCode("previous epoch", a.beat(atEpoch(2)).ErrorCode, errcode.None)
	g.wantCode("previous epoch, owning too much", a.beat(atEpoch(2), func(r *consumerBeat) { r.Topics[0].Partitions = []int32{0, 1} }).ErrorCode, errcode.FencedMemberEpoch)
	g.wantCode("future epoch", a.beat(atEpoch(4)).ErrorCode, errcode.FencedMemberEpoch)
	g.wantCode("stranger", g.wireConsumer("c", topic).beat(atEpoch(3)).ErrorCode, errcode.UnknownMemberID)

	g.wantCode("late commit for a partition kept", g.commitAs(9, "a", 2, topic, kept), errcode.None)
	g.wantCode("late commit for a partition lost", g.commitAs(9, "a", 2, topic, lost), errcode.StaleMemberEpoch)
	g.wantCode("commit from before the grant", g.commitAs(9, "b", 2, topic, lost), errcode.StaleMemberEpoch)
	g.wantCode("commit from the future", g.commitAs(9, "a", 4, topic, kept), errcode.StaleMemberEpoch)
	g.wantCode("commit in version 8", g.commitAs(8, "a", 3, topic, kept), errcode.UnsupportedVersion)
	g.wantCode("commit from outside", g.commitAs(9, "", -1, topic, kept), errcode.UnknownMemberID)
	g.wantCode("fetch", g.fetchAs(new("a"), 3).ErrorCode, errcode.None)
	g.wantCode("fetch from outside", g.fetchAs(nil, -1).ErrorCode, errcode.None)
	g.wantCode("late fetch", g.fetchAs(new("a"), 2).ErrorCode, errcode.StaleMemberEpoch)
	g.wantCode("stranger's fetch", g.fetchAs(new("c"), 3).ErrorCode, errcode.UnknownMemberID)
}

func TestAStaticConsumerGetsItsPartitionsBack(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(2)
	old, next := g.wireConsumer("old", topic), g.wireConsumer("next", topic)
	old.instanceID, next.instanceID = new("i"), new("i")
	old.beatUntilAssigned(2)
	g.wantCode("join too soon", next.beat().ErrorCode, errcode.UnreleasedInstanceID)
	g.want("epoch while away", old.beat(atEpoch(-2)).MemberEpoch, -2)
	next.beat()
	g.want("successor", []any{next.epoch, next.assigned, g.describeConsumers().Epoch}, "[2 [0 1] 2]")
	g.wantCode("predecessor", old.beat(atEpoch(2)).ErrorCode, errcode.FencedInstanceID)
}

func TestConsumersFollowTheTopicsThatTheyMatch(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	c := g.wireConsumer("a", topic)
	c.beat(func(r *consumerBeat) {
		r.SubscribedTopicNames, r.SubscribedTopicRegex = nil, new(topic.Name[:len(topic.Name)-1]+".")
	})
	c.beatUntilAssigned(1)
	brokertest.Do[*kmsg.CreatePartitionsResponse](g.conn, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic.Name, Count: 3}},
	})
	c.beatUntilAssigned(3)
	brokertest.Do[*kmsg.DeleteTopicsResponse](g.conn, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{topic.Name}})
	c.beatUntilAssigned(0)
	brokertest.Do[*kmsg.CreateTopicsResponse](g.conn, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic.Name, NumPartitions: 2, ReplicationFactor: 1}},
	})
	c.beatUntilAssigned(2)
}

func TestAGroupMayHaveItsOwnHeartbeatInterval(t *testing.T) {
	broker := startForConsumers(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	altered := brokertest.Do[*kmsg.IncrementalAlterConfigsResponse](g.conn, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.heartbeat.interval.ms", Value: new("7000")}},
		}},
	})
	g.wantCode("alter", altered.Resources[0].ErrorCode, errcode.None)
	c := g.wireConsumer("a", topic)
	brokertest.Eventually(t, "the member is told", func() bool { return c.beat().HeartbeatIntervalMillis == 7000 })
}
