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

// index is a map of topics whose copies share the shards that neither has changed.
type index[K comparable] struct {
	shards [shardCount]*shard[K] // nil is empty
	owned  [shardCount]bool      // not shared, so free to change in place
}

type shard[K comparable] struct{ topics map[K]*Topic }

func (s *shard[K]) content() map[K]*Topic {
	if s == nil {
		return nil
	}
	return s.topics
}

func shardOf[K comparable](key K) uint64 { return maphash.Comparable(shardSeed, key) % shardCount }

func (x *index[K]) get(key K) *Topic { return x.shards[shardOf(key)].content()[key] }

func (x *index[K]) set(key K, t *Topic) { x.own(shardOf(key))[key] = t }

func (x *index[K]) delete(key K) { delete(x.own(shardOf(key)), key) }

// disown must be called on a copy of an index before the copy is changed.
func (x *index[K]) disown() { clear(x.owned[:]) }

func (x *index[K]) own(i uint64) map[K]*Topic {
	if !x.owned[i] {
		shared := x.shards[i].content()
		topics := make(map[K]*Topic, len(shared)+1)
		maps.Copy(topics, shared)
		x.shards[i], x.owned[i] = &shard[K]{topics}, true
	}
	return x.shards[i].topics
}

func (x *index[K]) all() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for _, s := range &x.shards {
			for _, t := range s.content() {
				if !yield(t) {
					return
				}
			}
		}
	}
}

func (x *index[K]) changesSince(older *index[K]) iter.Seq2[*Topic, *Topic] {
	return func(yield func(before, after *Topic) bool) {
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
