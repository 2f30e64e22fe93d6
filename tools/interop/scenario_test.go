//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	topic      = "events"
	group      = "readers"
	partitions = 3
)

// codecs are in the order of their ids in a batch's attributes, from 1.
var codecs = []string{"gzip", "snappy", "lz4", "zstd"}

// client is a Kafka client under test. Each call is one life of a fresh instance.
type client interface {
	// produce writes records to topic. An empty codec leaves the client's default.
	produce(ctx context.Context, addr, codec string, records []record) error
	// consume reads count records of topic as a member of group, from the start
	// if nothing is committed, and then commits and leaves.
	consume(ctx context.Context, addr string, count int) ([]stored, error)
}

func startBroker(t *testing.T) *harness.Process {
	t.Helper()
	settings := map[string]string{"num.partitions": strconv.Itoa(partitions)}
	switch name := os.Getenv("PENSTOCK_INTEROP_BROKER"); name {
	case "", "penstock":
		return fixture.Penstock(t, harness.PenstockOptions{Settings: settings})
	case "kafka":
		kafka, err := harness.StartKafka(t.Context(), harness.KafkaOptions{DataDir: t.TempDir(), Settings: settings})
		fixture.Must(t, "start Kafka", err)
		return fixture.Own(t, kafka)
	default:
		t.Fatalf("PENSTOCK_INTEROP_BROKER is %q, want penstock or kafka", name)
		return nil
	}
}

// testAcrossKills is what every client must do. The topic is created by first use.
func testAcrossKills(t *testing.T, c client) {
	broker := startBroker(t)
	var written []record
	produce := func(name, codec string) []record {
		records := newRound(name)
		fixture.Must(t, "produce round "+name, c.produce(fixture.Context(t), broker.KafkaAddr, codec, records))
		written = append(written, records...)
		return records
	}
	kill := func() { fixture.Must(t, "restart after kill -9", broker.Restart(t.Context())) }

	t.Log("a group reads what was written with each codec")
	for _, codec := range codecs {
		produce(codec, codec)
	}
	got, err := c.consume(fixture.Context(t), broker.KafkaAddr, len(written))
	fixture.Must(t, "consume", err)
	read := positions{}
	read.expect(t, got, written)
	fixture.Must(t, "commit on leaving", groupHasCaughtUp(t, broker))

	t.Log("after a kill, a new member resumes at the committed offsets")
	unread := produce("before-kill", "")
	kill()
	consumed := make(chan error, 1)
	ctx := fixture.Context(t)
	go func() {
		var err error
		got, err = c.consume(ctx, broker.KafkaAddr, 2*recordsPerRound)
		consumed <- err
	}()
	fixture.Eventually(t, "the new member's commit", func() error {
		if len(consumed) > 0 {
			t.Fatalf("the consumer ended early, with %d records and error %v", len(got), <-consumed)
		}
		return groupHasCaughtUp(t, broker)
	})

	t.Log("that member lives through another kill")
	kill()
	unread = slices.Concat(unread, produce("after-kill", ""))
	fixture.Must(t, "consume across the kill", <-consumed)
	read.expect(t, got, unread)
	fixture.Must(t, "commit after the kill", groupHasCaughtUp(t, broker))

	checkLog(t, broker, written)
}

// groupHasCaughtUp returns nil if group has committed the end of every partition.
func groupHasCaughtUp(t *testing.T, broker *harness.Process) error {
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
	commits.Each(func(commit kadm.OffsetResponse) { got[commit.Partition] = commit.At })
	if len(want) != partitions || !maps.Equal(got, want) {
		return fmt.Errorf("committed %v, but the %d partitions end at %v", got, partitions, want)
	}
	return nil
}

// checkLog reads the topic with a second client. It also looks at how batches
// are stored, since librdkafka silently stops compressing for a broker whose
// version ranges it dislikes.
func checkLog(t *testing.T, broker *harness.Process, written []record) {
	t.Helper()
	var got []stored
	compressed := map[string]int{}
	for _, r := range fixture.ReadAll(t, broker, topic) {
		s := fromFranz(r)
		got = append(got, s)
		if id := r.Attrs.CompressionType(); id > 0 && s.headers == roundHeaders(codecs[id-1]) {
			compressed[codecs[id-1]]++
		}
	}
	positions{}.expect(t, got, written)
	for _, codec := range codecs {
		// A client may leave a batch that would not shrink as it is.
		if compressed[codec] < recordsPerRound/2 {
			t.Errorf("only %d of the %d records sent with %s are stored with it", compressed[codec], recordsPerRound, codec)
		}
	}
}

// run runs a command-line client and returns its standard output.
func run(ctx context.Context, input string, argv ...string) (string, error) {
	cmd := harness.Command(argv...)
	cmd.Stdin = strings.NewReader(input)
	stdout, _, err := harness.Run(ctx, cmd)
	return stdout, err
}

// parseOutput is parseLines for the results of run.
func parseOutput(output string, err error) ([]stored, error) {
	if err != nil {
		return nil, err
	}
	return parseLines(output)
}
