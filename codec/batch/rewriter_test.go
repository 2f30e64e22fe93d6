package batch

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
)

func sampleForRewriting(c Compression) Batch {
	var builder Builder
	for i := range 200 {
		r := Record{Timestamp: 5000 - int64(i*i%97), Key: fmt.Append(nil, "key-", i), Headers: []Header{{Key: []byte("h")}}}
		if i%5 > 0 {
			r.Value = bytes.Repeat(fmt.Append(nil, i*i%31, " times "), i%17)
		}
		builder.Add(&r)
	}
	b := builder.Finish(Options{Compression: c, Idempotent: true, ProducerID: 7, ProducerEpoch: 2, BaseSequence: 40, Transactional: true})
	b.Stamp(1000, 3)
	return b
}

// recordsIn returns copies of the records, and checks that the header still describes the sample.
func recordsIn(t *testing.T, b Batch) (records []Record) {
	t.Helper()
	var reader Reader
	_ = reader.Reset(b, 1<<20)
	for r := new(Record); reader.Next(r); r = new(Record) {
		r.Headers = slices.Clone(r.Headers)
		records = append(records, *r)
	}
	header := fmt.Sprint(b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.LastSequence(), b.Transactional())
	if reader.Err() != nil || !b.CRCValid() || b.Size() != len(b) || header != "1000 1199 3 7 2 239 true" {
		t.Fatalf("header %s, error %v", header, reader.Err())
	}
	return records
}

func TestFilterKeepsWhatTheRecordsSay(t *testing.T) {
	keep := func(r *Record) bool { return r.Offset%3 == 1 && r.Timestamp < 4990 }
	var w Rewriter
	for c := None; c <= Zstd; c++ {
		for _, horizon := range []int64{-1, 0, 1 << 45} {
			b := sampleForRewriting(c)
			want := slices.DeleteFunc(recordsIn(t, b), func(r Record) bool { return !keep(&r) })
			newest := slices.MaxFunc(want, func(a, b Record) int { return int(a.Timestamp - b.Timestamp) })
			for _, set := range []int64{horizon, -1} { // a second filtering keeps the horizon
				count, err := w.Filter(b, 1<<20, keep)
				b = bytes.Clone(w.Finish(set))
				if err != nil || int(count) != len(want) || !reflect.DeepEqual(recordsIn(t, b), want) ||
					b.Compression() != c || b.DeleteHorizon() != horizon || b.MaxTimestamp() != newest.Timestamp {
					t.Fatalf("%v with horizon %d: %d records, horizon %d, %v", c, horizon, count, b.DeleteHorizon(), err)
				}
			}
			_, err := w.Filter(b, 1<<20, func(*Record) bool { return false })
			if empty := w.Finish(-1); err != nil || recordsIn(t, empty) != nil || len(empty) != HeaderBytes || empty.Compression() != None || empty.DeleteHorizon() != -1 {
				t.Fatalf("%v emptied: % x, %v", c, empty, err)
			}
		}
	}
}

func TestRecompressBetweenAllCodecs(t *testing.T) {
	var w Rewriter
	want := recordsIn(t, sampleForRewriting(None))
	for from := None; from <= Zstd; from++ {
		for to := None; to <= Zstd; to++ {
			b, err := w.Recompress(sampleForRewriting(from), 1<<20, to, 0)
			if err != nil || b.Compression() != to || !reflect.DeepEqual(recordsIn(t, b), want) {
				t.Fatalf("%v to %v: %v", from, to, err)
			}
		}
	}
	if _, err := w.Recompress(sampleForRewriting(Gzip), 100, None, 0); !errors.Is(err, ErrTooLarge) {
		t.Fatal(err)
	}
}

func TestHigherLevelsCompressBetter(t *testing.T) {
	var w Rewriter
	plain := sampleForRewriting(None)
	for c, levels := range map[Compression][2]int{Gzip: {1, 9}, LZ4: {9, 17}, Zstd: {-131072, 22}} {
		var sizes [2]int
		for i, level := range levels {
			b, err := w.Recompress(plain, 0, c, level)
			if err != nil || !reflect.DeepEqual(recordsIn(t, b), recordsIn(t, plain)) {
				t.Fatalf("%v at %d: %v", c, level, err)
			}
			sizes[i] = len(b)
		}
		if sizes[1] >= sizes[0] {
			t.Errorf("%v at levels %v takes %v bytes", c, levels, sizes)
		}
	}
}
