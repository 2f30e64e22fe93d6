package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-broker/penstock/internal/bench/chart"
	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/study"
	"github.com/penstock-broker/penstock/internal/clientsec"
)

// benchmark is "penstock bench".
type benchmark struct {
	target
	plan     study.Plan
	settings []string
	maxBytes byteSize
	asJSON   bool
	htmlPath string
}

func newBenchCommand() *cobra.Command {
	b := &benchmark{maxBytes: 2 << 30}
	var names []string
	about := "Measure a broker, Penstock or any other that speaks Kafka's protocol, and check that all it took can be read back.\n" +
		"Each run makes a topic and removes it. Flags change the scenario, which is small unless one is named:\n"
	for _, s := range load.Scenarios() {
		names, about = append(names, s.Name), about+fmt.Sprintf("\n  %-12s%s", s.Name, s.About)
	}
	cmd := &cobra.Command{
		Use: "bench [SCENARIO]", Short: "Measure a broker's throughput and latency", Long: about,
		Example: "  penstock bench batched --broker kafka-1:9092 --json > kafka.json\n  penstock bench delivery --protocol native --sweep --html report.html",
		Args:    cobra.MaximumNArgs(1), ValidArgs: names,
		PreRunE: exclusive(b.choose, [2]string{"sweep", "rate"}, [2]string{"topic", "partitions"}, [2]string{"topic", "replication-factor"}, [2]string{"topic", "set"}),
		RunE:    b.conduct,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&b.address, "broker", "b", "", "`HOST:PORT` of a broker, or unix:PATH (default $PENSTOCK_BROKER, or the protocol's port on 127.0.0.1)")
	flags.StringVar(&b.protocol, "protocol", "", "`kafka|native` (default $PENSTOCK_PROTOCOL, or what the broker's port speaks)")
	b.security.addFlags(cmd, flags)
	addTrafficFlags(flags, &load.Traffic{})
	flags.StringArrayVar(&b.settings, "set", nil, "a setting of the topic, as `KEY=VALUE`; may be repeated")
	flags.StringVar(&b.plan.Topic, "topic", "", "write to the existing topic `NAME`, which nothing else writes to, and leave it in place")
	flags.BoolVar(&b.plan.Sweep, "sweep", false, "measure at rising rates, and find the knee")
	flags.IntVar(&b.plan.Runs, "runs", 3, "`N` runs at each rate")
	flags.DurationVar(&b.plan.Duration, "duration", 3*time.Second, "`TIME` under load in a run")
	flags.DurationVar(&b.plan.WarmUp, "warm-up", time.Second, "`TIME` of a first run that does not count")
	flags.Var(&b.maxBytes, "max-bytes", "end a run when it has written `BYTES` of records")
	flags.IntVar(&b.plan.Threads, "threads", max(1, runtime.GOMAXPROCS(0)/2), "`N` threads make the load")
	flags.IntVar(&b.plan.PID, "pid", 0, "also report records for each CPU-second of the broker's process `PID` on this machine")
	flags.StringVar(&b.htmlPath, "html", "", "also write a self-contained report to `FILE`")
	addJSONFlag(cmd, &b.asJSON)
	completeFlag(cmd, "protocol", "kafka", "native")
	completeFlag(cmd, "acks", "all", "1", "0")
	cmd.AddCommand(newBenchCompareCommand())
	return cmd
}

// addTrafficFlags leaves t as it is, so its values are the flags' defaults.
func addTrafficFlags(flags *pflag.FlagSet, t *load.Traffic) {
	flags.IntVar(&t.RecordBytes, "size", t.RecordBytes, "`BYTES` in a record's value")
	flags.IntVar(&t.RecordsPerBatch, "batch", t.RecordsPerBatch, "`N` records in a batch, and so in a request")
	flags.StringVar(&t.Compression, "compression", t.Compression, "`none|gzip|snappy|lz4|zstd`")
	flags.StringVar((*string)(&t.Acks), "acks", string(t.Acks), "`all|1|0`")
	flags.IntVar(&t.Partitions, "partitions", t.Partitions, "`N` partitions")
	flags.IntVar(&t.Replicas, "replication-factor", t.Replicas, "`N` replicas of each, in place of the broker's default")
	flags.IntVar(&t.Connections, "connections", t.Connections, "`N` connections that produce")
	flags.IntVar(&t.InFlight, "in-flight", t.InFlight, "`N` unanswered requests on each")
	flags.Float64Var(&t.Rate, "rate", t.Rate, "`N` records a second, on a fixed schedule, or 0 for full speed")
	flags.IntVar(&t.Consumers, "consumers", t.Consumers, "`N` consumers that each read the whole topic as it is written")
	flags.IntVar(&t.IdleConnections, "idle-connections", t.IdleConnections, "`N` further connections that stay silent")
}

