package segment

import (
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

const (
	// bufferBytes holds a batch of Kafka's default largest size, with room to spare.
	bufferBytes = 1<<20 + 64<<10
	// A scan's reads start small, because many scans end at once, and double up to a size that stays in the
	// processor's cache.
	firstScanBytes = 1 << 10
	maxScanBytes   = 256 << 10

	// Where a batch keeps its checksum, which covers everything after it.
	batchCRCPosition = 17
)

var (
	buffers sync.Pool

	// errStopScan lets a visitor end a scan without an error.
	errStopScan = errors.New("scan stopped")
)

func getBuffer() *[bufferBytes]byte {
	if buffer, ok := buffers.Get().(*[bufferBytes]byte); ok {
		return buffer
	}
	return new([bufferBytes]byte)
}

// A scanner reads a file forwards through a buffer.
type scanner struct {
	data       *mmap.File
	limitBytes int64
	buffer     []byte
	held       []byte // the part of buffer that holds the file's bytes from heldBytes on
	heldBytes  int64
	readBytes  int64
}

// scan visits the batches from one boundary up to limit, each checked in full, and returns the boundary after the
// last good one. The batch is valid only during the visit.
func (s *segment) scan(data *mmap.File, at, limit boundary, visit func(boundary, batch.Batch) error) (boundary, error) {
	if at.positionBytes() >= limit.positionBytes() {
		return at, nil
	}
	buffer := getBuffer()
	defer buffers.Put(buffer)
	reader := scanner{data: data, limitBytes: limit.positionBytes(), buffer: buffer[:], readBytes: firstScanBytes}
	for at.positionBytes() < limit.positionBytes() {
		b, next, err := s.readBatch(&reader, at, limit)
		if err == nil {
			err = visit(at, b)
		}
		if errors.Is(err, errStopScan) {
			break
		}
		if err != nil {
			return at, err
		}
		at = next
	}
	return at, nil
}

func (s *segment) readBatch(reader *scanner, at, limit boundary) (batch.Batch, boundary, error) {
	header, err := reader.bytesAt(at.positionBytes(), batch.HeaderBytes)
	if err != nil {
		return nil, at, s.readFailure(at, err)
	}
	next, err := s.step(at, header, limit)
	if err != nil {
		return nil, at, err
	}
	b, err := reader.batchAt(at.positionBytes(), header)
	if err != nil {
		return nil, at, s.readFailure(at, err)
	}
	if b == nil {
		return nil, at, s.damagedAt(at, "the batch at offset %d fails its checksum", s.offsetAt(at))
	}
	return b, next, nil
}

// readFailure turns a file that ends too soon into damage. Other errors say nothing about what the file holds.
func (s *segment) readFailure(at boundary, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return s.damagedAt(at, "the file ends before the batch at offset %d does", s.offsetAt(at))
	}
	return err
}

// bytesAt returns sizeBytes of the file, no more than the buffer holds, valid until the next call.
func (r *scanner) bytesAt(positionBytes, sizeBytes int64) ([]byte, error) {
	skip := positionBytes - r.heldBytes
	if skip >= 0 && skip+sizeBytes <= int64(len(r.held)) {
		return r.held[skip : skip+sizeBytes], nil
	}
	if positionBytes+sizeBytes > r.limitBytes {
		return nil, io.ErrUnexpectedEOF
	}
	// The next header comes along with a large batch.
	wanted := min(max(sizeBytes+batch.HeaderBytes, r.readBytes), r.limitBytes-positionBytes, bufferBytes)
	r.readBytes = min(2*r.readBytes, maxScanBytes)
	r.held, r.heldBytes = r.buffer[:wanted], positionBytes
	err := r.data.Read(r.held, positionBytes)
	if errors.Is(err, io.ErrUnexpectedEOF) { // the file is shorter than expected, but may still hold this much
		r.held = r.held[:sizeBytes]
		err = r.data.Read(r.held, positionBytes)
	}
	if err != nil {
		r.held = nil
		return nil, err
	}
	return r.held[:sizeBytes], nil
}

// batchAt returns the batch that header starts, or nil if it fails its checksum.
func (r *scanner) batchAt(positionBytes int64, header batch.Batch) (batch.Batch, error) {
	sizeBytes := int64(header.Size())
	if sizeBytes <= bufferBytes {
		b, err := r.bytesAt(positionBytes, sizeBytes)
		if err != nil || !batch.Batch(b).CRCValid() {
			return nil, err
		}
		return b, nil
	}
	// A damaged length could claim gigabytes, so the checksum must pass before any memory is spent on it.
	want, sum := bigEndian.Uint32(header[batchCRCPosition:]), uint32(0)
	for done := int64(batchCRCPosition + crcBytes); done < sizeBytes; done += maxScanBytes {
		piece, err := r.bytesAt(positionBytes+done, min(maxScanBytes, sizeBytes-done))
		if err != nil {
			return nil, err
		}
		sum = crc32.Update(sum, castagnoli, piece)
	}
	if sum != want {
		return nil, nil
	}
	b := make([]byte, sizeBytes)
	return b, r.data.Read(b, positionBytes)
}
