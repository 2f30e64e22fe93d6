//go:build interop

package interop

import (
	"context"
	"slices"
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

// allCodecs are in the order of their ids in a batch's attributes, from 1.
var allCodecs = []string{"gzip", "snappy", "lz4", "zstd"}

// client is a Kafka client under test. Each call is one life of a fresh instance.
type client interface {
	// produce writes records to topic. An empty codec leaves the client's default.
	produce(ctx context.Context, addr, codec string, records []record) error
	// consume reads count records of topic as a member of group, from the start
	// if nothing is committed, and then commits and leaves.
	consume(ctx context.Context, addr string, count int) ([]stored, error)
}

// testAcrossKills is what every client must do. The topic is created by first use.
func testAcrossKills(t *testing.T, c client, codecs ...string) *harness.Process {
	broker := startBroker(t)
	var written []record
	produce := func(name, codec string) []record {
		records := newRound(name)
		fixture.Must(t, "produce round "+name, c.produce(fixture.Context(t), broker.KafkaAddr, codec, records))
		written = append(written, records...)
		return records
	}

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
	killAndRestart(t, broker)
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
	killAndRestart(t, broker)
	unread = slices.Concat(unread, produce("after-kill", ""))
	fixture.Must(t, "consume across the kill", <-consumed)
	read.expect(t, got, unread)
	fixture.Must(t, "commit after the kill", groupHasCaughtUp(t, broker))

	checkLog(t, broker, written, codecs)
	return broker
}

// testConsumerProtocol is testAcrossKills for the consumer of c, which must use
// the group protocol of KIP-848.
func testConsumerProtocol(t *testing.T, c client) {
	broker := testAcrossKills(t, fedByFranz{c}, "lz4")
	groups, err := kadm.NewClient(fixture.Client(t, broker)).ListGroupsByType(fixture.Context(t), []string{"consumer"})
	fixture.Must(t, "list groups", err)
	if got := groups.Groups(); !slices.Equal(got, []string{group}) {
		t.Errorf("the groups of type consumer are %q, want only %q", got, group)
	}
}

type fedByFranz struct{ client }

func (fedByFranz) produce(ctx context.Context, addr, codec string, records []record) error {
	return franz{}.produce(ctx, addr, codec, records)
}

// checkLog reads the topic with a second client. It also looks at how batches
// are stored, since librdkafka silently stops compressing for a broker whose
// version ranges it dislikes.
func checkLog(t *testing.T, broker *harness.Process, written []record, codecs []string) {
	t.Helper()
	var got []stored
	compressed := map[string]int{}
	for _, r := range fixture.ReadAll(t, broker, topic) {
		s := fromFranz(r)
		got = append(got, s)
		if id := r.Attrs.CompressionType(); id > 0 && s.headers == roundHeaders(allCodecs[id-1]) {
			compressed[allCodecs[id-1]]++
		}
	}
	read := positions{}
	read.expect(t, got, written)
	if len(read) != partitions {
		t.Errorf("the records are in %d partitions, want %d", len(read), partitions)
	}
	for _, codec := range codecs {
		// A client may leave a batch that would not shrink as it is.
		if compressed[codec] < recordsPerRound/2 {
			t.Errorf("only %d of the %d records sent with %s are stored with it", compressed[codec], recordsPerRound, codec)
		}
	}
}

// parseOutput is parseLines for the results of run.
func parseOutput(output string, err error) ([]stored, error) {
	if err != nil {
		return nil, err
	}
	return parseLines(output)
}
