package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/placement"
)

const (
	// Looks at the moves grow further apart, so that small ones end at once and large ones cost the brokers little.
	firstLookDelay = 20 * time.Millisecond
	maxLookDelay   = time.Second
	// strayPatience is how long a move may be neither listed nor done. The broker asked may only be behind.
	strayPatience = 3 * time.Second
)

type moveSet map[remote.Partition]remote.Move

func (s moveSet) sorted() []remote.Partition {
	return slices.SortedFunc(maps.Keys(s), remote.Partition.Compare)
}

// moveOptions are the flags of the commands that move replicas.
type moveOptions struct {
	rate           rate
	dryRun, asJSON bool
}

func (m *moveOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&m.rate, "rate", "copy at most `BYTES` a second into or out of each broker, such as 50MiB, or unlimited")
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "show the moves and change nothing")
	addJSONFlag(cmd, &m.asJSON)
}

// moveProgress is a move with the bytes of all the replicas that it adds.
type moveProgress struct {
	Topic       string  `json:"topic"`
	Partition   int32   `json:"partition"`
	From        []int32 `json:"from"`
	To          []int32 `json:"to"`
	CopyBytes   int64   `json:"copy_bytes"`
	CopiedBytes int64   `json:"copied_bytes"`
}

func (o *operation) measure(moves moveSet, sizes remote.Sizes) []moveProgress {
	measured := make([]moveProgress, 0, len(moves))
	for _, p := range moves.sorted() {
		m := moveProgress{Topic: p.Topic, Partition: p.Index, From: moves[p].From, To: moves[p].To}
		placed, _ := o.layout.Placement(p)
		whole := sizes[placed.Leader][p]
		for _, id := range moves[p].Fresh() {
			if m.CopyBytes += whole; slices.Contains(placed.InSync, id) {
				m.CopiedBytes += whole
			} else {
				m.CopiedBytes += min(sizes[id][p], whole)
			}
		}
		measured = append(measured, m)
	}
	return measured
}

func totalBytes(moves []moveProgress) (copied, all int64) {
	for _, m := range moves {
		copied, all = copied+m.CopiedBytes, all+m.CopyBytes
	}
	return copied, all
}

// moveReport is what a command did, or would do.
type moveReport struct {
	DryRun    bool           `json:"dry_run"`
	Moves     []moveProgress `json:"moves"`
	Elections int            `json:"elections"`
}

func (r *moveReport) text() table {
	_, bytes := totalBytes(r.Moves)
	moved, elected := counted(len(r.Moves), "partition"), counted(r.Elections, "preferred leader")
	if !r.DryRun {
		return table{{fmt.Sprintf("Moved %s, copied %s and elected %s.", moved, byteCount(bytes), elected)}}
	}
	var text table
	if len(r.Moves) > 0 {
		text.add("TOPIC", "PARTITION", "FROM", "TO", "COPY")
		for _, m := range r.Moves {
			text.add(m.Topic, m.Partition, m.From, m.To, byteCount(m.CopyBytes))
		}
		text = append(text, nil)
	}
	return append(text, []any{fmt.Sprintf("Would move %s, copy %s and elect %s.", moved, byteCount(bytes), elected)})
}

// plannerBrokers returns the brokers that may hold replicas. A move to one that
// is down would never end, and planning around it would empty it.
func (o *operation) plannerBrokers(leaving []int32) (brokers []placement.Broker, err error) {
	for _, b := range o.layout.Brokers {
		switch {
		case slices.Contains(leaving, b.ID):
		case !b.Live:
			return nil, fmt.Errorf("broker %d is down; start it, or name it in %s", b.ID, o.command("cluster decommission"))
		default:
			brokers = append(brokers, placement.Broker{ID: b.ID, Rack: b.Rack})
		}
	}
	return brokers, nil
}

// plannerPartitions shows the moves under way as done, so that running a command again plans nothing new.
func (o *operation) plannerPartitions(topics topicFilter) (partitions []placement.Partition) {
	for p, placed := range o.layout.Placements {
		if topics.has(p.Topic) {
			partitions = append(partitions, placement.Partition{Topic: p.Topic, Index: p.Index, Replicas: o.destination(p, placed)})
		}
	}
	return partitions
}

