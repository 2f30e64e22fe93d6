package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The builders in the requests files fill in the fields of every version, such
// as both a topic's name and its id, and leave the version to the session.

const (
	timeoutMillis = 60_000
	ampleBytes    = 8 << 20

	latest       = -1
	earliest     = -2
	maxTimestamp = -3

	readCommitted = 1
)

type topic struct {
	name       string
	id         [16]byte
	partitions int32
}

// missingTopic has a name and an id that no broker knows.
func (s session) missingTopic() topic {
	return topic{name: s.name("missing"), id: [16]byte{0: 0x7f, 15: 0x7f}, partitions: 1}
}

func (t topic) batchFor(partition int32, data []byte) kmsg.ProduceRequestTopic {
	return kmsg.ProduceRequestTopic{Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: data}}}
}

func (t topic) produce(partition int32, data []byte) *kmsg.ProduceRequest {
	return produce(t.batchFor(partition, data))
}

// produce lists a topic once, however many of its partitions follow each other.
func produce(batches ...kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis}
	for _, b := range batches {
		if last := len(request.Topics) - 1; last >= 0 && request.Topics[last].Topic == b.Topic {
			request.Topics[last].Partitions = append(request.Topics[last].Partitions, b.Partitions...)
		} else {
			request.Topics = append(request.Topics, b)
		}
	}
	return request
}

func (t topic) from(partition int32, offset int64) kmsg.FetchRequestTopic {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, ampleBytes
	return kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}
}

func (t topic) fetch(partition int32, offset int64) *kmsg.FetchRequest {
	return fetch(t.from(partition, offset))
}

func (t topic) fetchCommitted(partition int32, offset int64) *kmsg.FetchRequest {
	request := t.fetch(partition, offset)
	request.IsolationLevel = readCommitted
	return request
}

// fetch neither waits nor opens a session.
func fetch(topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes, request.SessionEpoch, request.Topics = -1, ampleBytes, -1, topics
	return request
}

func (t topic) listOffsets(partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	asked := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, Timestamp: timestamp, CurrentLeaderEpoch: -1}
	return &kmsg.ListOffsetsRequest{
		ReplicaID: -1, TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}},
	}
}

// offsetAt looks an offset up without comparing it.
func (s session) offsetAt(t topic, partition int32, timestamp int64) int64 {
	return ask[*kmsg.ListOffsetsResponse](s.aside(), t.listOffsets(partition, timestamp)).Topics[0].Partitions[0].Offset
}

func (t topic) endOfEpoch(partition, currentEpoch, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	asked := kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: currentEpoch, LeaderEpoch: epoch}
	return &kmsg.OffsetForLeaderEpochRequest{
		ReplicaID: -1,
		Topics:    []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{asked}}},
	}
}

func (t topic) deleteRecords(partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{
		TimeoutMillis: timeoutMillis,
		Topics:        []kmsg.DeleteRecordsRequestTopic{{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}}},
	}
}

func (t topic) describeProducers(partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

func describeTransactions(ids ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func findCoordinator(keyType int8, keys ...string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: keyType, CoordinatorKey: keys[0], CoordinatorKeys: keys}
}

// with returns a request after an edit.
func with[Request any](request Request, edit func(Request)) Request {
	edit(request)
	return request
}
