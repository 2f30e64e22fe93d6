package batch

import (
	"math/rand/v2"
	"testing"
)

type shape struct {
	name                        string
	count, valueBytes, keyBytes int
}

var shapes = []shape{
	{name: "1x100B", count: 1, valueBytes: 100},
	{name: "148x100B", count: 148, valueBytes: 100},
	{name: "100x100B+key+header", count: 100, valueBytes: 100, keyBytes: 16},
	{name: "960x1KiB", count: 960, valueBytes: 1024},
}

func (s shape) records() []Record {
	rng := rand.New(rand.NewPCG(1, 1))
	records := make([]Record, s.count)
	for i := range records {
		records[i] = Record{Timestamp: someTime + int64(i/32), Value: text(rng, s.valueBytes)}
		if s.keyBytes > 0 {
			records[i].Key = noise(rng, s.keyBytes)
			records[i].Headers = []Header{{Key: []byte("trace"), Value: noise(rng, s.keyBytes)}}
		}
	}
	return records
}

// operations are the steady-state paths. Each returns one repetition of its work.
var operations = []struct {
	name    string
	prepare func(tb testing.TB, records []Record, c Compression) func()
}{
	{"Validate", func(tb testing.TB, records []Record, c Compression) func() {
		b, rules := build(new(Builder), records, Options{Compression: c}), lenientRules()
		return func() {
			if err := Validate(b, rules); err != nil {
				tb.Fatal(err)
			}
		}
	}},
	{"Reader", func(tb testing.TB, records []Record, c Compression) func() {
		b := build(new(Builder), records, Options{Compression: c})
		var r Reader
		return func() {
			count, err := 0, r.Reset(b, maxKeptBytes)
			for record := (Record{}); r.Next(&record); {
				count++
			}
			if err != nil || count != len(records) {
				tb.Fatalf("read %d records: %v", count, r.Err())
			}
		}
	}},
	{"Builder", func(_ testing.TB, records []Record, c Compression) func() {
		var b Builder
		return func() { build(&b, records, Options{Compression: c}) }
	}},
}

// BenchmarkBatch counts bytes before compression.
func BenchmarkBatch(b *testing.B) {
	for _, op := range operations {
		for _, s := range shapes {
			for _, c := range allCompressions {
				b.Run(op.name+"/"+s.name+"/"+c.String(), func(b *testing.B) {
					once := op.prepare(b, s.records(), c)
					b.SetBytes(int64(len(build(new(Builder), s.records(), Options{}))))
					b.ReportAllocs()
					for b.Loop() {
						once()
					}
				})
			}
		}
	}
}
