package batch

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

// reserve returns buf with room for at least one more byte or extraBytes,
// whichever is more, but grows it no further than limitBytes. Growth at least
// doubles, so all the buffers of one batch add up to a small multiple of the last.
func reserve(buf []byte, extraBytes, limitBytes int) []byte {
	needed := min(len(buf)+max(extraBytes, 1), limitBytes)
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
