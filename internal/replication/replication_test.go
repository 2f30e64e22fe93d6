package replication_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var everywhere = []int32{1, 2, 3}

func TestAnAcknowledgedBatchIsOnEveryReplica(t *testing.T) {
	r := newRig(t, map[string]string{"num.replica.fetchers": "2"})
	conn := r.Broker(1).Dial()
	for _, configs := range [][]string{nil, {"flush.messages", "1"}, {"segment.bytes", "1048576"}} {
		topic := r.topic(1, everywhere, configs...)
		for _, sizeBytes := range []int{1, 20_000, 900_000, 900_000, 1} {
			conn.Append(topic, strings.Repeat("x", sizeBytes))
			for _, id := range everywhere[1:] {
				if !slices.Equal(r.stored(id, topic), r.stored(1, topic)) {
					t.Fatalf("with %v, broker %d lacks an acknowledged batch of %d bytes", configs, id, sizeBytes)
				}
			}
		}
	}
}

func TestFarMorePartitionsThanTheWindowAreCopied(t *testing.T) {
	r := newRig(t, nil)
	const count = 3000
	topic := r.topic(count, everywhere)
	request := topic.ProduceRequest(13, brokertest.Batch(batch.Options{}, "a"))
	for _, index := range []int32{0, count / 2, count - 1} {
		request.Topics[0].Partitions[0].Partition = index
		r.wantCode("produce", produce(r.Broker(1).Dial(), request).ErrorCode, errcode.None)
	}
}

func TestRecordsStayHiddenAndUnacknowledgedUntilFollowersHaveThem(t *testing.T) {
	r := newRig(t, nil)
	topic, conn := r.topic(1, everywhere), r.Broker(1).Dial()
	conn.Append(topic, "a")
	r.valve.close()
	r.wantCode("acks=1", produce(conn, produceRequest(topic, 1, "b")).ErrorCode, errcode.None)
	impatient := produceRequest(topic, -1, "c")
	impatient.TimeoutMillis = 1
	r.wantCode("acks=all", produce(conn, impatient).ErrorCode, errcode.RequestTimedOut)

	nativeConn := r.Broker(1).DialNative()
	nativeConn.Open(0, topic.Name, 0)
	results := nativeConn.Produce(
		native.Produce{Acks: native.AckLeader, Batch: brokertest.Batch(batch.Options{}, "d")},
		native.Produce{Acks: native.AckAll, TimeoutMillis: 1, Batch: brokertest.Batch(batch.Options{}, "e")})
	r.wantCode("native, from the leader", results[0].Code, errcode.None)
	r.wantCode("native, from all", results[1].Code, errcode.RequestTimedOut)

	if fetched := conn.Fetch(topic, 0); fetched.HighWatermark != 1 || len(conn.Values(fetched.RecordBatches)) != 1 {
		t.Fatalf("a consumer sees %v below %d", conn.Values(fetched.RecordBatches), fetched.HighWatermark)
	}
	r.wantCode("a fetch above the high watermark", conn.Fetch(topic, 3).ErrorCode, errcode.None)
	r.valve.open()
	r.wantValues(conn, topic, "a", "b", "c", "d", "e")
}

func TestALaggingFollowerLeavesTheISRAndComesBack(t *testing.T) {
	r := newRig(t, map[string]string{"replica.lag.time.max.ms": "500"})
	lenient, strict, conn := r.topic(1, everywhere), r.topic(1, everywhere, "min.insync.replicas", "2"), r.Broker(1).Dial()
	r.valve.close()
	conn.Append(lenient, "a")
	r.awaitISR(lenient, 1)

	// It has left already if the machine is so slow that it never got to fetch.
	if code := errcode.Code(produce(conn, produceRequest(strict, -1, "a")).ErrorCode); code != errcode.NotEnoughReplicasAfterAppend && code != errcode.NotEnoughReplicas {
		t.Fatalf("a write that the followers never get is answered with %v", code)
	}
	r.awaitISR(strict, 1)
	r.wantCode("acks=all", produce(conn, produceRequest(strict, -1, "b")).ErrorCode, errcode.NotEnoughReplicas)
	r.wantCode("acks=1", produce(conn, produceRequest(strict, 1, "c")).ErrorCode, errcode.None)
	if highWatermark := conn.Fetch(strict, 0).HighWatermark; highWatermark != 0 {
		t.Fatalf("one replica has committed up to %d", highWatermark)
	}

	r.valve.open()
	for _, topic := range []brokertest.Topic{lenient, strict} {
		r.awaitISR(topic, 1, 2, 3)
		r.awaitSameLogs(topic, 1, 2, 3)
	}
}

