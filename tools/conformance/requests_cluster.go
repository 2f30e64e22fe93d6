package conformance

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	preferredElection = 0
	uncleanElection   = 1
)

// placed sets up a topic with the given replicas for each partition. From then
// on the session's answers must name the very same brokers on both sides.
func (s session) placed(base string, replicas [][]int32, settings ...string) topic {
	s.mask.exactBrokers = true
	return s.topicOn(base, replicas, settings)
}

func (t topic) elect(kind int8, partitions ...int32) *kmsg.ElectLeadersRequest {
	return &kmsg.ElectLeadersRequest{
		ElectionType: kind, TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

// reassign cancels if replicas is nil.
func (t topic) reassign(partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: t.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
		}},
	}
}

func (t topic) listReassignments(partitions ...int32) *kmsg.ListPartitionReassignmentsRequest {
	return &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

func describeQuorum(topic string, partitions ...int32) *kmsg.DescribeQuorumRequest {
	asked := kmsg.DescribeQuorumRequestTopic{Topic: topic}
	for _, index := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: index})
	}
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{asked}}
}

// awaitInSync waits until every broker has acted on these being a partition's in-sync replicas, and its only live ones.
func (s session) awaitInSync(t topic, ids ...int32) {
	s.await("the replicas of "+t.name+" have settled", func() bool {
		return slices.ContainsFunc(s.lookUp(t.name).Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
			slices.Sort(p.ISR)
			return p.Partition == 0 && slices.Equal(p.ISR, ids) && len(p.Replicas)-len(p.OfflineReplicas) == len(ids)
		})
	})
	clear(s.routes)
	s.awaitMetadata()
}

// awaitCopy waits until consumers of a follower can read up to end.
func (s session) awaitCopy(t topic, partition, follower int32, end int64) {
	s.await("a follower has caught up", func() bool {
		fetched := ask[*kmsg.FetchResponse](s.aside().to(follower), t.fetch(partition, end))
		return succeeded(fetched) && fetched.Topics[0].Partitions[0].HighWatermark >= end
	})
}
