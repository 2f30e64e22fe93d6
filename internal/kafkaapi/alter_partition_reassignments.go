package kafkaapi

// AlterPartitionReassignments, versions 0-1. A null list of replicas cancels a
// partition's move. From 1 the client may forbid a change of replication factor.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) alterPartitionReassignments(from *caller, request *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	var topics []string
	var moves []cluster.Reassignment
	for _, t := range request.Topics {
		topics = append(topics, t.Topic)
		for _, p := range t.Partitions {
			moves = append(moves, cluster.Reassignment{
				PartitionRef: cluster.PartitionRef{Topic: t.Topic, Partition: p.Partition},
				Replicas:     p.Replicas, KeepFactor: !request.AllowReplicationFactorChange,
			})
		}
	}
	response := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	err := from.Need(auth.Alter, auth.Cluster)
	if err == nil && len(topics) == 0 {
		return response
	}
	ctx, cancel := from.within(request.TimeoutMillis)
	defer cancel()

	var results []cluster.PartitionResult
	if err == nil {
		response.AllowReplicationFactorChange = request.AllowReplicationFactorChange
		results, err = s.broker.Cluster.Reassign(ctx, moves)
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage, results = int16(errcode.Of(err)), errcode.MessageOf(err), nil
		for _, move := range moves {
			results = append(results, cluster.PartitionResult{PartitionRef: move.PartitionRef, Err: err})
		}
	}
	for topic, results := range resultsByTopic(topics, results) {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic}
		for _, r := range results {
			answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: r.Partition, ErrorCode: int16(errcode.Of(r.Err)), ErrorMessage: errcode.MessageOf(r.Err),
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