func TestAFormerLeaderErasesWhatItAloneHad(t *testing.T) {
	r := newRig(t, map[string]string{"broker.rack": "west"})
	topic, conn := r.topic(1, everywhere), r.Broker(1).Dial()
	conn.Append(topic, "a")
	r.valve.close()
	waiting := produceRequest(topic, -1, "lost")
	conn.Send(waiting)
	brokertest.Eventually(t, "the leader has the batch", func() bool { return len(r.stored(1, topic)) > len(r.stored(2, topic)) })

	r.lead(topic, 2, 1, 3)
	answer := brokertest.Receive[*kmsg.ProduceResponse](conn, waiting)
	result := answer.Topics[0].Partitions[0]
	r.wantCode("the write that waited", result.ErrorCode, errcode.NotLeaderOrFollower)
	if len(answer.Brokers) != 1 || result.CurrentLeader.LeaderID != 2 || answer.Brokers[0].NodeID != 2 || *answer.Brokers[0].Rack != "west" {
		t.Errorf("the client is sent to %+v at %+v", result.CurrentLeader, answer.Brokers)
	}

	if offset := r.Broker(2).Dial().Append(topic, "b"); offset != 1 {
		t.Fatalf("the new leader wrote at offset %d", offset)
	}
	r.awaitSameLogs(topic, 2, 1, 3)
	r.wantValues(conn, topic, "a", "b")
}

func TestClientsAreSentToTheLeader(t *testing.T) {
	r := newRig(t, nil)
	topic := r.topic(1, []int32{1, 2})
	r.Broker(1).Dial().Append(topic, "a")
	for _, id := range []int32{2, 3} {
		conn := r.Broker(id).Dial()
		result := produce(conn, produceRequest(topic, -1, "b"))
		r.wantCode("Produce", result.ErrorCode, errcode.NotLeaderOrFollower)
		r.wantCode("ListOffsets", conn.ListOffset(topic, 7, -1).ErrorCode, errcode.NotLeaderOrFollower)
		r.wantCode("Fetch before version 11", brokertest.Do[*kmsg.FetchResponse](conn, topic.FetchRequest(10, 0)).Topics[0].Partitions[0].ErrorCode, errcode.NotLeaderOrFollower)

		nativeConn := r.Broker(id).DialNative()
		failure := nativeConn.Failure(nativeConn.Await(nativeConn.Send(native.OpOpen, &native.Open{Topic: topic.Name, LeaderEpoch: -1})))
		r.wantCode("Open", failure.Code, errcode.NotLeaderOrFollower)
		if result.CurrentLeader.LeaderID != 1 || failure.Leader != 1 {
			t.Errorf("broker %d names the leaders %d and %d", id, result.CurrentLeader.LeaderID, failure.Leader)
		}
	}
	if fetched := r.Broker(3).Dial().Fetch(topic, 0); fetched.CurrentLeader.LeaderID != 1 {
		t.Errorf("a fetch from a broker without a replica got %+v", fetched)
	}
}

func TestAClientCannotPoseAsAReplica(t *testing.T) {
	r := newRig(t, nil)
	topic, conn := r.topic(1, []int32{1, 2}), r.Broker(1).Dial()
	r.valve.close()
	produce(conn, produceRequest(topic, 1, "a"))
	for _, offset := range []int64{0, 1} {
		for _, version := range []int16{12, 17} {
			request := topic.FetchRequest(version, offset)
			request.ReplicaID, request.ReplicaState.ID = 2, 2
			fetched := brokertest.Do[*kmsg.FetchResponse](conn, request).Topics[0].Partitions[0]
			if r.wantCode("the fetch", fetched.ErrorCode, errcode.NotLeaderOrFollower); len(fetched.RecordBatches) > 0 {
				t.Fatal("it was sent uncommitted records")
			}
		}
	}
	if highWatermark := conn.Fetch(topic, 0).HighWatermark; highWatermark != 0 {
		t.Fatalf("it has moved the high watermark to %d", highWatermark)
	}
}

