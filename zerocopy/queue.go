// Package zerocopy queues a socket's outgoing bytes and file ranges, and sends
// them in order with gathered writes and sendfile.
package zerocopy

import "github.com/penstock-broker/penstock/internal/bufpool"

const (
	// minChunkBytes lets the answers to one read's requests share a buffer.
	minChunkBytes = 4 << 10
	// maxIdleItems bounds what an emptied queue keeps after one wide response.
	maxIdleItems = 1024
)

// File is an open file whose queued bytes do not change until it is released.
type File interface {
	// Fd returns the file's descriptor.
	Fd() int
	// Release says that the queue has finished with one range of the file.
	Release()
}

// item is the unsent part of a buffer or of a file range.
type item struct {
	buffer *bufpool.Buffer // nil for a file range
	file   File
	// The unsent bytes are [start, end) of the buffer or the file.
	start, end int64
}

// Queue is the output of one connection. The zero value is empty. It is not
// safe for concurrent use.
type Queue struct {
	items        []item // items[head:] are unsent
	head         int
	pendingBytes int
	memoryBytes  int
}

// PendingBytes returns how much is still to be sent, file ranges included.
func (q *Queue) PendingBytes() int { return q.pendingBytes }

// MemoryBytes returns the size of the buffers that the queue holds.
func (q *Queue) MemoryBytes() int { return q.memoryBytes }

// AddBytes queues a copy of data.
func (q *Queue) AddBytes(data []byte) {
	if len(data) == 0 {
		return
	}
	q.pendingBytes += len(data)
	if q.head < len(q.items) {
		if last := &q.items[len(q.items)-1]; last.buffer != nil {
			data = last.fill(data)
		}
	}
	for len(data) > 0 {
		sizeBytes := len(data)
		if q.head == len(q.items) || q.items[len(q.items)-1].buffer != nil {
			// Bytes between file ranges are a few headers: those stay small.
			sizeBytes = max(sizeBytes, minChunkBytes)
		}
		next := item{buffer: bufpool.Get(min(sizeBytes, bufpool.MaxBytes))}
		q.memoryBytes += cap(next.buffer.B)
		data = next.fill(data)
		q.push(next)
	}
}

// fill copies what fits of data into the item's buffer and returns the rest.
func (it *item) fill(data []byte) []byte {
	n := min(len(data), cap(it.buffer.B)-len(it.buffer.B))
	it.buffer.B = append(it.buffer.B, data[:n]...)
	it.end += int64(n)
	return data[n:]
}

// AddFile queues a range of file, and releases file once the range has been
// sent or discarded.
func (q *Queue) AddFile(file File, positionBytes int64, sizeBytes int) {
	if sizeBytes == 0 {
		file.Release()
		return
	}
	q.pendingBytes += sizeBytes
	q.push(item{file: file, start: positionBytes, end: positionBytes + int64(sizeBytes)})
}

func (q *Queue) push(it item) {
	// A queue that is never quite empty must not grow by the items it has sent.
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, it)
}

// Discard drops everything that is queued.
func (q *Queue) Discard() { q.Advance(q.pendingBytes) }

// Advance forgets the first sentBytes of the queue, which are at most PendingBytes.
func (q *Queue) Advance(sentBytes int) {
	q.pendingBytes -= sentBytes
	for left := int64(sentBytes); left > 0; {
		first := &q.items[q.head]
		n := min(left, first.end-first.start)
		first.start += n
		left -= n
		if first.start == first.end {
			q.pop()
		}
	}
}

func (q *Queue) pop() {
	first := &q.items[q.head]
	if first.buffer != nil {
		q.memoryBytes -= cap(first.buffer.B)
		bufpool.Put(first.buffer)
	} else {
		first.file.Release()
	}
	*first = item{}
	if q.head++; q.head < len(q.items) {
		return
	}
	q.items, q.head = q.items[:0], 0
	if cap(q.items) > maxIdleItems {
		q.items = nil
	}
}
