package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func TestBatchesOfRealClients(t *testing.T) {
	for _, client := range []string{"java", "librdkafka", "sarama", "franz-go"} {
		for _, c := range compressed {
			name := fmt.Sprintf("testdata/%s.%v.batch", client, c)
			b := Batch(must(os.ReadFile(name)))
			if err := Validate(b, lenientRules()); err != nil || b.Compression() != c {
				t.Errorf("%s: holds %v: %v", name, b.Compression(), err)
			}
			records, err := readAll(new(Reader), b)
			if err != nil || len(records) != 40 {
				t.Errorf("%s: %d records: %v", name, len(records), err)
			}
			for i, r := range records {
				if string(r.Key) != fmt.Sprint("key-", i) || string(r.Value) != strings.Repeat(fmt.Sprintf("value-%03d ", i), 400)+"." {
					t.Errorf("%s: record %d differs", name, i)
				}
			}
		}
	}
}

// zstdStream writes as Java does, without stating the content size.
func zstdStream(plain []byte) []byte {
	var out bytes.Buffer
	w := must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)))
	must(w.Write(plain))
	must(0, w.Flush())
	must(0, w.Close())
	return out.Bytes()
}

// encodings are the ways of writing each codec that take different paths when inflated.
var encodings = []struct {
	name   string
	codec  Compression
	encode func(plain []byte) []byte
}{
	{"gzip", Gzip, func(p []byte) []byte { return compressGzip(nil, p, 0) }},
	{"raw snappy", Snappy, func(p []byte) []byte { return compressSnappy(nil, p, 0) }},
	{"xerial", Snappy, func(p []byte) []byte { return xerial(slices.Collect(slices.Chunk(p, 32<<10))...) }},
	{"lz4", LZ4, func(p []byte) []byte { return compressLZ4(nil, p, 0) }},
	{"lz4 in 4 MiB blocks", LZ4, func(p []byte) []byte { return lz4Stream(p, lz4.BlockChecksumOption(true)) }},
	{"zstd", Zstd, func(p []byte) []byte { return compressZstd(nil, p, 0) }},
	{"zstd stream", Zstd, zstdStream},
	{"zstd frames", Zstd, func(p []byte) []byte { return compressZstd(compressZstd(nil, p[:1], 0), p[1:], 0) }},
}

func TestInflateLimitIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 7))
	for _, size := range []int{2, 15, 16, 37, 5000, minGrowthBytes, minGrowthBytes + 1, 300_000} {
		for _, plain := range [][]byte{make([]byte, size), text(rng, size), noise(rng, size)} {
			for _, e := range encodings {
				wantExactLimit(t, e.name, codecs[e.codec], e.encode(plain), plain)
			}
		}
	}
}

func wantExactLimit(t *testing.T, name string, c codec, stored, plain []byte) {
	t.Helper()
	size := len(plain)
	for _, scratch := range [][]byte{nil, make([]byte, 0, size/2), make([]byte, 0, 2*size)} {
		for _, limit := range []int{size, size + 1, math.MaxInt} {
			if got, err := c.inflate(scratch, stored, limit); err != nil || !bytes.Equal(got, plain) {
				t.Fatalf("%s, %d bytes, limit %d: got %d bytes, %v", name, size, limit, len(got), err)
			}
		}
		for _, limit := range []int{0, size / 2, size - 1} {
			if _, err := c.inflate(scratch, stored, limit); !errors.Is(err, ErrTooLarge) {
				t.Fatalf("%s, %d bytes, limit %d: got %v", name, size, limit, err)
			}
		}
	}
}

