package kafkaapi

// ElectLeaders, versions 0-2. From 1 the client may ask for an unclean election,
// and the answer has an error of its own. A null list asks for all partitions.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	preferredElection = 0
	uncleanElection   = 1
)

func (s *Server) electLeaders(from *caller, request *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	election := cluster.Election{Unclean: request.ElectionType == uncleanElection, All: request.Topics == nil}
	var topics []string
	for _, t := range request.Topics {
		topics = append(topics, t.Topic)
		for _, index := range t.Partitions {
			election.Partitions = append(election.Partitions, cluster.PartitionRef{Topic: t.Topic, Partition: index})
		}
	}

	response := kmsg.NewPtrElectLeadersResponse()
	var results []cluster.PartitionResult
	err := from.Need(auth.Alter, auth.Cluster)
	if err == nil && (request.ElectionType == preferredElection || election.Unclean) {
		ctx, cancel := from.within(request.TimeoutMillis)
		defer cancel()
		results, err = s.broker.Cluster.ElectLeaders(ctx, election)
	} else if err == nil {
		err = errcode.New(errcode.InvalidRequest, "%d is not a type of election", request.ElectionType)
	}
	if err != nil {
		response.ErrorCode, results = int16(errcode.Of(err)), nil
		for _, ref := range election.Partitions {
			results = append(results, cluster.PartitionResult{PartitionRef: ref, Err: err})
		}
	} else if election.All {
		for _, t := range s.broker.Cluster.Image().SortedTopics() {
			topics = append(topics, t.Name)
		}
	}

	for topic, results := range resultsByTopic(topics, results) {
		answer := kmsg.ElectLeadersResponseTopic{Topic: topic}
		for _, r := range results {
			answer.Partitions = append(answer.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: r.Partition, ErrorCode: int16(errcode.Of(r.Err)), ErrorMessage: errcode.MessageOf(r.Err),
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
