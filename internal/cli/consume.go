package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// idleInterval is how long nothing arrives before the command looks up from reading.
	idleInterval = 200 * time.Millisecond
	// checkInterval is how often an idle command asks whether its broker and topic are still there.
	checkInterval = 2 * time.Second
	// leaveTimeout bounds the wait for a broker to note that a member has left.
	leaveTimeout = 5 * time.Second
)

// consuming is one run of the consume command.
type consuming struct {
	target
	options     remote.ConsumerOptions
	partition   int32
	offset      int64
	count       int64
	untilEnd    bool
	idleTimeout time.Duration
	printer     recordPrinter

	read     remote.Topic
	consumer remote.Consumer
	// ends holds, with untilEnd, the partitions that are still to be read and where to stop in each.
	ends                  remote.Offsets
	lastRecord, lastCheck time.Time
	lost                  bool // the broker did not answer the last check
}

func newConsumeCommand() *cobra.Command {
	c := &consuming{}
	var separator string
	cmd := &cobra.Command{
		Use: "consume TOPIC", Short: "Print the records of a topic", Args: one("topic"),
		Long: "Print the records of a topic, one on each line, as they arrive. With --group, carry on where the group left off\n" +
			"and commit what has been printed. Ctrl-C stops in good order.",
		Example: "  penstock consume greetings --from-beginning\n  penstock consume orders --group billing --count 10 --json\n" +
			"  penstock consume users --from-beginning --until-end --key-separator :",
		ValidArgsFunction: firstOnly(c.completing(c.topicNames)),
		RunE:              c.run(c.consume),
	}
	flags := cmd.Flags()
	cmd.PreRunE = exclusive(func(_ *cobra.Command, args []string) error {
		c.options.Topic, c.printer.separator = args[0], separatorOf(separator)
		switch {
		case flags.Changed("count") && c.count < 1:
			return usagef("--count must be at least 1")
		case flags.Changed("group") && c.options.Group == "":
			return usagef("--group is empty")
		case flags.Changed("offset") && c.offset < 0 || c.idleTimeout < 0:
			return usagef("--offset and --idle-timeout cannot be negative")
		}
		return nil
	}, [2]string{"group", "partition"}, [2]string{"group", "offset"}, [2]string{"group", "until-end"},
		[2]string{"offset", "from-beginning"}, [2]string{"json", "key-separator"})
	flags.BoolVar(&c.options.FromBeginning, "from-beginning", false, "start at the oldest record, unless the group has an offset")
	flags.StringVarP(&c.options.Group, "group", "g", "", "read as a member of `GROUP`")
	flags.Int32VarP(&c.partition, "partition", "p", -1, "read only partition `N`, or with -1 all")
	flags.Int64Var(&c.offset, "offset", 0, "start at `OFFSET` of one partition")
	flags.Int64VarP(&c.count, "count", "n", 0, "stop after `N` records")
	flags.BoolVar(&c.untilEnd, "until-end", false, "stop at what was the end of the topic when the command began")
	flags.DurationVar(&c.idleTimeout, "idle-timeout", 0, "stop once no record has come for `TIME`")
	flags.BoolVar(&c.options.Uncommitted, "uncommitted", false, "also read open and aborted transactions")
	flags.StringVar(&separator, "key-separator", "", "print each key, then `TEXT`, then the value; \\t is a tab")
	flags.BoolVar(&c.printer.json, "json", false, "print each record as JSON, with its key, headers and position")
	_ = cmd.RegisterFlagCompletionFunc("group", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return c.completing(c.groupNames)(cmd, nil, typed)
	})
	c.addFlags(cmd)
	return cmd
}

func (c *consuming) consume(ctx context.Context, _ []string) (err error) {
	if err := c.locate(ctx); err != nil {
		return err
	}
	if c.consumer, err = c.cluster.NewConsumer(ctx, c.options); err != nil {
		return err
	}
	reading, stop := untilSignalled(ctx)
	defer stop(nil)
	defer func() {
		leaving, cancel := context.WithTimeout(ctx, min(c.timeout, leaveTimeout))
		defer cancel()
		c.consumer.Close(leaving)
	}()
	stdout := c.cmd.OutOrStdout()
	c.printer.out, c.printer.terminal = newOutput(stdout), isTerminal(stdout)
	if c.printer.terminal && c.options.Group == "" && !c.options.FromBeginning && !c.cmd.Flags().Changed("offset") {
		notify(c.cmd, "waiting for new records; --from-beginning also shows those already in %s", c.options.Topic)
	}
	return c.follow(reading)
}

