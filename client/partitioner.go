package client

import (
	"encoding/binary"
	"math"
)

// AnyPartition leaves the choice to the producer, which fills a batch for one
// partition before it moves on to the next that has a leader.
const AnyPartition int32 = -1

// A Partitioner returns the partition for a serialized key: from 0 to
// partitions-1, or [AnyPartition]. It must be safe for concurrent use and must not keep key.
type Partitioner func(topic string, key []byte, partitions int32) int32

// Murmur2 is the default [Partitioner]. It puts a key where Kafka's Java client
// does, and a message without one in any partition.
func Murmur2(_ string, key []byte, partitions int32) int32 {
	if key == nil {
		return AnyPartition
	}
	return int32(murmur2(key)&math.MaxInt32) % partitions
}

// murmur2 is 32-bit MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
