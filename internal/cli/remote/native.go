package remote

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// nativeCluster speaks Penstock's own protocol.
type nativeCluster struct {
	addresses []string
	timeout   time.Duration
	access    Access
	client    *client.Client
	kafka     Cluster // nil until an Operator needs it
}

// DialNative is DialKafka for the native protocol.
func DialNative(ctx context.Context, addresses []string, timeout time.Duration, access Access) (_ Cluster, err error) {
	config := client.Config{Brokers: addresses, ClientID: clientID, RequestTimeout: timeout, TLS: access.TLS}
	if access.User != "" {
		if config.SASL, err = client.NewSASL(access.Mechanism, access.User, access.Password); err != nil {
			return nil, err
		}
	}
	c, err := client.New(config)
	if err != nil {
		return nil, err
	}
	if err := c.Ping(ctx); err != nil {
		c.Close()
		return nil, refusalIn(err)
	}
	return &nativeCluster{addresses: addresses, timeout: timeout, access: access, client: c}, nil
}

func (c *nativeCluster) Close() {
	c.client.Close()
	if c.kafka != nil {
		c.kafka.Close()
	}
}

// refusalIn is coded for the native client.
func refusalIn(err error) error {
	if stalled, ok := errors.AsType[*client.PartitionError](err); ok {
		return &client.PartitionError{TopicPartition: stalled.TopicPartition, Offset: stalled.Offset, Err: refusalIn(stalled.Err)}
	}
	if refusal, ok := errors.AsType[*client.BrokerError](err); ok && !errors.Is(err, client.ErrAuthentication) {
		return &errcode.Error{Code: errcode.Code(refusal.Code), Message: refusal.Message}
	}
	for known, code := range map[error]errcode.Code{
		client.ErrUnknownTopic: errcode.UnknownTopicOrPartition, client.ErrUnknownGroup: errcode.GroupIDNotFound,
		client.ErrNotAssigned: errcode.IllegalGeneration,
	} {
		if errors.Is(err, known) {
			return errcode.New(code, "%v", err)
		}
	}
	return err
}

func nativeTopic(t client.Topic) Topic {
	topic := Topic{Name: t.Name, ID: t.ID, Internal: t.Internal}
	for _, p := range t.Partitions {
		topic.Placements = append(topic.Placements, Placement{p.Leader, p.Replicas, p.InSync})
	}
	return topic
}

func (p Partition) native() client.TopicPartition {
	return client.TopicPartition{Topic: p.Topic, Partition: p.Index}
}

func partitionOf(tp client.TopicPartition) Partition { return Partition{tp.Topic, tp.Partition} }

func (c *nativeCluster) Topics(ctx context.Context) (topics []Topic, err error) {
	listed, err := c.client.ListTopics(ctx)
	for _, t := range listed {
		topics = append(topics, nativeTopic(t))
	}
	return topics, refusalIn(err)
}

func (c *nativeCluster) Topic(ctx context.Context, name string, create bool) (Topic, error) {
	if create {
		// Only a producer asks for a topic to be made, as it looks the topic up. No topic has this partition, so nothing is written.
		producer, err := client.NewProducer(c.client, client.Bytes{}, client.Bytes{}, client.ProducerConfig{})
		if err != nil {
			return Topic{}, err
		}
		_ = producer.Send(ctx, client.Message[[]byte, []byte]{Topic: name, Partition: new(int32(math.MaxInt32))}, nil)
		_ = producer.Close(ended())
	}
	t, err := c.client.DescribeTopic(ctx, name)
	return nativeTopic(t), refusalIn(err)
}

// ended returns a context with which Close does not wait.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (c *nativeCluster) CreateTopic(ctx context.Context, topic NewTopic) (int32, error) {
	t, err := c.client.CreateTopic(ctx, client.TopicSpec(topic))
	return int32(len(t.Partitions)), refusalIn(err)
}

func (c *nativeCluster) DeleteTopic(ctx context.Context, name string) error {
	return refusalIn(c.client.DeleteTopic(ctx, name))
}

func (c *nativeCluster) Settings(ctx context.Context, topic string) (settings []Setting, err error) {
	listed, err := c.client.TopicSettings(ctx, topic)
	for _, s := range listed {
		settings = append(settings, Setting(s))
	}
	return settings, refusalIn(err)
}

func (c *nativeCluster) Offsets(ctx context.Context, partitions []Partition, which int64) (offsets Offsets, failure error) {
	list := c.client.EndOffsets
	switch which {
	case Start:
		list = c.client.StartOffsets
	case StableEnd:
		return c.stableEnds(ctx, partitions)
	}
	offsets = make(Offsets)
	for topic, indexes := range byTopic(partitions) {
		listed, err := list(ctx, topic, indexes...)
		if !errors.Is(err, client.ErrUnknownTopic) {
			failure = cmp.Or(failure, refusalIn(err))
		}
		for index, offset := range listed {
			if offset >= 0 {
				offsets[Partition{topic, int32(index)}] = offset
			}
		}
	}
	return offsets, failure
}

// stableEnds asks where a reader of committed transactions would begin.
func (c *nativeCluster) stableEnds(ctx context.Context, partitions []Partition) (Offsets, error) {
	consumer, err := c.assigned(partitions, client.ConsumerConfig{ReadCommitted: true, Reset: client.ResetLatest})
	if err != nil {
		return nil, err
	}
	defer consumer.Close(ctx)
	offsets := make(Offsets)
	for _, p := range partitions {
		if offsets[p], err = consumer.Position(ctx, p.native()); err != nil {
			return nil, refusalIn(err)
		}
	}
	return offsets, nil
}

func (c *nativeCluster) Groups(ctx context.Context) (groups []GroupSummary, err error) {
	listed, err := c.client.ListGroups(ctx)
	for _, g := range listed {
		groups = append(groups, GroupSummary{g.Name, g.State})
	}
	return groups, refusalIn(err)
}

func (c *nativeCluster) Group(ctx context.Context, id string) (Group, error) {
	g, err := c.client.DescribeGroup(ctx, id)
	group := Group{GroupSummary: GroupSummary{id, g.State}, Assignor: g.Assignor}
	for _, m := range g.Members {
		member := Member{ID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.Host}
		for _, tp := range m.Partitions {
			member.Assigned = append(member.Assigned, partitionOf(tp))
		}
		group.Members = append(group.Members, member)
	}
	return group, refusalIn(err)
}

func (c *nativeCluster) Committed(ctx context.Context, group string) (Offsets, error) {
	listed, err := c.client.GroupOffsets(ctx, group)
	offsets := make(Offsets)
	for _, o := range listed {
		offsets[partitionOf(o.TopicPartition)] = o.Committed
	}
	if errors.Is(err, client.ErrUnknownGroup) {
		return offsets, nil
	}
	return offsets, refusalIn(err)
}

func (c *nativeCluster) Commit(ctx context.Context, group string, offsets Offsets) error {
	consumer, err := c.assigned(slices.Collect(maps.Keys(offsets)), client.ConsumerConfig{Group: group, ManualCommit: true, Reset: client.ResetLatest})
	if err != nil {
		return err
	}
	defer consumer.Close(ctx)
	commits := make(map[client.TopicPartition]int64)
	for p, offset := range offsets {
		commits[p.native()] = offset
	}
	return refusalIn(consumer.CommitOffsets(ctx, commits))
}
