package kafkaapi_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func growthOf(topic string, count int32, replicas ...[]int32) kmsg.CreatePartitionsRequestTopic {
	growth := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, r := range replicas {
		growth.Assignment = append(growth.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
	}
	return growth
}

func askCreatePartitions(conn *brokertest.Conn, version int16, validateOnly bool, topics ...kmsg.CreatePartitionsRequestTopic) (codes []errcode.Code) {
	request := &kmsg.CreatePartitionsRequest{Version: version, TimeoutMillis: 30_000, ValidateOnly: validateOnly, Topics: topics}
	for _, t := range brokertest.Do[*kmsg.CreatePartitionsResponse](conn, request).Topics {
		codes = append(codes, errcode.Code(t.ErrorCode))
	}
	return codes
}

func expectPartitionCount(t *testing.T, conn *brokertest.Conn, topic string, want int32) {
	t.Helper()
	expectSeen(t, fmt.Sprint(want), func() string { return fmt.Sprint(len(askMetadata(conn, metadataFor(12, topic)).Topics[0].Partitions)) })
}

func TestCreatePartitionsGrowsATopicInEveryVersion(t *testing.T) {
	b := brokertest.Start(t)
	conn, topic := b.Dial(), b.CreateTopic(1)
	conn.Append(topic, "kept")
	for version := range int16(4) {
		count := int32(version) + 2
		growth := growthOf(topic.Name, count)
		if version%2 == 1 {
			growth = growthOf(topic.Name, count, []int32{1})
		}
		got := slices.Concat(askCreatePartitions(conn, version, true, growthOf(topic.Name, 100)), askCreatePartitions(conn, version, false, growth))
		if !slices.Equal(got, []errcode.Code{errcode.None, errcode.None}) {
			t.Fatalf("v%d: %v", version, got)
		}
		expectPartitionCount(t, conn, topic.Name, count)
	}

	produce := topic.ProduceRequest(9, brokertest.Batch(batch.Options{}, "new"))
	produce.Topics[0].Partitions[0].Partition = 4
	expectSeen(t, "0", func() string {
		return fmt.Sprint(brokertest.Do[*kmsg.ProduceResponse](conn, produce).Topics[0].Partitions[0].ErrorCode)
	})
	if !brokertest.OnKafka() {
		b.Restart()
		conn = b.Dial()
	}
	for index, want := range []int64{1, 0, 0, 0, 1} {
		got := brokertest.Do[*kmsg.ListOffsetsResponse](conn, topic.ListOffsetsRequest(1, int32(index), -1)).Topics[0].Partitions[0]
		if got.ErrorCode != 0 || got.Offset != want {
			t.Errorf("partition %d: %+v", index, got)
		}
	}
}

func TestIllegalGrowthGetsKafkasCodeAndChangesNothing(t *testing.T) {
	b := brokertest.Start(t)
	conn, name := b.Dial(), b.CreateTopic(2).Name
	unassigned := growthOf(name, 3)
	unassigned.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
	for _, c := range []struct {
		growth kmsg.CreatePartitionsRequestTopic
		want   errcode.Code
	}{
		{growthOf(name, 2), errcode.InvalidPartitions},
		{growthOf(name, 1), errcode.InvalidPartitions},
		{growthOf(name, math.MinInt32), errcode.InvalidPartitions},
		{growthOf(name, 10_003), errcode.PolicyViolation},
		{growthOf(brokertest.UniqueName("missing"), 3), errcode.UnknownTopicOrPartition},
		{growthOf("a b", 3), errcode.UnknownTopicOrPartition},
		{unassigned, errcode.InvalidReplicaAssignment},
		{growthOf(name, 4, []int32{1}), errcode.InvalidReplicaAssignment},
		{growthOf(name, 4, []int32{1}, []int32{7}), errcode.InvalidReplicaAssignment},
		{growthOf(name, 3, []int32{}), errcode.InvalidReplicaAssignment},
		{growthOf(name, 3, []int32{1, 1}), errcode.InvalidReplicaAssignment},
	} {
		if got := askCreatePartitions(conn, 3, false, c.growth); !slices.Equal(got, []errcode.Code{c.want}) {
			t.Errorf("%+v: %v, want %v", c.growth, got, c.want)
		}
	}
	if got := askCreatePartitions(conn, 3, false, growthOf(name, 3), growthOf(name, 4)); !slices.Equal(got, []errcode.Code{errcode.InvalidRequest}) {
		t.Errorf("a repeated topic: %v", got)
	}
	expectPartitionCount(t, conn, name, 2)
}
