package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/placement"
)

type decommissionReport struct {
	moveReport
	// Unregistered brokers are gone for good. Those that are Running hold nothing, and have yet to be stopped.
	Unregistered []int32 `json:"unregistered"`
	Running      []int32 `json:"running"`
}

func newDecommissionCommand(t *target) *cobra.Command {
	var options moveOptions
	var leaving []int32
	cmd := &cobra.Command{
		Use: "decommission BROKER...", Short: "Move everything off brokers, and unregister those that are stopped",
		Long: "Move every replica off the brokers with these ids. Then stop them, and run the command again to unregister them.\n" +
			"The cluster goes on with the moves if the command is stopped. 'penstock cluster rebalance --cancel' undoes those under way.",
		Example: "  penstock cluster decommission 4 --rate 50MiB", Args: some("broker's id"), ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			id, err := strconv.ParseUint(arg, 10, 31)
			if err != nil {
				return usagef("%q is not a broker's id", arg)
			}
			leaving = append(leaving, int32(id))
		}
		slices.Sort(leaving)
		leaving = slices.Compact(leaving)
		return nil
	}
	cmd.RunE = t.operate(func(ctx context.Context, o *operation, args []string) error {
		r := &decommissionReport{moveReport{DryRun: options.dryRun, Moves: []moveProgress{}}, []int32{}, []int32{}}
		if err := o.decommission(ctx, leaving, &options, r); err != nil {
			return err
		}
		text := r.text()
		for _, id := range r.Unregistered {
			text.add(fmt.Sprintf("%s broker %d.", map[bool]string{true: "Would unregister", false: "Unregistered"}[r.DryRun], id))
		}
		for _, id := range r.Running {
			if !r.DryRun {
				text.add(fmt.Sprintf("Broker %d is empty. Stop it, then unregister it with %s.", id, t.command("cluster decommission "+strings.Join(args, " "))))
			}
		}
		return report(cmd, options.asJSON, r, text)
	})
	options.addFlags(cmd)
	return cmd
}

func (o *operation) decommission(ctx context.Context, leaving []int32, options *moveOptions, r *decommissionReport) error {
	for _, id := range leaving {
		if !slices.ContainsFunc(o.layout.Brokers, func(b remote.Broker) bool { return b.ID == id }) {
			return fmt.Errorf("broker %d is not registered; see %s", id, o.command("cluster status"))
		}
	}
	// Topics that are created meanwhile may be placed on the brokers that leave.
	for again := true; again; again = !options.dryRun && o.holdsReplicas(leaving) {
		moves, err := o.planDecommission(leaving)
		if err != nil {
			return err
		}
		if err := o.carryOut(ctx, moves, func(p remote.Partition) bool { return moves[p].To != nil }, options, &r.moveReport); err != nil {
			return err
		}
	}
	for _, b := range o.layout.Brokers {
		switch {
		case !slices.Contains(leaving, b.ID):
		case b.Live:
			r.Running = append(r.Running, b.ID)
		default:
			r.Unregistered = append(r.Unregistered, b.ID)
		}
	}
	if options.dryRun {
		return nil
	}
	for _, id := range r.Unregistered {
		if err := o.insist(ctx, func(ctx context.Context) error { return o.operator.Unregister(ctx, id) }); err != nil {
			return fmt.Errorf("broker %d is empty, but cannot be unregistered: %w", id, err)
		}
	}
	return nil
}

func (o *operation) holdsReplicas(brokers []int32) bool {
	for _, placed := range o.layout.Placements {
		if slices.ContainsFunc(brokers, func(id int32) bool { return slices.Contains(placed.Replicas, id) }) {
			return true
		}
	}
	return false
}

func (o *operation) planDecommission(leaving []int32) (moveSet, error) {
	staying, err := o.plannerBrokers(leaving)
	if err != nil {
		return nil, err
	}
	if len(staying) == 0 {
		return nil, errors.New("no broker would remain")
	}
	partitions := o.plannerPartitions(nil)
	for _, p := range partitions {
		if len(p.Replicas) > len(staying) {
			return nil, fmt.Errorf("topic %s has %d replicas, and only %s would remain; add a broker, or use %s", p.Topic, len(p.Replicas),
				counted(len(staying), "broker"), o.command(fmt.Sprintf("cluster rebalance %s --replication-factor %d", p.Topic, len(staying))))
		}
	}
	planned, err := placement.Decommission(staying, partitions)
	if err != nil {
		return nil, err
	}
	return o.withMovesUnderWay(planned, nil)
}
