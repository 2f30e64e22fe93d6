package kafkaapi

// CreateTopics, versions 2-7. From 5 the answer carries each new topic's counts
// and settings, and from 7 its id.
//
// Unlike Kafka, Penstock has a ceiling on all partitions together, refuses two
// colliding names within one request, and takes a timeout of zero as no limit.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) createTopics(from *caller, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	topics := make([]cluster.NewTopic, len(request.Topics))
	for i := range request.Topics {
		topics[i] = newTopic(&request.Topics[i])
	}
	ctx, cancel := from.within(request.TimeoutMillis)
	defer cancel()

	response := kmsg.NewPtrCreateTopicsResponse()
	from.mutations.Strict = request.Version >= 6
	for _, result := range from.CreateTopics(ctx, topics, request.ValidateOnly, &from.mutations) {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.Configs = result.Ref.Name, []kmsg.CreateTopicsResponseTopicConfig{}
		answer.ErrorCode, answer.ErrorMessage = int16(errcode.Of(result.Err)), errcode.MessageOf(result.Err)
		if t := result.Topic; t != nil && request.Version >= 5 {
			answer.TopicID = t.ID
			if !from.May(auth.DescribeConfigs, auth.Topic(t.Name)) {
				answer.ConfigErrorCode = int16(errcode.TopicAuthorizationFailed)
				response.Topics = append(response.Topics, answer)
				continue
			}
			answer.NumPartitions, answer.ReplicationFactor = int32(len(t.Partitions)), int16(len(t.Partitions[0].Replicas))
			for _, e := range s.broker.Cluster.Image().Settings.DescribeTopic(t.Overrides, nil) {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{
					Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: int8(e.Source),
				})
			}
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func newTopic(asked *kmsg.CreateTopicsRequestTopic) cluster.NewTopic {
	t := cluster.NewTopic{Name: asked.Topic, Partitions: asked.NumPartitions, ReplicationFactor: asked.ReplicationFactor}
	for _, a := range asked.ReplicaAssignment {
		t.Assignments = append(t.Assignments, cluster.Assignment{Partition: a.Partition, Replicas: a.Replicas})
	}
	if len(asked.Configs) > 0 {
		t.Configs = make(map[string]*string)
	}
	for _, c := range asked.Configs {
		t.Configs[c.Name] = c.Value
	}
	return t
}