// choose makes the scenario from its name and the flags that were given.
func (b *benchmark) choose(cmd *cobra.Command, args []string) error {
	all, name := load.Scenarios(), append(args, load.Small.Name)[0]
	at := slices.IndexFunc(all, func(s load.Scenario) bool { return s.Name == name })
	if at < 0 {
		return fmt.Errorf("no scenario is named %q; choose from %s", name, strings.Join(cmd.ValidArgs, ", "))
	}
	p := &b.plan
	p.Scenario, p.MaxBytes = all[at], int64(b.maxBytes)
	traffic, changes := &p.Scenario.Traffic, pflag.NewFlagSet("", pflag.ContinueOnError)
	addTrafficFlags(changes, traffic)
	cmd.Flags().Visit(func(given *pflag.Flag) {
		_ = changes.Set(given.Name, given.Value.String()) // it has been parsed once, and the other flags are not in this set
	})
	settings := map[string]string{}
	if p.Topic == "" {
		maps.Copy(settings, traffic.Settings)
	}
	traffic.Settings = settings
	if err := eachPair("--set", b.settings, func(key, value string) { settings[key] = value }); err != nil {
		return err
	}
	switch {
	case p.Runs < 1 || p.Runs > 1000 || p.Threads < 1 || p.Threads > 1000:
		return errors.New("--runs and --threads must be from 1 to 1000")
	case p.Duration <= 0 || p.WarmUp < 0:
		return errors.New("--duration must be positive, and --warm-up cannot be negative")
	case p.Scenario.CatchUp && (p.Sweep || traffic.Rate > 0 || traffic.Consumers > 0):
		return errors.New("catch-up reads at full speed, so it cannot go with --sweep, --rate or --consumers")
	case p.Sweep && traffic.Acks == load.AcksNone && traffic.Consumers == 0:
		return errors.New("with --acks 0 a sweep needs --consumers, or it has no latency to go by")
	}
	return traffic.Check()
}

// reach finds out which protocol the broker's port speaks, unless it was told.
func (b *benchmark) reach(cmd *cobra.Command) error {
	b.timeout = 30 * time.Second
	address := cmp.Or(b.address, os.Getenv("PENSTOCK_BROKER"))
	told := cmp.Or(b.protocol, os.Getenv("PENSTOCK_PROTOCOL"))
	b.address, _, _ = strings.Cut(address, ",")
	b.protocol = cmp.Or(told, "kafka")
	err := b.connect(cmd)
	if err != nil && told == "" && address != "" && b.security.loaded != nil {
		// A port that refuses the user has understood the protocol.
		b.protocol = "native"
		if nativeErr := b.connect(cmd); nativeErr == nil || errors.Is(nativeErr, clientsec.ErrAuthentication) {
			err = nativeErr
		}
	}
	if err != nil {
		return err
	}
	defer b.cluster.Close()
	access := b.security.loaded
	b.plan.At = load.Endpoint{Addr: b.address, Native: b.protocol == "native", TLS: access.TLS, SASL: load.SASL{User: access.User, Password: access.Password}}
	b.plan.At.SASL.Mechanism, err = ask(cmd.Context(), &b.target, b.cluster.Mechanism)
	return err
}

func (b *benchmark) conduct(cmd *cobra.Command, _ []string) error {
	if _, err := host.CPUTime(b.plan.PID); err != nil || b.plan.PID < 0 {
		return usagef("--pid: there is no process %d on this machine", b.plan.PID)
	}
	if err := b.reach(cmd); err != nil {
		return err
	}
	var page *os.File
	if b.htmlPath != "" {
		// Now, so that a bad path does not cost the runs. An earlier report stays until there is a new one.
		var err error
		if page, err = os.OpenFile(b.htmlPath, os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
		defer page.Close()
	}
	ctx, cancel := untilSignalled(cmd.Context())
	defer cancel(nil)
	// Each thread keeps its slot in the scheduler while it waits.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), b.plan.Threads+1))
	progress := newMeter(cmd)
	b.plan.Progress = func(step string, rate float64) {
		if rate > 0 {
			step += ", " + chart.Count(rate) + " records a second"
		}
		progress.showLine(step)
	}
	result, err := study.Conduct(ctx, b.plan)
	progress.close()
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if result == nil {
		return err
	}
	return cmp.Or(err, b.publish(result, page))
}

func (b *benchmark) publish(result *study.Report, page *os.File) error {
	var text table
	for _, line := range result.Heading() {
		text.add(line)
	}
	text.add()
	err := reportWithWarnings(b.cmd, b.asJSON, result, append(text, cellsOf(result.Table())...), result.Warnings)
	if page != nil {
		_ = page.Truncate(0) // a pipe has no length to cut
		if pageErr := cmp.Or(result.WriteHTML(page), page.Close()); pageErr != nil {
			return fmt.Errorf("--html: %w", pageErr)
		}
	}
	return err
}

func cellsOf(rows study.Table) (t table) {
	for _, row := range rows {
		cells := make([]any, len(row))
		for i, text := range row {
			cells[i] = text
		}
		t.add(cells...)
	}
	return t
}

func reportWithWarnings(cmd *cobra.Command, asJSON bool, result any, text table, warnings []string) error {
	err := report(cmd, asJSON, result, text)
	for _, warning := range warnings {
		notify(cmd, "warning: %s", warning)
	}
	return err
}
