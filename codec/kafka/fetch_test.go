package kafka

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r random) fetchRequest() *kmsg.FetchRequest {
	twin := kmsg.NewPtrFetchRequest()
	twin.Version, twin.ClusterID, twin.Rack, twin.UnknownTags = r.version, r.nullableText(), r.text(), r.tags()
	twin.MaxWaitMillis, twin.MinBytes, twin.MaxBytes, twin.IsolationLevel = r.int32(), r.int32(), r.int32(), int8(r.int16())
	twin.SessionID, twin.SessionEpoch = r.int32(), r.int32()
	if r.IntN(2) == 0 {
		twin.ReplicaID, twin.ReplicaState.ID, twin.ReplicaState.Epoch = r.int32(), r.int32(), r.int64()
	}
	for n := range r.count() {
		topic := kmsg.FetchRequestTopic{UnknownTags: r.tags()}
		topic.Topic, topic.TopicID = r.topic(n)
		for range r.count() {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{
				Partition: r.int32(), CurrentLeaderEpoch: r.int32(), FetchOffset: r.int64(), LastFetchedEpoch: r.int32(),
				LogStartOffset: r.int64(), PartitionMaxBytes: r.int32(),
				ReplicaDirectoryID: [16]byte{byte(r.IntN(2))}, HighWatermark: r.int64(), UnknownTags: r.tags(),
			})
		}
		twin.Topics = append(twin.Topics, topic)
	}
	for n := range r.count() {
		topic := kmsg.FetchRequestForgottenTopic{UnknownTags: r.tags()}
		topic.Topic, topic.TopicID = r.topic(n)
		for range r.count() {
			topic.Partitions = append(topic.Partitions, r.int32())
		}
		twin.ForgottenTopics = append(twin.ForgottenTopics, topic)
	}
	return twin
}

// wantFetch takes the defaults of fields that the version lacks from kmsg's decoder.
func wantFetch(t *testing.T, got FetchRequest, twin *kmsg.FetchRequest) {
	t.Helper()
	want := FetchRequest{
		ReplicaID: twin.ReplicaID, MaxWaitMillis: twin.MaxWaitMillis, MinBytes: twin.MinBytes, MaxBytes: twin.MaxBytes,
		IsolationLevel: twin.IsolationLevel, SessionID: twin.SessionID, SessionEpoch: twin.SessionEpoch,
	}
	if twin.Version >= 11 {
		want.RackID = []byte(twin.Rack)
	}
	if twin.Version >= 15 {
		want.ReplicaID = twin.ReplicaState.ID
	}
	for _, topic := range twin.Topics {
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, FetchPartition{
				Topic: decodedTopic(twin.Version, topic.Topic, topic.TopicID), Index: p.Partition, CurrentLeaderEpoch: p.CurrentLeaderEpoch,
				FetchOffset: p.FetchOffset, LogStartOffset: p.LogStartOffset, LastFetchedEpoch: p.LastFetchedEpoch, MaxBytes: p.PartitionMaxBytes,
			})
		}
	}
	for _, topic := range twin.ForgottenTopics {
		for _, index := range topic.Partitions {
			want.Forgotten = append(want.Forgotten, ForgottenPartition{decodedTopic(twin.Version, topic.Topic, topic.TopicID), index})
		}
	}
	got.Partitions = append([]FetchPartition(nil), got.Partitions...) // nil if empty
	got.Forgotten = append([]ForgottenPartition(nil), got.Forgotten...)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("version %d:\n got %+v\nwant %+v", twin.Version, got, want)
	}
}

func TestFetchRequestMatchesKmsg(t *testing.T) {
	var got FetchRequest
	forVersions(FetchMinVersion, FetchMaxVersion, 100, func(r random) {
		body := r.fetchRequest().AppendTo(nil)
		wantEveryCutRefused(t, &got, body, r.version)
		twin := &kmsg.FetchRequest{Version: r.version}
		if err, twinErr := got.Decode(append(body, r.text()...), r.version), twin.ReadFrom(body); err != nil || twinErr != nil {
			t.Fatalf("version %d: %v; kmsg: %v", r.version, err, twinErr)
		}
		wantFetch(t, got, twin)
	})
}

