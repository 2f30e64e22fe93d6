package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestValidateMendsTheHeader(t *testing.T) {
	const now = someTime + 99
	for _, compression := range allCompressions {
		for _, c := range []struct {
			name                 string
			stamped              bool
			deltas               [2]int
			sentFlags, wantFlags int16
			sentMax, wantMax     int64
		}{
			{name: "never filled in", deltas: [2]int{0, 5}, sentMax: -1, wantMax: someTime + 5},
			{name: "last instead of largest", deltas: [2]int{9, 5}, sentMax: someTime + 5, wantMax: someTime + 9},
			{name: "too large", deltas: [2]int{0, -5}, sentMax: farFuture, wantMax: someTime},
			{name: "all before 1970", deltas: [2]int{-someTime - 7, -someTime - 8}, sentMax: -7, wantMax: -1},
			{name: "claims append time", sentFlags: logAppendTimeFlag, sentMax: 77, wantMax: 77},
			{name: "stamped", stamped: true, sentFlags: transactionalFlag, wantFlags: transactionalFlag | logAppendTimeFlag, sentMax: now, wantMax: now},
			{name: "stamped over", stamped: true, wantFlags: logAppendTimeFlag, sentMax: farFuture, wantMax: now},
		} {
			with := func(flags int16, maxTimestamp int64) []byte {
				d := newDraft(keyed(c.deltas[0], 0), keyed(c.deltas[1], 1))
				d.Attributes, d.MaxTimestamp = flags, maxTimestamp
				return d.compress(compression).bytes()
			}
			rules := lenientRules()
			rules.LogAppendTime, rules.NowMillis = c.stamped, now
			b := with(c.sentFlags, c.sentMax)
			if err := Validate(b, rules); err != nil || !bytes.Equal(b, with(c.wantFlags, c.wantMax)) {
				t.Errorf("%v, %s: error %v, flags %#x, max timestamp %d", compression, c.name, err, b[flagsAt], Batch(b).MaxTimestamp())
			}
		}
	}
}

func TestTimestampBoundsAreInclusive(t *testing.T) {
	rules := &Rules{MinTimestamp: someTime - 3, MaxTimestamp: someTime + 3}
	for delta, want := range map[int]error{-4: ErrTimestamp, -3: nil, 3: nil, 4: ErrTimestamp} {
		if err := Validate(newDraft(keyed(0, 0), keyed(delta, 1)).bytes(), rules); !errors.Is(err, want) {
			t.Errorf("delta %d: got %v, want %v", delta, err, want)
		}
	}
}

func TestBlameIsBounded(t *testing.T) {
	records := make([]Record, 1000)
	records[999] = Record{Timestamp: 1, Key: []byte("k")}
	err := Validate(draftOf(records).bytes(), &Rules{RequireKey: true})
	const want = "record 999: invalid timestamp: 1 is outside the topic's range of 0 to 0"
	if !errors.Is(err, ErrTimestamp) || errors.Is(err, ErrInvalid) || err.Error() != want || len(blamedIn(err)) != maxRecordErrors {
		t.Errorf("got %v, blaming %v", err, blamedIn(err))
	}
}

// compareWithExamine holds the fast path to its plain twin.
func compareWithExamine(t *testing.T, b Batch, rules *Rules) (accepted bool) {
	t.Helper()
	got, gotErr := checkRecords(b, b[HeaderBytes:], rules)
	want, wantErr := examine(b, b[HeaderBytes:], rules)
	if got != want || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
		t.Fatalf("with skim: %d, %v; without: %d, %v; under %+v for % x", got, gotErr, want, wantErr, rules, b)
	}
	return gotErr == nil
}

func TestSkimAgreesWithExamine(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 6))
	outcomes := map[bool]int{}
	for range 1000 {
		good := draftOf(randomRecords(rng, 3)).bytes()
		rules := lenientRules()
		if rng.IntN(4) == 0 {
			rules = &Rules{RequireKey: rng.IntN(2) == 0, LogAppendTime: rng.IntN(2) == 0, MinTimestamp: someTime + 1, MaxTimestamp: someTime + 1<<20}
		}
		outcomes[compareWithExamine(t, good, rules)]++
		for at := HeaderBytes; at < len(good) && len(good) < 200; at++ {
			compareWithExamine(t, good[:at], rules)
			outcomes[compareWithExamine(t, patched(good, at, good[at]^1<<rng.IntN(8)), rules)]++
		}
	}
	if outcomes[true] < 1000 || outcomes[false] < 1000 {
		t.Errorf("the inputs are one-sided: %v", outcomes)
	}
}

func TestSkimTakesOrdinaryBatches(t *testing.T) {
	for _, s := range shapes {
		b := Batch(draftOf(s.records()).bytes())
		oldest, newest, ok := skim(b[HeaderBytes:], b.RecordCount(), b.baseTimestamp(), s.keyBytes > 0)
		if !ok || oldest != someTime || newest != b.MaxTimestamp() {
			t.Errorf("%s: got %d, %d, %v", s.name, oldest, newest, ok)
		}
	}
}

func FuzzSkim(f *testing.F) {
	for _, c := range recordCases(None) {
		f.Add(c.bytes[HeaderBytes:], uint8(Batch(c.bytes).RecordCount()-1), c.rules().RequireKey)
	}
	f.Fuzz(func(t *testing.T, records []byte, lastDelta uint8, requireKey bool) {
		rules := &Rules{RequireKey: requireKey, MaxTimestamp: someTime + 1000}
		compareWithExamine(t, newDraft(records).with(func(d *draft) { d.NumRecords = int32(lastDelta) + 1 }).bytes(), rules)
	})
}

func FuzzValidate(f *testing.F) {
	for _, c := range slices.Concat(framingCases(), headerCases(), codecCases()) {
		f.Add(c.bytes, true)
	}
	f.Fuzz(func(t *testing.T, input []byte, seal bool) {
		b := Batch(slices.Clone(input))
		if seal && len(b) >= HeaderBytes { // or nearly every change would stop at the CRC
			b.putInt32(lengthAt, int32(len(b)-prefixBytes))
			b.updateCRC()
		}
		before := slices.Clone(b)
		err := Validate(b, lenientRules())
		records, readErr := readAll(new(Reader), b)
		if err != nil {
			kinds := []error{ErrCorrupt, ErrInvalid, ErrTimestamp, ErrCompression, ErrTooLarge}
			kinds = slices.DeleteFunc(kinds, func(kind error) bool { return !errors.Is(err, kind) })
			if len(kinds) != 1 || !bytes.Equal(b, before) {
				t.Fatalf("%v is of kinds %v, or changed the batch", err, kinds)
			}
			return
		}
		if readErr != nil || len(records) != int(b.RecordCount()) || !b.CRCValid() {
			t.Fatalf("accepted a batch that reads as %d records with error %v", len(records), readErr)
		}
		wantRecords(t, new(Reader), build(new(Builder), records, Options{}), records)
	})
}
