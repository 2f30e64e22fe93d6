package partition

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
)

// BenchmarkCompact cleans a million records of 100 bytes, in uncompressed batches of 100, over 100,000 keys.
func BenchmarkCompact(b *testing.B) {
	random, records := rand.New(rand.NewPCG(1, 0)), make([]batch.Record, 100)
	for range b.N {
		b.StopTimer()
		r := newCompactRig(b)
		for range 10_000 {
			for i := range records {
				records[i] = batch.Record{Key: fmt.Appendf(nil, "%010d", random.IntN(100_000)), Value: make([]byte, 90)}
			}
			r.send(noProducer, records...)
		}
		r.roll()
		b.SetBytes(r.log.Load().SizeBytes())
		b.StartTimer()
		r.clean(0, 128<<20)
	}
}
