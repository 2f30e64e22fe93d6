package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestListOffsetsRefusesARepeatedPartitionOnce(t *testing.T) {
	request := brokertest.Topic{Name: brokertest.UniqueName("t")}.ListOffsetsRequest(5, 0, -1)
	request.Topics = append(request.Topics, request.Topics[0])
	got := brokertest.Do[*kmsg.ListOffsetsResponse](brokertest.Start(t).Dial(), request).Topics
	if len(got) != 1 || len(got[0].Partitions) != 1 || errcode.Code(got[0].Partitions[0].ErrorCode) != errcode.InvalidRequest {
		t.Errorf("answer = %+v", got)
	}
}

func TestListOffsetsRefusesAnUnknownIsolationLevel(t *testing.T) {
	request := brokertest.Topic{Name: "t"}.ListOffsetsRequest(5, 0, -1)
	request.IsolationLevel = 2
	got := brokertest.Do[*kmsg.ListOffsetsResponse](brokertest.StartPenstock(t, nil).Dial(), request).Topics[0].Partitions[0]
	if errcode.Code(got.ErrorCode) != errcode.InvalidRequest {
		t.Errorf("answer = %+v", got)
	}
}

func TestFetchRefusesAnUnknownIsolationLevel(t *testing.T) {
	w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
	request := w.topic.FetchRequest(12, 0)
	request.IsolationLevel = 2
	w.want("fetch", w.summary(w.fetch(request)), "[0:INVALID_REQUEST]")
}

func TestFetchTakesAnyNegativeLeaderEpochAsNone(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	request := w.topic.FetchRequest(12, 0)
	request.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
	w.want("fetch", w.summary(w.fetch(request)), "[0:[]]")
}

func TestAFetchSessionMayOpenWithNoPartitions(t *testing.T) {
	request := brokertest.Topic{}.FetchRequest(12)
	request.SessionEpoch = 0
	if got := brokertest.Do[*kmsg.FetchResponse](brokertest.Start(t).Dial(), request); got.ErrorCode != 0 || got.SessionID == 0 {
		t.Errorf("answer = %+v", got)
	}
}
