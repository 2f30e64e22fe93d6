package brokertest

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/kafka"
)

// ProduceRequest returns a request with acks=all that carries one batch for
// each of partitions 0, 1 and so on.
func (t Topic) ProduceRequest(version int16, batches ...[]byte) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: t.Name, TopicID: t.ID}
	for index, data := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(index), Records: data})
	}
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: int32(Timeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{topic}}
}

// FetchRequest returns a request, without a session or a wait, for partitions
// 0, 1 and so on from the given offsets.
func (t Topic) FetchRequest(version int16, offsets ...int64) *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: t.Name, TopicID: t.ID}
	for index, offset := range offsets {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = int32(index), offset, 1<<20
		topic.Partitions = append(topic.Partitions, asked)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.MinBytes, request.MaxBytes = version, -1, 1, 50<<20
	if len(offsets) > 0 {
		request.Topics = []kmsg.FetchRequestTopic{topic}
	}
	return request
}

// Produce sends a batch to partition 0 and returns the result, whatever it is.
func (c *Conn) Produce(topic Topic, data []byte) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return Do[*kmsg.ProduceResponse](c, topic.ProduceRequest(kafka.ProduceMaxVersion, data)).Topics[0].Partitions[0]
}

// Append writes one batch of values to partition 0 and returns its offset.
func (c *Conn) Append(topic Topic, values ...string) int64 {
	c.t.Helper()
	result := c.Produce(topic, Batch(batch.Options{}, values...))
	if result.ErrorCode != 0 {
		c.t.Fatalf("produce: error %d", result.ErrorCode)
	}
	return result.BaseOffset
}

// Fetch reads partition 0 from offset and returns the result, whatever it is.
func (c *Conn) Fetch(topic Topic, offset int64) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return Do[*kmsg.FetchResponse](c, topic.FetchRequest(kafka.FetchMaxVersion, offset)).Topics[0].Partitions[0]
}

// ListOffset asks for a timestamp's offset in partition 0.
func (c *Conn) ListOffset(topic Topic, version int16, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	return Do[*kmsg.ListOffsetsResponse](c, topic.ListOffsetsRequest(version, 0, timestamp)).Topics[0].Partitions[0]
}

// ListOffsetsRequest returns a request for one timestamp in one partition.
func (t Topic) ListOffsetsRequest(version int16, index int32, timestamp int64) *kmsg.ListOffsetsRequest {
	asked := kmsg.ListOffsetsRequestTopicPartition{Partition: index, Timestamp: timestamp, CurrentLeaderEpoch: -1}
	return &kmsg.ListOffsetsRequest{
		Version: version, ReplicaID: -1, TimeoutMillis: int32(Timeout.Milliseconds()),
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}},
	}
}

// Values returns the record values in fetched bytes. Like a client, it skips
// control batches and a last batch that was cut short.
func (c *Conn) Values(fetched batch.Batch) []string {
	c.t.Helper()
	var values []string
	var reader batch.Reader
	for ; len(fetched) >= batch.HeaderBytes && fetched.Size() <= len(fetched); fetched = fetched[fetched.Size():] {
		err := reader.Reset(fetched, 64<<20)
		for record := new(batch.Record); !fetched.Control() && reader.Next(record); {
			values = append(values, string(record.Value))
		}
		if err != nil || reader.Err() != nil || !fetched.CRCValid() {
			c.t.Fatalf("the batch at offset %d is damaged: %v, %v", fetched.BaseOffset(), err, reader.Err())
		}
	}
	return values
}
