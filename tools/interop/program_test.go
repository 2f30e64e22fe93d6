//go:build interop

package interop

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// program is a client library behind this command line:
//
//	produce ADDR TOPIC CODEC        sends the lines of formatLines; CODEC may be empty
//	transact ADDR TOPIC             sends each thousand of them twice: aborted, then committed
//	consume ADDR TOPIC GROUP COUNT  prints the lines of parseLines
//
// Those that TestSecurity runs take their security from the environment: see with.
type program []string

func (p program) run(ctx context.Context, input string, args ...string) (string, error) {
	return run(ctx, input, slices.Concat(p, args)...)
}

func (p program) produce(ctx context.Context, addr, codec string, records []record) error {
	_, err := p.run(ctx, formatLines(records), "produce", addr, topic, codec)
	return err
}

func (p program) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	return parseOutput(p.run(ctx, "", "consume", addr, topic, group, strconv.Itoa(count)))
}

func TestLibraries(t *testing.T) {
	t.Parallel()
	const python = "python/.venv/bin/python"
	libraries := []struct {
		name, target string
		program      program
		codecs       []string
		transacts    bool
	}{
		{"sarama", "goclients", program{"goclients/goclients", "sarama"}, allCodecs, true},
		{"kafka-go", "goclients", program{"goclients/goclients", "kafka-go"}, allCodecs, false},
		{"confluent-kafka", "python", program{python, "python/with_confluent_kafka.py"}, allCodecs, true},
		{"kafka-python", "python", program{python, "python/with_kafka_python.py"}, allCodecs, true},
		{"kafkajs", "node", program{"node", "node/client.mjs"}, []string{"gzip", "snappy"}, true},
	}
	for _, library := range libraries {
		t.Run(library.name+"/kills", func(t *testing.T) {
			t.Parallel()
			build(t, library.target)
			testAcrossKills(t, library.program, library.codecs...)
		})
		if library.transacts {
			t.Run(library.name+"/transactions", func(t *testing.T) {
				t.Parallel()
				build(t, library.target)
				testTransactions(t, library.program)
			})
		}
	}
	t.Run("confluent-kafka/consumer-protocol", func(t *testing.T) {
		t.Parallel()
		build(t, "python")
		testConsumerProtocol(t, program{"env", "GROUP_PROTOCOL=consumer", python, "python/with_confluent_kafka.py"})
	})
}

// testTransactions runs two producers with one transactional id, a kill apart.
func testTransactions(t *testing.T, p program) {
	broker := startBroker(t)
	fixture.CreateTopic(t, broker, topic, partitions, nil)
	var want []record
	for _, name := range []string{"first", "second"} {
		round := newRound(name)
		_, err := p.run(fixture.Context(t), formatLines(round), "transact", broker.KafkaAddr, topic)
		fixture.Must(t, "send round "+name, err)
		want = append(want, round...)
		killAndRestart(t, broker)
	}
	expectByKey(t, fromFranzAll(fixture.ReadCommitted(t, broker, topic)), want)
	if got := len(fixture.ReadAll(t, broker, topic)); got != 2*len(want) {
		t.Errorf("the log has %d records, want %d, half of them aborted", got, 2*len(want))
	}
}
