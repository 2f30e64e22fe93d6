package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

// A topic is a set of rules, given both ways so that Kafka can judge the same cases.
type topic struct {
	configs map[string]string
	apply   func(*Rules)
}

const farFuture = 1 << 50

var topics = map[string]topic{
	"":          {nil, func(*Rules) {}},
	"compacted": {map[string]string{"cleanup.policy": "compact"}, func(r *Rules) { r.RequireKey = true }},
	"stamped":   {map[string]string{"message.timestamp.type": "LogAppendTime"}, func(r *Rules) { r.LogAppendTime = true }},
	"recent":    {map[string]string{"message.timestamp.before.max.ms": "1000"}, func(r *Rules) { r.MinTimestamp = r.NowMillis - 1000 }},
}

type ruleCase struct {
	name       string
	topic      string
	oldRequest bool // from before zstd
	bytes      []byte
	want       error
	blamed     []int32
	// kafka is Kafka's answer where it is not the code of want, which is on purpose.
	kafka kafkaAnswer
}

type kafkaAnswer int

const (
	kafkaAgrees kafkaAnswer = iota
	// kafkaAccepts a batch that some consumers would misread or choke on.
	kafkaAccepts
	// kafkaThrows and answers UNKNOWN_SERVER_ERROR, which tells a client nothing.
	kafkaThrows
)

func either(first bool, a, b kafkaAnswer) kafkaAnswer {
	if first {
		return a
	}
	return b
}

func (c ruleCase) rules() *Rules {
	rules := lenientRules()
	rules.NowMillis = someTime + 1_000_000
	rules.MaxTimestamp = rules.NowMillis + 3_600_000
	rules.AllowZstd = !c.oldRequest
	topics[c.topic].apply(rules)
	return rules
}

func two() *draft { return newDraft(keyed(0, 0), keyed(0, 1)) }

func edited(edit func(*draft)) []byte { return two().with(edit).bytes() }

func patched(b []byte, at int, with ...byte) []byte {
	b = slices.Clone(b)
	copy(b[at:], with)
	return b
}

func framingCases() []ruleCase {
	good := two().bytes()
	withLength := func(length int32) []byte {
		return patched(good, lengthAt, binary.BigEndian.AppendUint32(nil, uint32(length))...)
	}
	return []ruleCase{
		{name: "good", bytes: good},
		{name: "nothing", bytes: []byte{}, want: ErrInvalid},
		{name: "cut inside the length", bytes: good[:11], want: ErrInvalid},
		{name: "cut before the magic", bytes: good[:16], want: ErrInvalid},
		{name: "cut inside the header", bytes: good[:40], want: ErrInvalid},
		{name: "cut by one byte", bytes: good[:len(good)-1], want: ErrInvalid},
		{name: "negative length", bytes: withLength(-1), want: ErrCorrupt},
		{name: "length below any format", bytes: withLength(13), want: ErrCorrupt},
		{name: "length below a header", bytes: withLength(48)[:60], want: ErrCorrupt},
		{name: "largest length", bytes: withLength(1<<31 - 100), want: ErrInvalid},
		{name: "magic 0", bytes: patched(good, magicAt, 0), want: ErrInvalid},
		{name: "magic 1", bytes: patched(good, magicAt, 1), want: ErrInvalid},
		{name: "magic 3", bytes: patched(good, magicAt, 3), want: ErrCorrupt},
		{name: "negative magic", bytes: patched(good, magicAt, 0xff), want: ErrCorrupt},
		{name: "two batches", bytes: slices.Concat(good, good), want: ErrInvalid},
		{name: "zeros after the batch", bytes: slices.Concat(good, make([]byte, 20)), want: ErrCorrupt},
		{name: "part of a second batch", bytes: slices.Concat(good, good[:30]), want: ErrInvalid, kafka: kafkaAccepts},
		{name: "wrong CRC", bytes: patched(good, crcAt, ^good[crcAt]), want: ErrCorrupt},
		{name: "changed value", bytes: patched(good, len(good)-2, 'x'), want: ErrCorrupt},
		{name: "wrong CRC and count", bytes: patched(good, recordCountAt, 1), want: ErrCorrupt},
		{name: "wrong CRC and base offset", bytes: patched(patched(good, 7, 1), crcAt, ^good[crcAt]), want: ErrInvalid},
	}
}

