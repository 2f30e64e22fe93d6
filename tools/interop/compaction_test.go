//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestKafkasToolsReadACompactedLog(t *testing.T) {
	t.Parallel()
	broker := fixture.Penstock(t, harness.PenstockOptions{Settings: map[string]string{"log.cleaner.backoff.ms": "10"}})
	fixture.CreateTopic(t, broker, topic, 1, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})

	// This producer's last batch ends up empty.
	fixture.Must(t, "produce", fixture.Client(t, broker).ProduceSync(fixture.Context(t), &kgo.Record{Topic: topic, Key: []byte("all")}).FirstErr())
	// Each of these writes one transaction, in a codec of its own, and overwrites the key "all".
	value := strings.Repeat("v", 200)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(), kgo.NoCompression()} {
		client := fixture.Client(t, broker, kgo.TransactionalID(fmt.Sprint("id", i)), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec))
		fixture.Must(t, "begin", client.BeginTransaction())
		records := []*kgo.Record{kgo.KeyStringRecord("all", value), kgo.KeyStringRecord(fmt.Sprint("own", i), value), {Key: []byte("gone")}}
		fixture.Must(t, "produce", client.ProduceSync(fixture.Context(t), records...).FirstErr())
		fixture.Must(t, "end", client.EndTransaction(fixture.Context(t), i < 4))
	}
	fixture.Eventually(t, "compaction", func() error {
		if !strings.Contains(broker.Output(), "to_offset=21") {
			return fmt.Errorf("the broker printed %s", broker.Output())
		}
		return nil
	})
	want := []string{"own0", "own1", "own2", "all", "own3", "gone"}
	wantKeys := func(tool, pattern, output string, err error) {
		fixture.Must(t, tool, err)
		var keys []string
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
			keys = append(keys, match[1])
		}
		if !slices.Equal(keys, want) {
			t.Fatalf("%s gives %v, want %v:\n%s", tool, keys, want, output)
		}
	}
	output, err := run(fixture.Context(t), "", "kcat", "-C", "-e", "-q", "-b", broker.KafkaAddr, "-t", topic, "-f", "key %k\n")
	wantKeys("kcat", `key (\S+)`, output, err)
	fixture.Must(t, "stop", broker.Stop())

	segments, _ := filepath.Glob(filepath.Join(broker.DataDir, topic+"-0", "*.log"))
	output = operator{t, startToolShell(t), broker}.run("dump-log --print-data-log --files " + strings.Join(segments, ","))
	wantKeys("DumpLogSegments", `(?m)^\| offset: .* key: (\S+)`, output, nil)
	if regexp.MustCompile(`isvalid: false|invalid bytes`).MatchString(output) || !strings.Contains(output, "deleteHorizonMs: OptionalLong[") || !strings.Contains(output, " count: 0 ") {
		t.Fatalf("want valid batches, an empty one and a delete horizon:\n%s", output)
	}
}
