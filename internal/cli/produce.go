package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// defaultBatchBytes is Kafka's max.message.bytes, for a broker that will not tell its own.
	defaultBatchBytes = 1_048_588
	// maxBatchBytes keeps a request under Kafka's default socket.request.max.bytes.
	maxBatchBytes = 96 << 20
	// batchFramingBytes is the length prefix that clients count as part of a batch.
	batchFramingBytes = 4
	// jsonBytesPerByte is the length of an escape such as \u0000.
	jsonBytesPerByte = 6
	// autoCreateWait is how long Apache Kafka gets to create a topic in the background.
	autoCreateWait = 3 * time.Second
)

// producing is one run of the produce command.
type producing struct {
	target
	format  inputFormat
	options remote.ProducerOptions
	// needsKeys is set for a compacted topic.
	needsKeys bool
	sizer     batch.Builder
}

func newProduceCommand() *cobra.Command {
	p := &producing{}
	var key, separator, compression string
	var headers []string
	cmd := &cobra.Command{
		Use: "produce TOPIC", Short: "Write lines from standard input to a topic", Args: one("topic"),
		Long: "Write each line of standard input to a topic as one record, and wait until all are stored.\n" +
			"A missing topic is created if the broker allows that. Ctrl-C stops reading and sends what has been read.",
		Example: "  echo hello | penstock produce greetings\n  penstock produce users --key-separator : --header source=import < users.txt\n" +
			"  penstock consume old --from-beginning --until-end --json | penstock produce new --json",
		ValidArgsFunction: firstOnly(p.completing(p.topicNames)),
		RunE:              p.run(p.produce),
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		p.options.Topic, p.format.separator = args[0], separatorOf(separator)
		if cmd.Flags().Changed("key") {
			p.format.key = []byte(key)
		}
		if p.options.Compression, err = batch.ParseCompression(compression); err != nil {
			return err
		}
		return eachPair("--header", headers, func(key, value string) {
			p.format.headers = append(p.format.headers, batch.Header{Key: []byte(key), Value: []byte(value)})
		})
	}
	flags := cmd.Flags()
	flags.StringVarP(&key, "key", "k", "", "give every record the key `KEY`")
	flags.StringVar(&separator, "key-separator", "", "split each line into key and value at the first `TEXT`; \\t is a tab")
	flags.StringArrayVarP(&headers, "header", "H", nil, "give every record the header `KEY=VALUE`; may be repeated")
	flags.BoolVar(&p.format.json, "json", false, "read records as 'consume --json' prints them")
	flags.Int32VarP(&p.options.Partition, "partition", "p", -1, "write to partition `N`, or with -1 choose by key as Kafka's Java client does")
	flags.StringVar(&compression, "compression", "none", "`CODEC`: none, gzip, snappy, lz4 or zstd")
	completeFlag(cmd, "compression", "none", "gzip", "snappy", "lz4", "zstd")
	cmd.PreRunE = exclusive(cmd.PreRunE, [2]string{"key-separator", "key"}, [2]string{"key-separator", "json"})
	p.addFlags(cmd)
	return cmd
}

// exclusive refuses each pair of flags that cannot be given together, and then runs next.
func exclusive(next func(*cobra.Command, []string) error, pairs ...[2]string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		for _, pair := range pairs {
			if cmd.Flags().Changed(pair[0]) && cmd.Flags().Changed(pair[1]) {
				return usagef("--%s and --%s cannot be used together", pair[0], pair[1])
			}
		}
		return next(cmd, args)
	}
}

func (p *producing) produce(ctx context.Context, _ []string) error {
	if err := p.learnTopic(ctx); err != nil {
		return err
	}
	producer, err := p.cluster.NewProducer(ctx, p.options)
	if err != nil {
		return err
	}
	defer producer.Close()
	if isTerminal(p.cmd.InOrStdin()) {
		notify(p.cmd, "type one record on each line, and Ctrl-D to end")
	}

	// A signal ends the reading, but only a failure ends the sending.
	sending, deliveries := trackDeliveries(ctx, p.timeout)
	defer deliveries.stop(nil)
	reading, stopReading := untilSignalled(sending)
	defer stopReading(nil)
	inputErr := p.eachRecord(reading, func(r batch.Record, line int) { producer.Send(sending, r, deliveries.expect(line)) })
	flushErr := producer.Flush(sending)

	written, sent := deliveries.counts()
	if failure := cmp.Or(context.Cause(sending), flushErr); failure != nil {
		return fmt.Errorf("%w (%d of the %s read so far are known to be written)", failure, written, counted(sent, "record"))
	}
	if _, signalled := errors.AsType[signalError](inputErr); inputErr != nil && !signalled {
		return fmt.Errorf("%w (written before it: %s)", inputErr, counted(written, "record"))
	}
	if inputErr != nil || isTerminal(p.cmd.ErrOrStderr()) {
		notify(p.cmd, "wrote %s to %s", counted(written, "record"), p.options.Topic)
	}
	return inputErr
}

