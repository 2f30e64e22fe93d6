package cluster

import (
	"hash/maphash"
	"iter"
	"maps"
)

// shardCount keeps a change cheap: with 50,000 topics it copies 256 pointers
// and one shard of about 200 entries.
const shardCount = 256

var shardSeed = maphash.MakeSeed()

// index is a map whose copies share the shards that neither has changed.
type index[K comparable, V any] struct {
	shards [shardCount]*shard[K, V] // nil is empty
	owned  [shardCount]bool         // not shared, so free to change in place
}

type shard[K comparable, V any] struct{ entries map[K]*V }

func (s *shard[K, V]) content() map[K]*V {
	if s == nil {
		return nil
	}
	return s.entries
}

func shardOf[K comparable](key K) uint64 { return maphash.Comparable(shardSeed, key) % shardCount }

func (x *index[K, V]) get(key K) *V { return x.shards[shardOf(key)].content()[key] }

func (x *index[K, V]) set(key K, v *V) { x.own(shardOf(key))[key] = v }

func (x *index[K, V]) delete(key K) { delete(x.own(shardOf(key)), key) }

// disown must be called on a copy of an index before the copy is changed.
func (x *index[K, V]) disown() { clear(x.owned[:]) }

func (x *index[K, V]) own(i uint64) map[K]*V {
	if !x.owned[i] {
		shared := x.shards[i].content()
		entries := make(map[K]*V, len(shared)+1)
		maps.Copy(entries, shared)
		x.shards[i], x.owned[i] = &shard[K, V]{entries}, true
	}
	return x.shards[i].entries
}

func (x *index[K, V]) all() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, s := range &x.shards {
			for _, v := range s.content() {
				if !yield(v) {
					return
				}
			}
		}
	}
}

func (x *index[K, V]) changesSince(older *index[K, V]) iter.Seq2[*V, *V] {
	return func(yield func(before, after *V) bool) {
		for i, s := range &x.shards {
			if s == older.shards[i] {
				continue
			}
			was, is := older.shards[i].content(), s.content()
			for key, before := range was {
				if after := is[key]; after != before && !yield(before, after) {
					return
				}
			}
			for key, after := range is {
				if was[key] == nil && !yield(nil, after) {
					return
				}
			}
		}
	}
}