func FuzzFetchRequest(f *testing.F) {
	forVersions(FetchMinVersion, FetchMaxVersion, 2, func(r random) { f.Add(r.fetchRequest().AppendTo(nil), r.version) })
	f.Fuzz(func(t *testing.T, body []byte, version int16) {
		var got FetchRequest
		if got.Decode(body, version) != nil {
			return
		}
		// kmsg may also refuse the insides of tagged fields, which are skipped here.
		twin := &kmsg.FetchRequest{Version: version}
		if err := twin.ReadFrom(body); err == nil {
			wantFetch(t, got, twin)
		} else if !twin.IsFlexible() {
			t.Fatalf("kmsg refuses what was decoded: %v", err)
		}
	})
}

func (r random) fetchResponse() (ours *FetchResponse, records [][]byte, twin *kmsg.FetchResponse) {
	ours = &FetchResponse{ThrottleMillis: r.int32(), ErrorCode: r.int16(), SessionID: r.int32()}
	twin = &kmsg.FetchResponse{Version: r.version, ThrottleMillis: ours.ThrottleMillis, ErrorCode: ours.ErrorCode, SessionID: ours.SessionID}
	for n := range r.count() {
		var topic kmsg.FetchResponseTopic
		topic.Topic, topic.TopicID = r.topic(n)
		for range 1 + r.count() {
			p := kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.ErrorCode, p.PreferredReadReplica, p.RecordBatches = r.int32(), r.int16(), r.int32(), []byte(r.text())
			p.HighWatermark, p.LastStableOffset, p.LogStartOffset = r.int64(), r.int64(), r.int64()
			result := FetchResult{
				Topic: Topic{[]byte(topic.Topic), topic.TopicID}, Index: p.Partition, ErrorCode: p.ErrorCode,
				HighWatermark: p.HighWatermark, LastStableOffset: p.LastStableOffset, LogStartOffset: p.LogStartOffset,
				PreferredReadReplica: p.PreferredReadReplica, RecordsBytes: len(p.RecordBatches),
			}
			if result.Diverged = r.IntN(4) == 0; result.Diverged {
				result.DivergingEpoch = EpochEnd{r.Int32(), r.Int64()}
				p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset
			}
			if result.Redirected = r.IntN(4) == 0; result.Redirected {
				if result.CurrentLeader = (Leader{r.Int32(), r.Int32()}); r.version >= 16 {
					p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = result.CurrentLeader.ID, result.CurrentLeader.Epoch
				}
			}
			if count := r.IntN(4) - 1; count >= 0 {
				result.AbortedTransactions = make([]AbortedTransaction, count)
				p.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, count)
			}
			for i := range p.AbortedTransactions {
				aborted := &p.AbortedTransactions[i]
				aborted.ProducerID, aborted.FirstOffset = r.int64(), r.int64()
				result.AbortedTransactions[i] = AbortedTransaction{aborted.ProducerID, aborted.FirstOffset}
			}
			ours.Partitions, topic.Partitions = append(ours.Partitions, result), append(topic.Partitions, p)
			records = append(records, p.RecordBatches)
		}
		twin.Topics = append(twin.Topics, topic)
	}
	for range r.IntN(3) {
		endpoint, rack := r.endpoint()
		if ours.Endpoints = append(ours.Endpoints, endpoint); r.version >= 16 {
			twin.Brokers = append(twin.Brokers, kmsg.FetchResponseBroker{NodeID: endpoint.ID, Host: endpoint.Host, Port: endpoint.Port, Rack: rack})
		}
	}
	return ours, records, twin
}

func TestFetchResponseMatchesKmsg(t *testing.T) {
	forVersions(FetchMinVersion, FetchMaxVersion, 100, func(r random) {
		ours, records, twin := r.fetchResponse()
		around := ours.AppendFrame([]byte(earlier), correlationID, r.version)
		var got []byte
		sent := 0
		for i, p := range ours.Partitions {
			got = append(append(got, around[sent:p.RecordsAt]...), records[i]...)
			sent = p.RecordsAt
		}
		got = append(got, around[sent:]...)
		if want := frameOf(twin); !bytes.Equal(got, want) {
			t.Fatalf("version %d:\n got % x\nwant % x", r.version, got, want)
		}
	})
}