func (c *consuming) follow(ctx context.Context) error {
	c.lastRecord, c.lastCheck = time.Now(), time.Now()
	for printed := int64(0); (c.count == 0 || printed < c.count) && (!c.untilEnd || len(c.ends) > 0); {
		limit := int64(remote.MaxPolledRecords)
		if c.count > 0 {
			limit = min(limit, c.count-printed)
		}
		polling, cancel := context.WithTimeout(ctx, idleInterval)
		records, err := c.consumer.Poll(polling, int(limit))
		cancel()
		if code := errcode.Of(err); code == errcode.UnknownTopicOrPartition || code == errcode.UnknownTopicID {
			return fmt.Errorf("topic %s %w", c.read.Name, errTopicDeleted)
		}
		if err != nil {
			return fmt.Errorf("cannot read on: %w", err)
		}
		stop := false
		if len(records) == 0 {
			stop, err = c.idle(ctx)
		} else {
			records = c.withinEnds(records)
			if err := c.deliver(context.WithoutCancel(ctx), records); err != nil {
				return err
			}
			printed, c.lastRecord = printed+int64(len(records)), time.Now()
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil || stop {
			return err
		}
	}
	return nil
}

// idle looks for a reason to stop waiting for records.
func (c *consuming) idle(ctx context.Context) (stop bool, err error) {
	switch {
	case readerIsGone(c.cmd.OutOrStdout()):
		return true, syscall.EPIPE
	case c.idleTimeout > 0 && time.Since(c.lastRecord) >= c.idleTimeout:
		// Silence from a broker that is gone must not pass for the end of the topic.
		return true, c.checkTopic(ctx)
	case c.untilEnd:
		return false, c.stepOverGaps(ctx)
	case time.Since(c.lastCheck) < checkInterval:
		return false, nil
	}
	checking, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	err, c.lastCheck = c.checkTopic(checking), time.Now()
	if errors.Is(err, errTopicDeleted) || shutOut(err) || ctx.Err() != nil {
		return true, err
	}
	if lost := err != nil; lost != c.lost {
		c.lost = lost
		notify(c.cmd, map[bool]string{true: "lost the broker at %s; waiting for it", false: "the broker at %s is back"}[lost], c.address)
	}
	return false, nil
}

var errTopicDeleted = errors.New("was deleted")

func (c *consuming) checkTopic(ctx context.Context) error {
	topic, err := c.topic(ctx, c.read.Name)
	if errcode.Of(err) == errcode.UnknownTopicOrPartition || err == nil && topic.ID != c.read.ID {
		return fmt.Errorf("topic %s %w", c.read.Name, errTopicDeleted)
	}
	return err
}

// deliver commits records only once they have been written out.
func (c *consuming) deliver(ctx context.Context, records []remote.Record) error {
	if err := c.printer.print(records); err != nil || c.options.Group == "" {
		return err
	}
	switch err := tell(ctx, &c.target, c.consumer.Commit); {
	case outOfGeneration(err):
		notify(c.cmd, "group %s changed before %s could be committed; they will be read again", c.options.Group, counted(len(records), "record"))
	case err != nil:
		return fmt.Errorf("cannot commit for group %s, which will read the last %s again: %w", c.options.Group, counted(len(records), "record"), err)
	}
	return nil
}

// withinEnds drops the records that were written after the command began, and notes which partitions are done.
func (c *consuming) withinEnds(records []remote.Record) []remote.Record {
	if !c.untilEnd {
		return records
	}
	return slices.DeleteFunc(records, func(r remote.Record) bool {
		end, open := c.ends[r.Partition]
		if r.Offset+1 >= end {
			delete(c.ends, r.Partition)
		}
		return !open || r.Offset >= end
	})
}

// stepOverGaps finishes the partitions whose last offsets hold no record to print.
func (c *consuming) stepOverGaps(ctx context.Context) error {
	if err := c.checkTopic(ctx); err != nil {
		return err
	}
	for p, end := range c.ends {
		position, err := ask(ctx, &c.target, func(ctx context.Context) (int64, error) { return c.consumer.Position(ctx, p) })
		if err != nil {
			return fmt.Errorf("cannot read %s to its end: %w", p, err)
		}
		if position >= end {
			delete(c.ends, p)
		}
	}
	return nil
}

// readerIsGone notices a closed pipe without waiting for the next record to write to it.
func readerIsGone(stdout any) bool {
	file, ok := stdout.(*os.File)
	if !ok {
		return false
	}
	watched := []unix.PollFd{{Fd: int32(file.Fd())}}
	_, err := unix.Poll(watched, 0)
	return err == nil && watched[0].Revents&unix.POLLERR != 0
}