// coldAllocatedBytes counts what f allocates when every pool is empty.
func coldAllocatedBytes(f func()) uint64 {
	runtime.GC()
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBombsStopAtTheLimit(t *testing.T) {
	plain := draftOf([]Record{{Value: make([]byte, 16<<20)}})
	rules := lenientRules()
	rules.MaxInflatedBytes = 512 << 10
	for _, e := range encodings {
		b := newDraft(nil).payload(e.codec, e.encode(plain.Records)).bytes()
		var err error
		// The zstd decoder overruns each buffer that proves too small by one block.
		if spent := coldAllocatedBytes(func() { err = Validate(b, rules) }); !errors.Is(err, ErrTooLarge) || spent > 4<<20 {
			t.Errorf("%s: allocated %d bytes: %v", e.name, spent, err)
		}
		if err := Validate(b, &Rules{MaxInflatedBytes: 17 << 20, AllowZstd: true, MaxTimestamp: someTime}); err != nil {
			t.Errorf("%s, with a larger limit: %v", e.name, err)
		}
		if kept := cap(*scratchBuffers.get()); kept > maxKeptBytes {
			t.Errorf("%s: the pool kept %d bytes", e.name, kept)
		}
	}
}

func TestClaimedSizesReserveNothing(t *testing.T) {
	plain := keyed(0, 0)
	zstdFrame := func(header string, content []byte) []byte { // with one raw block
		return slices.Concat([]byte("\x28\xb5\x2f\xfd"+header), []byte{byte(len(content)<<3 | 1), 0, 0}, content)
	}
	const claims48MiB = "\x80\x00\x00\x00\x00\x03"
	lz4Claim := binary.LittleEndian.AppendUint64([]byte{0x68, 0x70}, 48<<20)
	snappyClaim := append(binary.AppendUvarint(nil, 48<<20), 0, 'x')
	for _, c := range []struct {
		name   string
		codec  Compression
		stored []byte
		want   error
	}{
		{"snappy length", Snappy, snappyClaim, ErrInvalid},
		{"xerial chunk", Snappy, append(xerial(), 0x7f, 0xff, 0xff, 0xff, 0), ErrInvalid},
		{"lz4 block size", LZ4, lz4Stream(plain), nil},
		{"lz4 content size", LZ4, slices.Concat([]byte(lz4Magic), lz4Claim, []byte{byte(xxhash32(lz4Claim) >> 8)}, lz4Stream(plain, lz4.ChecksumOption(false))[7:]), nil},
		{"lz4 block of damage", LZ4, append(lz4Stream(plain)[:7], 2, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0), ErrInvalid},
		{"zstd window of 128 MiB", Zstd, zstdFrame("\x00\x88", plain), nil},
		{"zstd window of 2 GiB", Zstd, zstdFrame("\x00\xa8", plain), ErrInvalid},
		{"zstd dictionary", Zstd, zstdFrame("\x01\x00\x07", plain), ErrInvalid},
		{"zstd content size", Zstd, zstdFrame(claims48MiB, plain), ErrInvalid},
		{"zstd content size in a later frame", Zstd, append(zstdFrame("\x00\x00", plain), zstdFrame(claims48MiB, nil)...), ErrInvalid},
	} {
		b, rules := newDraft(nil).payload(c.codec, c.stored).bytes(), lenientRules()
		rules.MaxInflatedBytes = 64 << 20
		var err error
		if spent := coldAllocatedBytes(func() { err = Validate(b, rules) }); !errors.Is(err, c.want) || spent > 4<<20 {
			t.Errorf("%s: allocated %d bytes: got %v, want %v", c.name, spent, err, c.want)
		}
	}
}

func TestHugeBuffersAreNotKept(t *testing.T) {
	var b Builder
	var r Reader
	huge := []Record{{Value: make([]byte, maxKeptBytes), Headers: make([]Header, maxKeptHeaders+1)}}
	if err := r.Reset(build(&b, huge, Options{Compression: Snappy}), 2*maxKeptBytes); err != nil || !r.Next(new(Record)) {
		t.Fatal(r.Err())
	}
	wantRecords(t, &r, build(&b, []Record{{}}, Options{}), []Record{{}})
	if max(cap(b.plain), cap(b.compressed), cap(r.inflated)) > maxKeptBytes || cap(r.headers) > maxKeptHeaders {
		t.Errorf("kept %d, %d and %d bytes and %d headers", cap(b.plain), cap(b.compressed), cap(r.inflated), cap(r.headers))
	}
}

func FuzzInflate(f *testing.F) {
	for _, e := range encodings {
		f.Add(uint8(e.codec-1), e.encode(text(rand.New(rand.NewPCG(1, 8)), 300)), uint16(300))
	}
	f.Fuzz(func(t *testing.T, codec uint8, stored []byte, limit uint16) {
		c := compressed[int(codec)%len(compressed)]
		got, err := codecs[c].inflate(nil, stored, int(limit))
		if cap(got) > int(limit) {
			t.Fatalf("%v: a buffer of %d bytes under a limit of %d", c, cap(got), limit)
		}
		roomy, roomyErr := codecs[c].inflate(nil, stored, 1<<20)
		switch {
		case errors.Is(err, ErrTooLarge):
			if roomyErr == nil && len(roomy) <= int(limit) {
				t.Fatalf("%v: %d bytes are too large for a limit of %d", c, len(roomy), limit)
			}
		case (err == nil) != (roomyErr == nil) || (err == nil && !bytes.Equal(got, roomy)):
			t.Fatalf("%v: %v, but with more room %v", c, err, roomyErr)
		case err == nil && c == LZ4:
			// The library also checks what follows the last block, so only its bytes count.
			if twin, _ := io.ReadAll(lz4.NewReader(bytes.NewReader(stored))); stored[lz4FlagsAt]&lz4ContentSizeFlag == 0 && !bytes.HasPrefix(twin, got) {
				t.Fatal("the lz4 stream reader disagrees")
			}
		}
	})
}
