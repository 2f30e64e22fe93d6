package batch

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// TestKafkaAgreesWithTheRules puts the expectations of TestValidateRules to Apache Kafka:
//
//	go run ./tools/kafka -- go test ./codec/batch -run KafkaAgrees
func TestKafkaAgreesWithTheRules(t *testing.T) {
	addr := os.Getenv("PENSTOCK_TEST_KAFKA")
	if addr == "" {
		t.Skip("PENSTOCK_TEST_KAFKA does not name a running Apache Kafka")
	}
	const beforeZstd, lastWithNames = 6, 12
	clients := map[bool]*kgo.Client{true: dialKafka(t, addr, beforeZstd), false: dialKafka(t, addr, lastWithNames)}
	prefix := createTopics(t, clients[false])
	for _, c := range ruleCases() {
		got := produce(t, clients[c.oldRequest], prefix+c.topic, c.bytes)
		var blamed []int32
		for _, r := range got.ErrorRecords {
			blamed = append(blamed, r.RelativeOffset)
		}
		slices.Sort(blamed)
		if want := c.kafkaCode(); got.ErrorCode != want || !slices.Equal(blamed, slices.Sorted(slices.Values(c.blamed))) {
			t.Errorf("%s: Kafka answers %d and blames %v, want %d and %v", c.name, got.ErrorCode, blamed, want, c.blamed)
		}
	}
}

func (c ruleCase) kafkaCode() int16 {
	switch c.kafka {
	case kafkaAccepts:
		return 0
	case kafkaThrows:
		return kerr.UnknownServerError.Code
	default:
		return map[error]int16{
			ErrCorrupt:     kerr.CorruptMessage.Code,
			ErrInvalid:     kerr.InvalidRecord.Code,
			ErrTimestamp:   kerr.InvalidTimestamp.Code,
			ErrCompression: kerr.UnsupportedCompressionType.Code,
		}[c.want]
	}
}

func dialKafka(t *testing.T, addr string, produceVersion int16) *kgo.Client {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), produceVersion)
	client := must(kgo.NewClient(kgo.SeedBrokers(addr), kgo.MaxVersions(versions)))
	t.Cleanup(client.Close)
	return client
}

// createTopics returns the prefix of their names once all of them have a leader.
func createTopics(t *testing.T, client *kgo.Client) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	prefix := time.Now().Format("rules-150405.000-")
	for name, topic := range topics {
		configs := map[string]*string{}
		for key, value := range topic.configs {
			configs[key] = &value
		}
		if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, configs, prefix+name); err != nil {
			t.Fatal(err)
		}
		for kerr.IsRetriable(kerr.ErrorForCode(produce(t, client, prefix+name, newDraft().bytes()).ErrorCode)) {
			if ctx.Err() != nil {
				t.Fatalf("%s has no leader", prefix+name)
			}
		}
	}
	return prefix
}

func produce(t *testing.T, client *kgo.Client, topic string, records []byte) kmsg.ProduceResponseTopicPartition {
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
	response, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	if err != nil {
		t.Fatal(err)
	}
	return response.Topics[0].Partitions[0]
}