func headerCases() []ruleCase {
	producer := func(id int64, epoch int16, sequence int32) []byte {
		return edited(func(d *draft) { d.ProducerID, d.ProducerEpoch, d.FirstSequence = id, epoch, sequence })
	}
	return []ruleCase{
		{name: "base offset", bytes: edited(func(d *draft) { d.FirstOffset = 1 }), want: ErrInvalid},
		{name: "negative base offset", bytes: edited(func(d *draft) { d.FirstOffset = -1 }), want: ErrInvalid},
		{name: "any leader epoch", bytes: edited(func(d *draft) { d.PartitionLeaderEpoch = 99 })},
		{name: "no records", bytes: newDraft().bytes(), want: ErrInvalid},
		{name: "negative count", bytes: edited(func(d *draft) { d.NumRecords, d.LastOffsetDelta = -1, -2 }), want: ErrInvalid},
		{name: "last offset delta too large", bytes: edited(func(d *draft) { d.LastOffsetDelta++ }), want: ErrInvalid},
		{name: "last offset delta too small", bytes: edited(func(d *draft) { d.LastOffsetDelta-- }), want: ErrInvalid},
		{name: "control batch", bytes: edited(func(d *draft) { d.Attributes = controlFlag }), want: ErrInvalid},
		{name: "unused attribute bits", bytes: edited(func(d *draft) { d.Attributes = 0x7f80 })},
		{name: "delete horizon", bytes: edited(func(d *draft) { d.Attributes = 0x40 })},
		{name: "unknown codec", bytes: edited(func(d *draft) { d.Attributes = 5 }), want: ErrCompression, kafka: kafkaThrows},
		{name: "zstd in an old request", oldRequest: true, bytes: two().compress(Zstd).bytes(), want: ErrCompression},
		{name: "lz4 in an old request", oldRequest: true, bytes: two().compress(LZ4).bytes()},
		{name: "idempotent", bytes: producer(0, 0, 0)},
		{name: "producer id without a sequence", bytes: producer(1, 0, -1), want: ErrInvalid},
		{name: "producer id without an epoch", bytes: producer(2, -1, 0)},
		{name: "sequence without a producer id", bytes: producer(-1, 0, 7)},
		{name: "other negative producer id", bytes: producer(-5, -1, -1)},
	}
}

