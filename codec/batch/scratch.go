package batch

import "sync"

const (
	// maxKeptBytes is the largest buffer kept for another batch. It holds a batch
	// of Kafka's default maximum, 1 MiB, that was compressed eightfold.
	maxKeptBytes = 8 << 20
	// minGrowthBytes holds a batch of the usual 16 KiB that was compressed fourfold.
	minGrowthBytes = 64 << 10
)

// reuse empties buf, or drops it if it is too large to keep.
func reuse(buf []byte) []byte {
	if cap(buf) > maxKeptBytes {
		return nil
	}
	return buf[:0]
}

// reserve returns buf with room for extraBytes more, but grows it no further
// than limitBytes. Growth at least doubles, so all the buffers of one batch add
// up to a small multiple of the last.
func reserve(buf []byte, extraBytes, limitBytes int) []byte {
	needed := min(len(buf)+extraBytes, limitBytes)
	if needed <= cap(buf) {
		return buf
	}
	grown := make([]byte, 0, min(max(needed, 2*cap(buf), minGrowthBytes), limitBytes))
	return append(grown, buf...)
}

// room returns the unused capacity of buf, as far as limitBytes allows.
func room(buf []byte, limitBytes int) []byte {
	end := min(cap(buf), limitBytes)
	return buf[len(buf):end:end]
}

// pool lends values that are costly to make. The garbage collector takes back idle ones.
type pool[T any] struct {
	idle   sync.Pool
	create func() *T // nil if the zero value is ready
}

func (p *pool[T]) get() *T {
	if v, ok := p.idle.Get().(*T); ok {
		return v
	}
	if p.create == nil {
		return new(T)
	}
	return p.create()
}

func (p *pool[T]) put(v *T) { p.idle.Put(v) }
