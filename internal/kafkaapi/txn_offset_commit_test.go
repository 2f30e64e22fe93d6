package kafkaapi_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (p *wireProducer) commitOffsetRequest(offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: p.versions.commit, TransactionalID: p.id, Group: p.id, ProducerID: p.producerID, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: p.topic.Name, TopicID: p.topic.ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

func (p *wireProducer) tryCommitOffset(request *kmsg.TxnOffsetCommitRequest) int16 {
	return p.settled(func() int16 {
		return brokertest.Do[*kmsg.TxnOffsetCommitResponse](p.conn, request).Topics[0].Partitions[0].ErrorCode
	})
}

func (p *wireProducer) commitOffset(offset int64) int16 {
	p.t.Helper()
	if p.versions.commit < 5 {
		p.wantCode("add offsets", p.addOffsets(), errcode.None)
	}
	return p.tryCommitOffset(p.commitOffsetRequest(offset))
}

func (p *wireProducer) groupOffset(requireStable bool) string {
	result := brokertest.Do[*kmsg.OffsetFetchResponse](p.conn, &kmsg.OffsetFetchRequest{
		Version: 7, Group: p.id, RequireStable: requireStable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.topic.Name, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
	return fmt.Sprint(result.Offset, " ", errcode.Code(result.ErrorCode))
}

func (p *wireProducer) stableOffset() string { return p.groupOffset(true) }

func forTxnCommitVersions(t *testing.T, oldest int16, test func(p *wireProducer, version int16)) {
	broker := brokertest.Start(t)
	topic := broker.CreateTopic(1)
	for version := oldest; version <= 6; version++ {
		versions := map[bool]txnVersions{false: classicTxn, true: bumpingTxn}[version >= 5]
		versions.commit = version
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(newWireProducer(t, broker, topic, versions), version) })
	}
}

func TestTransactionalOffsetsCountOnlyOnceCommitted(t *testing.T) {
	forTxnCommitVersions(t, 0, func(p *wireProducer, version int16) {
		p.wantCode("commit offset", p.commitOffset(5), errcode.None)
		p.want("pending", []string{p.groupOffset(false), p.stableOffset()}, "[-1 NONE -1 UNSTABLE_OFFSET_COMMIT]")
		p.finish(true)
		p.want("committed", p.stableOffset(), "5 NONE")

		p.wantCode("commit offset", p.commitOffset(9), errcode.None)
		p.want("pending", p.groupOffset(false), "5 NONE")
		late := p.commitOffsetRequest(10)
		p.finish(false)
		want := errcode.InvalidTxnState
		if version == 4 {
			want = errcode.TransactionAbortable
		} else if version > 4 {
			want = errcode.InvalidProducerEpoch
		}
		p.wantCode("after the marker", p.tryCommitOffset(late), want)
		p.want("aborted", p.stableOffset(), "5 NONE")
	})
}

func TestTxnOffsetCommitChecksTheMemberAndTheTopic(t *testing.T) {
	forTxnCommitVersions(t, 3, func(p *wireProducer, version int16) {
		since6 := func(older, newer errcode.Code) errcode.Code {
			return map[bool]errcode.Code{false: older, true: newer}[version >= 6]
		}
		p.wantCode("add offsets", p.addOffsets(), errcode.None)
		request := p.commitOffsetRequest(1)
		request.MemberID, request.Generation = "nobody", 1
		p.wantCode("no group", p.tryCommitOffset(request), since6(errcode.IllegalGeneration, errcode.GroupIDNotFound))

		member := p.member(5, "m")
		member.join()
		p.wantCode("no member", p.tryCommitOffset(request), errcode.UnknownMemberID)
		request.MemberID, request.Generation = member.memberID, member.generation+1
		p.wantCode("another generation", p.tryCommitOffset(request), errcode.IllegalGeneration)
		request.Generation--
		p.wantCode("the member", p.tryCommitOffset(request), errcode.None)

		request.Topics[0].Partitions[0].Partition = 1
		p.wantCode("no partition", p.tryCommitOffset(request), errcode.UnknownTopicOrPartition)
		request.Topics[0].Topic, request.Topics[0].TopicID = brokertest.UniqueName("missing"), [16]byte{9, 9}
		p.wantCode("no topic", p.tryCommitOffset(request), since6(errcode.UnknownTopicOrPartition, errcode.UnknownTopicID))
	})
}
