package behaviour

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

type nativePort struct{ *brokertest.NativeConn }

func (p nativePort) createTopic(name string, partitions int32, settings map[string]string) errcode.Code {
	request := &native.CreateTopic{Name: name, Partitions: partitions, ReplicationFactor: -1}
	for key, value := range settings {
		request.Settings = append(request.Settings, native.Setting{Name: key, Value: value})
	}
	return p.Try(native.OpCreateTopic, request, nil)
}

func (p nativePort) deleteTopic(name string) errcode.Code {
	return p.Try(native.OpDeleteTopic, &native.DeleteTopic{Name: name}, nil)
}

func (p nativePort) partitionCount(name string, create bool) (int, errcode.Code) {
	var metadata native.Metadata
	p.Do(native.OpMetadata, &native.MetadataQuery{Create: create, Topics: []string{name}}, &metadata)
	return len(metadata.Topics[0].Partitions), errcode.Code(metadata.Topics[0].Outcome.Code)
}

func (p nativePort) overrides(topic string) map[string]string {
	var answer native.Configs
	p.Do(native.OpTopicConfigs, &native.Name{Name: topic}, &answer)
	overrides := map[string]string{}
	for _, config := range answer.Configs {
		if config.Overridden {
			overrides[config.Name] = config.Value
		}
	}
	return overrides
}

func (p nativePort) initProducer() int64 {
	var producer native.Producer
	p.Do(native.OpInitProducer, &native.Empty{}, &producer)
	return producer.ID
}

// open does not wait for its answer: if it fails, so does the request behind it.
func (p nativePort) open(topic string, index int32) {
	p.Send(native.OpOpen, &native.Open{Topic: topic, Partition: index, LeaderEpoch: -1})
}

func (p nativePort) produce(topic string, index int32, batch []byte) (produced, errcode.Code) {
	p.open(topic, index)
	result := p.Produce(native.Produce{Batch: batch})[0]
	return produced{result.BaseOffset, result.AppendTimeMillis}, errcode.Code(result.Code)
}

func (p nativePort) fetch(topic string, offset int64, maxBytes int32) (fetched, errcode.Code) {
	p.open(topic, 0)
	frame := p.Await(p.Send(native.OpFetch, &native.Read{Offset: offset, LastEpoch: -1, Bytes: uint32(maxBytes)}))
	if frame.Failed() {
		return fetched{}, errcode.Code(p.Failure(frame).Code)
	}
	records := p.Records(frame)
	return fetched{records.Batches, records.HighWatermark}, errcode.None
}

func (p nativePort) offsetAt(topic string, timestampMillis int64) (int64, errcode.Code) {
	var found native.FoundOffsets
	query := native.OffsetQuery{TopicPartition: native.TopicPartition{Topic: topic}, LeaderEpoch: -1, TimestampMillis: timestampMillis}
	p.Do(native.OpListOffsets, &native.OffsetQueries{Queries: []native.OffsetQuery{query}}, &found)
	return found.Offsets[0].Offset, errcode.Code(found.Offsets[0].Outcome.Code)
}

func (p nativePort) findCoordinator(group string) errcode.Code {
	return p.Try(native.OpFindCoordinator, &native.Name{Name: group}, nil)
}

func (m *member) native() *native.Membership {
	return &native.Membership{Group: m.group, MemberID: m.id, Generation: m.generation}
}

func (p nativePort) join(m *member) errcode.Code {
	var joined native.Joined
	code := p.Try(native.OpJoinGroup, &native.Join{
		Membership: *m.native(), SessionTimeoutMillis: uint32(m.sessionTimeoutMillis), RebalanceTimeoutMillis: 60_000,
		ProtocolType: "test", Protocols: []native.NamedBytes{{Name: "any"}},
	}, &joined)
	if code != errcode.None {
		return code
	}
	if m.id, m.generation = joined.MemberID, joined.Generation; joined.Generation < 0 {
		return p.join(m)
	}
	return code
}

func (p nativePort) sync(m *member, assignment string) (string, errcode.Code) {
	var synced native.Synced
	code := p.Try(native.OpSyncGroup, &native.Sync{Membership: *m.native(), Assignments: []native.NamedBytes{{Name: m.id, Bytes: []byte(assignment)}}}, &synced)
	return string(synced.Assignment), code
}

func (p nativePort) heartbeat(m *member) errcode.Code {
	return p.Try(native.OpHeartbeat, m.native(), nil)
}

func (p nativePort) leave(m *member) errcode.Code { return p.Try(native.OpLeaveGroup, m.native(), nil) }

func (p nativePort) groupState(group string) (string, errcode.Code) {
	var description native.GroupDescription
	code := p.Try(native.OpDescribeGroup, &native.Name{Name: group}, &description)
	return description.State, code
}

func (p nativePort) commit(m *member, topic string, at position) errcode.Code {
	var answer native.Outcomes
	p.Do(native.OpCommitOffsets, &native.Commit{Membership: *m.native(), Offsets: []native.GroupOffset{
		{TopicPartition: native.TopicPartition{Topic: topic}, Offset: at.offset, LeaderEpoch: at.leaderEpoch, Metadata: at.metadata},
	}}, &answer)
	return errcode.Code(answer.Outcomes[0].Code)
}

func (p nativePort) committed(group, topic string) (at position, code errcode.Code) {
	var answer native.Committed
	code = p.Try(native.OpFetchOffsets, &native.CommittedQuery{Group: group, Partitions: []native.TopicPartition{{Topic: topic}}}, &answer)
	for _, o := range answer.Offsets {
		at = position{o.Offset, o.LeaderEpoch, o.Metadata}
	}
	return at, code
}