// learnTopic finds out what the topic would refuse, so that a bad line can stop the input in good order.
func (p *producing) learnTopic(ctx context.Context) error {
	name := p.options.Topic
	topic, err := p.topic(ctx, name)
	if errcode.Of(err) == errcode.UnknownTopicOrPartition {
		topic, err = p.autoCreate(ctx, name)
	}
	if err == nil && p.options.Partition != -1 {
		err = checkPartition(topic, p.options.Partition)
	}
	if err != nil {
		return err
	}
	p.options.MaxBatchBytes = defaultBatchBytes
	settings, _ := p.settings(ctx, name) // a client may be allowed to write but not to see these
	for _, s := range settings {
		if limit, err := strconv.Atoi(s.Value); s.Name == "max.message.bytes" && err == nil {
			p.options.MaxBatchBytes = min(limit, maxBatchBytes)
		}
		if s.Name == "cleanup.policy" {
			p.needsKeys = slices.Contains(strings.Split(s.Value, ","), "compact")
		}
	}
	return nil
}

func (p *producing) autoCreate(ctx context.Context, name string) (remote.Topic, error) {
	for deadline := time.Now().Add(min(autoCreateWait, p.timeout)); ; {
		topic, err := ask(ctx, &p.target, func(ctx context.Context) (remote.Topic, error) { return p.cluster.Topic(ctx, name, true) })
		if err == nil {
			notify(p.cmd, "created topic %s with %s", name, counted(len(topic.Placements), "partition"))
		}
		if errcode.Of(err) != errcode.UnknownTopicOrPartition || time.Now().After(deadline) || !pause(ctx) {
			return topic, p.aboutTopic(name, err)
		}
	}
}

func checkPartition(topic remote.Topic, index int32) error {
	if count := len(topic.Placements); index < 0 || int(index) >= count {
		return fmt.Errorf("topic %s has no partition %d; give --partition from 0 to %d", topic.Name, index, count-1)
	}
	return nil
}

// eachRecord visits the records of standard input up to its end, its first bad line or the end of ctx.
func (p *producing) eachRecord(ctx context.Context, visit func(r batch.Record, line int)) error {
	// A read of standard input cannot be interrupted, but one of this pipe can.
	input, feed := io.Pipe()
	defer input.Close()
	go func() {
		_, err := io.Copy(feed, p.cmd.InOrStdin())
		feed.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(context.Cause(ctx)) })()

	lines := lineReader{input: bufio.NewReaderSize(input, 64<<10), maxBytes: p.options.MaxBatchBytes + len(p.format.separator)}
	if p.format.json {
		lines.maxBytes = jsonBytesPerByte*lines.maxBytes + 1024
	}
	for {
		line, err := lines.next()
		if err == nil && !p.format.skips(line) {
			var r batch.Record
			if r, err = p.format.parse(line); err == nil {
				err = p.check(&r)
			}
			if err == nil {
				visit(r, lines.number)
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errLineLength):
			return fmt.Errorf("line %d does not fit a batch of %d bytes; raise the topic's max.message.bytes", lines.number, p.options.MaxBatchBytes)
		case err != nil:
			return fmt.Errorf("line %d: %w", lines.number, err)
		}
	}
}

func (p *producing) check(r *batch.Record) error {
	if p.needsKeys && r.Key == nil {
		return fmt.Errorf("topic %s is compacted, so each record needs a key; use --key or --key-separator", p.options.Topic)
	}
	p.sizer.Reset()
	if p.sizer.Add(r); p.sizer.Size()+batchFramingBytes > p.options.MaxBatchBytes {
		return errLineLength
	}
	return nil
}
