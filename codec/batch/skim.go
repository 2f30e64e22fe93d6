package batch

import "math"

// nowhere is a position past the end of any batch, from which adding lengths cannot wrap around.
const nowhere = 1 << 62

// skim is the fast twin of examine, and the broker's hottest loop. It steps
// over count records without decoding them and returns the range of their
// timestamps. It vouches only for what examine would accept as well formed, and
// gives up without a reason on anything wrong or rare.
//
// Varints stay in zigzag form, where n is 2n and null is 1. A fault sends the
// position to nowhere, so one comparison at the end of a record catches them all.
func skim(records []byte, count int32, baseTimestamp int64, requireKey bool) (oldest, newest int64, ok bool) {
	oldest, newest = math.MaxInt64, math.MinInt64
	var start uint64
	for zigzagIndex := uint64(0); zigzagIndex < 2*uint64(count); zigzagIndex += 2 {
		length, at := zigzagAt(records, start)
		// The next record's position waits for no other field, so the processor overlaps records.
		start = at + length/2

		delta, at := zigzagAt(records, at+1)
		timestamp := baseTimestamp + (int64(delta>>1) ^ -int64(delta&1))
		oldest, newest = min(oldest, timestamp), max(newest, timestamp)

		offsetDelta, at := zigzagAt(records, at)
		keyLength, at := zigzagAt(records, at)
		if length&1 != 0 || offsetDelta != zigzagIndex || (requireKey && keyLength == 1) {
			return 0, 0, false
		}
		valueLength, at := zigzagAt(records, skipNullable(keyLength, at))
		headerCount, at := zigzagAt(records, skipNullable(valueLength, at))
		if headerCount != 0 {
			at = skipHeaders(records, headerCount, at)
		}
		if at != start || at > uint64(len(records)) {
			return 0, 0, false
		}
	}
	return oldest, newest, start == uint64(len(records))
}

func skipHeaders(records []byte, zigzagCount, at uint64) uint64 {
	if zigzagCount&1 != 0 {
		return nowhere
	}
	for ; zigzagCount > 0 && at < nowhere; zigzagCount -= 2 {
		keyLength, keyAt := zigzagAt(records, at)
		if keyLength&1 != 0 {
			return nowhere
		}
		at = skipNullable(zigzagAt(records, keyAt+keyLength/2))
	}
	return at
}

func skipNullable(zigzagLength, at uint64) uint64 {
	if zigzagLength&1 != 0 && zigzagLength != 1 {
		return nowhere
	}
	return at + zigzagLength/2
}

// zigzagAt reads a varint of up to four bytes, which covers 128 MiB or 37 hours.
// It must stay small enough to be inlined.
func zigzagAt(b []byte, at uint64) (zigzag, next uint64) {
	for weight := uint64(1); weight < 1<<28 && at < uint64(len(b)); weight <<= 7 {
		c := uint64(b[at])
		at++
		if c < 0x80 {
			return zigzag + c*weight, at
		}
		zigzag += (c - 0x80) * weight
	}
	return 0, nowhere
}
