package partition

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// written is a record as a consumer sees it. An empty value is a tombstone.
type written struct {
	offset, timestampMillis int64
	key, value              string
}

// compactTwin is the obvious compacted log: a list of committed records.
type compactTwin struct {
	*compactRig
	random    *rand.Rand
	committed []written
	open      map[int64][]written // by producer id
	// firstPassMillis is when a pass first went beyond each tombstone.
	firstPassMillis map[int64]int64
}

func TestCompactionAgreesWithItsTwin(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := &compactTwin{
				compactRig: newCompactRig(t, "internal.segment.bytes", "2000"), random: rand.New(rand.NewPCG(seed, 0)),
				open: map[int64][]written{}, firstPassMillis: map[int64]int64{},
			}
			w.write()
			for range 25 {
				for range w.random.IntN(20) {
					w.write()
				}
				w.cleanAndCompare([]int64{256, 1 << 20}[seed%2]) // 7 keys, which one batch can exceed
				if w.random.IntN(4) == 0 {
					w.kill()
				}
			}
			w.settle()
		})
	}
}

func (w *compactTwin) write() {
	producerID := w.random.Int64N(5)
	if w.open[producerID] != nil && w.random.IntN(3) > 0 {
		w.finish(producerID, w.random.IntN(2) == 0)
		return
	}
	records := make([]batch.Record, 1+w.random.IntN(1+w.random.IntN(12)))
	for i := range records {
		if records[i].Key = fmt.Append(nil, w.random.IntN(30)); w.random.IntN(5) > 0 {
			records[i].Value = fmt.Append(nil, w.random.Int64())
		}
	}
	options := batch.Options{Compression: batch.Compression(w.random.IntN(5)), Idempotent: producerID > 0, Transactional: producerID > 1, ProducerID: producerID}
	offset := w.send(options, records...)
	for i, record := range records {
		w.open[producerID] = append(w.open[producerID], written{offset + int64(i), w.now.UnixMilli(), string(record.Key), string(record.Value)})
	}
	if !options.Transactional {
		w.finish(producerID, true)
	}
}

func (w *compactTwin) finish(producerID int64, commit bool) {
	if producerID > 1 {
		w.end(producerID, commit)
	}
	if commit {
		w.committed = append(w.committed, w.open[producerID]...)
		slices.SortFunc(w.committed, func(a, b written) int { return int(a.offset - b.offset) })
	}
	delete(w.open, producerID)
}

func (w *compactTwin) cleanAndCompare(keyMapBytes int64) {
	w.clean(time.Duration(w.random.IntN(700))*time.Millisecond, keyMapBytes)
	cleanedOffset, stableOffset := w.log.Load().Cleaned().Offset, w.LastStableOffset()
	latest := map[string]int64{}
	for _, r := range w.committed {
		if r.offset < cleanedOffset {
			latest[r.key] = r.offset
			if _, seen := w.firstPassMillis[r.offset]; !seen {
				w.firstPassMillis[r.offset] = w.now.UnixMilli()
			}
		}
	}
	got := w.consume()
	// The twin drops a tombstone when the log does, provided that its time is up.
	w.committed = slices.DeleteFunc(w.committed, func(r written) bool {
		expired := r.value == "" && w.firstPassMillis[r.offset]+1000 <= w.now.UnixMilli() && !slices.Contains(got, r)
		return r.offset < cleanedOffset && (r.offset < latest[r.key] || expired)
	})
	want := slices.DeleteFunc(slices.Clone(w.committed), func(r written) bool { return r.offset >= stableOffset })
	if !slices.Equal(got, want) || cleanedOffset > stableOffset {
		w.t.Fatalf("cleaned to %d of %d:\n got %v\nwant %v", cleanedOffset, stableOffset, got, want)
	}
}

// settle ends every transaction, and wants nothing but live values to be left in the end.
func (w *compactTwin) settle() {
	for producerID := range int64(5) {
		if w.open[producerID] != nil {
			w.finish(producerID, false)
		}
	}
	w.cleanAndCompare(1 << 20)
	w.clean(0, 1<<20) // finds nothing due, and remembers that
	w.roll()
	w.cleanAndCompare(1 << 20)
	w.now = w.now.Add(time.Second)
	w.cleanAndCompare(1 << 20)
	if len(w.committed) > 30 || slices.ContainsFunc(w.committed, func(r written) bool { return r.value == "" }) {
		w.t.Fatalf("left %v", w.committed)
	}

	// The log alone must still tell each producer's sequence.
	w.close()
	for _, name := range []string{"checkpoint.0", "checkpoint.1"} {
		w.must(os.Remove(filepath.Join(w.store.pathOf(w.ID), name)))
	}
	w.compactRig.open(w.settings.Load())
	for _, producer := range w.Producers() {
		if producer.LastSequence+1 == w.sequences[producer.ID] {
			delete(w.sequences, producer.ID)
		}
	}
	if len(w.sequences) > 0 || !slices.Equal(w.consume(), w.committed) {
		w.t.Fatalf("recovery lost records, or the sequences %v", w.sequences)
	}
}

// consume reads committed records as Kafka's consumer does, and must reach the last stable offset.
func (w *compactTwin) consume() (records []written) {
	var reader batch.Reader
	for offset := int64(0); offset < w.LastStableOffset(); {
		fetched, err := w.Read(ReadOptions{Offset: offset, MaxBytes: w.random.IntN(1500), AtLeastOne: true, MayBlock: true, ReadCommitted: true})
		rest := make(batch.Batch, fetched.Records.SizeBytes)
		w.must(errors.Join(err, fetched.Records.CopyTo(rest)))
		announced, aborting := slices.Clone(fetched.Aborted), map[int64]bool{}
		if fetched.Release(); len(rest) == 0 {
			w.t.Fatalf("a consumer is stuck at offset %d of %d", offset, w.LastStableOffset())
		}
		for ; len(rest) > 0; offset, rest = rest.LastOffset()+1, rest[rest.Size():] {
			announced = slices.DeleteFunc(announced, func(t AbortedTransaction) bool {
				aborting[t.ProducerID] = aborting[t.ProducerID] || t.FirstOffset <= rest.LastOffset()
				return t.FirstOffset <= rest.LastOffset()
			})
			if marker, ok := rest.Marker(); ok && !marker.Commit {
				delete(aborting, marker.ProducerID)
			}
			w.must(reader.Reset(rest, 1<<20))
			for r := new(batch.Record); !rest.Control() && !aborting[rest.ProducerID()] && reader.Next(r); {
				records = append(records, written{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
			}
		}
	}
	return records
}
