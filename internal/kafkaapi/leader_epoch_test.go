package kafkaapi_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (w *wireTopic) endOfEpoch(version int16, currentEpoch, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	w.t.Helper()
	return brokertest.Do[*kmsg.OffsetForLeaderEpochResponse](w.Conn, &kmsg.OffsetForLeaderEpochRequest{
		Version: version, ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic:      w.topic.Name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: currentEpoch, LeaderEpoch: epoch}},
		}},
	}).Topics[0].Partitions[0]
}

func (w *wireTopic) wantEpochChecked(epoch int32, want errcode.Code) {
	w.t.Helper()
	fetch, list := w.topic.FetchRequest(12, 0), w.topic.ListOffsetsRequest(4, 0, -1)
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch, list.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch, epoch
	w.wantCode("Fetch", w.fetch(fetch).Topics[0].Partitions[0].ErrorCode, want)
	w.wantCode("ListOffsets", brokertest.Do[*kmsg.ListOffsetsResponse](w.Conn, list).Topics[0].Partitions[0].ErrorCode, want)
	w.wantCode("OffsetForLeaderEpoch", w.endOfEpoch(3, epoch, 0).ErrorCode, want)
}

// fetchAfter says what a reader gets whose last record came from lastEpoch.
func (w *wireTopic) fetchAfter(offset int64, lastEpoch int32) string {
	w.t.Helper()
	request := longPoll(w.topic.FetchRequest(12, offset))
	request.Topics[0].Partitions[0].LastFetchedEpoch = lastEpoch
	response := w.fetch(request)
	if diverged := response.Topics[0].Partitions[0].DivergingEpoch; diverged.Epoch >= 0 {
		return fmt.Sprintf("epoch %d ends at %d", diverged.Epoch, diverged.EndOffset)
	}
	return w.summary(response)[0]
}

func TestTheFirstLeaderEpoch(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	w.Append(w.topic, "a", "b")
	w.wantEpochChecked(-1, errcode.None)
	w.wantEpochChecked(0, errcode.None)
	w.wantEpochChecked(1, errcode.UnknownLeaderEpoch)
	for version := int16(2); version <= 4; version++ {
		current, future := w.endOfEpoch(version, -1, 0), w.endOfEpoch(version, -1, 1)
		w.want("the ends of this epoch and the next", []any{current.LeaderEpoch, current.EndOffset, future.LeaderEpoch, future.EndOffset}, "[0 2 -1 -1]")
	}
	w.want("within the epoch", w.fetchAfter(1, 0), "0:[a b]")
	w.want("past its end", w.fetchAfter(3, 0), "epoch 0 ends at 2")
	w.want("in an epoch to come", w.fetchAfter(1, 1), "0:OFFSET_OUT_OF_RANGE")
}

// A restart may have lost unsynced records, and a new epoch lets readers find that out.
func TestEachStartIsANewLeaderEpoch(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
	w.Append(w.topic, "a", "b")
	w.restart()
	w.restart()
	w.Append(w.topic, "c")
	w.wantEpochChecked(1, errcode.FencedLeaderEpoch)
	w.wantEpochChecked(2, errcode.None)
	for epoch, want := range []string{"[0 2]", "[0 2]", "[2 3]"} {
		got := w.endOfEpoch(4, 2, int32(epoch))
		w.want(fmt.Sprint("the end of epoch ", epoch), []any{got.LeaderEpoch, got.EndOffset}, want)
	}
	w.want("at the end of the first", w.fetchAfter(2, 0), "0:[c]")
	w.want("past the end of the first", w.fetchAfter(3, 0), "epoch 0 ends at 2")
	w.want("in an epoch that left nothing", w.fetchAfter(2, 1), "epoch 0 ends at 2")
}
