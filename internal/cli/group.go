package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// groupParallelism is how many groups' offsets are fetched at once.
const groupParallelism = 8

func newGroupCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "group", Short: "List and describe consumer groups, with their lag"}
	t.addFlags(cmd)
	cmd.AddCommand(newGroupListCommand(t), newGroupDescribeCommand(t))
	return cmd
}

type groupSummary struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Lag   *int64 `json:"lag"`
}

// lagOf is nil where either offset is unknown.
func lagOf(p remote.Partition, committed, ends remote.Offsets) *int64 {
	at, end := offsetIn(committed, p), offsetIn(ends, p)
	if at == nil || end == nil {
		return nil
	}
	return new(max(*end-*at, 0))
}

// totalLag is nil if no partition's is known.
func totalLag(committed, ends remote.Offsets) (total *int64) {
	for p := range committed {
		if lag := lagOf(p, committed, ends); total == nil {
			total = lag
		} else if lag != nil {
			*total += *lag
		}
	}
	return total
}

func newGroupListCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Short: "List groups and their total lag", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.RunE = t.run(func(ctx context.Context, _ []string) error {
		groups, err := t.listGroups(ctx)
		if err != nil {
			return err
		}
		text := table{{"GROUP", "STATE", "LAG"}}
		for _, g := range groups {
			text.add(g.Name, g.State, g.Lag)
		}
		return report(cmd, asJSON, groups, text)
	})
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (t *target) listGroups(ctx context.Context) ([]groupSummary, error) {
	groups, err := ask(ctx, t, t.cluster.Groups)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(groups, func(a, b remote.GroupSummary) int { return strings.Compare(a.ID, b.ID) })
	committed := make([]remote.Offsets, len(groups))
	fetching, fetchCtx := errgroup.WithContext(ctx)
	fetching.SetLimit(groupParallelism)
	for i, g := range groups {
		fetching.Go(func() (err error) {
			committed[i], err = t.committed(fetchCtx, g.ID)
			return t.aboutGroup(g.ID, err)
		})
	}
	if err := fetching.Wait(); err != nil {
		return nil, err
	}
	read := make(remote.Offsets)
	for _, offsets := range committed {
		maps.Copy(read, offsets)
	}
	ends := t.knownOffsets(ctx, t.led(ctx, slices.Collect(maps.Keys(read))), remote.End)
	listed := make([]groupSummary, len(groups))
	for i, g := range groups {
		listed[i] = groupSummary{g.ID, g.State, totalLag(committed[i], ends)}
	}
	return listed, nil
}

// led leaves out the partitions that are known to have no leader, which a description should not wait for.
func (t *target) led(ctx context.Context, partitions []remote.Partition) []remote.Partition {
	topics, _ := ask(ctx, t, t.cluster.Topics)
	offline := make(map[remote.Partition]bool)
	for p, placed := range (&remote.Layout{Topics: topics}).Placements {
		if placed.Leader < 0 {
			offline[p] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(partitions), func(p remote.Partition) bool { return offline[p] })
}

func (t *target) aboutGroup(name string, err error) error {
	switch errcode.Of(err) {
	case errcode.None:
		return nil
	case errcode.GroupIDNotFound:
		return advise(err, "group %s does not exist; see %s", name, t.command("group list"))
	}
	return fmt.Errorf("group %s: %w", name, err)
}

type groupDescription struct {
	groupSummary
	Assignor   string              `json:"assignor"`
	Members    []memberDescription `json:"members"`
	Partitions []progress          `json:"partitions"`
}

type memberDescription struct {
	ID         string `json:"id"`
	InstanceID string `json:"instance_id"`
	ClientID   string `json:"client_id"`
	Host       string `json:"host"`
}

// progress is how far a group has read one partition.
type progress struct {
	Topic           string `json:"topic"`
	Partition       int32  `json:"partition"`
	CommittedOffset *int64 `json:"committed_offset"`
	EndOffset       *int64 `json:"end_offset"`
	Lag             *int64 `json:"lag"`
	MemberID        string `json:"member_id"`
}

func newGroupDescribeCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "describe GROUP", Short: "Show a group's members, and its lag in each partition", Args: one("group"),
		ValidArgsFunction: firstOnly(t.completing(t.groupNames)),
	}
	cmd.RunE = t.run(func(ctx context.Context, args []string) error {
		d, err := t.describeGroup(ctx, args[0])
		if err != nil {
			return t.aboutGroup(args[0], err)
		}
		text := table{{"GROUP", "STATE", "ASSIGNOR", "MEMBERS", "LAG"}, {d.Name, d.State, d.Assignor, len(d.Members), d.Lag}}
		if len(d.Members) > 0 {
			text = append(text, nil, []any{"MEMBER", "INSTANCE", "CLIENT", "HOST"})
		}
		for _, m := range d.Members {
			text.add(m.ID, m.InstanceID, m.ClientID, m.Host)
		}
		if len(d.Partitions) > 0 {
			text = append(text, nil, []any{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"})
		}
		for _, p := range d.Partitions {
			text.add(p.Topic, p.Partition, p.CommittedOffset, p.EndOffset, p.Lag, p.MemberID)
		}
		return report(cmd, asJSON, d, text)
	})
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (t *target) describeGroup(ctx context.Context, name string) (*groupDescription, error) {
	group, err := ask(ctx, t, func(ctx context.Context) (remote.Group, error) { return t.cluster.Group(ctx, name) })
	if err != nil {
		return nil, err
	}
	if group.State == "Dead" {
		return nil, errcode.New(errcode.GroupIDNotFound, "the group is dead")
	}
	committed, err := t.committed(ctx, name)
	if err != nil {
		return nil, err
	}
	d := &groupDescription{Assignor: group.Assignor, Members: []memberDescription{}, Partitions: []progress{}}
	owners := make(map[remote.Partition]string)
	for p := range committed {
		owners[p] = ""
	}
	slices.SortFunc(group.Members, func(a, b remote.Member) int { return strings.Compare(a.ID, b.ID) })
	for _, m := range group.Members {
		d.Members = append(d.Members, memberDescription{m.ID, m.InstanceID, m.ClientID, strings.TrimPrefix(m.Host, "/")})
		for _, p := range m.Assigned {
			owners[p] = m.ID
		}
	}
	partitions := slices.SortedFunc(maps.Keys(owners), remote.Partition.Compare)
	ends := t.knownOffsets(ctx, t.led(ctx, partitions), remote.End)
	for _, p := range partitions {
		d.Partitions = append(d.Partitions, progress{p.Topic, p.Index, offsetIn(committed, p), offsetIn(ends, p), lagOf(p, committed, ends), owners[p]})
	}
	d.groupSummary = groupSummary{name, group.State, totalLag(committed, ends)}
	return d, nil
}
