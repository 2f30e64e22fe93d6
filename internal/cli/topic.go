package cli

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func newTopicCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "topic", Short: "Create, list, describe and delete topics"}
	t.addFlags(cmd)
	cmd.AddCommand(newTopicCreateCommand(t), newTopicListCommand(t), newTopicDescribeCommand(t), newTopicDeleteCommand(t))
	return cmd
}

func newTopicCreateCommand(t *target) *cobra.Command {
	var topic remote.NewTopic
	var settings []string
	var ifNotExists, asJSON bool
	cmd := &cobra.Command{
		Use: "create TOPIC", Short: "Create a topic", Args: one("topic"), ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock topic create orders --partitions 6 --set retention.ms=86400000",
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if topic.Partitions == 0 || topic.ReplicationFactor == 0 {
			return usagef("--partitions and --replication-factor cannot be 0")
		}
		topic.Name, topic.Settings = args[0], map[string]string{}
		return eachPair("--set", settings, func(key, value string) { topic.Settings[key] = value })
	}
	cmd.RunE = t.run(func(ctx context.Context, _ []string) error {
		partitions, err := ask(ctx, t, func(ctx context.Context) (int32, error) { return t.cluster.CreateTopic(ctx, topic) })
		line := "Created topic " + topic.Name + " with " + counted(partitions, "partition") + "."
		switch exists := errcode.Of(err) == errcode.TopicAlreadyExists; {
		case exists && ifNotExists:
			line = "Topic " + topic.Name + " already exists."
		case exists:
			return advise(err, "topic %s already exists; see %s, or add --if-not-exists", topic.Name, t.command("topic describe "+topic.Name))
		case err != nil:
			return t.aboutTopic(topic.Name, err)
		}
		return report(cmd, asJSON, struct {
			Name    string `json:"name"`
			Created bool   `json:"created"`
		}{topic.Name, err == nil}, table{{line}})
	})
	flags := cmd.Flags()
	flags.Int32VarP(&topic.Partitions, "partitions", "p", -1, "`N` partitions, or -1 for the broker's default")
	flags.Int16Var(&topic.ReplicationFactor, "replication-factor", -1, "`N` replicas of each partition, or -1 for the broker's default")
	flags.StringArrayVar(&settings, "set", nil, "a topic setting under Kafka's name, as `KEY=VALUE`; may be repeated")
	flags.BoolVar(&ifNotExists, "if-not-exists", false, "succeed, and change nothing, if the topic exists")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func eachPair(flag string, pairs []string, visit func(key, value string)) error {
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return usagef("%s %q is not KEY=VALUE", flag, pair)
		}
		visit(key, value)
	}
	return nil
}

func newTopicDeleteCommand(t *target) *cobra.Command {
	var ifExists, asJSON bool
	cmd := &cobra.Command{
		Use: "delete TOPIC", Short: "Delete a topic and its records, for good", Args: one("topic"),
		ValidArgsFunction: firstOnly(t.completing(t.topicNames)),
	}
	cmd.RunE = t.run(func(ctx context.Context, args []string) error {
		name := args[0]
		err := tell(ctx, t, func(ctx context.Context) error { return t.cluster.DeleteTopic(ctx, name) })
		line := "Deleted topic " + name + "."
		switch absent := errcode.Of(err) == errcode.UnknownTopicOrPartition; {
		case absent && ifExists:
			line = "Topic " + name + " does not exist."
		case absent:
			return advise(err, "topic %s does not exist; see %s, or add --if-exists", name, t.command("topic list"))
		case err != nil:
			return t.aboutTopic(name, err)
		}
		return report(cmd, asJSON, struct {
			Name    string `json:"name"`
			Deleted bool   `json:"deleted"`
		}{name, err == nil}, table{{line}})
	})
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the topic does not exist")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

type topicSummary struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	Internal          bool   `json:"internal"`
	PartitionCount    int    `json:"partition_count"`
	ReplicationFactor int    `json:"replication_factor"`
}

func summarize(topic remote.Topic) topicSummary {
	s := topicSummary{topic.Name, base64.RawURLEncoding.EncodeToString(topic.ID[:]), topic.Internal, len(topic.Placements), 0}
	if len(topic.Placements) > 0 {
		s.ReplicationFactor = len(topic.Placements[0].Replicas)
	}
	return s
}

