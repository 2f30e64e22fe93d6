package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const retryDelay = 50 * time.Millisecond

type protocol struct {
	defaultAddress string
	dial           func(ctx context.Context, addresses []string, timeout time.Duration, access remote.Access) (remote.Cluster, error)
	other          string
}

var protocols = map[string]protocol{
	"native": {"127.0.0.1:9192", remote.DialNative, "kafka"},
	"kafka":  {"127.0.0.1:9092", remote.DialKafka, "native"},
}

// target is the cluster that a command talks to.
type target struct {
	address, protocol string
	timeout           time.Duration
	security          security

	cmd     *cobra.Command
	cluster remote.Cluster
}

// addFlags gives cmd, and the commands under it, the flags that choose a cluster.
func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVarP(&t.address, "broker", "b", "", "`HOST:PORT` of a broker, or unix:PATH; several may be given, with commas (default $PENSTOCK_BROKER, or the protocol's port on 127.0.0.1)")
	flags.StringVar(&t.protocol, "protocol", "", "`native|kafka` (default $PENSTOCK_PROTOCOL, or native)")
	flags.DurationVar(&t.timeout, "timeout", 30*time.Second, "give up on a broker that has not answered for `TIME`")
	completeFlag(cmd, "protocol", "native", "kafka")
	t.security.addFlags(cmd, flags)
}

// run makes the body of a command that needs the cluster.
func (t *target) run(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := t.connect(cmd); err != nil {
			return err
		}
		defer t.cluster.Close()
		return work(cmd.Context(), args)
	}
}

func (t *target) connect(cmd *cobra.Command) error {
	t.cmd, t.protocol = cmd, cmp.Or(t.protocol, os.Getenv("PENSTOCK_PROTOCOL"), "native")
	p, known := protocols[t.protocol]
	t.address = cmp.Or(t.address, os.Getenv("PENSTOCK_BROKER"), p.defaultAddress)
	switch {
	case !known:
		return usagef("the protocol is %q and must be native or kafka", t.protocol)
	case t.timeout <= 0:
		return usagef("--timeout must be positive")
	}
	addresses := strings.Split(t.address, ",")
	for _, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		_, portErr := strconv.ParseUint(port, 10, 16)
		switch local := strings.HasPrefix(address, "unix:"); {
		case local && t.protocol != "native":
			return usagef("only the native protocol has Unix sockets")
		case !local && portErr != nil:
			return usagef("the broker %q is not HOST:PORT, such as %s", address, p.defaultAddress)
		}
	}

	access, err := t.security.load(cmd)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), t.timeout)
	defer cancel()
	if t.cluster, err = p.dial(ctx, addresses, t.timeout, access); err == nil {
		return nil
	}
	if explained := explainRefusal(err, access); explained != nil {
		return explained
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("nothing listens at %s; start a broker with 'penstock serve', or name one with --broker", t.address)
		}
		return fmt.Errorf("cannot connect to %s: %w; check --broker", t.address, failure.Err)
	}
	return fmt.Errorf("%s does not answer in the %s protocol (%w); check the port, or try --protocol %s", t.address, t.protocol, t.plain(err), p.other)
}

// ask makes one request within the timeout, and repeats it while a leader or coordinator is on its way.
func ask[T any](ctx context.Context, t *target, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	for {
		result, err := request(ctx)
		if !slices.Contains(transient, errcode.Of(err)) || !pause(ctx) {
			return result, t.plain(err)
		}
	}
}

// tell is ask for a request without a result.
func tell(ctx context.Context, t *target, request func(context.Context) error) error {
	_, err := ask(ctx, t, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

var transient = []errcode.Code{
	errcode.LeaderNotAvailable, errcode.NotLeaderOrFollower, errcode.CoordinatorLoadInProgress,
	errcode.CoordinatorNotAvailable, errcode.NotCoordinator, errcode.NotController, errcode.OffsetNotAvailable,
	errcode.UnknownLeaderEpoch, errcode.FencedLeaderEpoch,
}

// pause waits before a retry, and reports whether there is still time for one.
func pause(ctx context.Context) bool { return pauseFor(ctx, retryDelay) }

func pauseFor(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

// plain puts a timeout into words.
func (t *target) plain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", t.timeout)
	}
	return err
}

func (t *target) topic(ctx context.Context, name string) (remote.Topic, error) {
	topic, err := ask(ctx, t, func(ctx context.Context) (remote.Topic, error) { return t.cluster.Topic(ctx, name, false) })
	return topic, t.aboutTopic(name, err)
}

func (t *target) offsets(ctx context.Context, partitions []remote.Partition, which int64) (remote.Offsets, error) {
	return ask(ctx, t, func(ctx context.Context) (remote.Offsets, error) { return t.cluster.Offsets(ctx, partitions, which) })
}

func (t *target) committed(ctx context.Context, group string) (remote.Offsets, error) {
	return ask(ctx, t, func(ctx context.Context) (remote.Offsets, error) { return t.cluster.Committed(ctx, group) })
}

// advice is an error in the user's terms. It keeps its cause for errors.Is, but does not print it.
type advice struct {
	text  string
	cause error
}

func (a *advice) Error() string { return a.text }
func (a *advice) Unwrap() error { return a.cause }

func advise(cause error, format string, args ...any) error {
	return &advice{fmt.Sprintf(format, args...), cause}
}

// aboutTopic says what to do about a failed request for a topic.
func (t *target) aboutTopic(name string, err error) error {
	switch errcode.Of(err) {
	case errcode.None:
		return nil
	case errcode.UnknownTopicOrPartition:
		return advise(err, "topic %s does not exist; see %s, or make it with %s", name, t.command("topic list"), t.command("topic create "+name))
	case errcode.InvalidTopic:
		if cluster.CheckTopicName(name) != nil {
			return advise(err, "%.300q cannot name a topic; use 1 to 249 ASCII letters, digits, '.', '_' and '-'", name)
		}
	}
	return fmt.Errorf("topic %s: %w", name, err)
}

// command quotes a command line for the same cluster.
func (t *target) command(words string) string {
	for _, name := range slices.Concat([]string{"broker", "protocol"}, securityFlags) {
		if flag := t.cmd.Flag(name); flag.Changed && flag.NoOptDefVal != "" {
			words += " --" + name + "=" + flag.Value.String()
		} else if flag.Changed {
			words += " --" + name + " " + flag.Value.String()
		}
	}
	return "'penstock " + words + "'"
}
