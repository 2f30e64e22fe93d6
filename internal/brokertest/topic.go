package brokertest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Topic is a topic that a test made.
type Topic struct {
	Name string
	ID   [16]byte
}

// CreateTopic makes a topic with a unique name, and returns once its partitions
// are led. configs are keys and values in turn.
func (b *Broker) CreateTopic(partitions int32, configs ...string) Topic {
	b.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: UniqueName("topic"), NumPartitions: partitions, ReplicationFactor: 1}
	for i := 0; i < len(configs); i += 2 {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	conn := b.Dial()
	defer conn.Close()
	created := Do[*kmsg.CreateTopicsResponse](conn, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: int32(Timeout.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{wanted},
	}).Topics[0]
	if created.ErrorCode != 0 {
		b.t.Fatalf("create a topic: error %d: %s", created.ErrorCode, *created.ErrorMessage)
	}

	// Kafka answers before its partitions are ready.
	topic := Topic{Name: wanted.Topic, ID: created.TopicID}
	for index := range partitions {
		Eventually(b.t, "the new topic is led", func() bool {
			return Do[*kmsg.ListOffsetsResponse](conn, topic.ListOffsetsRequest(1, index, -1)).Topics[0].Partitions[0].ErrorCode == 0
		})
	}
	return topic
}

// Batch returns a batch of keyless records with the given values, stamped now.
func Batch(options batch.Options, values ...string) batch.Batch {
	var builder batch.Builder
	for _, value := range values {
		builder.Add(&batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return builder.Finish(options)
}
