package metrics

import "github.com/penstock-broker/penstock/internal/cluster"

// Replication is what the metadata does not tell of a broker's replicas.
type Replication struct {
	MaxFollowerLag         int64
	ISRShrinks, ISRExpands uint64
}

var (
	leaderPartitions = gauge("leader_partitions", "Partitions that this broker leads.")
	underReplicated  = gauge("under_replicated_partitions", "Partitions led here with a replica out of sync, other than one that a move is adding.")
	underMinISR      = gauge("under_min_isr_partitions", "Partitions led here with too few replicas in sync to commit.")
	movingPartitions = gauge("reassigning_partitions", "Partitions led here that are being moved.")
	isrShrinks       = counter("isr_shrinks_total", "Replicas that fell out of sync, on partitions led here.")
	isrExpands       = counter("isr_expands_total", "Replicas that came into sync, on partitions led here.")
	followerLag      = gauge("follower_max_lag_records", "How far the furthest follower is behind, on any partition led here.")
	replicatedBytes  = counter("replicated_bytes_total", "Bytes of batches copied in from leaders, or out to followers.", "direction")

	// Every broker reports these for the whole cluster, so that they outlive a controller.
	leaderless       = gauge("cluster_leaderless_partitions", "Partitions of the cluster that no serving broker leads.")
	clusterBrokers   = gauge("cluster_brokers", "Registered brokers that are active, stopping or fenced.", "state")
	activeController = gauge("active_controller", "1 on the broker that leads the metadata quorum.")
)

func (c *collector) collectCluster(out scrape) {
	image := c.Image()
	health := healthOf(image, c.NodeID)
	out.count(leaderPartitions, health.led)
	out.count(underReplicated, health.underReplicated)
	out.count(underMinISR, health.underMinISR)
	out.count(movingPartitions, health.moving)
	out.count(leaderless, health.leaderless)

	brokers := map[string]int{"active": 0, "stopping": 0, "fenced": 0}
	for _, b := range image.Brokers {
		switch {
		case b.Fenced:
			brokers["fenced"]++
		case b.Stopping:
			brokers["stopping"]++
		default:
			brokers["active"]++
		}
	}
	for state, n := range brokers {
		out.count(clusterBrokers, n, state)
	}
	out.flag(activeController, c.IsController())

	replication := c.Replication()
	out.value(isrShrinks, float64(replication.ISRShrinks))
	out.value(isrExpands, float64(replication.ISRExpands))
	out.value(followerLag, float64(replication.MaxFollowerLag))
}

type health struct{ led, underReplicated, underMinISR, moving, leaderless int }

func healthOf(image *cluster.Image, self int32) (h health) {
	serving := map[int32]bool{}
	for _, b := range image.Brokers {
		serving[b.ID] = !b.Fenced
	}
	for topic := range image.Topics() {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; !serving[p.Leader] {
				h.leaderless++
			} else if p.Leader == self {
				h.addLed(topic, p)
			}
		}
	}
	return h
}

func (h *health) addLed(topic *cluster.Topic, p *cluster.Partition) {
	h.led++
	if len(p.ISR) < len(p.Replicas)-len(p.Adding) {
		h.underReplicated++
	}
	if len(p.ISR) < p.MinInSync(topic.Config) {
		h.underMinISR++
	}
	if p.Reassigning() {
		h.moving++
	}
}
