package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/segment"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	tableTopic = "table"
	tableKeys  = 500
)

// table is what the records that were acknowledged add up to.
type table struct {
	t         *testing.T
	broker    *harness.Process
	random    *rand.Rand
	values    map[string][]byte
	endOffset int64
}

func TestKillDuringCompactionLosesNothing(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{Settings: map[string]string{
		"log.cleaner.backoff.ms": "10", "log.cleaner.dedupe.buffer.size": "8192", // half of the keys
	}})
	fixture.CreateTopic(t, broker, tableTopic, 1, map[string]string{
		"cleanup.policy": "compact", "internal.segment.bytes": "65536", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0",
	})
	seed := numberFromEnvironment(t, "PENSTOCK_TEST_KILL_SEED", 1)
	x := &table{t: t, broker: broker, random: rand.New(rand.NewPCG(seed, 0)), values: map[string][]byte{}}
	dir := filepath.Join(broker.DataDir, tableTopic+"-0")

	caught := map[string]int{}
	for round := range 4 * numberFromEnvironment(t, "PENSTOCK_TEST_KILL_ROUNDS", 2) {
		x.write(2000)
		step := []string{"draft", "swap."}[round%2]
		for deadline := time.Now().Add(time.Second); !holds(dir, step) && time.Now().Before(deadline); {
			time.Sleep(50 * time.Microsecond) // the fault's timing: the cleaner may be done already
		}
		if broker.Kill(); holds(dir, step) {
			caught[step]++
		}
		if report, err := segment.Verify(dir); err != nil || report.Damage != nil {
			t.Fatalf("Verify after the kill: %+v, %v", report, err)
		}
		fixture.Must(t, "restart after kill -9", broker.Restart(t.Context()))
		x.check()
	}
	t.Logf("files that the kills left behind: %v", caught)
	fixture.Eventually(t, "the log to shrink", func() error {
		if count := x.check(); count > 2*tableKeys {
			return fmt.Errorf("it has %d records", count)
		}
		return nil
	})
}

func holds(dir, prefix string) bool {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), prefix) {
			return true
		}
	}
	return false
}

// write ends with a value, which tells a consumer that it has read everything.
func (x *table) write(count int) {
	client := fixture.Client(x.t, x.broker, kgo.ProducerBatchMaxBytes(8<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	records := make([]*kgo.Record, count)
	for i := range records {
		key := strconv.Itoa(x.random.IntN(tableKeys))
		records[i] = &kgo.Record{Topic: tableTopic, Key: []byte(key)}
		if delete(x.values, key); i == count-1 || x.random.IntN(4) > 0 {
			records[i].Value = fmt.Appendf(nil, "%200d", x.random.Int64())
			x.values[key] = records[i].Value
		}
	}
	fixture.Must(x.t, "produce", client.ProduceSync(fixture.Context(x.t), records...).FirstErr())
	x.endOffset = records[count-1].Offset + 1
}

// check wants the log to add up to the table, and returns how many records it has. With no delete.retention.ms a
// reader beside the cleaner can miss a tombstone, so only a difference that lasts counts.
func (x *table) check() (count int) {
	fixture.Eventually(x.t, "the deleted keys to be gone", func() error {
		var got map[string][]byte
		got, count = x.read()
		for key, want := range x.values {
			if !bytes.Equal(got[key], want) {
				x.t.Fatalf("key %s has lost its value", key)
			}
		}
		if len(got) > len(x.values) {
			return fmt.Errorf("%d are back", len(got)-len(x.values))
		}
		return nil
	})
	return count
}

func (x *table) read() (values map[string][]byte, count int) {
	client := fixture.Client(x.t, x.broker, kgo.ConsumeTopics(tableTopic))
	defer client.Close()
	values = map[string][]byte{}
	for offset := int64(0); offset < x.endOffset; {
		records, err := fixture.Poll(fixture.Context(x.t), client, 1)
		fixture.Must(x.t, "consume", err)
		for _, r := range records {
			if values[string(r.Key)], offset = r.Value, r.Offset+1; r.Value == nil {
				delete(values, string(r.Key))
			}
		}
		count += len(records)
	}
	return values, count
}