func newTopicListCommand(t *target) *cobra.Command {
	var internal, asJSON bool
	cmd := &cobra.Command{Use: "list", Short: "List topics", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.RunE = t.run(func(ctx context.Context, _ []string) error {
		topics, err := ask(ctx, t, t.cluster.Topics)
		if err != nil {
			return err
		}
		slices.SortFunc(topics, func(a, b remote.Topic) int { return strings.Compare(a.Name, b.Name) })
		listed, text := []topicSummary{}, table{{"TOPIC", "PARTITIONS", "REPLICAS"}}
		for _, topic := range topics {
			if s := summarize(topic); internal || !s.Internal {
				listed = append(listed, s)
				text.add(s.Name, s.PartitionCount, s.ReplicationFactor)
			}
		}
		return report(cmd, asJSON, listed, text)
	})
	cmd.Flags().BoolVar(&internal, "internal", false, "include the broker's own topics")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

type topicDescription struct {
	topicSummary
	Partitions []partitionDescription `json:"partitions"`
	// Settings are all those in force, and Overrides those set on the topic itself.
	Settings  map[string]string `json:"settings"`
	Overrides map[string]string `json:"overrides"`
}

type partitionDescription struct {
	Partition   int32   `json:"partition"`
	Leader      *int64  `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	InSync      []int32 `json:"in_sync"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`
}

func newTopicDescribeCommand(t *target) *cobra.Command {
	var allSettings, asJSON bool
	cmd := &cobra.Command{
		Use: "describe TOPIC", Short: "Show a topic's partitions, offsets and settings", Args: one("topic"),
		ValidArgsFunction: firstOnly(t.completing(t.topicNames)),
	}
	cmd.RunE = t.run(func(ctx context.Context, args []string) error {
		d, err := t.describeTopic(ctx, args[0])
		if err != nil {
			return err
		}
		text := table{{"TOPIC", "ID"}, {d.Name, d.ID}, nil, {"PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END"}}
		for _, p := range d.Partitions {
			text.add(p.Partition, p.Leader, p.Replicas, p.InSync, p.StartOffset, p.EndOffset)
		}
		shown := d.Overrides
		if allSettings {
			shown = d.Settings
		}
		if len(shown) > 0 {
			text = append(text, nil, []any{"SETTING", "VALUE"})
		}
		for _, name := range slices.Sorted(maps.Keys(shown)) {
			text.add(name, shown[name])
		}
		return report(cmd, asJSON, d, text)
	})
	cmd.Flags().BoolVar(&allSettings, "all-settings", false, "also show the settings that follow the broker's defaults")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (t *target) describeTopic(ctx context.Context, name string) (*topicDescription, error) {
	topic, err := t.topic(ctx, name)
	if err != nil {
		return nil, err
	}
	settings, err := t.settings(ctx, name)
	if err != nil {
		return nil, t.aboutTopic(name, err)
	}
	d := &topicDescription{topicSummary: summarize(topic), Settings: map[string]string{}, Overrides: map[string]string{}}
	for _, s := range settings {
		if d.Settings[s.Name] = s.Value; s.Overridden {
			d.Overrides[s.Name] = s.Value
		}
	}
	led := slices.DeleteFunc(topic.Partitions(), func(p remote.Partition) bool { return topic.Placements[p.Index].Leader < 0 })
	starts, ends := t.knownOffsets(ctx, led, remote.Start), t.knownOffsets(ctx, led, remote.End)
	for i, p := range topic.Partitions() {
		placed := topic.Placements[i]
		d.Partitions = append(d.Partitions, partitionDescription{
			p.Index, unlessNegative(int64(placed.Leader)), append([]int32{}, placed.Replicas...), append([]int32{}, placed.InSync...),
			offsetIn(starts, p), offsetIn(ends, p),
		})
	}
	return d, nil
}

func (t *target) settings(ctx context.Context, topic string) ([]remote.Setting, error) {
	return ask(ctx, t, func(ctx context.Context) ([]remote.Setting, error) { return t.cluster.Settings(ctx, topic) })
}

// knownOffsets goes on without what it cannot find, because a description is most wanted when something is wrong.
func (t *target) knownOffsets(ctx context.Context, partitions []remote.Partition, which int64) remote.Offsets {
	offsets, err := t.offsets(ctx, partitions, which)
	if err != nil {
		notify(t.cmd, "some offsets are not known: %v", err)
	}
	return offsets
}

func offsetIn(offsets remote.Offsets, p remote.Partition) *int64 {
	if offset, ok := offsets[p]; ok {
		return &offset
	}
	return nil
}
