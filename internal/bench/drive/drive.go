// Package drive puts whole client libraries through the same workloads, and checks what they wrote and read.
//
// Record number i has a value that starts with i, and goes to partition i modulo the number of partitions.
package drive

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// ValueBytes is the size of every record's value. Records have no key.
const ValueBytes = 100

// Shape is what both libraries are told alike. Neither lingers or compresses, and both wait for all replicas.
type Shape struct {
	Topic      string
	Partitions int
	// Unbatched puts each record in a batch of its own. Otherwise a batch takes what is waiting, up to batchBytes.
	Unbatched bool
}

const (
	batchBytes = 64 << 10
	// oneRecordBytes has room for the header of a batch and one record, but not two.
	oneRecordBytes = 200
	// bufferedRecords is about how many records a producer accepts before it blocks.
	bufferedRecords = 4096
)

func (s Shape) batchBytes() int {
	if s.Unbatched {
		return oneRecordBytes
	}
	return batchBytes
}

// A Library is a client library that has been given a broker's address.
type Library interface {
	producer(Shape) (producer, error)
	consumer(Shape) (consumer, error)
	// Exchange is the library's Produce request for one batch.
	Exchange(batch []byte) Exchange
}

type producer interface {
	// send does not wait for delivery, and does not keep value.
	send(ctx context.Context, partition int32, value []byte) error
	// flush fails if any record did.
	flush(ctx context.Context) error
	close()
}

type consumer interface {
	// poll waits for records and passes each to visit.
	poll(ctx context.Context, visit func(partition int32, offset int64, value []byte)) error
	close()
}

const numberBytes = 8

var filler = func() []byte {
	random := make([]byte, ValueBytes-numberBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return random
}()

// source writes numbered records.
type source struct {
	producer
	partitions int64
	sent       int64
	value      []byte
}

func newSource(library Library, shape Shape) (*source, error) {
	p, err := library.producer(shape)
	return &source{producer: p, partitions: int64(shape.Partitions), value: append(make([]byte, numberBytes), filler...)}, err
}

func (s *source) sendNext(ctx context.Context) error {
	binary.BigEndian.PutUint64(s.value, uint64(s.sent))
	s.sent++
	return s.send(ctx, int32((s.sent-1)%s.partitions), s.value)
}

// checker holds records against what a source wrote.
type checker struct {
	next  []int64 // offset, by partition
	count int64
	err   error
}

func newChecker(shape Shape) *checker { return &checker{next: make([]int64, shape.Partitions)} }

func (c *checker) see(partition int32, offset int64, value []byte) {
	number := offset*int64(len(c.next)) + int64(partition)
	intact := len(value) == ValueBytes && int64(binary.BigEndian.Uint64(value)) == number && bytes.Equal(value[numberBytes:], filler)
	if c.err == nil && (offset != c.next[partition] || !intact) {
		c.err = fmt.Errorf("partition %d gave %.16x… at offset %d, where offset %d was due", partition, value, offset, c.next[partition])
	}
	c.next[partition]++
	c.count++
}
