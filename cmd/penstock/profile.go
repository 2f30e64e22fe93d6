package main

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli"
	"github.com/penstock-broker/penstock/internal/profile"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

type profileCommand struct {
	options  profile.Options
	sample   string
	duration time.Duration
	asJSON   bool
	htmlPath string
}

func newProfileCommand() *cobra.Command {
	var p profileCommand
	cmd := &cobra.Command{
		Use:   "profile",
		Short: "Show where a running broker's requests spend their time",
		Long: "Attach eBPF probes to a broker on this machine, and show each stage of its requests and the kernel's part in them.\n" +
			"It needs root, and without that shows what the broker's metrics and /proc can tell.",
		Example: "  sudo penstock profile\n  sudo penstock profile --duration 1m --slow 1ms --html profile.html",
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return p.check(cmd) },
		RunE:    func(cmd *cobra.Command, _ []string) error { return p.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&p.options.PID, "pid", 0, "the broker's `PID`; needed only if several are running")
	flags.DurationVar(&p.duration, "duration", 10*time.Second, "profile for `TIME`, or until Ctrl-C if 0")
	flags.DurationVar(&p.options.Slow, "slow", 0, "list the requests that take at least `TIME`, with their stages and main cause")
	flags.StringVar(&p.sample, "sample", "auto", "time one request in `N`, a power of two, so 1 for all; auto times as many as are cheap")
	flags.BoolVar(&p.asJSON, "json", false, "print the report as JSON")
	flags.StringVar(&p.htmlPath, "html", "", "also write a self-contained report to `FILE`")
	flags.StringVar(&p.options.AdminAddr, "admin", "", "`HOST:PORT` of the broker's admin port, whose metrics are read without root (default: from its command line)")
	cli.AddTLSFlags(flags)
	return cmd
}

func (p *profileCommand) check(cmd *cobra.Command) error {
	switch {
	case cmd.Flags().Changed("pid") && p.options.PID <= 0:
		return fmt.Errorf("--pid is %d and must be above 0", p.options.PID)
	case p.duration < 0:
		return fmt.Errorf("--duration is %v and cannot be negative", p.duration)
	case cmd.Flags().Changed("slow") && p.options.Slow <= 0:
		return fmt.Errorf("--slow is %v and must be above 0", p.options.Slow)
	case p.sample == "auto":
		return nil
	}
	every, err := strconv.Atoi(p.sample)
	if err != nil || every < 1 || every > profile.MaxSampleEvery || bits.OnesCount(uint(every)) != 1 {
		return fmt.Errorf("--sample is %q and must be auto or a power of two from 1 to %d", p.sample, profile.MaxSampleEvery)
	}
	p.options.SampleEvery = every
	return nil
}

func (p *profileCommand) run(cmd *cobra.Command) error {
	ctx, restoreSignals := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer restoreSignals()
	var err error
	if p.options.AdminTLS, err = cli.LoadAdminTLS(cmd); err != nil {
		return err
	}
	session, err := profile.Start(ctx, p.options)
	if err != nil {
		return err
	}
	defer session.Close()
	var page *os.File
	if p.htmlPath != "" {
		// Now, so that a bad path does not cost a profile. An earlier report stays until there is a new one.
		if page, err = os.OpenFile(p.htmlPath, os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
		defer page.Close()
	}
	p.announce(cmd, session)

	result, err := p.watch(ctx, cmd, session)
	if err != nil {
		return err
	}
	restoreSignals()
	if page != nil {
		err = writePage(page, result)
	}
	if p.asJSON {
		return errors.Join(err, report.WriteJSON(cmd.OutOrStdout(), result))
	}
	return errors.Join(err, report.WriteText(cmd.OutOrStdout(), result))
}

// announce comes once the probes are in place, so a script can wait for it.
func (p *profileCommand) announce(cmd *cobra.Command, session *profile.Session) {
	if p.asJSON { // the other forms show these themselves
		for _, gap := range session.Unavailable() {
			cmd.PrintErrf("penstock: unavailable: %s, because %s; %s\n", gap.What, gap.Why, gap.Remedy)
		}
	}
	if p.duration == 0 {
		cmd.PrintErrf("penstock: profiling process %d until Ctrl-C\n", session.PID())
	} else {
		cmd.PrintErrf("penstock: profiling process %d for %v, or until Ctrl-C\n", session.PID(), p.duration)
	}
}

func (p *profileCommand) watch(ctx context.Context, cmd *cobra.Command, session *profile.Session) (*report.Report, error) {
	if p.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.duration)
		defer cancel()
	}
	if p.asJSON {
		return session.Watch(ctx, func(*report.Report) {})
	}
	live := report.StartLive(cmd.OutOrStdout())
	defer live.Close()
	return session.Watch(ctx, live.Update)
}

func writePage(page *os.File, result *report.Report) error {
	_ = page.Truncate(0) // a pipe has no length to cut
	if err := errors.Join(report.WriteHTML(page, result), page.Close()); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}