// recordCases hold inside every codec.
func recordCases(c Compression) []ruleCase {
	of := func(records ...[]byte) []byte { return newDraft(records...).compress(c).bytes() }
	edit := func(change func(*draft)) []byte { return two().with(change).compress(c).bytes() }
	one := func(parts ...any) []byte { return of(rawRecord(parts...)) }
	count := func(n int32) []byte { return edit(func(d *draft) { d.NumRecords, d.LastOffsetDelta = n, n-1 }) }
	wrongLength, wrongOffset := either(c == None, kafkaAgrees, kafkaAccepts), either(c == None, kafkaAccepts, kafkaThrows)
	claimsAppendTime := edit(func(d *draft) { d.Attributes = logAppendTimeFlag })
	return []ruleCase{
		{name: "null key and value", bytes: one(0, 0, -1, -1, 0)},
		{name: "headers", bytes: one(0, 0, 0, 0, 2, 0, -1, 1, "h", 1, "v")},
		{name: "header key not UTF-8", bytes: one(0, 0, 0, 0, 1, 1, "\xff", -1)},
		{name: "padded varint", bytes: one(0, "\x80\x80\x80\x80\x00", 0, 0, 0)},
		{name: "record attributes", bytes: of(patched(keyed(0, 0), 1, 0xff))},
		{name: "fewer records than counted", bytes: count(3), want: ErrInvalid},
		{name: "far fewer records than counted", bytes: count(1<<31 - 1), want: ErrInvalid},
		{name: "more records than counted", bytes: count(1), want: ErrInvalid},
		{name: "byte after the last record", bytes: of(append(keyed(0, 0), 0)), want: ErrInvalid},
		{name: "empty record", bytes: of(fields(0)), want: ErrInvalid},
		{name: "negative record length", bytes: of(patched(keyed(0, 0), 0, 17)), want: ErrInvalid},
		{name: "record length too small", bytes: of(patched(keyed(0, 0), 0, 14)), want: ErrInvalid, kafka: wrongLength},
		{name: "record length too large", bytes: of(patched(keyed(0, 0), 0, 18)), want: ErrInvalid, kafka: wrongLength},
		{name: "byte after the last header", bytes: one(0, 0, 0, 0, 0, "x"), want: ErrInvalid},
		{name: "key runs over", bytes: one(0, 0, 50, "k", 0, 0), want: ErrInvalid},
		{name: "value runs over", bytes: one(0, 0, 0, 1<<31-1, "v", 0), want: ErrInvalid},
		{name: "no header count", bytes: one(0, 0, 0, 0), want: ErrInvalid},
		{name: "negative header count", bytes: one(0, 0, 0, 0, -1), want: ErrInvalid},
		{name: "huge header count", bytes: one(0, 0, 0, 0, 1<<20, 0, 0), want: ErrInvalid},
		{name: "null header key", bytes: one(0, 0, 0, 0, 1, -1, 0), want: ErrInvalid},
		{name: "header value runs over", bytes: one(0, 0, 0, 0, 1, 0, 9, "v"), want: ErrInvalid},
		{name: "six-byte varint", bytes: one(0, "\x80\x80\x80\x80\x80\x00", 0, 0, 0), want: ErrInvalid},
		{name: "eleven-byte timestamp", bytes: one("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00", 0, 0, 0, 0), want: ErrInvalid},
		{name: "varint beyond 32 bits", bytes: one(0, 0, 1<<32, 0, 0), want: ErrInvalid, kafka: kafkaAccepts},
		{name: "key length -2", bytes: one(0, 0, -2, 0, 0), want: ErrInvalid, kafka: kafkaAccepts},
		{name: "repeated offset delta", bytes: of(keyed(0, 0), keyed(0, 0)), want: ErrInvalid, kafka: wrongOffset},
		{name: "gap in offset deltas", bytes: of(keyed(0, 0), keyed(0, 2)), want: ErrInvalid, kafka: wrongOffset},

		{name: "empty key, compacted", topic: "compacted", bytes: one(0, 0, 0, -1, 0)},
		{name: "null keys, compacted", topic: "compacted", bytes: of(keyless(0, 0), keyed(0, 1), keyless(0, 2)), want: ErrInvalid, blamed: []int32{0, 2}},
		{name: "future timestamp", bytes: of(keyed(0, 0), keyed(farFuture, 1)), want: ErrTimestamp, blamed: []int32{1}},
		{name: "future timestamp, stamped", topic: "stamped", bytes: of(keyed(farFuture, 0))},
		{name: "future timestamp only in the header", bytes: edit(func(d *draft) { d.MaxTimestamp = farFuture })},
		{name: "old timestamps", topic: "recent", bytes: edit(func(*draft) {}), want: ErrTimestamp, blamed: []int32{0, 1}},
		{name: "no timestamp", topic: "recent", bytes: of(keyed(-someTime-1, 0))},
		{name: "negative timestamp", bytes: of(keyed(-someTime-5, 0))},
		{name: "null key and future timestamp", topic: "compacted", bytes: of(keyless(0, 0), keyed(farFuture, 1)), want: ErrTimestamp, blamed: []int32{1, 0}},
		{name: "one record with both faults", topic: "compacted", bytes: of(keyless(farFuture, 0)), want: ErrInvalid, blamed: []int32{0}},
		{name: "claims append time", bytes: claimsAppendTime},
		{name: "claims append time, stamped", topic: "stamped", bytes: claimsAppendTime, want: ErrTimestamp, blamed: []int32{0, 1}},
		{name: "claims append time of -1", bytes: edit(func(d *draft) { d.Attributes, d.MaxTimestamp = logAppendTimeFlag, -1 }), want: ErrTimestamp, blamed: []int32{0, 1}},
	}
}

func lz4Stream(plain []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(options...))
	must(w.Write(plain))
	must(0, w.Close())
	return out.Bytes()
}

// lz4WithDescriptor gives a frame other flags and another block size code, with a true header checksum.
func lz4WithDescriptor(frame []byte, flags, sizeCode byte) []byte {
	return patched(frame, lz4FlagsAt, flags, sizeCode, byte(xxhash32([]byte{flags, sizeCode})>>8))
}

