package group

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Join waits until the member is part of a generation. A member whose caller
// gives up stays in the rebalance, as one does whose connection breaks.
func (c *Coordinator) Join(ctx context.Context, request *JoinRequest) (JoinResult, error) {
	result := JoinResult{MemberID: request.MemberID}
	if err := request.check(&c.environment.settings); err != nil {
		return result, err
	}
	err := ask(ctx, c, request.Group, &result, func(m *machine, to ticket) { m.join(to, request) })
	return result, err
}

// Sync waits for the member's assignment.
func (c *Coordinator) Sync(ctx context.Context, request *SyncRequest) (SyncResult, error) {
	var result SyncResult
	if err := checkGroupID(request.Group); err != nil {
		return result, err
	}
	err := ask(ctx, c, request.Group, &result, func(m *machine, to ticket) { m.sync(to, request) })
	if errcode.Of(err) == errcode.CoordinatorLoadInProgress {
		err = errRebalancing // the rebalance was lost with the last coordinator
	}
	if err != nil {
		return SyncResult{}, err
	}
	return result, nil
}

// Heartbeat renews a session, and says REBALANCE_IN_PROGRESS when it is time to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, request *HeartbeatRequest) error {
	if err := checkGroupID(request.Group); err != nil {
		return err
	}
	err := c.run(ctx, request.Group, func(m *machine) error { return m.heartbeat(request) })
	if errcode.Of(err) == errcode.CoordinatorLoadInProgress {
		return nil // sessions start when the load ends, so the member may carry on
	}
	return err
}

// Leave removes members, and returns one error or nil for each. A static
// member may be named by its instance id alone.
func (c *Coordinator) Leave(ctx context.Context, groupID string, members []Identity) ([]error, error) {
	if err := checkGroupID(groupID); err != nil {
		return nil, err
	}
	var errs []error
	if err := ask(ctx, c, groupID, &errs, func(m *machine, to ticket) { m.leave(to, groupID, members) }); err != nil {
		return nil, err
	}
	return errs, nil
}

// Commit stores offsets, and returns one error or nil for each.
func (c *Coordinator) Commit(ctx context.Context, request *CommitRequest) []error {
	var errs []error
	err := ask(ctx, c, request.Group, &errs, func(m *machine, to ticket) { m.commit(to, request) })
	if errs == nil {
		errs = make([]error, len(request.Offsets))
	}
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

// EndTransaction commits or drops a producer's pending offsets on a partition
// of the offsets topic. It calls appendMarker under the coordinator's lock, so
// that memory follows the order of the log, and waits for the marker to commit.
func (c *Coordinator) EndTransaction(ctx context.Context, index int32, producerID int64, commit bool,
	appendMarker func() (endOffset int64, err error),
) error {
	s, err := c.shardAt(index)
	if err != nil {
		return err
	}
	_, err = s.ask(ctx, func(m *machine, to ticket) {
		err := s.appended(appendMarker())
		if err == nil {
			m.endTransaction(producerID, commit)
		}
		m.answer(to, nil, err)
	})
	return err
}

// FetchOffsets returns an offset for each partition asked, in order, with
// NoOffset where there is none; or all that the group has, sorted.
func (c *Coordinator) FetchOffsets(ctx context.Context, request *FetchRequest) ([]Offset, error) {
	var offsets []Offset
	err := ask(ctx, c, request.Group, &offsets, func(m *machine, to ticket) {
		found, err := m.fetchOffsets(request)
		m.answer(to, found, err)
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// List returns this broker's groups, sorted by id.
func (c *Coordinator) List(ctx context.Context, request *ListRequest) ([]Summary, error) {
	var groups []Summary
	for _, s := range c.allShards() {
		err := s.run(ctx, func(m *machine) { groups = m.list(groups, request) })
		if err != nil && !errors.Is(err, errNotCoordinator) { // a partition just resigned is no longer ours to list
			return nil, err
		}
	}
	slices.SortFunc(groups, func(a, b Summary) int { return cmp.Compare(a.Group, b.Group) })
	return groups, nil
}

// Describe returns a classic group and its members, or GROUP_ID_NOT_FOUND.
func (c *Coordinator) Describe(ctx context.Context, groupID string) (Description, error) {
	return c.describeWith(ctx, groupID, (*machine).describe)
}

// DescribeEither is Describe for a group of either type. A consumer group's
// members have an assignment and no metadata.
func (c *Coordinator) DescribeEither(ctx context.Context, groupID string) (Description, error) {
	return c.describeWith(ctx, groupID, (*machine).describeEither)
}

func (c *Coordinator) describeWith(ctx context.Context, groupID string, describe func(*machine, string) (Description, error)) (Description, error) {
	var description Description
	err := c.run(ctx, groupID, func(m *machine) (err error) {
		description, err = describe(m, groupID)
		return err
	})
	return description, err
}

// ConsumerHeartbeat joins, leaves or stays in a consumer group. It never waits for other members.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, request *ConsumerHeartbeatRequest) (ConsumerHeartbeatResult, error) {
	var result ConsumerHeartbeatResult
	if err := request.check(&c.environment.settings.Consumer); err != nil {
		return result, err
	}
	if err := ask(ctx, c, request.Group, &result, func(m *machine, to ticket) { m.consumerHeartbeat(to, request) }); err != nil {
		return ConsumerHeartbeatResult{}, err
	}
	return result, nil
}

// DescribeConsumers returns a consumer group and its members, or GROUP_ID_NOT_FOUND.
func (c *Coordinator) DescribeConsumers(ctx context.Context, groupID string) (ConsumerDescription, error) {
	var description ConsumerDescription
	if err := checkGroupID(groupID); err != nil {
		return description, err
	}
	err := c.run(ctx, groupID, func(m *machine) (err error) {
		description, err = m.describeConsumers(groupID)
		return err
	})
	return description, err
}

// Delete removes a group that has no members, with its offsets.
func (c *Coordinator) Delete(ctx context.Context, groupID string) error {
	return ask(ctx, c, groupID, new(any), func(m *machine, to ticket) { m.deleteGroup(to, groupID) })
}

// DeleteOffsets removes offsets of topics that no member reads, and returns one
// error or nil for each partition.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions []TopicPartition) ([]error, error) {
	if err := checkGroupID(groupID); err != nil {
		return nil, err
	}
	var errs []error
	if err := ask(ctx, c, groupID, &errs, func(m *machine, to ticket) { m.deleteOffsets(to, groupID, partitions) }); err != nil {
		return nil, err
	}
	return errs, nil
}

// checkGroupID is for membership. Offsets may be kept under the empty id, as in Kafka.
func checkGroupID(id string) error {
	if id == "" {
		return errcode.New(errcode.InvalidGroupID, "the group id is empty")
	}
	return nil
}

// run is for an event whose outcome does not rest on the log.
func (c *Coordinator) run(ctx context.Context, groupID string, event func(*machine) error) error {
	s, err := c.shardOf(groupID)
	if err != nil {
		return err
	}
	var outcome error
	err = s.run(ctx, func(m *machine) { outcome = event(m) })
	return cmp.Or(err, outcome)
}

// ask runs an event, waits for its answer and then for the log to commit.
// It leaves result alone if the machine gave no answer.
func ask[T any](ctx context.Context, c *Coordinator, groupID string, result *T, event func(*machine, ticket)) error {
	s, err := c.shardOf(groupID)
	if err != nil {
		return err
	}
	answered, err := s.ask(ctx, event)
	if value, ok := answered.(T); ok {
		*result = value
	}
	return err
}
