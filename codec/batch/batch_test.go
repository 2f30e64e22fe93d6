package batch

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAccessorsReadWhatKmsgWrites(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		want := kmsg.RecordBatch{
			FirstOffset: rng.Int64N(1 << 60), Length: rng.Int32(), PartitionLeaderEpoch: -rng.Int32(), Magic: 2,
			Attributes: int16(rng.IntN(64)), LastOffsetDelta: rng.Int32(), FirstTimestamp: rng.Int64(), MaxTimestamp: -rng.Int64(),
			ProducerID: rng.Int64(), ProducerEpoch: int16(rng.Int32()), FirstSequence: rng.Int32(), NumRecords: rng.Int32(),
		}
		b := Batch(want.AppendTo(nil))
		attributes := int16(b.Compression())
		for bit, set := range []bool{b.LogAppendTime(), b.Transactional(), b.Control()} {
			if set {
				attributes |= 8 << bit
			}
		}
		got := kmsg.RecordBatch{
			FirstOffset: b.BaseOffset(), Length: int32(b.Size() - 12), PartitionLeaderEpoch: b.LeaderEpoch(), Magic: b.Magic(),
			Attributes: attributes, LastOffsetDelta: b.LastOffsetDelta(), FirstTimestamp: b.baseTimestamp(), MaxTimestamp: b.MaxTimestamp(),
			ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), FirstSequence: b.BaseSequence(), NumRecords: b.RecordCount(),
		}
		if len(b) != HeaderBytes || !reflect.DeepEqual(got, want) || b.LastOffset() != want.FirstOffset+int64(want.LastOffsetDelta) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestLastSequenceWraps(t *testing.T) {
	for base, want := range map[int32]int32{-1: -1, 0: 1, math.MaxInt32 - 1: math.MaxInt32, math.MaxInt32: 0} {
		if got := Batch(edited(func(d *draft) { d.FirstSequence = base })).LastSequence(); got != want {
			t.Errorf("two records from %d end at %d, want %d", base, got, want)
		}
	}
}

func TestCRCCoversAllButTheStamp(t *testing.T) {
	b := Batch(two().bytes())
	b.Stamp(1<<40, 7)
	if b.BaseOffset() != 1<<40 || b.LeaderEpoch() != 7 || !b.CRCValid() || !append(b, "next"...).CRCValid() {
		t.Fatalf("after Stamp: % x", b)
	}
	for i := range b {
		if b[:i].CRCValid() {
			t.Errorf("the first %d bytes pass", i)
		}
		if i >= crcAt && Batch(patched(b, i, ^b[i])).CRCValid() {
			t.Errorf("a change at %d passes", i)
		}
	}
}

func TestCompressionNames(t *testing.T) {
	for number, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		if c, err := ParseCompression(name); err != nil || int(c) != number || c.String() != name {
			t.Errorf("%s parses as %d, %v", name, c, err)
		}
	}
	if _, err := ParseCompression("brotli"); !errors.Is(err, ErrCompression) {
		t.Errorf("brotli: %v", err)
	}
	if got := Compression(7).String(); got != "codec 7" {
		t.Errorf("got %q", got)
	}
}

func TestBuilderWritesWhatKmsgWrites(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 3))
	var b Builder
	for range 100 {
		records := randomRecords(rng, 80)
		want := draftOf(records)
		o := Options{Idempotent: rng.IntN(2) == 0, ProducerID: rng.Int64N(3), ProducerEpoch: 4, BaseSequence: 5, Transactional: rng.IntN(2) == 0}
		if o.Idempotent {
			want.ProducerID, want.ProducerEpoch, want.FirstSequence = o.ProducerID, 4, 5
			if o.Transactional {
				want.Attributes = 0x10
			}
		}
		got := build(&b, records, o)
		if !bytes.Equal(got, want.bytes()) || b.Size() != len(got) || b.Count() != len(records) {
			t.Fatalf("%d records with %+v differ", len(records), o)
		}
	}
	if b.Reset(); b.Finish(Options{}) != nil || b.Size() != HeaderBytes || b.Count() != 0 {
		t.Error("an empty builder is not empty")
	}
}

func TestBuilderFinishesAgainInEveryCodec(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	var b Builder
	var r Reader
	for range 20 {
		records := randomRecords(rng, 100)
		plain := slices.Clone(build(&b, records, Options{})[HeaderBytes:])
		for _, c := range []Compression{Gzip, Snappy, None, LZ4, Zstd} {
			built := b.Finish(Options{Compression: c})
			inflated, err := kgo.DefaultDecompressor().Decompress(built[HeaderBytes:], kgo.CompressionCodecType(c))
			if err != nil || !bytes.Equal(inflated, plain) {
				t.Fatalf("franz-go cannot read %v: %v", c, err)
			}
			before := slices.Clone(built)
			if err := Validate(built, lenientRules()); err != nil || !bytes.Equal(built, before) {
				t.Fatalf("Validate refuses or mends %v: %v", c, err)
			}
			wantRecords(t, &r, built, records)
		}
	}
}

func TestReaderReadsWhatFranzGoWrites(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 5))
	var r Reader
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor := must(kgo.DefaultCompressor(codec))
		for range 20 {
			records := randomRecords(rng, 100)
			d := draftOf(records)
			stored, c := compressor.Compress(new(bytes.Buffer), d.Records)
			wantRecords(t, &r, d.payload(Compression(c), stored).bytes(), records)
		}
	}
}

func TestReaderReadsStoredBatches(t *testing.T) {
	var r Reader
	// Compaction leaves gaps, and even empty batches.
	gaps := newDraft(keyed(1, 2), keyed(2, 7)).with(func(d *draft) {
		d.FirstOffset, d.LastOffsetDelta, d.Attributes, d.MaxTimestamp = 100, 9, logAppendTimeFlag, 42
	})
	k, v := []byte("k"), []byte("v")
	wantRecords(t, &r, append(gaps.bytes(), "the next batch"...),
		[]Record{{Offset: 102, Timestamp: 42, Key: k, Value: v}, {Offset: 107, Timestamp: 42, Key: k, Value: v}})
	wantRecords(t, &r, newDraft().bytes(), nil)
	if new(Reader).Next(new(Record)) {
		t.Error("a new reader has a record")
	}
}

func TestReaderRefusesBrokenBatches(t *testing.T) {
	good := two().bytes()
	var r Reader
	for _, c := range []ruleCase{
		{name: "nothing", want: ErrCorrupt},
		{name: "cut short", bytes: good[:len(good)-1], want: ErrCorrupt},
		{name: "magic 1", bytes: patched(good, magicAt, 1), want: ErrInvalid},
		{name: "unknown codec", bytes: patched(good, flagsAt, 6), want: ErrCompression},
		{name: "not compressed", bytes: patched(good, flagsAt, byte(LZ4)), want: ErrInvalid},
		{name: "negative count", bytes: patched(good, recordCountAt, 0xff), want: ErrInvalid},
		{name: "low count", bytes: patched(good, recordCountAt+3, 1), want: ErrInvalid},
		{name: "high count", bytes: patched(good, recordCountAt+3, 3), want: ErrInvalid},
		{name: "null header key", bytes: newDraft(rawRecord(0, 0, 0, 0, 1, -1, 0)).bytes(), want: ErrInvalid},
	} {
		if _, err := readAll(&r, c.bytes); !errors.Is(err, c.want) || !errors.Is(r.Err(), c.want) || r.Next(new(Record)) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}
