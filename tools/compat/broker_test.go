package compat

import (
	"archive/zip"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const never = "2147483647"

// With these settings all that can expire is overdue and the broker never looks, so a fixture reads the same at any date.
var settings = map[string]string{
	"transactional.id.expiration.ms": "1", "producer.id.expiration.ms": "1", "offsets.retention.minutes": "1", "log.roll.hours": "1000000",
	"log.retention.ms": "-1", "log.retention.check.interval.ms": never, "offsets.retention.check.interval.ms": never,
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": never, "transaction.remove.expired.transaction.cleanup.interval.ms": never,
	"group.consumer.session.timeout.ms": "1800000", "group.consumer.max.session.timeout.ms": "1800000",

	"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	"log.cleaner.backoff.ms": "10", "group.initial.rebalance.delay.ms": "0", "auto.create.topics.enable": "false",

	"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "connection.failed.authentication.delay.ms": "0",
	"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
}

// broker is the built binary, with a second listener for each protocol that wants a login.
type broker struct {
	*harness.Process
	saslAddr, nativeSASLAddr string

	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
}

var binaryPath = sync.OnceValues(func() (string, error) { return harness.BuildPenstock(context.Background()) })

func start(t *testing.T, dataDir string) *broker {
	t.Helper()
	b := &broker{t: t, nativeSASLAddr: try(harness.FreeAddr()).or(t)}
	b.Process = fixture.Penstock(t, harness.PenstockOptions{
		Binary: try(binaryPath()).or(t), DataDir: dataDir, Settings: settings,
		Listeners: map[string]string{"GUARDED": "SASL_PLAINTEXT"}, Args: []string{"--native-listen", "GUARDED://" + b.nativeSASLAddr},
	})
	b.saslAddr = b.Listeners["GUARDED"]
	b.client = fixture.Client(t, b.Process)
	b.admin = kadm.NewClient(b.client)
	fixture.Eventually(t, "the coordinators to load", func() error {
		_, groupsErr := b.admin.ListGroups(t.Context())
		_, transactionsErr := b.admin.ListTransactions(t.Context(), nil, nil)
		return errors.Join(groupsErr, transactionsErr)
	})
	return b
}

// startOn starts a broker on a copy of an archived data directory.
func startOn(t *testing.T, archivePath string) *broker {
	t.Helper()
	archive, dir := try(zip.OpenReader(archivePath)).or(t), t.TempDir()
	fixture.Must(t, "unpack "+archivePath, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	return start(t, dir)
}

type result[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) result[T] { return result[T]{value, err} }

// or ends the test if there was an error.
func (r result[T]) or(t *testing.T) T {
	t.Helper()
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r.value
}

// ask sends a request to its coordinator, and tries again while that is loading.
func ask[Response kmsg.Response](b *broker, request kmsg.Request) Response {
	b.t.Helper()
	return try(b.client.Request(fixture.Context(b.t), request)).or(b.t).(Response)
}

// exchange sends a request once, at the version that it has.
func exchange[Response kmsg.Response](b *broker, request kmsg.Request) Response {
	b.t.Helper()
	conn := try(net.Dial("tcp", b.KafkaAddr)).or(b.t)
	defer conn.Close()
	return try(harness.Exchange(conn, request)).or(b.t).(Response)
}

func (b *broker) wantSuccess(what string, code int16) {
	b.t.Helper()
	fixture.Must(b.t, what, kerr.ErrorForCode(code))
}

// produce sends one batch to a partition, once, and returns its offset.
func (b *broker) produce(topic string, partition int32, transactionalID *string, records []byte) int64 {
	b.t.Helper()
	answer := exchange[*kmsg.ProduceResponse](b, &kmsg.ProduceRequest{
		Version: 8, TransactionID: transactionalID, Acks: -1, TimeoutMillis: 120_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}}},
	}).Topics[0].Partitions[0]
	b.wantSuccess("produce to "+topic, answer.ErrorCode)
	return answer.BaseOffset
}

const firstTimestamp = 1_700_000_000_000

// batchOf makes a record of each key and value. An empty one stands for null.
func batchOf(options batch.Options, keysAndValues ...string) []byte {
	orNull := func(text string) []byte { return append([]byte(nil), text...) }
	var builder batch.Builder
	for i := 0; i < len(keysAndValues); i += 2 {
		builder.Add(&batch.Record{Timestamp: firstTimestamp + int64(i), Key: orNull(keysAndValues[i]), Value: orNull(keysAndValues[i+1])})
	}
	return builder.Finish(options)
}
