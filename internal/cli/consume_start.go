package cli

import (
	"context"
	"fmt"
	"maps"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// locate settles where reading starts and ends.
func (c *consuming) locate(ctx context.Context) (err error) {
	if c.read, err = c.topic(ctx, c.options.Topic); err != nil {
		return err
	}
	partitions := c.read.Partitions()
	if c.partition != -1 {
		if err := checkPartition(c.read, c.partition); err != nil {
			return err
		}
		partitions = partitions[c.partition : c.partition+1]
	}
	starts, ends, err := c.bounds(ctx, partitions)
	if err != nil {
		return c.aboutTopic(c.read.Name, err)
	}

	from := maps.Clone(ends)
	switch first := partitions[0]; {
	case c.options.FromBeginning:
		from = starts
	case !c.cmd.Flags().Changed("offset"):
	case len(partitions) > 1:
		return usagef("topic %s has %d partitions, so --offset needs --partition", first.Topic, len(partitions))
	case c.offset < starts[first] || c.offset > ends[first]:
		return fmt.Errorf("%s has no offset %d; give --offset from %d to %d", first, c.offset, starts[first], ends[first])
	default:
		from[first] = c.offset
	}
	if c.options.Group != "" {
		return c.aboutGroup(c.options.Group, c.pinStart(ctx, from))
	}
	maps.DeleteFunc(ends, func(p remote.Partition, end int64) bool { return from[p] >= end })
	c.options.From, c.ends = from, ends
	return nil
}

// bounds returns both ends of every one of the partitions.
func (c *consuming) bounds(ctx context.Context, partitions []remote.Partition) (starts, ends remote.Offsets, err error) {
	end := remote.StableEnd
	if c.options.Uncommitted {
		end = remote.End
	}
	err = tell(ctx, &c.target, func(ctx context.Context) (err error) {
		if starts, err = c.cluster.Offsets(ctx, partitions, remote.Start); err != nil {
			return err
		}
		if ends, err = c.cluster.Offsets(ctx, partitions, end); err != nil {
			return err
		}
		if len(partitions) == 0 || len(starts) < len(partitions) || len(ends) < len(partitions) {
			return errcode.New(errcode.LeaderNotAvailable, "a partition is not open yet")
		}
		return nil
	})
	return starts, ends, err
}

// pinStart commits where a group starts in the partitions that are new to it.
// Otherwise, if none of a partition's records were printed in this run, the next
// would start at a later end and skip those in between.
func (c *consuming) pinStart(ctx context.Context, from remote.Offsets) error {
	committed, err := c.committed(ctx, c.options.Group)
	if err != nil {
		return err
	}
	maps.DeleteFunc(from, func(p remote.Partition, _ int64) bool { return offsetIn(committed, p) != nil })
	if len(from) == 0 {
		return nil
	}
	err = tell(ctx, &c.target, func(ctx context.Context) error { return c.cluster.Commit(ctx, c.options.Group, from) })
	if outOfGeneration(err) {
		return nil // the group has members, and they have chosen already
	}
	return err
}

func outOfGeneration(err error) bool {
	code := errcode.Of(err)
	return code == errcode.UnknownMemberID || code == errcode.IllegalGeneration || code == errcode.RebalanceInProgress
}
