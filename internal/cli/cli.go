// Package cli is the everyday command line: it produces and consumes, manages
// topics, groups, users, rights and the cluster over either protocol, runs benchmarks, and inspects log files.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitSignalBase plus a signal's number is how shells report that it ended a program.
	exitSignalBase = 128
)

// Commands returns the commands to add to the root.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		newProduceCommand(), newConsumeCommand(), newTopicCommand(), newGroupCommand(), newClusterCommand(),
		newUserCommand(), newACLCommand(), newQuotaCommand(), newLogCommand(), newBenchCommand(),
	}
}

// Execute runs root, reports any error, and returns the exit status.
func Execute(root *cobra.Command) int {
	root.SilenceUsage, root.SilenceErrors = true, true
	root.InitDefaultCompletionCmd()
	started := false
	prepare(root, &started)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if stopped, ok := errors.AsType[signalError](err); ok {
		return exitSignalBase + int(stopped)
	}
	if errors.Is(err, syscall.EPIPE) {
		return exitSignalBase + int(syscall.SIGPIPE)
	}
	if _, misused := errors.AsType[usageError](err); misused || !started {
		notify(root, "%v; see '%s --help'", err, cmd.CommandPath())
		return exitUsage
	}
	notify(root, "%v", err)
	return exitFailure
}

// prepare has each command note when it starts, as any error before that is one
// of usage, and makes one that only groups others refuse a name that it does not know.
func prepare(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else {
		cmd.Args, cmd.SuggestionsMinimumDistance = knownSubcommand, 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, child := range cmd.Commands() {
		prepare(child, started)
	}
}

func knownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %s?)", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// notify writes one line for the user, apart from the command's output.
func notify(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "penstock:", printable(fmt.Sprintf(format, args...)))
}

// usageError is a fault in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// one and some check the arguments of a command that takes one, or one or more, of what they name.
func one(what string) cobra.PositionalArgs {
	return cobra.MatchAll(some(what), func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("give one %s; %q is extra", what, args[1])
		}
		return nil
	})
}

func some(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return fmt.Errorf("give a %s", what)
		}
		return nil
	}
}

// signalError says that a command stopped in good order because it was told to.
type signalError syscall.Signal

func (s signalError) Error() string { return syscall.Signal(s).String() }

// untilSignalled returns a context that ends, with a signalError as its cause, at
// SIGINT, SIGTERM or SIGHUP. A second one ends the process at once. Writing to a
// closed pipe gives EPIPE instead of ending it.
func untilSignalled(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	signal.Ignore(syscall.SIGPIPE)
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(received, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(received)
		select {
		case s := <-received:
			number, _ := s.(syscall.Signal)
			cancel(signalError(number))
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
