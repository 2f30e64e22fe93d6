package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

const (
	minInSyncSetting = "min.insync.replicas"
	// maxShownPartitions keeps the brokers on the screen when one with thousands of partitions is down.
	maxShownPartitions = 20
)

type clusterStatus struct {
	ClusterID       string         `json:"cluster_id"`
	Controller      *int64         `json:"controller"`
	Brokers         []brokerStatus `json:"brokers"`
	Partitions      int            `json:"partition_count"`
	UnderReplicated int            `json:"under_replicated_count"`
	UnderMinInSync  int            `json:"under_min_in_sync_count"`
	Offline         int            `json:"offline_count"`
	Troubled        []trouble      `json:"troubled_partitions"`
	Moves           []moveProgress `json:"moves"`
}

type brokerStatus struct {
	ID          int32  `json:"id"`
	Address     string `json:"address"`
	Rack        string `json:"rack"`
	State       string `json:"state"`
	Role        string `json:"role"`
	MetadataLag *int64 `json:"metadata_lag"`
	Replicas    int    `json:"replica_count"`
	Leaders     int    `json:"leader_count"`
}

// trouble is a partition with the worst of what is wrong with it.
type trouble struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Problem   string  `json:"problem"`
	Leader    *int64  `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	InSync    []int32 `json:"in_sync"`
}

// problems are in order from the worst.
var problems = []string{"offline", "under-min-in-sync", "under-replicated"}

func newStatusCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show the brokers, the controller, and partitions that are in trouble or moving",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = t.operate(func(ctx context.Context, o *operation, _ []string) error {
		s, err := o.status(ctx)
		if err != nil {
			return err
		}
		return report(cmd, asJSON, s, s.text())
	})
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (o *operation) status(ctx context.Context) (*clusterStatus, error) {
	settings, err := o.topicSettings(ctx, minInSyncSetting)
	if err != nil {
		return nil, err
	}
	s := &clusterStatus{ClusterID: o.layout.ID, Troubled: []trouble{}, Moves: []moveProgress{}}
	replicas, leaders := make(map[int32]int), make(map[int32]int)
	for p, placed := range o.layout.Placements {
		leaders[placed.Leader]++
		for _, id := range placed.Replicas {
			replicas[id]++
		}
		// A replica that is still being added is not missed.
		wanted := len(placed.Replicas) - len(o.layout.Moving[p].Fresh())
		least, _ := strconv.Atoi(settings[p.Topic][minInSyncSetting])
		s.count(p, placed, wanted, min(least, wanted))
	}
	slices.SortStableFunc(s.Troubled, func(a, b trouble) int { return slices.Index(problems, a.Problem) - slices.Index(problems, b.Problem) })
	if len(o.layout.Moving) > 0 {
		s.Moves = o.measure(o.layout.Moving, o.sizes(ctx))
	}

	quorum := o.quorum(ctx)
	s.Controller = unlessNegative(int64(quorum.Leader))
	brokers := make(map[int32]brokerStatus)
	for id := range quorum.Voters {
		brokers[id] = brokerStatus{State: "unregistered"}
	}
	for _, b := range o.layout.Brokers {
		brokers[b.ID] = brokerStatus{Address: b.Address, Rack: b.Rack, State: map[bool]string{true: "up", false: "down"}[b.Live]}
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		b := brokers[id]
		b.ID, b.Replicas, b.Leaders = id, replicas[id], leaders[id]
		if lag, votes := quorum.Voters[id]; votes {
			b.Role, b.MetadataLag = "voter", unlessNegative(lag)
		} else if lag, observes := quorum.Observers[id]; observes {
			b.Role, b.MetadataLag = "observer", unlessNegative(lag)
		}
		s.Brokers = append(s.Brokers, b)
	}
	return s, nil
}

// quorum goes on without an answer, because the status is most wanted when there is no controller.
func (o *operation) quorum(ctx context.Context) *remote.Quorum {
	ctx, cancel := context.WithTimeout(ctx, min(o.timeout, glanceTimeout))
	defer cancel()
	quorum, err := o.operator.Quorum(ctx)
	if err != nil {
		notify(o.cmd, "no controller answers, so the rest may be out of date; a majority of the voters must be up (%v)", err)
		return &remote.Quorum{Leader: -1}
	}
	return quorum
}

func (s *clusterStatus) count(p remote.Partition, placed remote.Placement, wanted, least int) {
	s.Partitions++
	problem := ""
	if len(placed.InSync) < wanted {
		s.UnderReplicated, problem = s.UnderReplicated+1, problems[2]
	}
	if len(placed.InSync) < least {
		s.UnderMinInSync, problem = s.UnderMinInSync+1, problems[1]
	}
	if placed.Leader < 0 {
		s.Offline, problem = s.Offline+1, problems[0]
	}
	if problem != "" {
		s.Troubled = append(s.Troubled, trouble{p.Topic, p.Index, problem, unlessNegative(int64(placed.Leader)), placed.Replicas, append([]int32{}, placed.InSync...)})
	}
}

func (s *clusterStatus) text() table {
	text := table{
		{"CLUSTER", "CONTROLLER", "PARTITIONS", "UNDER-REPLICATED", "UNDER-MIN-IN-SYNC", "OFFLINE", "MOVING"},
		{s.ClusterID, s.Controller, s.Partitions, s.UnderReplicated, s.UnderMinInSync, s.Offline, len(s.Moves)},
		nil,
		{"BROKER", "ADDRESS", "RACK", "STATE", "ROLE", "METADATA-LAG", "REPLICAS", "LEADERS"},
	}
	for _, b := range s.Brokers {
		text.add(b.ID, b.Address, b.Rack, b.State, b.Role, b.MetadataLag, b.Replicas, b.Leaders)
	}
	addSome(&text, s.Troubled, []any{"TOPIC", "PARTITION", "PROBLEM", "LEADER", "REPLICAS", "IN-SYNC"}, func(t trouble) []any {
		return []any{t.Topic, t.Partition, t.Problem, t.Leader, t.Replicas, t.InSync}
	})
	addSome(&text, s.Moves, []any{"TOPIC", "PARTITION", "FROM", "TO", "COPIED"}, func(m moveProgress) []any {
		return []any{m.Topic, m.Partition, m.From, m.To, byteCount(m.CopiedBytes) + " of " + byteCount(m.CopyBytes)}
	})
	return text
}

// addSome adds a section with the first of the items, if there are any.
func addSome[T any](text *table, items []T, heading []any, row func(T) []any) {
	if len(items) > 0 {
		*text = append(*text, nil, heading)
	}
	for _, item := range items[:min(len(items), maxShownPartitions)] {
		text.add(row(item)...)
	}
	if more := len(items) - maxShownPartitions; more > 0 {
		text.add(fmt.Sprintf("and %d more; --json lists them all", more))
	}
}
