package group

import "maps"

// table is a map that gives memory back. A Go map keeps the room of its
// largest size, so a client could fill and drain one group after another and
// hold ever more memory that the ceiling does not see.
type table[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

func (t *table[K, V]) size() int { return len(t.entries) }

func (t *table[K, V]) get(key K) V { return t.entries[key] }

func (t *table[K, V]) put(key K, value V) {
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	t.entries[key] = value
	t.peak = max(t.peak, len(t.entries))
}

func (t *table[K, V]) remove(key K) {
	delete(t.entries, key)
	switch size := len(t.entries); {
	case size == 0:
		*t = table[K, V]{}
	case worthShrinking(size, t.peak):
		smaller := make(map[K]V, size)
		maps.Copy(smaller, t.entries)
		*t = table[K, V]{smaller, size}
	}
}

func worthShrinking(size, room int) bool { return room > 8 && size < room/4 }

// putNested puts a value into a table of tables.
func putNested[A, B comparable, V any](outer *table[A, table[B, V]], a A, b B, value V) {
	inner := outer.get(a)
	inner.put(b, value)
	outer.put(a, inner)
}

// removeNested removes a value from a table of tables, and an inner table that it leaves empty.
func removeNested[A, B comparable, V any](outer *table[A, table[B, V]], a A, b B) {
	inner := outer.get(a)
	if inner.remove(b); inner.size() == 0 {
		outer.remove(a)
	} else {
		outer.put(a, inner)
	}
}

// count adds to a tally, and forgets one that falls to zero.
func count[K comparable, N int | int32](t *table[K, N], key K, delta N) {
	if n := t.get(key) + delta; n == 0 {
		t.remove(key)
	} else {
		t.put(key, n)
	}
}
