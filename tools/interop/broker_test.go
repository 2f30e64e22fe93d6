//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// These settings only shorten waits.
const (
	promptTransactionTimeouts = "transaction.abort.timed.out.transaction.cleanup.interval.ms=500"
	promptCompaction          = "log.cleaner.backoff.ms=500"
)

// startBroker takes settings as key=value.
func startBroker(t *testing.T, assignments ...string) *harness.Process {
	t.Helper()
	settings := map[string]string{"num.partitions": strconv.Itoa(partitions)}
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		settings[key] = value
	}
	return fixture.Broker(t, settings)
}

func killAndRestart(t *testing.T, broker *harness.Process) {
	t.Helper()
	fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
}

// groupHasCaughtUp returns nil if group has committed the end of every partition.
func groupHasCaughtUp(t *testing.T, broker *harness.Process) error {
	return hasCaughtUp(t, broker, group, topic)
}

func hasCaughtUp(t *testing.T, broker *harness.Process, group, topic string) error {
	client := fixture.Client(t, broker)
	defer client.Close()
	admin, ctx := kadm.NewClient(client), fixture.Context(t)
	ends, endsErr := admin.ListEndOffsets(ctx, topic)
	commits, commitsErr := admin.FetchOffsets(ctx, group)
	if err := errors.Join(endsErr, ends.Error(), commitsErr, commits.Error()); err != nil {
		return err
	}
	want, got := positions{}, positions{}
	ends.Each(func(end kadm.ListedOffset) { want[end.Partition] = end.Offset })
	for partition, commit := range commits[topic] {
		got[partition] = commit.At
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		return fmt.Errorf("%s has committed %v, but the partitions of %s end at %v", group, got, topic, want)
	}
	return nil
}

// endOffsetSum adds up the end offsets of a topic's partitions.
func endOffsetSum(t *testing.T, broker *harness.Process, topic string) (int64, error) {
	return offsetSum(t, broker, topic, (*kadm.Client).ListEndOffsets)
}

type offsetLister func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

func offsetSum(t *testing.T, broker *harness.Process, topic string, list offsetLister) (int64, error) {
	client := fixture.Client(t, broker)
	defer client.Close()
	listed, err := list(kadm.NewClient(client), fixture.Context(t), topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return 0, err
	}
	var sum int64
	listed.Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum, nil
}

// growsPast returns a check that the endOffsetSum of topic is above sum.
func growsPast(t *testing.T, broker *harness.Process, topic string, sum int64) func() error {
	return func() error {
		got, err := endOffsetSum(t, broker, topic)
		if err == nil && got <= sum {
			err = fmt.Errorf("the end offsets of %s add up to %d, want more than %d", topic, got, sum)
		}
		return err
	}
}
