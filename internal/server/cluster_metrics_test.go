package server_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

func TestMetricsFollowAClustersHealth(t *testing.T) {
	cluster := brokertest.StartCluster(t, 3, map[string]string{"offsets.topic.num.partitions": "1"})
	client := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	admin := kadm.NewClient(client)
	everywhere := func() (all brokertest.Metrics) {
		for _, broker := range cluster.Running() {
			all += broker.Metrics()
		}
		return all
	}
	produce := func(topic string, partition int32, records int) {
		t.Helper()
		for range records {
			if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition}).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
	}
	// "spread" has a partition on each broker alone, so the group's coordinator must ask the others for the lag.
	_, spreadErr := admin.CreateTopic(t.Context(), 3, 1, nil, "spread")
	_, copiedErr := admin.CreateTopic(t.Context(), 1, 3, map[string]*string{"min.insync.replicas": new("3")}, "copied")
	if err := errors.Join(spreadErr, copiedErr); err != nil {
		t.Fatal(err)
	}
	for partition := range int32(3) {
		produce("spread", partition, 5)
		commit(t, client, "g", kadm.Offset{Topic: "spread", Partition: partition, At: 1})
	}
	produce("copied", 0, 1)
	healthy := map[string]int{
		"active_controller": 1, `cluster_brokers state="active"`: 3 * 3, "cluster_leaderless_partitions": 0, "leader_partitions": 5,
		"under_replicated_partitions": 0, "under_min_isr_partitions": 0, "follower_max_lag_records": 0, "reassigning_partitions": 0,
		"consumer_lag_records": 12, "consumer_lag_unknown_partitions": 0,
	}
	brokertest.AwaitMetrics(t, everywhere, healthy)
	brokertest.Eventually(t, "as many bytes were copied in as out", func() bool {
		metrics := everywhere()
		in, _ := metrics.Sum(`replicated_bytes_total direction="in"`)
		out, _ := metrics.Sum(`replicated_bytes_total direction="out"`)
		return in > 0 && in == out
	})
	brokertest.AwaitMetrics(t, everywhere, map[string]int{"fetched_bytes_total": 0, "isr_shrinks_total": 0})

	image := cluster.Brokers[0].Metadata().Image()
	victim := cluster.Brokers[slices.IndexFunc(cluster.Brokers, func(b *brokertest.Broker) bool {
		return b.ID != image.Topic("copied").Partitions[0].Leader && b.ID != image.Topic("__consumer_offsets").Partitions[0].Leader
	})]
	victim.Stop()
	produce("copied", 0, 7)
	var move kadm.AlterPartitionAssignmentsReq
	for i, p := range image.Topic("spread").Partitions {
		if p.Leader != victim.ID && len(move) == 0 {
			move.Assign("spread", int32(i), []int32{victim.ID})
		}
	}
	if moved, err := admin.AlterPartitionAssignments(t.Context(), move); err != nil || moved.Error() != nil {
		t.Fatal(err, moved.Error())
	}
	brokertest.AwaitMetrics(t, everywhere, map[string]int{
		"active_controller": 1, `cluster_brokers state="fenced"`: 2 * 1, "cluster_leaderless_partitions": 2 * 1, "leader_partitions": 4,
		"under_replicated_partitions": 2, "under_min_isr_partitions": 1, "follower_max_lag_records": 7, "reassigning_partitions": 1,
		"isr_shrinks_total": 2, "isr_expands_total": 0, "consumer_lag_records": 8, "consumer_lag_unknown_partitions": 1,
	})

	cluster.Start(victim)
	brokertest.AwaitMetrics(t, everywhere, healthy)
	if expands, _ := everywhere().Sum("isr_expands_total"); expands < 2 {
		t.Errorf("%v replicas came into sync", expands)
	}
}
