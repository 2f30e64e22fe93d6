//go:build !race

package nativeapi_test

import (
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func TestSteadyProduceAndPushAllocateNothing(t *testing.T) {
	for name, valueBytes := range map[string]int{"copied": 100, "sendfile": 10_000} {
		f := start(t, 1)
		batchBytes := f.write(0, 1, valueBytes)
		f.subscribe(0, 1, batchBytes)
		request := native.Produce{TimeoutMillis: 30_000, Batch: brokertest.Batch(batch.Options{}, string(make([]byte, valueBytes)))}
		frames := native.Credit{SubscriptionBytes: uint32(batchBytes)}.AppendFrame(request.AppendFrame(nil, 1))
		answers := make([]byte, len(new(native.Records).AppendPrefix(nil, native.OpPush, 0, 0))+batchBytes+native.HeaderBytes+8)
		// The count is for the whole process and rounds down, which leaves out the rare growth of a file.
		allocations := testing.AllocsPerRun(1000, func() {
			f.SendBytes(frames)
			for got := 0; got < len(answers); {
				n, err := f.Read(answers[got:])
				if got += n; err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations for each record", name, allocations)
		}
	}
}
