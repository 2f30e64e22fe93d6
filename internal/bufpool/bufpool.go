// Package bufpool lends short-lived byte buffers in power-of-two sizes.
package bufpool

import (
	"math/bits"

	"github.com/valyala/bytebufferpool"
)

// Buffer is a lent buffer. Its bytes are in B.
type Buffer = bytebufferpool.ByteBuffer

const (
	minShift = 9
	maxShift = 16

	// MaxBytes is the largest size that is pooled.
	MaxBytes = 1 << maxShift
)

// bytebufferpool classes a buffer by its length but keeps it by its capacity,
// so a single pool would drift towards the largest size that anyone uses.
var pools [maxShift - minShift + 1]bytebufferpool.Pool

func classOf(sizeBytes int) int {
	return bits.Len(uint(max(sizeBytes, 1)-1) >> minShift)
}

// Get returns an empty buffer with room for at least sizeBytes.
func Get(sizeBytes int) *Buffer {
	if sizeBytes > MaxBytes {
		return &Buffer{B: make([]byte, 0, sizeBytes)}
	}
	class := classOf(sizeBytes)
	buffer := pools[class].Get()
	if capacity := 1 << (class + minShift); cap(buffer.B) != capacity {
		buffer.B = make([]byte, 0, capacity)
	}
	return buffer
}

// Put takes back a buffer from Get.
func Put(buffer *Buffer) {
	if cap(buffer.B) > MaxBytes {
		return
	}
	buffer.B = buffer.B[:cap(buffer.B)]
	pools[classOf(cap(buffer.B))].Put(buffer)
}
