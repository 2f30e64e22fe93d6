package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-broker/penstock/client/internal/assign"
	"github.com/penstock-broker/penstock/codec/native"
)

// A Group describes a group of consumers, or of other workers such as Kafka Connect's.
type Group struct {
	Name string
	// Type is the membership protocol and State is the phase of it, both in
	// Kafka's words, such as "classic" and "Stable".
	Type, State string
	// ProtocolType is "consumer" for consumers, and empty for a group that only holds offsets.
	ProtocolType string
	// Assignor and Members are filled in by DescribeGroup alone.
	Assignor string
	Members  []Member
}

// A Member is a member of a [Group].
type Member struct {
	ID string
	// InstanceID is empty unless the member is static.
	InstanceID     string
	ClientID, Host string
	// Partitions is known for consumers while their group is stable.
	Partitions []TopicPartition
}

// A GroupOffset is how far a group has read in a partition.
type GroupOffset struct {
	TopicPartition
	// Committed is the offset of the next record for the group to read.
	Committed int64
	// End is the partition's end offset, and Lag is how far Committed is behind
	// it. Both are -1 if the partition is gone or its leader did not answer.
	End, Lag int64
}

func groupOf(summary native.GroupSummary) Group {
	return Group{Name: summary.Group, Type: summary.Type, State: summary.State, ProtocolType: summary.ProtocolType}
}

// ListGroups returns the groups of every broker, sorted by name.
func (c *Client) ListGroups(ctx context.Context) ([]Group, error) {
	var groups []Group
	err := c.administer(ctx, "list groups", func() error {
		cluster, err := c.metadata(ctx, native.MetadataQuery{})
		if err != nil {
			return err
		}
		groups = nil
		for _, broker := range cluster.Brokers {
			if len(c.addressesOf(broker.ID)) == 0 {
				return fmt.Errorf("broker %d has no native TCP port, so its groups cannot be listed", broker.ID)
			}
			var answer native.Groups
			if err := c.call(ctx, broker.ID, native.OpListGroups, &native.Empty{}, &answer); err != nil {
				return err
			}
			for _, summary := range answer.Groups {
				groups = append(groups, groupOf(summary))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
	// A group whose coordinator is moving may be listed by two.
	return slices.CompactFunc(groups, func(a, b Group) bool { return a.Name == b.Name }), nil
}

// DescribeGroup returns a group with its members, or fails with [ErrUnknownGroup].
func (c *Client) DescribeGroup(ctx context.Context, name string) (Group, error) {
	var answer native.GroupDescription
	co := c.coordinatorOf(name, &c.sessions)
	err := c.administer(ctx, "describe group "+name, func() error {
		return co.call(ctx, native.OpDescribeGroup, &native.Name{Name: name}, &answer)
	})
	if err != nil {
		return Group{}, err
	}
	group := groupOf(answer.GroupSummary)
	group.Assignor = answer.Protocol
	for _, m := range answer.Members {
		member := Member{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost}
		if group.ProtocolType == assign.ProtocolType {
			member.Partitions, _ = decodeAssignment(m.Assignment) // one member's nonsense should not hide the others
		}
		group.Members = append(group.Members, member)
	}
	return group, nil
}

func decodeAssignment(data []byte) ([]TopicPartition, error) {
	assigned, err := assign.DecodeAssignment(data)
	var partitions []TopicPartition
	for _, p := range assigned {
		partitions = append(partitions, TopicPartition(p))
	}
	return partitions, err
}

// GroupOffsets returns every offset that a group has committed, with its lag, sorted by topic and partition.
func (c *Client) GroupOffsets(ctx context.Context, group string) ([]GroupOffset, error) {
	var offsets []GroupOffset
	co := c.coordinatorOf(group, &c.sessions)
	err := c.administer(ctx, "read the offsets of group "+group, func() error {
		var committed native.Committed
		if err := co.call(ctx, native.OpFetchOffsets, &native.CommittedQuery{Group: group, All: true}, &committed); err != nil {
			return err
		}
		ends, err := c.endsOf(ctx, committed.Offsets)
		if err != nil {
			return err
		}
		offsets = make([]GroupOffset, len(ends))
		for i, end := range ends {
			offsets[i] = GroupOffset{TopicPartition: end.TopicPartition, Committed: committed.Offsets[i].Offset, End: -1, Lag: -1}
			if end.err == nil {
				offsets[i].End, offsets[i].Lag = end.offset, max(end.offset-offsets[i].Committed, 0)
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

func (c *Client) endsOf(ctx context.Context, offsets []native.GroupOffset) ([]lookup, error) {
	var names []string
	for _, offset := range offsets {
		names = append(names, offset.Topic)
	}
	topics, err := existingTopics(ctx, c.metadata, names)
	if err != nil {
		return nil, err
	}
	lookups := make([]lookup, len(offsets))
	for i, offset := range offsets {
		lookups[i] = lookup{TopicPartition: TopicPartition(offset.TopicPartition), route: noRoute, timestampMillis: native.Latest}
		if topic := topics[offset.Topic]; hasPartition(topic, offset.Partition) {
			lookups[i].route = routeOf(topic, offset.Partition)
		}
	}
	c.lookUp(ctx, lookups, false)
	return lookups, nil
}

// existingTopics makes one attempt to describe topics, and leaves out those that do not exist.
func existingTopics(ctx context.Context, ask func(context.Context, native.MetadataQuery) (*native.Metadata, error), names []string) (map[string]*native.Topic, error) {
	answer, err := ask(ctx, native.MetadataQuery{Topics: slices.Compact(slices.Sorted(slices.Values(names)))})
	if err != nil {
		return nil, err
	}
	topics := map[string]*native.Topic{}
	for i, topic := range answer.Topics {
		if err := errorOf(topic.Outcome); err == nil {
			topics[topic.Name] = &answer.Topics[i]
		} else if !errors.Is(err, ErrUnknownTopic) {
			return nil, err
		}
	}
	return topics, nil
}

func hasPartition(topic *native.Topic, partition int32) bool {
	return topic != nil && partition >= 0 && int(partition) < len(topic.Partitions)
}
