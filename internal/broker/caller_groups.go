package broker

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/group"
)

// These are the group coordinator's methods for a caller, which needs the rights that Kafka asks for.

// GroupCoordinator needs Describe on the group.
func (c *Caller) GroupCoordinator(ctx context.Context, groupID string) (cluster.Broker, error) {
	if err := c.Need(auth.Describe, auth.Group(groupID)); err != nil {
		return cluster.Broker{}, err
	}
	return c.broker.GroupCoordinator(ctx, groupID)
}

// Join needs Read on the group.
func (c *Caller) Join(ctx context.Context, request *group.JoinRequest) (group.JoinResult, error) {
	if err := c.Need(auth.Read, auth.Group(request.Group)); err != nil {
		return group.JoinResult{}, err
	}
	return c.broker.Groups.Join(ctx, request)
}

// Sync needs Read on the group.
func (c *Caller) Sync(ctx context.Context, request *group.SyncRequest) (group.SyncResult, error) {
	if err := c.Need(auth.Read, auth.Group(request.Group)); err != nil {
		return group.SyncResult{}, err
	}
	return c.broker.Groups.Sync(ctx, request)
}

// Heartbeat needs Read on the group.
func (c *Caller) Heartbeat(ctx context.Context, request *group.HeartbeatRequest) error {
	if err := c.Need(auth.Read, auth.Group(request.Group)); err != nil {
		return err
	}
	return c.broker.Groups.Heartbeat(ctx, request)
}

// Leave needs Read on the group.
func (c *Caller) Leave(ctx context.Context, groupID string, leavers []group.Identity) ([]error, error) {
	if err := c.Need(auth.Read, auth.Group(groupID)); err != nil {
		return nil, err
	}
	return c.broker.Groups.Leave(ctx, groupID, leavers)
}

// ConsumerHeartbeat needs Read on the group and Describe on each topic that it names. A regular expression matches only topics that the caller may describe.
func (c *Caller) ConsumerHeartbeat(ctx context.Context, request *group.ConsumerHeartbeatRequest) (group.ConsumerHeartbeatResult, error) {
	err := c.Need(auth.Read, auth.Group(request.Group))
	for i := 0; err == nil && i < len(request.Topics); i++ {
		err = c.Need(auth.Describe, auth.Topic(request.Topics[i]))
	}
	if err != nil {
		return group.ConsumerHeartbeatResult{}, err
	}
	if c.broker.policy.Enabled {
		request.Sight = group.Sight{Version: c.acls().Version(), Sees: func(topic string) bool { return c.May(auth.Describe, auth.Topic(topic)) }}
	}
	return c.broker.Groups.ConsumerHeartbeat(ctx, request)
}

// Commit needs Read on the group and on each topic.
func (c *Caller) Commit(ctx context.Context, request *group.CommitRequest) []error {
	if err := c.Need(auth.Read, auth.Group(request.Group)); err != nil {
		return slices.Repeat([]error{err}, len(request.Offsets))
	}
	var permit Permit
	return WhereAllowed(request.Offsets, func(o *group.Offset) error {
		if o.Topic == "" && o.TopicID != (cluster.TopicID{}) {
			return nil // no topic has this id, which the coordinator will say
		}
		return c.NeedOnTopic(auth.Read, o.Topic, &permit)
	}, func(allowed []group.Offset) []error {
		request.Offsets = allowed
		return c.broker.Groups.Commit(ctx, request)
	})
}

// FetchOffsets needs Describe on the group and on each topic. A request for all leaves the other topics out.
func (c *Caller) FetchOffsets(ctx context.Context, request *group.FetchRequest) ([]group.Offset, error) {
	if err := c.Need(auth.Describe, auth.Group(request.Group)); err != nil {
		return nil, err
	}
	offsets, err := c.broker.Groups.FetchOffsets(ctx, request)
	if request.All {
		return slices.DeleteFunc(offsets, func(o group.Offset) bool { return !c.May(auth.Describe, auth.Topic(o.Topic)) }), err
	}
	var permit Permit
	for i := range offsets {
		if denial := c.NeedOnTopic(auth.Describe, offsets[i].Topic, &permit); denial != nil {
			offsets[i] = group.Offset{TopicPartition: offsets[i].TopicPartition, Offset: group.NoOffset, LeaderEpoch: group.NoLeaderEpoch, Err: denial}
		}
	}
	return offsets, err
}

// DeleteOffsets needs Delete on the group and Read on each topic.
func (c *Caller) DeleteOffsets(ctx context.Context, groupID string, partitions []group.TopicPartition) (errs []error, err error) {
	if err = c.Need(auth.Delete, auth.Group(groupID)); err != nil {
		return nil, err
	}
	var permit Permit
	var allowed []group.TopicPartition
	errs = make([]error, len(partitions))
	for i, p := range partitions {
		if errs[i] = c.NeedOnTopic(auth.Read, p.Topic, &permit); errs[i] == nil {
			allowed = append(allowed, p)
		}
	}
	outcomes, err := c.broker.Groups.DeleteOffsets(ctx, groupID, allowed) // even for none, as the group may be at fault
	if err != nil {
		return nil, err
	}
	return fillIn(errs, outcomes), nil
}

// ListGroups leaves out the groups that the caller may not describe, unless it may describe the cluster.
func (c *Caller) ListGroups(ctx context.Context, request *group.ListRequest) ([]group.Summary, error) {
	groups, err := c.broker.Groups.List(ctx, request)
	if c.May(auth.Describe, auth.Cluster) {
		return groups, err
	}
	return slices.DeleteFunc(groups, func(g group.Summary) bool { return !c.May(auth.Describe, auth.Group(g.Group)) }), err
}

// DescribeGroup needs Describe on the group.
func (c *Caller) DescribeGroup(ctx context.Context, groupID string) (group.Description, error) {
	if err := c.Need(auth.Describe, auth.Group(groupID)); err != nil {
		return group.Description{}, err
	}
	return c.broker.Groups.Describe(ctx, groupID)
}

// DescribeConsumers needs Describe on the group and, as in Kafka, on each topic that its members are assigned.
func (c *Caller) DescribeConsumers(ctx context.Context, groupID string) (none group.ConsumerDescription, _ error) {
	if err := c.Need(auth.Describe, auth.Group(groupID)); err != nil {
		return none, err
	}
	description, err := c.broker.Groups.DescribeConsumers(ctx, groupID)
	for _, member := range description.Members {
		if denial := c.needToSee(slices.Concat(member.Assignment, member.Target)); denial != nil {
			return none, denial
		}
	}
	return description, err
}

// DescribeEither needs what DescribeGroup or DescribeConsumers would.
func (c *Caller) DescribeEither(ctx context.Context, groupID string) (none group.Description, _ error) {
	if err := c.Need(auth.Describe, auth.Group(groupID)); err != nil {
		return none, err
	}
	description, err := c.broker.Groups.DescribeEither(ctx, groupID)
	if denial := c.needToSee(description.Assigned); denial != nil {
		return none, denial
	}
	return description, err
}

func (c *Caller) needToSee(partitions []group.PartitionID) error {
	image := c.broker.Cluster.Image()
	for id := range group.ByTopic(partitions) {
		if topic := image.TopicByID(id); topic != nil {
			if err := c.Need(auth.Describe, auth.Topic(topic.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}
