package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The helpers here write batches without this package's encoder, and can write broken ones.

const someTime = 1_700_000_000_000

var (
	compressed      = []Compression{Gzip, Snappy, LZ4, Zstd}
	allCompressions = append([]Compression{None}, compressed...)
)

func lenientRules() *Rules {
	return &Rules{MaxInflatedBytes: 4 << 20, AllowZstd: true, MinTimestamp: math.MinInt64, MaxTimestamp: math.MaxInt64}
}

// fields joins ints as zigzag varints and strings as they are.
func fields(parts ...any) []byte {
	var out []byte
	for _, part := range parts {
		if n, isInt := part.(int); isInt {
			out = binary.AppendVarint(out, int64(n))
		} else {
			out = append(out, part.(string)...)
		}
	}
	return out
}

// rawRecord puts a true length and the attributes byte in front of fields.
func rawRecord(parts ...any) []byte {
	body := fields(parts...)
	return fields(len(body)+1, "\x00", string(body))
}

func keyed(timestampDelta, offsetDelta int) []byte {
	return rawRecord(timestampDelta, offsetDelta, 1, "k", 1, "v", 0)
}

func keyless(timestampDelta, offsetDelta int) []byte {
	return rawRecord(timestampDelta, offsetDelta, -1, 1, "v", 0)
}

// draft is a batch that can still be edited. Its length and CRC follow from the rest.
type draft struct{ kmsg.RecordBatch }

func newDraft(records ...[]byte) *draft {
	return &draft{kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: someTime, MaxTimestamp: someTime,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1), Records: slices.Concat(records...),
	}}
}

func (d *draft) with(edit func(*draft)) *draft {
	edit(d)
	return d
}

func (d *draft) payload(c Compression, stored []byte) *draft {
	d.Attributes |= int16(c)
	d.Records = stored
	return d
}

func (d *draft) compress(c Compression) *draft {
	if c == None {
		return d
	}
	return d.payload(c, codecs[c].compress(nil, d.Records, 0))
}

func (d *draft) bytes() []byte {
	out := d.AppendTo(nil)
	binary.BigEndian.PutUint32(out[8:], uint32(len(out)-12))
	binary.BigEndian.PutUint32(out[17:], crc32.Checksum(out[21:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}

// draftOf encodes records with kmsg.
func draftOf(records []Record) *draft {
	var encoded [][]byte
	newest := int64(-1)
	for i, r := range records {
		twin := kmsg.Record{TimestampDelta64: r.Timestamp - records[0].Timestamp, OffsetDelta: int32(i), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			twin.Headers = append(twin.Headers, kmsg.Header{Key: string(h.Key), Value: h.Value})
		}
		twin.Length = int32(len(twin.AppendTo(nil)) - 1)
		encoded = append(encoded, twin.AppendTo(nil))
		newest = max(newest, r.Timestamp)
	}
	return newDraft(encoded...).with(func(d *draft) { d.FirstTimestamp, d.MaxTimestamp = records[0].Timestamp, newest })
}

// text compresses about threefold, like logs or JSON.
func text(rng *rand.Rand, size int) []byte {
	words := []string{`"user":`, `"status":"shipped",`, `"currency":"EUR",`, `"quantity":`, `"warehouse":"north",`}
	out := []byte{}
	for len(out) < size {
		out = fmt.Appendf(out, "%s%d,", words[rng.IntN(len(words))], rng.IntN(100))
	}
	return out[:size]
}

func noise(rng *rand.Rand, size int) []byte {
	out := make([]byte, size)
	for i := range out {
		out[i] = byte(rng.Uint32())
	}
	return out
}

// randomField favours the sizes at which varints and compression blocks change shape.
func randomField(rng *rand.Rand) []byte {
	switch n := rng.IntN(400); {
	case n == 0:
		return noise(rng, 70_000)
	case n == 1:
		return text(rng, 70_000)
	case n < 6:
		return text(rng, 8180+rng.IntN(20))
	case n < 80:
		return nil
	case n < 120:
		return []byte{}
	default:
		return noise(rng, rng.IntN(80))
	}
}

func randomRecords(rng *rand.Rand, maxCount int) []Record {
	records := make([]Record, 1+rng.IntN(maxCount))
	spread := int64(1) << rng.IntN(36)
	for i := range records {
		r := Record{Offset: int64(i), Timestamp: someTime + rng.Int64N(spread), Key: randomField(rng), Value: randomField(rng)}
		for range max(0, rng.IntN(8)-4) {
			r.Headers = append(r.Headers, Header{Key: text(rng, rng.IntN(9)), Value: randomField(rng)})
		}
		records[i] = r
	}
	return records
}

func build(b *Builder, records []Record, o Options) Batch {
	b.Reset()
	for i := range records {
		b.Add(&records[i])
	}
	return b.Finish(o)
}

func readAll(r *Reader, b Batch) ([]Record, error) {
	if err := r.Reset(b, lenientRules().MaxInflatedBytes); err != nil {
		return nil, err
	}
	var records []Record
	for record := (Record{}); r.Next(&record); {
		record.Headers = slices.Clone(record.Headers)
		records = append(records, record)
	}
	return records, r.Err()
}

func sameField(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameRecord(a, b Record) bool {
	return a.Offset == b.Offset && a.Timestamp == b.Timestamp && sameField(a.Key, b.Key) && sameField(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b Header) bool { return sameField(a.Key, b.Key) && sameField(a.Value, b.Value) })
}

func wantRecords(t *testing.T, r *Reader, b Batch, want []Record) {
	t.Helper()
	got, err := readAll(r, b)
	if err != nil || !slices.EqualFunc(got, want, sameRecord) {
		t.Fatalf("%v: read %d records with error %v; they differ from the %d written", b.Compression(), len(got), err, len(want))
	}
}
