//go:build !race

package client_test

import (
	"testing"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
)

// The count is of the whole process, so the broker runs in another and the test is not parallel.
func TestARecordAllocatesNothing(t *testing.T) {
	broker, err := harness.StartPenstock(t.Context(), harness.PenstockOptions{DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Kill)
	f := connect(t, client.Config{Brokers: []string{broker.NativeAddr}})
	for name, config := range map[string]client.ProducerConfig{"batched": {}, "unbatched": {BatchBytes: 1}, "lz4": {Compression: batch.LZ4}} {
		m := client.Message[string, []byte]{Topic: f.topic(2), Key: "key", Value: make([]byte, 100), Headers: []client.Header{{Key: "trace", Value: []byte("1")}}}
		p, err := client.NewProducer(f.Client, client.String{}, client.Bytes{}, config)
		f.must(err)
		c, err := client.NewConsumer(f.Client, client.Bytes{}, client.Bytes{}, client.ConsumerConfig{Topics: []string{m.Topic}})
		f.must(err)
		for _, count := range []int{1, 200} {
			round := func() {
				var err error
				for i := 1; i < count && err == nil; i++ {
					err = p.Send(f.ctx, m, nil)
				}
				if err == nil {
					_, err = p.SendSync(f.ctx, m)
				}
				for read := 0; read < count && err == nil; {
					var records []client.Record[[]byte, []byte]
					records, err = c.Poll(f.ctx)
					read += len(records)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			testing.AllocsPerRun(50, round) // buffers grow
			if allocations := testing.AllocsPerRun(200, round); allocations > 0 {
				t.Errorf("%s: sending and reading %d records allocates %v times", name, count, allocations)
			}
		}
	}
}
