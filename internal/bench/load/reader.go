package load

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// stampedBytes is the start of a batch that a broker rewrites: base offset, length and leader epoch.
const stampedBytes = 16

// reader is a script that reads partitions of one leader, and checks that each batch is the next of some writer's.
type reader struct {
	*loop
	of      *Workload // not the loop's, if it runs beside that
	wire    readWire
	cursors []cursor // in order of index
	// A reader either tails the run's writers, or reads to the end once, or repeats that until the run's limit.
	tails, repeats bool
	// bytesPerSecond is the pace of one that runs beside.
	bytesPerSecond, readBytes int64

	askedAt, now time.Duration
	take         func(int, batch.Batch) error
	got, own     batch.Reader
}

type cursor struct {
	index  int32
	offset int64
	seen   []int64 // batches, by share
}

func (l *loop) newReader(of *Workload, partitions []int32, tails bool) *reader {
	r := &reader{loop: l, of: of, tails: tails}
	for _, index := range partitions {
		c := cursor{index: index, offset: of.partitions[index].firstOffset, seen: make([]int64, len(of.partitions[index].shares))}
		if tails {
			c.offset = of.endOffset(index)
			for i, s := range of.partitions[index].shares {
				c.seen[i] = s.batches(s.sent)
			}
		}
		r.cursors = append(r.cursors, c)
	}
	r.wire, r.take = of.dialect.reading(r), r.takeBatches
	return r
}

// wants reports whether to ask for more of a partition now.
func (r *reader) wants(at int) bool {
	c := &r.cursors[at]
	switch {
	case r.tails:
		return true
	case r.bytesPerSecond > 0 && float64(r.readBytes) > time.Since(r.start).Seconds()*float64(r.bytesPerSecond):
		return false
	case r.repeats && r.limitReached():
		return false
	case r.repeats && !r.of.at.Canned && r.atEnd(c):
		c.offset = r.of.partitions[c.index].firstOffset
		clear(c.seen)
	}
	return r.repeats && r.of.at.Canned || !r.atEnd(c)
}

func (r *reader) atEnd(c *cursor) bool { return c.offset >= r.of.endOffset(c.index) }

func (r *reader) output() []byte {
	request := r.wire.request()
	if len(request) > 0 && !r.tails {
		r.askedAt = time.Since(r.start)
	}
	return request
}

func (r *reader) input(frame []byte, now time.Duration) error {
	if r.now = now; !r.tails && r.bytesPerSecond == 0 {
		record(r.result.FetchTime, now-r.askedAt)
	}
	return r.wire.answer(frame, r.take)
}

func (r *reader) finished() bool {
	if r.repeats {
		return r.limitReached()
	}
	if r.tails && r.writing.Load() > 0 {
		return false
	}
	for i := range r.cursors {
		if !r.atEnd(&r.cursors[i]) {
			return false
		}
	}
	return true
}

func (r *reader) takeBatches(at int, batches batch.Batch) error {
	c, count, records := &r.cursors[at], int64(0), int64(r.of.traffic.RecordsPerBatch)
	// A broker may end an answer with part of a batch, which a client drops.
	for len(batches) >= batch.HeaderBytes && batches.Size() <= len(batches) {
		from, request, err := r.identify(c, batches)
		if err != nil {
			return fmt.Errorf("partition %d, offset %d: %w", c.index, c.offset, err)
		}
		if r.tails && r.schedule != nil {
			record(r.result.Delivery, r.now-r.schedule.dueTime(from, request))
		}
		batches, c.offset, count = batches[batches.Size():], c.offset+records, count+1
	}
	switch {
	case count == 0:
	case r.tails:
		r.result.Delivered += count * records
		r.result.Elapsed = r.now
	case r.bytesPerSecond > 0:
		r.readBytes += count * r.of.traffic.batchValueBytes()
		r.result.BesideBytes += count * r.of.traffic.batchValueBytes()
	default:
		r.count(count, r.now)
	}
	return nil
}

// identify finds the writer whose next batch for the partition is the first of these, and the request that brought it.
func (r *reader) identify(c *cursor, batches batch.Batch) (*writer, int64, error) {
	if batches.Size() < batch.HeaderBytes {
		return nil, 0, fmt.Errorf("the batch claims to be %d bytes long", batches.Size())
	}
	got, canned := batches[:batches.Size()], r.of.at.Canned
	if !canned && got.BaseOffset() != c.offset {
		return nil, 0, fmt.Errorf("the batch starts at offset %d", got.BaseOffset())
	}
	for _, same := range [...]func(*reader, batch.Batch, batch.Batch) bool{(*reader).sameBytes, (*reader).sameValues} {
		for i, s := range r.of.partitions[c.index].shares {
			request := s.request(c.seen[i])
			if canned && same(r, got, r.of.cycles[0][0]) || !canned && same(r, got, s.batchOf(request)) {
				c.seen[i]++
				return s.writer, request, nil
			}
		}
	}
	return nil, 0, errors.New("the batch differs from the one produced")
}

func (*reader) sameBytes(got, own batch.Batch) bool {
	return bytes.Equal(got[stampedBytes:], own[stampedBytes:])
}

// sameValues is for a topic that compresses batches anew, or gives them its own time.
func (r *reader) sameValues(got, own batch.Batch) bool {
	if !got.CRCValid() || got.RecordCount() != own.RecordCount() || r.got.Reset(got, 2*maxBatchBytes) != nil || r.own.Reset(own, 2*maxBatchBytes) != nil {
		return false
	}
	var read, written batch.Record
	for r.own.Next(&written) {
		if !r.got.Next(&read) || !bytes.Equal(read.Value, written.Value) {
			return false
		}
	}
	return true
}
