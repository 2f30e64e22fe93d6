package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// publishedRuns is the fewest runs whose median may go into the documentation.
const publishedRuns = 5

type options struct {
	sections, scenarios, contenders []string // empty means all
	runs                            int
	duration                        time.Duration
	maxMiB                          int64
	maxWarmUp                       time.Duration
	dir                             string

	penstockBinary   string
	penstockArgs     []string
	penstockSettings map[string]string
	kafkaSettings    map[string]string
	jvmFlags         []string
	profileCommand   string

	jsonPath, docPath string
}

// tuningFlags change or disturb a contender, so their results are not the documented ones.
var tuningFlags = []string{"contenders", "max-warm-up", "penstock-args", "set", "kafka-set", "jvm-flags", "profile"}

func parseOptions(args []string) (*options, error) {
	o := &options{penstockSettings: map[string]string{}, kafkaSettings: kafkaSettings(), jvmFlags: jvmFlags()}
	flags := o.flagSet()
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: choose workloads with --scenarios", flags.Arg(0))
	case o.runs <= 0 || o.duration <= 0 || o.maxMiB <= 0:
		return nil, errors.New("--runs, --duration and --max-mib must be positive")
	case o.docPath == "":
		return o, nil
	case o.runs < publishedRuns:
		return nil, fmt.Errorf("--write-doc needs at least %d runs", publishedRuns)
	}
	var err error
	flags.Visit(func(given *flag.Flag) {
		if slices.Contains(tuningFlags, given.Name) {
			err = fmt.Errorf("--write-doc publishes only the documented setup, so it cannot go with --%s", given.Name)
		}
	})
	return o, err
}

func (o *options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	scenarios, contenders := knownNames(sections())
	flags.Func("sections", "comma-separated `names` from kafka, latency, scale, tools, native, tls, cluster, failover, profiling (default all)", list(&o.sections))
	flags.Func("scenarios", "comma-separated `names` from "+strings.Join(scenarios, ", ")+" (default all)", list(&o.scenarios))
	flags.Func("contenders", "comma-separated `names` from "+strings.Join(contenders, ", ")+" (default all)", list(&o.contenders))
	flags.IntVar(&o.runs, "runs", publishedRuns, "measured runs of each contender in each scenario")
	flags.DurationVar(&o.duration, "duration", 1500*time.Millisecond, "longest time under load in a run")
	flags.Int64Var(&o.maxMiB, "max-mib", 512, "most `MiB` of records written in a run")
	flags.DurationVar(&o.maxWarmUp, "max-warm-up", 5*time.Minute, "longest warm-up of a contender in a scenario; 0 skips it")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "`directory` on the disk to measure; data goes in a temporary one inside it")

	flags.StringVar(&o.penstockBinary, "penstock", "", "`path` of a Penstock binary (default: build this checkout)")
	flags.Func("penstock-args", "further `flags` for penstock serve, separated by spaces", words(&o.penstockArgs))
	flags.Func("set", "a Penstock setting as `key=value`; may be repeated", assignment(o.penstockSettings))
	flags.Func("kafka-set", "a Kafka setting as `key=value`; may be repeated", assignment(o.kafkaSettings))
	flags.Func("jvm-flags", "`flags` for Kafka's JVM, in place of "+strings.Join(o.jvmFlags, " "), words(&o.jvmFlags))
	flags.StringVar(&o.profileCommand, "profile", "",
		"shell `command` that runs beside each measured run and then gets SIGINT; {pid} is the server, {run} a unique name")

	flags.StringVar(&o.jsonPath, "json", "", "write every run's figures to this `file`")
	flags.StringVar(&o.docPath, "write-doc", "", "rewrite the marked results in this Markdown `file`; needs whole sections")
	return flags
}

func list(into *[]string) func(string) error {
	return func(value string) error {
		*into = append(*into, strings.Split(strings.ToLower(value), ",")...)
		return nil
	}
}

func words(into *[]string) func(string) error {
	return func(value string) error {
		*into = strings.Fields(value)
		return nil
	}
}

func assignment(into map[string]string) func(string) error {
	return func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("want key=value")
		}
		into[key] = value
		return nil
	}
}
