//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// begin leaves one record of topic in an open transaction, with the transactional id as its value.
func (o operator) begin(id string) *kgo.Client {
	o.t.Helper()
	producer := fixture.Client(o.t, o.broker, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic(topic))
	fixture.Must(o.t, "begin", producer.BeginTransaction())
	fixture.Must(o.t, "produce", producer.ProduceSync(fixture.Context(o.t), kgo.StringRecord(id)).FirstErr())
	return producer
}

func testTransactionsTool(o operator) {
	const partition = " --topic events --partition 0"
	fixture.CreateTopic(o.t, o.broker, topic, 1, nil)
	stuck := o.begin("stuck")
	o.begin("cut")
	fixture.Must(o.t, "commit", o.begin("done").EndTransaction(fixture.Context(o.t), kgo.TryCommit))
	id, epoch, err := stuck.ProducerID(fixture.Context(o.t))
	fixture.Must(o.t, "ask for the producer id", err)
	killAndRestart(o.t, o.broker)

	o.run("transactions @ describe --transactional-id stuck", fmt.Sprintf(`^\d+ stuck %d %d Ongoing 600000 \d{13} \d+ events-0\b`, id, epoch))
	o.await("transactions @ describe --transactional-id done", ` done \d+ \d+ CompleteCommit `)
	o.run("transactions @ list", fmt.Sprintf(`^stuck \d+ %d Ongoing`, id), `^cut \d+ \d+ Ongoing`, `^done \d+ \d+ CompleteCommit`)
	o.without(`done|cut`, o.run("transactions @ list --transactional-id-pattern st.*", `^stuck `))
	o.run("transactions @ describe-producers"+partition, fmt.Sprintf(`^%d %d -1 0 \d{13} 0\b`, id, epoch), ` \d{13} 1\b`, ` \d{13} None\b`)
	o.without(`events`, o.run("transactions @ find-hanging --max-transaction-timeout 0"+partition, `^Topic Partition ProducerId`))

	o.run("transactions @ abort --start-offset 1" + partition)
	o.run("transactions @ forceTerminateTransaction --transactionalId stuck")
	expectByKey(o.t, fromFranzAll(fixture.ReadCommitted(o.t, o.broker, topic)), []record{{value: "done"}})
	if err := stuck.EndTransaction(fixture.Context(o.t), kgo.TryCommit); err == nil {
		o.t.Error("the terminated transaction could still commit")
	}
}

func testDumpLogTool(o operator) {
	t := o.t
	fixture.CreateTopic(t, o.broker, topic, 1, map[string]string{"segment.bytes": "1048576"})
	var want []record
	for _, codec := range allCodecs {
		round := newRound(codec)
		fixture.Must(t, "produce", franz{}.produce(fixture.Context(t), o.broker.KafkaAddr, codec, round))
		want = append(want, round...)
	}
	_, err := franz{}.consume(fixture.Context(t), o.broker.KafkaAddr, len(want))
	fixture.Must(t, "consume", err)
	fixture.Must(t, "commit", o.begin("kept").EndTransaction(fixture.Context(t), kgo.TryCommit))
	fixture.Must(t, "abort", o.begin("undone").EndTransaction(fixture.Context(t), kgo.TryAbort))
	o.await("transactions @ describe --transactional-id undone", ` CompleteAbort `)
	fixture.Must(t, "stop", o.broker.Stop())

	dump := func(topic, flag string, patterns ...string) string {
		t.Helper()
		segments, err := filepath.Glob(filepath.Join(o.broker.DataDir, topic+"-*", "*.log"))
		fixture.Must(t, "find segments", err)
		output := o.run("dump-log "+flag+" --files "+strings.Join(segments, ","), patterns...)
		o.without(`isvalid: false|Found \d+ invalid bytes|Error at offset|Unknown record type`, output)
		return output
	}
	output := dump(topic, "--print-data-log", `^Log starting offset: [1-9]`,
		fmt.Sprintf(`^\| offset: %d .* endTxnMarker: COMMIT `, len(want)+1), fmt.Sprintf(`^\| offset: %d .* endTxnMarker: ABORT `, len(want)+3))
	dumped := regexp.MustCompile(`(?m)^\| offset: (\d+) .*? key: (\S+) payload: (.*)$`).FindAllStringSubmatch(output, -1)
	if len(dumped) != len(want) {
		t.Fatalf("dumped %d records, want %d:\n%.2000s", len(dumped), len(want), output)
	}
	for offset, match := range dumped {
		if match[1] != strconv.Itoa(offset) || match[2] != want[offset].key || match[3] != want[offset].value {
			t.Fatalf("offset %d is dumped as %.300q, want %v", offset, match[0], want[offset])
		}
	}
	dump("__consumer_offsets", "--offsets-decoder",
		fmt.Sprintf(`"group":"readers","topic":"events","partition":0.*"offset":%d,`, len(want)), `"group":"readers".*"protocol":"cooperative-sticky"`)
	dump("__transaction_state", "--transaction-log-decoder",
		`"transactionalId":"kept".*"transactionStatus":"CompleteCommit"`, `"transactionalId":"undone".*"transactionStatus":"CompleteAbort"`)
}