func xerial(chunks ...[]byte) []byte {
	out := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for _, chunk := range chunks {
		block := compressSnappy(nil, chunk, 0)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

func codecCases() []ruleCase {
	plain := two().Records
	as := func(c Compression, stored ...[]byte) []byte {
		return two().payload(c, slices.Concat(stored...)).bytes()
	}
	refused := func(name string, b []byte) ruleCase {
		return ruleCase{name: name, bytes: b, want: ErrInvalid, kafka: kafkaThrows}
	}
	frame, gzipped := compressLZ4(nil, plain, 0), compressGzip(nil, plain, 0)
	blockSummed := lz4Stream(plain, lz4.BlockChecksumOption(true), lz4.ChecksumOption(false))
	contentSummed := lz4Stream(plain, lz4.ChecksumOption(true))
	// S2 codes a long match with a repeated offset, which snappy lacks.
	repeats := newDraft(rawRecord(0, 0, -1, 4000, string(bytes.Repeat([]byte("abcd"), 1000)), 0))
	cases := []ruleCase{
		{name: "gzip in two members", bytes: as(Gzip, compressGzip(nil, plain[:5], 0), compressGzip(nil, plain[5:], 0))},
		refused("gzip with a wrong checksum", as(Gzip, patched(gzipped, len(gzipped)-8, 0, 0))),
		{name: "zstd in two frames", bytes: as(Zstd, compressZstd(nil, plain[:5], 0), compressZstd(nil, plain[5:], 0))},
		{name: "zstd after a skippable frame", bytes: as(Zstd, []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), compressZstd(nil, plain, 0))},
		{name: "xerial in two chunks", bytes: as(Snappy, xerial(plain[:5], plain[5:]))},
		{name: "xerial in two streams", bytes: as(Snappy, xerial(plain[:5]), xerial(plain[5:]))},
		{name: "xerial version 0", bytes: as(Snappy, patched(xerial(plain), len(xerialMagic)+3, 0))},
		refused("xerial chunk runs over", as(Snappy, patched(xerial(plain), xerialHeaderBytes+2, 1))),
		refused("S2 as snappy", repeats.payload(Snappy, s2.Encode(nil, repeats.Records)).bytes()),
		{name: "lz4 with every option", bytes: as(LZ4, lz4Stream(plain, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(plain)))))},
		{name: "lz4 with a wrong content checksum", bytes: as(LZ4, patched(contentSummed, len(contentSummed)-4, 0, 0))},
		{name: "lz4 with bytes after the frame", bytes: as(LZ4, frame, []byte("x"))},
		refused("lz4 without its content checksum", as(LZ4, contentSummed[:len(contentSummed)-4])),
		refused("lz4 with a wrong block checksum", as(LZ4, patched(blockSummed, len(blockSummed)-8, 0, 0))),
		refused("lz4 with a wrong header checksum", as(LZ4, patched(frame, 6, 0x1a))),
		refused("lz4 with dependent blocks", as(LZ4, lz4WithDescriptor(frame, 0x40, 0x40))),
		refused("lz4 with a dictionary", as(LZ4, lz4WithDescriptor(frame, 0x61, 0x40))),
		refused("lz4 with a reserved block size", as(LZ4, lz4WithDescriptor(frame, 0x60, 0x30))),
		refused("lz4 with too large a block", as(LZ4, patched(frame, 9, 1))),
	}
	for _, c := range compressed {
		stored := codecs[c].compress(nil, plain, 0)
		cases = append(cases,
			ruleCase{name: c.String() + " of nothing", bytes: as(c), want: ErrInvalid, kafka: either(c == Zstd, kafkaAgrees, kafkaThrows)},
			refused(c.String()+" that is not compressed", as(c, plain)),
			refused(c.String()+" cut short", as(c, stored[:len(stored)-1])))
	}
	return cases
}

func ruleCases() []ruleCase {
	cases := slices.Concat(framingCases(), headerCases(), codecCases())
	for _, compression := range allCompressions {
		for _, c := range recordCases(compression) {
			c.name = compression.String() + ": " + c.name
			cases = append(cases, c)
		}
	}
	return cases
}

func blamedIn(err error) (indexes []int32) {
	first, _ := errors.AsType[*RecordError](err)
	for e := first; e != nil; e = e.Next {
		indexes = append(indexes, e.Index)
	}
	return indexes
}

func TestValidateRules(t *testing.T) {
	for _, c := range ruleCases() {
		b := slices.Clone(c.bytes)
		err := Validate(b, c.rules())
		switch {
		case !errors.Is(err, c.want):
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		case !slices.Equal(blamedIn(err), c.blamed):
			t.Errorf("%s: blamed records %v, want %v", c.name, blamedIn(err), c.blamed)
		case err != nil && !bytes.Equal(b, c.bytes):
			t.Errorf("%s: the refused batch was changed", c.name)
		case err == nil && !Batch(b).CRCValid():
			t.Errorf("%s: the accepted batch has a bad CRC", c.name)
		}
	}
}
