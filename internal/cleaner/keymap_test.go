package cleaner

import (
	"fmt"
	"testing"
)

func TestKeyMapKeepsToItsSizeAndForgetsNothing(t *testing.T) {
	for maxBytes, wantKeys := range map[int64]int64{0: 1, 96: 3, 96 << 10: 3 << 10} {
		m, err := newKeyMap(1<<40, maxBytes)
		if err != nil {
			t.Fatal(err)
		}
		defer m.close()
		key := func(i int64) []byte { return fmt.Append(nil, i) }
		count := int64(0)
		for m.put(key(count), count) {
			count++
		}
		if count != wantKeys || int64(len(m.slots)) > max(maxBytes, 2*slotBytes) || m.latest(key(count)) != -1 {
			t.Fatalf("%d keys in %d of %d bytes", count, len(m.slots), maxBytes)
		}
		for i := range count {
			if m.latest(key(i)) != i || !m.put(key(i), i+count) || m.latest(key(i)) != i+count {
				t.Fatalf("key %d of %d is lost, or cannot be updated in a full map", i, count)
			}
		}
	}
}

func TestDigestsDifferFromMapToMap(t *testing.T) {
	seen := map[[digestBytes]byte]bool{}
	for range 2 {
		m, err := newKeyMap(1, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer m.close()
		m.latest([]byte("key"))
		seen[[digestBytes]byte(m.sum[:])] = true
	}
	if len(seen) != 2 {
		t.Fatal("a client could compute a key's digest")
	}
}
