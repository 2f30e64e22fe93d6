package cluster

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/placement"
)

// placePartitions spreads count new partitions over the brokers, beside those that their topic has.
func placePartitions(im *Image, existing []Partition, count, factor int) ([]Partition, error) {
	if factor > len(im.Brokers) {
		return nil, errcode.New(errcode.InvalidReplicationFactor,
			"replication factor %d needs as many brokers, and the cluster has %d", factor, len(im.Brokers))
	}
	if !slices.ContainsFunc(im.Brokers, func(b Broker) bool { return b.Active() }) {
		return nil, errcode.New(errcode.InvalidReplicationFactor, "every broker is fenced or stopping")
	}
	candidates := make([]placement.Candidate, len(im.Brokers))
	for i, b := range im.Brokers {
		candidates[i] = placement.Candidate{
			Broker: placement.Broker{ID: b.ID, Rack: b.Rack}, Down: !b.Active(),
			Replicas: im.load[b.ID].replicas, Leaders: im.load[b.ID].leaders,
		}
	}
	siblings := make([][]int32, len(existing))
	for i := range existing {
		siblings[i] = existing[i].Target()
	}
	partitions := make([]Partition, count)
	for i, replicas := range placement.Place(candidates, siblings, count, factor) {
		partitions[i] = newPartition(im, replicas)
	}
	return partitions, nil
}

// assignedPartition makes a new partition with the replicas that a request names.
func assignedPartition(im *Image, index int32, replicas []int32, factor int) (Partition, error) {
	if len(replicas) != factor {
		return Partition{}, errcode.New(errcode.InvalidReplicaAssignment, "every partition needs the same number of replicas")
	}
	if err := checkReplicas(im, index, replicas); err != nil {
		return Partition{}, err
	}
	if !slices.ContainsFunc(replicas, func(id int32) bool { return im.Broker(id).Active() }) {
		return Partition{}, errcode.New(errcode.InvalidReplicaAssignment, "every broker that partition %d is assigned to is fenced or stopping", index)
	}
	return newPartition(im, slices.Clone(replicas)), nil
}

func checkReplicas(im *Image, index int32, replicas []int32) error {
	if len(replicas) == 0 {
		return errcode.New(errcode.InvalidReplicaAssignment, "partition %d is assigned to no broker", index)
	}
	for i, id := range replicas {
		if im.Broker(id) == nil {
			return errcode.New(errcode.InvalidReplicaAssignment, "partition %d is assigned to broker %d, which does not exist", index, id)
		}
		if slices.Contains(replicas[:i], id) {
			return errcode.New(errcode.InvalidReplicaAssignment, "partition %d is assigned to broker %d twice", index, id)
		}
	}
	return nil
}

// newPartition needs an active broker among the replicas.
func newPartition(im *Image, replicas []int32) Partition {
	isr := keep(replicas, func(id int32) bool { return im.Broker(id).Active() })
	return Partition{Leader: isr[0], Replicas: replicas, ISR: isr}
}
