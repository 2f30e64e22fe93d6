package kafkaapi_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestListOffsetsIsExactToTheRecord(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	now := time.Now().UnixMilli()
	w.Produce(w.topic, batchAtTimes(batch.None, now+10, now+20))
	w.Produce(w.topic, batchAtTimes(batch.Zstd, now+30, now+90, now+40))
	w.Produce(w.topic, batchAtTimes(batch.None, now+50))
	for _, c := range []struct {
		since                   int16
		asked, offset, recorded int64
	}{
		{1, -2, 0, -1}, {1, -1, 6, -1}, {7, -3, 3, now + 90}, {8, -4, 0, -1}, {9, -5, -1, -1},
		{1, 0, 0, now + 10}, {1, now + 11, 1, now + 20}, {1, now + 30, 2, now + 30}, {1, now + 40, 3, now + 90}, {1, now + 91, -1, -1},
	} {
		for version := int16(1); version <= 11; version++ {
			want := []any{errcode.None, c.offset, c.recorded}
			if version < c.since {
				want = []any{errcode.UnsupportedVersion, -1, -1}
			}
			got := w.ListOffset(w.topic, version, c.asked)
			w.want(fmt.Sprintf("v%d for %d", version, c.asked), []any{errcode.Code(got.ErrorCode), got.Offset, got.Timestamp}, want)
		}
	}
}

func TestListOffsetsRefusesARepeatedPartition(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	request := w.topic.ListOffsetsRequest(7, 0, -1)
	request.Topics[0].Partitions = append(request.Topics[0].Partitions, request.Topics[0].Partitions...)
	w.wantCode("list", brokertest.Do[*kmsg.ListOffsetsResponse](w.Conn, request).Topics[0].Partitions[0].ErrorCode, errcode.InvalidRequest)
}
