package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// glanceTimeout bounds a question whose answer a command can do without.
const glanceTimeout = 5 * time.Second

func newClusterCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "cluster", Short: "Show a cluster's health, even out its replicas, and retire brokers"}
	t.addFlags(cmd)
	cmd.AddCommand(newStatusCommand(t), newRebalanceCommand(t), newDecommissionCommand(t))
	return cmd
}

// operation is one run of a cluster command.
type operation struct {
	*target
	operator *remote.Operator
	layout   *remote.Layout // as last seen
}

// operate makes the body of a cluster command. Its context ends at a signal.
func (t *target) operate(work func(ctx context.Context, o *operation, args []string) error) func(*cobra.Command, []string) error {
	return t.run(func(ctx context.Context, args []string) (err error) {
		ctx, stop := untilSignalled(ctx)
		defer stop(nil)
		o := &operation{target: t}
		if o.operator, err = ask(ctx, t, t.cluster.Operator); err == nil {
			err = o.look(ctx)
		}
		if err == nil {
			err = work(ctx, o, args)
		}
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// insist repeats a request for up to the timeout, unless it is refused for good.
// A long operation has to outlast the failure of a broker or of the controller.
func (o *operation) insist(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	for {
		err := request(ctx)
		if refused, ok := errors.AsType[*errcode.Error](err); err == nil || ok && !refused.Code.Retriable() || !pause(ctx) {
			return o.plain(err)
		}
		_, _ = o.operator.Layout(ctx) // to find a broker that answers; if none does, the next try says so
	}
}

// look brings the layout up to date.
func (o *operation) look(ctx context.Context) error {
	return o.insist(ctx, func(ctx context.Context) error {
		layout, err := o.operator.Layout(ctx)
		if err == nil {
			o.layout = layout
		}
		return err
	})
}

func (o *operation) sizes(ctx context.Context) remote.Sizes {
	ctx, cancel := context.WithTimeout(ctx, min(o.timeout, glanceTimeout))
	defer cancel()
	return o.operator.Sizes(ctx, o.layout.Brokers)
}

func (o *operation) topicSettings(ctx context.Context, names ...string) (settings map[string]remote.Values, err error) {
	err = o.insist(ctx, func(ctx context.Context) (err error) {
		settings, err = o.operator.TopicSettings(ctx, o.layout.Topics, names...)
		return err
	})
	return settings, err
}

// destination returns the replicas that a partition has once any move is over.
func (o *operation) destination(p remote.Partition, placed remote.Placement) []int32 {
	if move, moving := o.layout.Moving[p]; moving {
		return move.To
	}
	return placed.Replicas
}

// topicFilter is the topics that a command was given. None stands for all.
type topicFilter []string

func (f topicFilter) has(topic string) bool { return len(f) == 0 || slices.Contains(f, topic) }
