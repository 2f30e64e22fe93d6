package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// longMillis is a session or rebalance timeout that does not run out during a test.
const longMillis = 900_000

// member is a member of a classic group. It has its own client id and connection.
type member struct {
	s          session
	group, id  string
	instance   *string
	generation int32
	protocols  []string
	metadata   []byte
}

func (s session) member(group, clientID string) *member {
	return &member{s: s.as(clientID), group: group, generation: -1, protocols: []string{"range"}, metadata: subscription(clientID)}
}

// subscription is a consumer's metadata, which brokers read.
func subscription(userData string, topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics, UserData: []byte(userData)}).AppendTo(nil)
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	request := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: longMillis, RebalanceTimeoutMillis: longMillis,
	}
	for _, name := range m.protocols {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata})
	}
	return request
}

// syncRequest gives each of the members an assignment that is its own.
func (m *member) syncRequest(members ...*member) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, ProtocolType: new("consumer"), Protocol: &m.protocols[0],
	}
	for _, other := range members {
		assignment := kmsg.ConsumerMemberAssignment{UserData: []byte("for " + other.s.clientID)}
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: assignment.AppendTo(nil)})
	}
	return request
}

func (m *member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m *member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func (m *member) commit(t topic, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	request := t.commit(m.group, partition, offset)
	request.Generation, request.MemberID, request.InstanceID = m.generation, m.id, m.instance
	return request
}

// commit is from no member.
func (t topic) commit(group string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	committed := kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, LeaderEpoch: 0, Metadata: new("note")}
	return &kmsg.OffsetCommitRequest{
		Group: group, Generation: -1, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{committed}}},
	}
}

func allOffsets(group string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
}

func (t topic) offsets(group string, partitions ...int32) *kmsg.OffsetFetchRequest {
	request := allOffsets(group)
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
	request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	return request
}

func (t topic) deleteOffsets(group string, partitions ...int32) *kmsg.OffsetDeleteRequest {
	asked := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
	for _, index := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: index})
	}
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{asked}}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

func describeConsumerGroups(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}
