package remote

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func (c *kafkaCluster) Groups(ctx context.Context) (groups []GroupSummary, err error) {
	listed, err := c.admin.ListGroups(ctx)
	for _, g := range listed {
		groups = append(groups, GroupSummary{g.Group, g.State})
	}
	return groups, coded(err, "")
}

// Group asks about a classic group first, which every broker has.
func (c *kafkaCluster) Group(ctx context.Context, id string) (Group, error) {
	described, err := c.admin.DescribeGroups(ctx, id)
	classic := described[id]
	if err = cmp.Or(err, classic.Err); errors.Is(err, kerr.GroupIDNotFound) || classic.State == "Dead" {
		if group, found := c.consumerGroup(ctx, id); found {
			return group, nil
		}
	}
	group := Group{GroupSummary: GroupSummary{id, classic.State}, Assignor: classic.Protocol}
	for _, m := range classic.Members {
		member := newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assignment.Topics {
				for _, index := range t.Partitions {
					member.Assigned = append(member.Assigned, Partition{t.Topic, index})
				}
			}
		}
		group.Members = append(group.Members, member)
	}
	return group, coded(err, classic.ErrMessage)
}

// consumerGroup describes a group of KIP-848, which older brokers do not serve.
func (c *kafkaCluster) consumerGroup(ctx context.Context, id string) (group Group, found bool) {
	described, err := c.admin.DescribeConsumerGroups(ctx, id)
	g, found := described[id]
	group = Group{GroupSummary: GroupSummary{id, g.State}, Assignor: g.AssignorName}
	for _, m := range g.Members {
		member := newMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost)
		m.Assignment.Each(func(topic string, index int32) { member.Assigned = append(member.Assigned, Partition{topic, index}) })
		group.Members = append(group.Members, member)
	}
	return group, found && err == nil && g.Err == nil
}

func newMember(id string, instanceID *string, clientID, host string) Member {
	return Member{ID: id, InstanceID: *cmp.Or(instanceID, new("")), ClientID: clientID, Host: host}
}

func (c *kafkaCluster) Committed(ctx context.Context, group string) (Offsets, error) {
	fetched, err := c.admin.FetchOffsets(ctx, group)
	offsets := make(Offsets)
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[Partition{o.Topic, o.Partition}] = o.At
		}
	})
	if err = cmp.Or(err, fetched.Error()); errors.Is(err, kerr.GroupIDNotFound) {
		return offsets, nil
	}
	return offsets, coded(err, "")
}

func (c *kafkaCluster) Commit(ctx context.Context, group string, offsets Offsets) error {
	var commits kadm.Offsets
	for p, offset := range offsets {
		commits.AddOffset(p.Topic, p.Index, offset, -1)
	}
	committed, err := c.admin.CommitOffsets(ctx, group, commits)
	return coded(cmp.Or(err, committed.Error()), "")
}
