package behaviour

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// byNameVersion is the last version of Produce and Fetch that names topics, as the native protocol does.
const byNameVersion = 12

type kafkaPort struct{ *brokertest.Conn }

func (p kafkaPort) createTopic(name string, partitions int32, settings map[string]string) errcode.Code {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for key, value := range settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	return errcode.Code(brokertest.Do[*kmsg.CreateTopicsResponse](p.Conn, request).Topics[0].ErrorCode)
}

func (p kafkaPort) deleteTopic(name string) errcode.Code {
	request := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{name}}
	return errcode.Code(brokertest.Do[*kmsg.DeleteTopicsResponse](p.Conn, request).Topics[0].ErrorCode)
}

func (p kafkaPort) partitionCount(name string, create bool) (int, errcode.Code) {
	request := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: create, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	topic := brokertest.Do[*kmsg.MetadataResponse](p.Conn, request).Topics[0]
	return len(topic.Partitions), errcode.Code(topic.ErrorCode)
}

func (p kafkaPort) overrides(topic string) map[string]string {
	request := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}}
	overrides := map[string]string{}
	for _, config := range brokertest.Do[*kmsg.DescribeConfigsResponse](p.Conn, request).Resources[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			overrides[config.Name] = *config.Value
		}
	}
	return overrides
}

func (p kafkaPort) initProducer() int64 {
	return brokertest.Do[*kmsg.InitProducerIDResponse](p.Conn, kmsg.NewPtrInitProducerIDRequest()).ProducerID
}

func (p kafkaPort) produce(topic string, index int32, batch []byte) (produced, errcode.Code) {
	request := brokertest.Topic{Name: topic}.ProduceRequest(byNameVersion, batch)
	request.Topics[0].Partitions[0].Partition = index
	result := brokertest.Do[*kmsg.ProduceResponse](p.Conn, request).Topics[0].Partitions[0]
	return produced{result.BaseOffset, result.LogAppendTime}, errcode.Code(result.ErrorCode)
}

func (p kafkaPort) fetch(topic string, offset int64, maxBytes int32) (fetched, errcode.Code) {
	request := brokertest.Topic{Name: topic}.FetchRequest(byNameVersion, offset)
	request.MaxBytes = maxBytes
	result := brokertest.Do[*kmsg.FetchResponse](p.Conn, request).Topics[0].Partitions[0]
	return fetched{result.RecordBatches, result.HighWatermark}, errcode.Code(result.ErrorCode)
}

func (p kafkaPort) offsetAt(topic string, timestampMillis int64) (int64, errcode.Code) {
	result := p.ListOffset(brokertest.Topic{Name: topic}, 7, timestampMillis)
	return result.Offset, errcode.Code(result.ErrorCode)
}

func (p kafkaPort) findCoordinator(group string) errcode.Code {
	return errcode.Code(brokertest.Do[*kmsg.FindCoordinatorResponse](p.Conn, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group}).ErrorCode)
}

func (p kafkaPort) join(m *member) errcode.Code {
	joined := brokertest.Do[*kmsg.JoinGroupResponse](p.Conn, &kmsg.JoinGroupRequest{
		Version: 9, Group: m.group, MemberID: m.id, SessionTimeoutMillis: m.sessionTimeoutMillis, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	})
	if m.id, m.generation = joined.MemberID, joined.Generation; errcode.Code(joined.ErrorCode) == errcode.MemberIDRequired {
		return p.join(m)
	}
	return errcode.Code(joined.ErrorCode)
}

func (p kafkaPort) sync(m *member, assignment string) (string, errcode.Code) {
	synced := brokertest.Do[*kmsg.SyncGroupResponse](p.Conn, &kmsg.SyncGroupRequest{
		Version: 4, Group: m.group, MemberID: m.id, Generation: m.generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: []byte(assignment)}},
	})
	return string(synced.MemberAssignment), errcode.Code(synced.ErrorCode)
}

func (p kafkaPort) heartbeat(m *member) errcode.Code {
	request := &kmsg.HeartbeatRequest{Version: 4, Group: m.group, MemberID: m.id, Generation: m.generation}
	return errcode.Code(brokertest.Do[*kmsg.HeartbeatResponse](p.Conn, request).ErrorCode)
}

func (p kafkaPort) leave(m *member) errcode.Code {
	return errcode.Code(brokertest.Do[*kmsg.LeaveGroupResponse](p.Conn, &kmsg.LeaveGroupRequest{Version: 2, Group: m.group, MemberID: m.id}).ErrorCode)
}

func (p kafkaPort) groupState(group string) (string, errcode.Code) {
	described := brokertest.Do[*kmsg.DescribeGroupsResponse](p.Conn, &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{group}}).Groups[0]
	return described.State, errcode.Code(described.ErrorCode)
}

func (p kafkaPort) commit(m *member, topic string, at position) errcode.Code {
	partition := kmsg.OffsetCommitRequestTopicPartition{Offset: at.offset, LeaderEpoch: at.leaderEpoch, Metadata: &at.metadata}
	return errcode.Code(brokertest.Do[*kmsg.OffsetCommitResponse](p.Conn, &kmsg.OffsetCommitRequest{
		Version: 9, Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}},
	}).Topics[0].Partitions[0].ErrorCode)
}

func (p kafkaPort) committed(group, topic string) (at position, code errcode.Code) {
	answer := brokertest.Do[*kmsg.OffsetFetchResponse](p.Conn, &kmsg.OffsetFetchRequest{
		Version: 7, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	})
	for _, t := range answer.Topics {
		at = position{t.Partitions[0].Offset, t.Partitions[0].LeaderEpoch, *t.Partitions[0].Metadata}
	}
	return at, errcode.Code(answer.ErrorCode)
}