func TestAConsumerIsSentToTheFollowerInItsRack(t *testing.T) {
	r := newRig(t, map[string]string{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"},
		map[string]string{"broker.rack": "a"}, map[string]string{"broker.rack": "b"}, map[string]string{"broker.rack": "c"})
	topic, conn := r.topic(1, []int32{1, 2}), r.Broker(1).Dial()
	conn.Append(topic, "a")
	for rack, want := range map[string]int32{"a": -1, "b": 2, "c": -1, "": -1} {
		request := topic.FetchRequest(12, 0)
		request.Rack, request.MaxWaitMillis = rack, int32(2*brokertest.Timeout.Milliseconds())
		fetched := brokertest.Do[*kmsg.FetchResponse](conn, request).Topics[0].Partitions[0]
		if fetched.PreferredReadReplica != want || (len(fetched.RecordBatches) > 0) != (want < 0) {
			t.Errorf("rack %q is sent to %d, with %d bytes", rack, fetched.PreferredReadReplica, len(fetched.RecordBatches))
		}
	}

	tail, reader := topic.FetchRequest(12, 1), r.Broker(2).Dial()
	tail.MaxWaitMillis = int32(2 * brokertest.Timeout.Milliseconds())
	reader.Send(tail)
	conn.Append(topic, "b")
	if got := reader.Values(brokertest.Receive[*kmsg.FetchResponse](reader, tail).Topics[0].Partitions[0].RecordBatches); !slices.Equal(got, []string{"b"}) {
		t.Errorf("the follower served %v", got)
	}
}

func TestDeleteRecordsWaitsForTheFollowers(t *testing.T) {
	r := newRig(t, nil)
	topic, conn := r.topic(1, everywhere), r.Broker(1).Dial()
	conn.Append(topic, "a", "b", "c")
	deleteUpTo := func(offset int64, timeoutMillis int32) kmsg.DeleteRecordsResponseTopicPartition {
		return brokertest.Do[*kmsg.DeleteRecordsResponse](conn, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
		}}).Topics[0].Partitions[0]
	}
	r.valve.close()
	r.wantCode("with the followers cut off", deleteUpTo(1, 20).ErrorCode, errcode.RequestTimedOut)
	r.valve.open()
	if result := deleteUpTo(2, int32(brokertest.Timeout.Milliseconds())); result.ErrorCode != 0 || result.LowWatermark != 2 {
		t.Fatalf("got %+v", result)
	}
	for _, id := range everywhere {
		r.wantCode("a fetch of a deleted record", r.Broker(id).Dial().Fetch(topic, 1).ErrorCode, errcode.OffsetOutOfRange)
	}
}

func TestAMovedReplicaIsCopiedAndTheOldOneRemoved(t *testing.T) {
	r := newRig(t, nil)
	topic := r.topic(1, []int32{1, 2})
	r.Broker(1).Dial().Append(topic, "a", "b")
	r.move(topic, 3, 2)
	r.await(topic, "the move is over", func(p *cluster.Partition) bool { return slices.Equal(p.Replicas, []int32{3, 2}) })
	r.wantValues(r.Broker(3).Dial(), topic, "a", "b")
	if r.hasDirectory(1, topic) {
		t.Error("the old replica is still on disk")
	}
	r.move(topic, 1)
	r.awaitISR(topic, 1)
	r.wantValues(r.Broker(1).Dial(), topic, "a", "b")
}

func TestAWipedBrokerIsRefilled(t *testing.T) {
	r := newRig(t, nil)
	topic := r.topic(1, []int32{2, 1, 3})
	r.Broker(2).Dial().Append(topic, "a")
	r.Broker(2).Wipe()
	r.Broker(1).Dial().Append(topic, "b")
	r.Start()
	r.awaitISR(topic, 1, 2, 3)
	r.lead(topic, 2, 1, 3)
	r.wantValues(r.Broker(2).Dial(), topic, "a", "b")
}
