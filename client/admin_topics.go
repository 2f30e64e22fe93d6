package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// A TopicSpec describes a topic to create.
type TopicSpec struct {
	Name string
	// Partitions and ReplicationFactor are the broker's defaults if zero.
	Partitions        int32
	ReplicationFactor int16
	// Settings go by Kafka's names, such as "retention.ms".
	Settings map[string]string
}

// A Topic describes a topic that exists.
type Topic struct {
	Name string
	// ID differs between topics that had the same name at different times.
	ID [16]byte
	// Internal is set for the topics that hold the brokers' own state.
	Internal bool
	// Partitions are in the order of their numbers, from 0.
	Partitions []Partition
}

// A Partition says which brokers hold a partition.
type Partition struct {
	// Leader is -1 while there is none.
	Leader, LeaderEpoch int32
	Replicas, InSync    []int32
}

// A Setting is one of the settings in force on a topic.
type Setting struct {
	Name, Value string
	// Overridden is set if the topic has its own value rather than the broker's.
	Overridden bool
}

func topicOf(t *native.Topic) Topic {
	topic := Topic{Name: t.Name, ID: t.ID, Internal: t.Internal, Partitions: make([]Partition, len(t.Partitions))}
	for i, p := range t.Partitions {
		topic.Partitions[i] = Partition(p)
	}
	return topic
}

// administer runs an administrative call, and says in its error what was being done.
func (c *Client) administer(ctx context.Context, what string, attempt func() error) error {
	if err := c.retry(ctx, prompt, attempt); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func (c *Client) ask(ctx context.Context, what string, op native.Opcode, request, answer native.Message) error {
	return c.administer(ctx, what, func() error { return c.call(ctx, anyBroker, op, request, answer) })
}

// Ping makes a round trip to some broker.
func (c *Client) Ping(ctx context.Context) error {
	return c.ask(ctx, "ping", native.OpPing, &native.Empty{}, &native.Empty{})
}

// CreateTopic creates a topic, or fails with [ErrTopicExists]. So may a call
// whose own first attempt succeeded but lost its answer.
func (c *Client) CreateTopic(ctx context.Context, spec TopicSpec) (Topic, error) {
	const brokerDefault = -1
	request := native.CreateTopic{
		Name: spec.Name, Partitions: cmp.Or(spec.Partitions, brokerDefault), ReplicationFactor: cmp.Or(spec.ReplicationFactor, brokerDefault),
		TimeoutMillis: millis(c.config.RequestTimeout),
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Settings)) {
		request.Settings = append(request.Settings, native.Setting{Name: name, Value: spec.Settings[name]})
	}
	var created native.Topic
	err := c.administer(ctx, "create topic "+spec.Name, func() error {
		if err := c.call(ctx, anyBroker, native.OpCreateTopic, &request, &created); err != nil {
			return err
		}
		return errorOf(created.Outcome)
	})
	if err != nil {
		return Topic{}, err
	}
	return topicOf(&created), nil
}

// DeleteTopic deletes a topic and its records, or fails with [ErrUnknownTopic].
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	request := native.DeleteTopic{Name: name, TimeoutMillis: millis(c.config.RequestTimeout)}
	return c.ask(ctx, "delete topic "+name, native.OpDeleteTopic, &request, &native.Empty{})
}

// ListTopics returns every topic, sorted by name.
func (c *Client) ListTopics(ctx context.Context) ([]Topic, error) {
	var answer native.Metadata
	if err := c.ask(ctx, "list topics", native.OpMetadata, &native.MetadataQuery{All: true}, &answer); err != nil {
		return nil, err
	}
	topics := make([]Topic, len(answer.Topics))
	for i := range topics {
		topics[i] = topicOf(&answer.Topics[i])
	}
	return topics, nil
}

// DescribeTopic returns one topic, or fails with [ErrUnknownTopic].
func (c *Client) DescribeTopic(ctx context.Context, name string) (Topic, error) {
	var found *native.Topic
	err := c.administer(ctx, "describe topic "+name, func() (err error) {
		found, err = c.topic(ctx, name, false)
		return err
	})
	if err != nil {
		return Topic{}, err
	}
	return topicOf(found), nil
}

// TopicSettings returns every setting in force on a topic, sorted by name.
func (c *Client) TopicSettings(ctx context.Context, name string) ([]Setting, error) {
	var answer native.Configs
	if err := c.ask(ctx, "read the settings of topic "+name, native.OpTopicConfigs, &native.Name{Name: name}, &answer); err != nil {
		return nil, err
	}
	settings := make([]Setting, len(answer.Configs))
	for i, config := range answer.Configs {
		settings[i] = Setting{config.Name, config.Value, config.Overridden}
	}
	return settings, nil
}

// StartOffsets returns, by partition, the first offset that a topic still holds.
//
// If partitions are named, the others are not waited for and have offset -1. So do
// those that could not be looked up, in what is returned together with their error.
func (c *Client) StartOffsets(ctx context.Context, topic string, partitions ...int32) ([]int64, error) {
	return c.topicOffsets(ctx, topic, native.Earliest, partitions)
}

// EndOffsets is [Client.StartOffsets] for the offset after the last readable record.
func (c *Client) EndOffsets(ctx context.Context, topic string, partitions ...int32) ([]int64, error) {
	return c.topicOffsets(ctx, topic, native.Latest, partitions)
}

// OffsetsAt is [Client.StartOffsets] for the first record whose timestamp is at
// or after t. It gives the end offset where there is none.
func (c *Client) OffsetsAt(ctx context.Context, topic string, t time.Time, partitions ...int32) ([]int64, error) {
	return c.topicOffsets(ctx, topic, max(t.UnixMilli(), 0), partitions)
}

func (c *Client) topicOffsets(ctx context.Context, name string, timestampMillis int64, wanted []int32) (offsets []int64, err error) {
	wanted = slices.Sorted(slices.Values(wanted))
	err = c.administer(ctx, "list the offsets of topic "+name, func() error {
		topic, err := c.topic(ctx, name, false)
		if err != nil {
			return err
		}
		var lookups []lookup
		for i := range int32(len(topic.Partitions)) {
			if _, named := slices.BinarySearch(wanted, i); named || len(wanted) == 0 {
				lookups = append(lookups, lookup{TopicPartition: TopicPartition{name, i}, route: routeOf(topic, i), timestampMillis: timestampMillis})
			}
		}
		c.lookUp(ctx, lookups, false)
		offsets = slices.Repeat([]int64{-1}, len(topic.Partitions))
		for _, l := range lookups {
			if err = cmp.Or(err, l.err); l.err == nil {
				offsets[l.Partition] = l.offset
			}
		}
		if errors.Is(err, ErrUnknownTopic) {
			return transientf("a leader does not know the topic yet: %v", err)
		}
		return err
	})
	return offsets, err
}
