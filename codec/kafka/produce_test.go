package kafka

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r random) produceRequest() *kmsg.ProduceRequest {
	twin := &kmsg.ProduceRequest{Version: r.version, TransactionID: r.nullableText(), Acks: r.int16(), TimeoutMillis: r.int32(), UnknownTags: r.tags()}
	for n := range r.count() {
		topic := kmsg.ProduceRequestTopic{UnknownTags: r.tags()}
		topic.Topic, topic.TopicID = r.topic(n)
		for range r.count() {
			topic.Partitions = append(topic.Partitions,
				kmsg.ProduceRequestTopicPartition{Partition: r.int32(), Records: nullableBytes(r.nullableText()), UnknownTags: r.tags()})
		}
		twin.Topics = append(twin.Topics, topic)
	}
	return twin
}

func wantProduce(t *testing.T, got ProduceRequest, twin *kmsg.ProduceRequest) {
	t.Helper()
	want := ProduceRequest{TransactionalID: nullableBytes(twin.TransactionID), Acks: twin.Acks, TimeoutMillis: twin.TimeoutMillis}
	for _, topic := range twin.Topics {
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, ProducePartition{decodedTopic(twin.Version, topic.Topic, topic.TopicID), p.Partition, p.Records})
		}
	}
	got.Partitions = append([]ProducePartition(nil), got.Partitions...) // nil if empty
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("version %d:\n got %+v\nwant %+v", twin.Version, got, want)
	}
}

func TestProduceRequestMatchesKmsg(t *testing.T) {
	var got ProduceRequest
	forVersions(ProduceMinVersion, ProduceMaxVersion, 100, func(r random) {
		twin := r.produceRequest()
		body := twin.AppendTo(nil)
		wantEveryCutRefused(t, &got, body, r.version)
		if err := got.Decode(append(body, r.text()...), r.version); err != nil {
			t.Fatalf("version %d: %v", r.version, err)
		}
		wantProduce(t, got, twin)
	})
}

func FuzzProduceRequest(f *testing.F) {
	forVersions(ProduceMinVersion, ProduceMaxVersion, 2, func(r random) { f.Add(r.produceRequest().AppendTo(nil), r.version) })
	f.Fuzz(func(t *testing.T, body []byte, version int16) {
		var got ProduceRequest
		if got.Decode(body, version) != nil {
			return
		}
		twin := &kmsg.ProduceRequest{Version: version}
		if err := twin.ReadFrom(body); err != nil {
			t.Fatalf("kmsg refuses what was decoded: %v", err)
		}
		wantProduce(t, got, twin)
	})
}

func (r random) produceResponse() (*ProduceResponse, *kmsg.ProduceResponse) {
	ours := &ProduceResponse{ThrottleMillis: r.int32()}
	twin := &kmsg.ProduceResponse{Version: r.version, ThrottleMillis: ours.ThrottleMillis}
	for n := range r.count() {
		var topic kmsg.ProduceResponseTopic
		topic.Topic, topic.TopicID = r.topic(n)
		for range 1 + r.count() {
			p := kmsg.NewProduceResponseTopicPartition()
			p.Partition, p.ErrorCode, p.ErrorMessage = r.int32(), r.int16(), r.nullableText()
			p.BaseOffset, p.LogAppendTime, p.LogStartOffset = r.int64(), r.int64(), r.int64()
			result := ProduceResult{
				Topic: Topic{[]byte(topic.Topic), topic.TopicID}, Index: p.Partition, ErrorCode: p.ErrorCode, ErrorMessage: p.ErrorMessage,
				BaseOffset: p.BaseOffset, LogAppendTimeMillis: p.LogAppendTime, LogStartOffset: p.LogStartOffset,
			}
			if result.Redirected = r.IntN(4) == 0; result.Redirected {
				if result.CurrentLeader = (Leader{r.Int32(), r.Int32()}); r.version >= 10 {
					p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = result.CurrentLeader.ID, result.CurrentLeader.Epoch
				}
			}
			for range r.IntN(3) {
				blamed := RecordError{r.int32(), r.text()}
				result.RecordErrors = append(result.RecordErrors, blamed)
				p.ErrorRecords = append(p.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: blamed.Index, ErrorMessage: &blamed.Message})
			}
			ours.Partitions, topic.Partitions = append(ours.Partitions, result), append(topic.Partitions, p)
		}
		twin.Topics = append(twin.Topics, topic)
	}
	for range r.IntN(3) {
		endpoint, rack := r.endpoint()
		if ours.Endpoints = append(ours.Endpoints, endpoint); r.version >= 10 {
			twin.Brokers = append(twin.Brokers, kmsg.ProduceResponseBroker{NodeID: endpoint.ID, Host: endpoint.Host, Port: endpoint.Port, Rack: rack})
		}
	}
	return ours, twin
}

func TestProduceResponseMatchesKmsg(t *testing.T) {
	forVersions(ProduceMinVersion, ProduceMaxVersion, 100, func(r random) {
		ours, twin := r.produceResponse()
		if got, want := ours.AppendFrame([]byte(earlier), correlationID, r.version), frameOf(twin); !bytes.Equal(got, want) {
			t.Fatalf("version %d:\n got % x\nwant % x", r.version, got, want)
		}
	})
}

func TestOverlongMessageIsCut(t *testing.T) {
	frameWith := func(size int, version int16) []byte {
		response := ProduceResponse{Partitions: []ProduceResult{{ErrorMessage: new(strings.Repeat("x", size))}}}
		return response.AppendFrame(nil, correlationID, version)
	}
	for _, version := range []int16{8, 9} {
		longest := frameWith(math.MaxInt16, version)
		if len(longest) < math.MaxInt16 || !bytes.Equal(frameWith(math.MaxInt16+1, version), longest) {
			t.Errorf("version %d: the message was not cut to %d bytes", version, math.MaxInt16)
		}
	}
}
