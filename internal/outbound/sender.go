// Package outbound puts stored records on a connection's output, for every protocol.
package outbound

import (
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/netloop"
	"github.com/penstock-broker/penstock/segment"
)

const (
	// maxCopyBytes is the size up to which one write of header and records
	// costs less than a write and a sendfile.
	maxCopyBytes = 8 << 10
	// maxQueuedCopyBytes keeps a wide answer of small ranges from being held in
	// memory for a reader that may never take it.
	maxQueuedCopyBytes = 128 << 10
)

// Sender belongs to one reactor.
type Sender struct {
	counters *metrics.Counters
	scratch  [maxCopyBytes]byte
}

// NewSender returns a sender that counts its bytes in counters.
func NewSender(counters *metrics.Counters) *Sender { return &Sender{counters: counters} }

// Send queues records and takes over the reference to their file. It
// reports whether they will go by sendfile.
func (s *Sender) Send(conn *netloop.Conn, records segment.Range) (sendsFile bool) {
	queue, sizeBytes := conn.Output(), records.SizeBytes
	// If the copy fails, sendfile meets the same fault and reports it.
	if sizeBytes <= maxCopyBytes && queue.MemoryBytes() < maxQueuedCopyBytes && records.CopyTo(s.scratch[:sizeBytes]) == nil {
		records.File.Release()
		queue.AddBytes(s.scratch[:sizeBytes])
		s.counters.CopiedBytes.Add(uint64(sizeBytes))
		return false
	}
	queue.AddFile(records.File, records.PositionBytes, sizeBytes)
	if conn.TLS() != nil { // the reactor reads the range when its turn comes
		s.counters.CopiedBytes.Add(uint64(sizeBytes))
		return false
	}
	s.counters.SendfileBytes.Add(uint64(sizeBytes))
	return true
}
