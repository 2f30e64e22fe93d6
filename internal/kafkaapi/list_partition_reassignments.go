package kafkaapi

// ListPartitionReassignments, version 0. A null list asks for all partitions.
// Those that are not moving, or do not exist, are left out.
//
// Kafka asks its controller. Penstock answers from this broker's metadata, and answers a repeated partition once.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) listPartitionReassignments(from *caller, request *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	if denial := from.Need(auth.Describe, auth.Cluster); denial != nil {
		return refuseListOfReassignments(request, denial)
	}
	wanted := make(map[cluster.PartitionRef]bool)
	for _, t := range request.Topics {
		for _, index := range t.Partitions {
			wanted[cluster.PartitionRef{Topic: t.Topic, Partition: index}] = true
		}
	}
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	for _, t := range s.broker.Cluster.Image().SortedTopics() {
		listed := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for index := range int32(len(t.Partitions)) {
			p := &t.Partitions[index]
			if p.Reassigning() && (request.Topics == nil || wanted[cluster.PartitionRef{Topic: t.Name, Partition: index}]) {
				listed.Partitions = append(listed.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: index, Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if len(listed.Partitions) > 0 {
			response.Topics = append(response.Topics, listed)
		}
	}
	return response
}

// refuseListOfReassignments names what was asked for, as Kafka does.
func refuseListOfReassignments(request *kmsg.ListPartitionReassignmentsRequest, denial error) *kmsg.ListPartitionReassignmentsResponse {
	response := &kmsg.ListPartitionReassignmentsResponse{ErrorCode: int16(errcode.Of(denial)), ErrorMessage: errcode.MessageOf(denial)}
	for _, t := range request.Topics {
		listed := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			listed.Partitions = append(listed.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
		}
		response.Topics = append(response.Topics, listed)
	}
	return response
}