// withMovesUnderWay returns the planned moves and those that were begun earlier.
func (o *operation) withMovesUnderWay(planned []placement.Move, topics topicFilter) (moveSet, error) {
	moves := maps.Clone(o.layout.Moving)
	maps.DeleteFunc(moves, func(p remote.Partition, _ remote.Move) bool { return !topics.has(p.Topic) })
	for _, m := range planned {
		p := remote.Partition{Topic: m.Topic, Index: m.Index}
		if placed, _ := o.layout.Placement(p); placed.Leader < 0 {
			return nil, fmt.Errorf("partition %v has no leader to copy from; start one of the brokers %s, or delete the topic", p, cell(placed.Replicas))
		}
		if begun, moving := moves[p]; moving {
			m.From = begun.From
		}
		moves[p] = remote.Move{From: m.From, To: m.To}
	}
	return moves, nil
}

// carryOut makes the moves, and then the elections for the partitions that are wanted. It adds both to r.
func (o *operation) carryOut(ctx context.Context, moves moveSet, wanted func(remote.Partition) bool, options *moveOptions, r *moveReport) error {
	if options.dryRun {
		r.Moves, r.Elections = o.measure(moves, o.sizes(ctx)), len(o.misled(moves, wanted))
		return nil
	}
	if len(moves) > 0 {
		if err := o.start(ctx, moves, options.rate); err != nil {
			return err
		}
		done, err := o.follow(ctx, moves)
		if err != nil {
			return err
		}
		r.Moves = append(r.Moves, done...)
	}
	if err := o.unthrottleUnlessMoving(ctx, moves); err != nil {
		return err
	}
	return o.insist(ctx, func(ctx context.Context) error {
		elected, unavailable, err := o.operator.ElectPreferred(ctx, o.misled(moves, wanted))
		if r.Elections += elected; unavailable > 0 {
			notify(o.cmd, "the preferred leader is down or out of sync for %s", counted(unavailable, "partition"))
		}
		return err
	})
}

// misled returns the wanted partitions that their preferred replica will not lead after the moves.
func (o *operation) misled(moves moveSet, wanted func(remote.Partition) bool) (partitions []remote.Partition) {
	for p, placed := range o.layout.Placements {
		replicas := placed.Replicas
		if move, moving := moves[p]; moving {
			replicas = move.To
		}
		// A leader that is moved away is replaced without an election.
		if wanted(p) && slices.Index(replicas, placed.Leader) > 0 {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// start hands all the moves to the cluster at once, so that they go on if the command does not.
func (o *operation) start(ctx context.Context, moves moveSet, limit rate) error {
	if err := o.throttle(ctx, moves, limit); err != nil {
		return err
	}
	targets := make(map[remote.Partition][]int32)
	for p, move := range moves {
		if !slices.Equal(move.To, o.layout.Moving[p].To) {
			targets[p] = move.To
		}
	}
	return o.insist(ctx, func(ctx context.Context) error { return o.operator.Reassign(ctx, targets) })
}

// follow shows the progress of moves until they are over.
func (o *operation) follow(ctx context.Context, moves moveSet) (measured []moveProgress, err error) {
	meter := newMeter(o.cmd)
	defer func() {
		if meter.close(); ctx.Err() != nil {
			notify(o.cmd, "the cluster goes on with the moves; run the command again to finish, or undo the rest with %s", o.command("cluster rebalance --cancel"))
		}
	}()
	accountedAt := time.Now()
	for delay := firstLookDelay; ; delay = min(2*delay, maxLookDelay) {
		if err := o.look(ctx); err != nil {
			return nil, fmt.Errorf("lost sight of the moves, which go on; run the command again: %w", err)
		}
		moving, astray := o.unfinished(moves)
		measured = o.measure(moves, o.sizes(ctx))
		switch {
		case moving+len(astray) == 0:
			return measured, nil
		case moving > 0:
			accountedAt = time.Now()
		case time.Since(accountedAt) > strayPatience:
			return nil, fmt.Errorf("somebody cancelled or replaced the move of %s, such as %v", counted(len(astray), "partition"), astray[0])
		}
		copied, all := totalBytes(measured)
		meter.show(len(moves)-moving-len(astray), len(moves), copied, all)
		if !pauseFor(ctx, delay) {
			return nil, ctx.Err()
		}
	}
}

// unfinished counts the moves under way, and lists those that are neither that nor done.
func (o *operation) unfinished(moves moveSet) (moving int, astray []remote.Partition) {
	for _, p := range moves.sorted() {
		placed, exists := o.layout.Placement(p)
		if _, listed := o.layout.Moving[p]; listed {
			moving++
		} else if exists && !slices.Equal(placed.Replicas, moves[p].To) {
			astray = append(astray, p)
		}
	}
	return moving, astray
}
