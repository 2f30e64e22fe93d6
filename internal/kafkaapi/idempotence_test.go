package kafkaapi_test

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (w *wireTopic) newProducerID(version int16) int64 {
	w.t.Helper()
	var response *kmsg.InitProducerIDResponse
	brokertest.Eventually(w.t, "a producer id is given", func() bool {
		response = brokertest.Do[*kmsg.InitProducerIDResponse](w.Conn, &kmsg.InitProducerIDRequest{Version: version, ProducerID: -1, ProducerEpoch: -1})
		return response.ErrorCode == 0
	})
	w.want("a new producer's epoch", response.ProducerEpoch, 0)
	return response.ProducerID
}

// wantSequenced sends two records and expects an offset or an error code.
func (w *wireTopic) wantSequenced(what string, id int64, epoch int16, sequence int32, want any) {
	w.t.Helper()
	result := w.Produce(w.topic, brokertest.Batch(batch.Options{Idempotent: true, ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence}, "a", "b"))
	if result.ErrorCode != 0 {
		w.want(what, errcode.Code(result.ErrorCode), want)
	} else {
		w.want(what, result.BaseOffset, want)
	}
}

func TestSequencesAndEpochs(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	id := w.newProducerID(4)
	for sequence := int32(0); sequence < 12; sequence += 2 {
		w.wantSequenced("in order", id, 0, sequence, sequence)
	}
	w.wantSequenced("the fifth last again", id, 0, 2, 2)
	w.wantSequenced("the sixth last again", id, 0, 0, errcode.OutOfOrderSequenceNumber)
	w.wantSequenced("half a duplicate", id, 0, 11, errcode.OutOfOrderSequenceNumber)
	w.wantSequenced("a gap", id, 0, 13, errcode.OutOfOrderSequenceNumber)
	w.wantSequenced("a new epoch that starts late", id, 1, 12, errcode.OutOfOrderSequenceNumber)
	w.wantSequenced("a new epoch", id, 1, 0, 12)
	w.wantSequenced("the old epoch", id, 0, 12, errcode.InvalidProducerEpoch)

	other := w.newProducerID(4)
	w.wantSequenced("an unknown producer starts anywhere", other, 0, math.MaxInt32-1, 14)
	w.wantSequenced("sequences wrap", other, 0, 0, 16)
	w.want("end offset", w.endOffset(), 18)
}

func TestDuplicatesAreRecognisedAfterARestart(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
	id := w.newProducerID(4)
	w.wantSequenced("first", id, 0, 0, 0)
	w.wantSequenced("second", id, 0, 2, 2)
	w.restart()
	w.wantSequenced("first again", id, 0, 0, 0)
	w.wantSequenced("a gap", id, 0, 6, errcode.OutOfOrderSequenceNumber)
	w.wantSequenced("third", id, 0, 4, 4)
}

func TestProducerIDsAreNeverGivenTwice(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
	given := map[int64]bool{}
	for range 2 {
		for version := range int16(6) {
			given[w.newProducerID(version)] = true
		}
		w.restart()
	}
	w.want("distinct ids", len(given), 12)
}
