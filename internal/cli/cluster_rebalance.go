package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/placement"
)

const (
	transactionTopic            = "__transaction_state"
	transactionMinInSyncSetting = "transaction.state.log.min.isr"
)

// factorSettings name, for each internal topic, the broker setting that it is created by.
var factorSettings = map[string]string{
	"__consumer_offsets": "offsets.topic.replication.factor",
	transactionTopic:     "transaction.state.log.replication.factor",
}

func newRebalanceCommand(t *target) *cobra.Command {
	var options moveOptions
	var factor int
	var cancel bool
	cmd := &cobra.Command{
		Use: "rebalance [TOPIC...]", Short: "Even out replicas and leaders over the brokers", ValidArgsFunction: t.completing(t.topicNames),
		Long: "Even out the replicas and leaders of all topics, or of those named, over the brokers and racks.\n" +
			"The cluster goes on with the moves if the command is stopped. Run it again to finish.",
		Example: "  penstock cluster rebalance --rate 50MiB\n  penstock cluster rebalance orders --replication-factor 3",
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch given := cmd.Flags().Changed; {
		case given("replication-factor") && factor < 1:
			return usagef("--replication-factor must be at least 1")
		case cancel && (given("replication-factor") || given("rate")):
			return usagef("--cancel goes with neither --replication-factor nor --rate")
		}
		return nil
	}
	cmd.RunE = t.operate(func(ctx context.Context, o *operation, topics []string) error {
		for _, name := range topics {
			if _, exists := o.layout.Placement(remote.Partition{Topic: name}); !exists {
				return t.aboutTopic(name, errcode.New(errcode.UnknownTopicOrPartition, "no topic has this name"))
			}
		}
		if cancel {
			return o.cancelMoves(ctx, topics, &options)
		}
		r := &moveReport{DryRun: options.dryRun, Moves: []moveProgress{}}
		if err := o.rebalance(ctx, topics, factor, &options, r); err != nil {
			return err
		}
		return report(cmd, options.asJSON, r, r.text())
	})
	options.addFlags(cmd)
	cmd.Flags().IntVar(&factor, "replication-factor", 0, "also give each partition `N` replicas; only named topics can get fewer than they have")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "undo the moves that are under way, also those of decommission")
	return cmd
}

func (o *operation) rebalance(ctx context.Context, topics topicFilter, factor int, options *moveOptions, r *moveReport) error {
	brokers, err := o.plannerBrokers(nil)
	if err != nil {
		return err
	}
	if factor > len(brokers) {
		return fmt.Errorf("replication factor %d needs as many brokers, and the cluster has %d", factor, len(brokers))
	}
	var internal remote.Values
	if err := o.insist(ctx, func(ctx context.Context) (err error) {
		internal, err = o.operator.BrokerSettings(ctx, brokers[0].ID, slices.AppendSeq([]string{transactionMinInSyncSetting}, maps.Values(factorSettings))...)
		return err
	}); err != nil {
		return err
	}

	partitions := o.plannerPartitions(topics)
	for i := range partitions {
		p := &partitions[i]
		switch named := len(topics) > 0; {
		case cluster.IsInternal(p.Topic) && (!named || factor == 0):
			// A lone broker made it with one replica.
			proper, _ := strconv.Atoi(internal[factorSettings[p.Topic]])
			p.Factor = max(len(p.Replicas), min(proper, len(brokers)))
		case !named && factor > 0 && factor < len(p.Replicas):
			return fmt.Errorf("topic %s has %d replicas; name the topics that are to have fewer", p.Topic, len(p.Replicas))
		default:
			p.Factor = factor
		}
	}
	planned, err := placement.Rebalance(brokers, partitions)
	if err != nil {
		return err
	}
	moves, err := o.withMovesUnderWay(planned, topics)
	if err != nil {
		return err
	}
	if err := o.carryOut(ctx, moves, func(p remote.Partition) bool { return topics.has(p.Topic) }, options, r); err != nil {
		return err
	}
	if options.dryRun || !topics.has(transactionTopic) {
		return nil
	}
	return o.raiseTransactionMinInSync(ctx, internal[transactionMinInSyncSetting])
}

// raiseTransactionMinInSync gives the transaction topic of a grown lone broker the minimum that a cluster would have made it with.
func (o *operation) raiseTransactionMinInSync(ctx context.Context, proper string) error {
	return o.insist(ctx, func(ctx context.Context) error {
		settings, err := o.operator.TopicSettings(ctx, []remote.Topic{{Name: transactionTopic}}, minInSyncSetting)
		if err != nil || settings[transactionTopic][minInSyncSetting] != "1" || proper == "1" || proper == "" {
			return err
		}
		return o.operator.AlterTopics(ctx, map[string]remote.Values{transactionTopic: {minInSyncSetting: proper}})
	})
}

func (o *operation) cancelMoves(ctx context.Context, topics topicFilter, options *moveOptions) error {
	moves, err := o.withMovesUnderWay(nil, topics)
	if err != nil {
		return err
	}
	result := struct {
		DryRun    bool           `json:"dry_run"`
		Cancelled []moveProgress `json:"cancelled"`
	}{options.dryRun, o.measure(moves, o.sizes(ctx))}
	if options.dryRun {
		return report(o.cmd, options.asJSON, result, table{{"Would cancel " + counted(len(moves), "move") + "."}})
	}
	targets := make(map[remote.Partition][]int32)
	for p := range moves {
		targets[p] = nil
	}
	if err := o.insist(ctx, func(ctx context.Context) error { return o.operator.Reassign(ctx, targets) }); err != nil {
		return err
	}
	if err := o.unthrottleUnlessMoving(ctx, moves); err != nil {
		return err
	}
	return report(o.cmd, options.asJSON, result, table{{"Cancelled " + counted(len(moves), "move") + "."}})
}
