package kafkaapi_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// commitRequest commits partition 0, with leader epoch 7 and metadata "note".
func (m *wireMember) commitRequest(version int16, topic brokertest.Topic, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: version, Group: m.id, MemberID: m.memberID, InstanceID: m.instanceID, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Offset: offset, LeaderEpoch: 7, Metadata: new("note")},
		}}},
	}
}

// tryCommit returns the errors by partition, whose order is not promised.
func (m *wireMember) tryCommit(request *kmsg.OffsetCommitRequest) map[int32]errcode.Code {
	m.t.Helper()
	codes := map[int32]errcode.Code{}
	for _, topic := range brokertest.Do[*kmsg.OffsetCommitResponse](m.own, request).Topics {
		for _, partition := range topic.Partitions {
			codes[partition.Partition] = errcode.Code(partition.ErrorCode)
		}
	}
	return codes
}

func (m *wireMember) commit(version int16, topic brokertest.Topic, offset int64) int16 {
	m.t.Helper()
	return int16(m.tryCommit(m.commitRequest(version, topic, offset))[0])
}

func (g *wireGroup) outsider() *wireMember { return g.member(9, "") }

func TestACommitIsReadBackWithWhatItsVersionCarries(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		m := g.outsider()
		g.wantCode("commit", m.commit(version, topic, 42), errcode.None)
		epoch := map[bool]string{false: "-1", true: "7"}[version >= 6]
		g.want("offset", g.fetchOffsets(9, topic, 0), []string{"0: 42 " + epoch + " note NONE"})

		request := m.commitRequest(version, topic, 43)
		request.Topics[0].Partitions[0].Metadata, request.RetentionTimeMillis = nil, 3_600_000
		m.tryCommit(request)
		g.want("offset with null metadata", g.fetchOffsets(9, topic, 0), []string{"0: 43 " + epoch + "  NONE"})
	})
}

func TestGenerationMinusOneCommitsOnlyToAnEmptyOrMissingGroup(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		outsider := g.outsider()
		g.wantCode("missing group", outsider.commit(version, topic, 1), errcode.None)
		g.want("created group", describedBriefly(g.describe(5)), "Empty||")
		m := g.member(9, "a")
		m.join()
		g.wantCode("group with a member", outsider.commit(version, topic, 2), errcode.UnknownMemberID)
		m.leave()
		g.wantCode("emptied group", outsider.commit(version, topic, 3), errcode.None)
	})
}

func TestMembersMayCommitWhilePreparingButNotWhileCompleting(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		m := g.member(9, "a")
		m.join()
		g.wantCode("completing", m.commit(version, topic, 1), errcode.RebalanceInProgress)
		m.sync()
		g.wantCode("stable", m.commit(version, topic, 2), errcode.None)
		g.member(9, "b").startJoin()
		g.awaitState("PreparingRebalance")
		g.wantCode("preparing", m.commit(version, topic, 3), errcode.None)
	})
}

func TestACommitNeedsTheRightGroupMemberAndGeneration(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		stranger := g.outsider()
		stranger.memberID, stranger.generation = "stranger", 2
		noGroup := map[bool]errcode.Code{false: errcode.IllegalGeneration, true: errcode.GroupIDNotFound}[version >= 9]
		g.wantCode("missing group", stranger.commit(version, topic, 1), noGroup)

		m := g.member(9, "a")
		stabilize(m, g.staticMember(9, "b"))
		g.wantCode("stranger", stranger.commit(version, topic, 1), errcode.UnknownMemberID)
		for _, m.generation = range []int32{-1, 1, 3} {
			g.wantCode("wrong generation", m.commit(version, topic, 1), errcode.IllegalGeneration)
		}
		if version >= 7 {
			stranger.instanceID = new("b")
			g.wantCode("another's instance id", stranger.commit(version, topic, 1), errcode.FencedInstanceID)
		}
		g.want("offsets", g.fetchOffsets(9, topic), []string{})
	})
}

func TestBadPartitionsOfACommitFailAlone(t *testing.T) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(2)
	forGroupVersions(t, broker, 2, 10, func(g *wireGroup, version int16) {
		m := g.outsider()
		request := m.commitRequest(version, topic, 1)
		request.Topics[0].Partitions = []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: 0, Metadata: new(strings.Repeat("é", 4096))}, {Partition: 1, Metadata: new(strings.Repeat("x", 4097))},
			{Partition: 2}, {Partition: -1},
		}
		request.Topics = append(request.Topics,
			kmsg.OffsetCommitRequestTopic{Topic: "missing", TopicID: [16]byte{9}, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: 3}}},
			kmsg.OffsetCommitRequestTopic{Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: 4}}})
		noPartition := errcode.UnknownTopicOrPartition
		noTopic := map[bool]errcode.Code{false: noPartition, true: errcode.UnknownTopicID}[version >= 10]
		want := map[int32]errcode.Code{0: errcode.None, 1: errcode.OffsetMetadataTooLarge, 2: noPartition, -1: noPartition, 3: noTopic, 4: noTopic}
		g.want("errors", m.tryCommit(request), want)
		g.want("offsets stored", len(g.fetchOffsets(9, topic)), 1)

		request.MemberID, request.Generation = "stranger", 1
		want[0], want[1] = errcode.UnknownMemberID, errcode.UnknownMemberID
		g.want("a stranger's errors", m.tryCommit(request), want)
	})
}

func TestACommitTooLargeForOneBatchStoresNothing(t *testing.T) {
	broker := brokertest.Start(t)
	g, topic := newWireGroup(t, broker), broker.CreateTopic(1)
	m := g.outsider()
	request := m.commitRequest(9, topic, 1)
	for range 300 {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Metadata: new(strings.Repeat("x", 4096))})
	}
	g.want("error", m.tryCommit(request)[0], errcode.UnknownServerError)
	g.want("offsets", g.fetchOffsets(9, topic), []string{})
}

func TestOffsetsMayBeKeptUnderTheEmptyGroupID(t *testing.T) {
	broker := brokertest.Start(t)
	g, topic := &wireGroup{t: t, broker: broker}, broker.CreateTopic(1)
	g.connect()
	g.wantCode("commit", g.outsider().commit(9, topic, 5), errcode.None)
	g.want("offset", g.fetchOffsets(9, topic, 0), []string{"0: 5 7 note NONE"})
	g.want("group", describedBriefly(g.describe(6)), "Empty||")
}
