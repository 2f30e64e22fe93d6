package conformance

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// topic sets a topic up, with settings given as "name=value".
func (s session) topic(base string, partitions int32, settings ...string) topic {
	return s.topicOn(base, slices.Repeat([][]int32{s.cluster.replicas()}, int(partitions)), settings)
}

func (s session) topicOn(base string, replicas [][]int32, settings []string) topic {
	asked := newTopic(s.name(base), -1, settings...)
	for index, ids := range replicas {
		asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: ids})
	}
	if created := s.aside().do(createTopics(asked)); !succeeded(created) {
		s.fail("create topic %s with %q: %v", base, settings, errorCodes(created))
	}
	return s.existing(asked.Topic)
}

// existing returns a topic as it is now, and labels its id.
func (s session) existing(name string) topic {
	found := s.lookUp(name)
	s.mask.topicID(found.TopicID, name)
	return topic{name, found.TopicID, int32(len(found.Partitions))}
}

func (s session) deleteOwnTopics() {
	var names []string
	for _, t := range ask[*kmsg.MetadataResponse](s.aside(), &kmsg.MetadataRequest{}).Topics {
		if strings.HasPrefix(*t.Topic, s.prefix) {
			names = append(names, *t.Topic)
		}
	}
	s.aside().send(deleteTopics(names...)).read()
}

// parseSetting gives a null value if there is no "=".
func parseSetting(setting string) (name string, value *string) {
	name, text, found := strings.Cut(setting, "=")
	if !found {
		return name, nil
	}
	return name, &text
}

func newTopic(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	asked := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, setting := range settings {
		name, value := parseSetting(setting)
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return asked
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeoutMillis}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return request
}

func createPartitions(name string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}, TimeoutMillis: timeoutMillis}
}

// metadata asks for no topics if there are no names. Below version 4 it creates those that are missing.
func metadata(names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func describeTopicPartitions(limit int32, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return request
}

func describeConfigs(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

func alterConfigs(name string, settings ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}
	for _, setting := range settings {
		name, value := parseSetting(setting)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

var alterOperations = map[string]kmsg.IncrementalAlterConfigOp{
	"delete": kmsg.IncrementalAlterConfigOpDelete, "append": kmsg.IncrementalAlterConfigOpAppend,
	"subtract": kmsg.IncrementalAlterConfigOpSubtract, "unknown": 9,
}

// alterIncrementally takes changes such as "retention.ms=5", "append cleanup.policy=compact" and "delete retention.ms".
func alterIncrementally(kind kmsg.ConfigResourceType, name string, changes ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, change := range changes {
		word, rest, _ := strings.Cut(change, " ")
		operation, named := alterOperations[word]
		if named {
			change = rest
		}
		name, value := parseSetting(change)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: operation, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func (t topic) alter(changes ...string) *kmsg.IncrementalAlterConfigsRequest {
	return alterIncrementally(kmsg.ConfigResourceTypeTopic, t.name, changes...)
}

func (t topic) describeConfigs(keys ...string) *kmsg.DescribeConfigsRequest {
	return describeConfigs(kmsg.ConfigResourceTypeTopic, t.name, keys...)
}
