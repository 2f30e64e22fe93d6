package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// kafkaCluster speaks Kafka's protocol, to Penstock or to Apache Kafka.
type kafkaCluster struct {
	addresses []string
	timeout   time.Duration
	access    Access
	client    *kgo.Client
	admin     *kadm.Client
}

func (c *kafkaCluster) Close() { c.client.Close() }

// coded turns a broker's refusal into an *errcode.Error, with the broker's own words if it gave any.
func coded(err error, message string) error {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return &errcode.Error{Code: errcode.Code(refusal.Code), Message: cmp.Or(message, refusal.Description)}
	}
	return err
}

func (c *kafkaCluster) Topics(ctx context.Context) ([]Topic, error) { return topicsAt(ctx, c.client) }

func topicsAt(ctx context.Context, broker kmsg.Requestor) (topics []Topic, err error) {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
	if err != nil {
		return nil, coded(err, "")
	}
	for _, t := range response.Topics {
		if t.ErrorCode == 0 && t.Topic != nil {
			topics = append(topics, kafkaTopic(*t.Topic, t))
		}
	}
	return topics, nil
}

func (c *kafkaCluster) Topic(ctx context.Context, name string, create bool) (Topic, error) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}, AllowAutoTopicCreation: create}
	response, err := request.RequestWith(ctx, c.client)
	switch {
	case err != nil:
		return Topic{}, coded(err, "")
	case len(response.Topics) != 1:
		return Topic{}, errMiscounted
	}
	return kafkaTopic(name, response.Topics[0]), coded(kerr.ErrorForCode(response.Topics[0].ErrorCode), "")
}

var errMiscounted = errors.New("the broker's answer does not match the request")

func kafkaTopic(name string, t kmsg.MetadataResponseTopic) Topic {
	topic := Topic{Name: name, ID: t.TopicID, Internal: t.IsInternal}
	slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for _, p := range t.Partitions {
		topic.Placements = append(topic.Placements, Placement{Leader: p.Leader, Replicas: p.Replicas, InSync: p.ISR})
	}
	return topic
}

func (c *kafkaCluster) CreateTopic(ctx context.Context, topic NewTopic) (int32, error) {
	settings := make(map[string]*string)
	for name, value := range topic.Settings {
		settings[name] = &value
	}
	created, err := c.admin.CreateTopic(ctx, topic.Partitions, topic.ReplicationFactor, settings, topic.Name)
	if err == nil {
		c.awaitTopic(ctx, topic.Name, true)
	}
	return created.NumPartitions, coded(err, created.ErrMessage)
}

func (c *kafkaCluster) DeleteTopic(ctx context.Context, name string) error {
	deleted, err := c.admin.DeleteTopic(ctx, name)
	if err == nil {
		c.awaitTopic(ctx, name, false)
	}
	return coded(err, deleted.ErrMessage)
}

func (c *kafkaCluster) awaitTopic(ctx context.Context, topic string, exists bool) {
	c.awaitEveryBroker(ctx, func(ctx context.Context, broker kmsg.Requestor) bool {
		response, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(ctx, broker)
		return err != nil || len(response.Topics) != 1 || response.Topics[0].ErrorCode == kerr.TopicAuthorizationFailed.Code || (response.Topics[0].ErrorCode == 0) == exists
	})
}

// spreadTimeout bounds the wait for a change to reach every broker, since one may be failing.
const spreadTimeout = 2 * time.Second

// awaitEveryBroker lets the next command, whichever broker it asks, see a change. A broker that cannot be asked counts as knowing of it.
func (c *kafkaCluster) awaitEveryBroker(ctx context.Context, knows func(context.Context, kmsg.Requestor) bool) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	for _, broker := range c.client.DiscoveredBrokers() {
		for ctx.Err() == nil && !knows(ctx, broker) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func (c *kafkaCluster) Settings(ctx context.Context, topic string) (settings []Setting, err error) {
	described, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, coded(err, "")
	}
	for _, resource := range described {
		if resource.Err != nil {
			return nil, coded(resource.Err, resource.ErrMessage)
		}
		for _, s := range resource.Configs {
			settings = append(settings, Setting{s.Key, s.MaybeValue(), s.Source == kmsg.ConfigSourceDynamicTopicConfig})
		}
	}
	return settings, nil
}

func (c *kafkaCluster) Offsets(ctx context.Context, partitions []Partition, which int64) (offsets Offsets, failure error) {
	request := kmsg.NewPtrListOffsetsRequest()
	if which == StableEnd {
		which, request.IsolationLevel = End, 1
	}
	for _, p := range slices.SortedFunc(slices.Values(partitions), Partition.Compare) {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: which})
	}
	offsets = make(Offsets)
	note := func(err error) {
		if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			failure = cmp.Or(failure, coded(err, ""))
		}
	}
	for _, shard := range c.client.RequestSharded(ctx, request) {
		response, answered := shard.Resp.(*kmsg.ListOffsetsResponse)
		if note(shard.Err); !answered {
			continue
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if note(kerr.ErrorForCode(p.ErrorCode)); p.ErrorCode == 0 {
					offsets[Partition{t.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return offsets, failure
}
